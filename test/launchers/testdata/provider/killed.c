// A peer is killed, or closes, while operations wait for it.
#include <signal.h>

#include "fabric.h"

static char buf[1 << 20];

// start_peer forks a peer that receives one message with tag 1, and then ends in this way.
static fi_addr_t start_peer(void (*end)(void)) {
  char name[56];
  size_t size = sizeof name;
  int names[2];
  CHECK(!pipe(names));
  pid_t child = fork();
  open_all(0);
  if (child == 0) {
    alarm(20);
    CHECK(!fi_getname(&ep->fid, name, &size) && write(names[1], name, size) > 0);
    CHECK(!fi_trecv(ep, NULL, 0, NULL, FI_ADDR_UNSPEC, 1, 0, NULL));
    success(receives);
    end();
    exit(0);
  }
  fi_addr_t peer;
  CHECK(read(names[0], name, size) > 0 && fi_av_insert(av, name, 1, &peer, 0, NULL) == 1);
  return peer;
}

static void die(void) { raise(SIGKILL); }

static void fork_and_die(void) {
  if (fork() == 0) close(1), close(2), _exit(sleep(15));
  die();
}

static void peer_that_leaves_a_child(void) {
  fi_addr_t peer = start_peer(fork_and_die);
  struct fi_cq_tagged_entry none;
  CHECK(!fi_trecv(ep, NULL, 0, NULL, peer, 0, 0, NULL) && !fi_tinject(ep, NULL, 0, peer, 1));
  CHECK(fi_cq_sread(receives, &none, 1, NULL, 10000) == -FI_EAVAIL && failure(receives).err == FI_ECONNRESET);
}

static void receive_and_long_send(void) {
  fi_addr_t peer = start_peer(die);
  CHECK(!fi_trecv(ep, NULL, 0, NULL, peer, 0, 0, NULL) && !fi_tsend(ep, buf, sizeof buf, NULL, peer, 0, buf));
  CHECK(!fi_tinject(ep, NULL, 0, peer, 1));
  struct fi_cq_err_entry e = failure(sends);
  CHECK(e.err == FI_ECONNRESET && e.op_context == buf);
  e = failure(receives);
  CHECK(e.err == FI_ECONNRESET && strstr(e.err_data, "peer lost"));
}

static void multi_receive_and_one_behind_it(void) {
  fi_addr_t peer = start_peer(die);
  struct fi_msg m = {.msg_iov = &(struct iovec){buf, 1000}, .iov_count = 1, .addr = peer};
  CHECK(!fi_recvmsg(ep, &m, FI_MULTI_RECV) && !fi_recv(ep, NULL, 0, NULL, peer, NULL) && !fi_tinject(ep, NULL, 0, peer, 1));
  struct fi_cq_err_entry first = failure(receives), second = failure(receives);
  CHECK(first.err == FI_ECONNRESET && second.err == FI_ECONNRESET && (first.flags ^ second.flags) == FI_MULTI_RECV);
}

static void delivered_before_the_peer_closed(void) {
  struct fi_msg_tagged m = {.addr = start_peer(close_all), .tag = 1};
  CHECK(!fi_tsendmsg(ep, &m, FI_DELIVERY_COMPLETE) && wait(NULL) > 0);
  success(sends);
}

// A write to a dead peer's socket must not raise SIGPIPE in the program.
static void sends_to_the_dead(void) {
  fi_addr_t peer = start_peer(die);
  CHECK(!fi_tinject(ep, NULL, 0, peer, 1));
  while (fi_cq_read(sends, buf, 1) == -FI_EAGAIN) {
    for (int i = 0; i < 16; i++) fi_tinject(ep, buf, 4096, peer, 0);
  }
  CHECK(failure(sends).err == FI_ECONNRESET);
}

int main(void) {
  ALONE(receive_and_long_send);
  ALONE(peer_that_leaves_a_child);
  ALONE(multi_receive_and_one_behind_it);
  ALONE(delivered_before_the_peer_closed);
  ALONE(sends_to_the_dead);
  CHECK(!failed_cases);
  puts("ok");
}
