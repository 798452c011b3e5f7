// A peer is killed while a receive and a long send wait for it.
#include <signal.h>
#include <unistd.h>

#include "fabric.h"

int main(void) {
  static char buf[1 << 20];
  char name[56];
  size_t size = sizeof name;
  int names[2];
  CHECK(!pipe(names));
  pid_t child = fork();
  open_all(0);
  if (child == 0) {
    CHECK(!fi_getname(&ep->fid, name, &size) && write(names[1], name, size) > 0);
    CHECK(!fi_trecv(ep, NULL, 0, NULL, FI_ADDR_UNSPEC, 1, 0, NULL));
    success(receives);
    raise(SIGKILL);
  }
  fi_addr_t peer;
  CHECK(read(names[0], name, size) > 0 && fi_av_insert(av, name, 1, &peer, 0, NULL) == 1);
  CHECK(!fi_trecv(ep, NULL, 0, NULL, peer, 0, 0, NULL) && !fi_tsend(ep, buf, sizeof buf, NULL, peer, 0, buf));
  CHECK(!fi_tinject(ep, NULL, 0, peer, 1));
  struct fi_cq_err_entry e = failure(sends);
  CHECK(e.err == FI_ECONNRESET && e.op_context == buf);
  e = failure(receives);
  CHECK(e.err == FI_ECONNRESET && strstr(e.err_data, "peer lost"));
  puts("ok");
}
