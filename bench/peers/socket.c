// The floor for tcp: a bare loopback socket, with no framing and no sleeping. All
// that was posted goes to the kernel in one call.
#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <unistd.h>

#include "link.h"

struct batch {
  struct iovec bufs[WINDOW];
  int count;
};

static int ends[2], fd;
static struct batch sends, recvs;

void link_prepare(size_t size) {
  (void)size;
  struct sockaddr_in addr = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
  socklen_t length = sizeof addr;
  int listener = socket(AF_INET, SOCK_STREAM, 0);
  CHECK(bind(listener, (struct sockaddr *)&addr, length) == 0 && listen(listener, 1) == 0);
  CHECK(getsockname(listener, (struct sockaddr *)&addr, &length) == 0);
  ends[1] = socket(AF_INET, SOCK_STREAM, 0);
  CHECK(connect(ends[1], (struct sockaddr *)&addr, length) == 0);
  CHECK((ends[0] = accept(listener, NULL, NULL)) >= 0);
  close(listener);
}

void link_open(int sender, int channel) {
  (void)channel;
  fd = ends[sender];
  close(ends[!sender]);
  CHECK(setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)) == 0);
}

void post_send(void *buf, size_t size) { sends.bufs[sends.count++] = (struct iovec){buf, size}; }
void post_recv(void *buf, size_t size) { recvs.bufs[recvs.count++] = (struct iovec){buf, size}; }

static void advance(struct msghdr *left, size_t bytes) {
  for (; left->msg_iovlen && bytes >= left->msg_iov->iov_len; left->msg_iov++, left->msg_iovlen--)
    bytes -= left->msg_iov->iov_len;
  if (bytes) *left->msg_iov = (struct iovec){(char *)left->msg_iov->iov_base + bytes, left->msg_iov->iov_len - bytes};
}

static void transfer(struct batch *batch) {
  struct msghdr left = {.msg_iov = batch->bufs, .msg_iovlen = batch->count};
  while (left.msg_iovlen) {
    ssize_t n = batch == &sends ? sendmsg(fd, &left, MSG_DONTWAIT) : recvmsg(fd, &left, MSG_DONTWAIT);
    if (n < 0 && errno == EAGAIN) continue;
    CHECK(n > 0);
    advance(&left, n);
  }
  batch->count = 0;
}

void drain(void) {
  transfer(&sends);
  transfer(&recvs);
}

void link_close(void) { close(fd); }
