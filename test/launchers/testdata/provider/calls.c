// What libfabric's manual says of the calls that the provider offers.
#include <sys/mman.h>

#include "fabric.h"

static unsigned char out[1 << 20], in[1 << 20];

static void vectors_and_data(void) {
  struct iovec from[] = {{out, 10}, {out + 10, sizeof out - 10}}, to[] = {{in, 5000}, {in + 5000, sizeof in - 5000}};
  struct fi_msg_tagged message = {.msg_iov = from, .iov_count = 2, .addr = self, .tag = 0x17, .context = out};
  CHECK(!fi_tsendmsg(ep, &message, FI_REMOTE_CQ_DATA | FI_COMPLETION | FI_DELIVERY_COMPLETE));
  CHECK(!fi_trecvv(ep, to, NULL, 2, self, 0x10, 0xf, in));
  struct fi_cq_tagged_entry got = success(receives);
  CHECK(got.op_context == in && got.tag == 0x17 && got.len == sizeof in && got.data == 0 && holds(in, sizeof in, 1));
  CHECK(got.flags == (FI_RECV | FI_TAGGED | FI_REMOTE_CQ_DATA) && success(sends).op_context == out);
  CHECK(fi_tsendmsg(ep, &message, FI_MATCH_COMPLETE) == -FI_EBADFLAGS && fi_tinject(ep, out, 4097, self, 0) == -FI_EMSGSIZE);
  CHECK(fi_tinject(ep, out, 1, self + 1, 0) == -FI_EINVAL);
}

static void selective_completion_and_truncation(void) {
  uint64_t before = fi_cntr_read(sent);
  CHECK(!fi_tsend(ep, out, 100, NULL, self, 2, NULL) && !fi_cntr_wait(sent, before + 1, -1));
  CHECK(fi_cq_read(sends, in, 1) == -FI_EAGAIN && fi_cntr_wait(sent, before + 2, 1) == -FI_ETIMEDOUT);
  CHECK(!fi_trecv(ep, in, 60, NULL, FI_ADDR_UNSPEC, 2, 0, NULL));
  struct fi_cq_err_entry e = failure(receives);
  CHECK(e.err == FI_ETRUNC && e.len == 60 && e.olen == 40 && !(e.flags & FI_REMOTE_CQ_DATA));
  CHECK(strstr(fi_cq_strerror(receives, e.prov_errno, e.err_data, NULL, 0), "weft: receive"));
}

static void peek_claim_and_cancel(void) {
  struct fi_context claim;
  struct fi_msg_tagged m = {.msg_iov = &(struct iovec){in, 8}, .iov_count = 1, .addr = FI_ADDR_UNSPEC, .tag = 3, .context = &claim};
  CHECK(!fi_trecvmsg(ep, &m, FI_PEEK) && failure(receives).err == FI_ENOMSG);
  CHECK(!fi_tinjectdata(ep, out, 8, 7, self, 3) && !fi_tinject(ep, out, 0, self, 4));
  CHECK(!fi_trecv(ep, NULL, 0, NULL, self, 4, 0, NULL) && success(receives).tag == 4);
  CHECK(!fi_trecvmsg(ep, &m, FI_PEEK | FI_CLAIM) && success(receives).len == 8);
  CHECK(!fi_trecv(ep, in, 8, NULL, self, 3, 0, in) && !fi_cancel(&ep->fid, in) && failure(receives).err == FI_ECANCELED);
  CHECK(!fi_trecvmsg(ep, &m, FI_CLAIM) && success(receives).data == 7);
}

static void multi_receive(void) {
  struct fi_msg m = {.msg_iov = &(struct iovec){in, 250}, .iov_count = 1, .addr = FI_ADDR_UNSPEC, .context = in};
  CHECK(!fi_recvmsg(ep, &m, FI_MULTI_RECV) && !fi_recv(ep, in + 1000, 100, NULL, self, out));
  for (int i = 0; i < 3; i++) CHECK(!fi_inject(ep, out, 100, self));
  struct fi_cq_tagged_entry first = success(receives), second = success(receives);
  CHECK(first.buf == in && !(first.flags & FI_MULTI_RECV) && second.buf == in + 100 && second.flags & FI_MULTI_RECV);
  CHECK(holds(in + 100, 100, 1) && success(receives).op_context == out);
  CHECK(!fi_recvmsg(ep, &m, FI_MULTI_RECV) && !fi_cancel(&ep->fid, in) && failure(receives).err == FI_ECANCELED);
}

static void bad_buffers(void) {
  void *bad = mmap(NULL, sizeof out, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  CHECK(fi_tinject(ep, bad, 8, self, 5) == -FI_EFAULT && fi_tsend(ep, NULL, 8, NULL, self, 5, NULL) == -FI_EFAULT);
  for (size_t size = 8; size <= sizeof out; size *= 256) {
    CHECK(!fi_trecv(ep, bad, size, NULL, self, 5, 0, NULL) && !fi_tsend(ep, out, size, NULL, self, 5, NULL));
    CHECK(failure(receives).err == FI_EFAULT);
    if (size > 65536) CHECK(failure(sends).err == FI_EFAULT);
  }
  CHECK(!fi_tsend(ep, bad, 8, NULL, self, 5, NULL) && failure(sends).err == FI_EFAULT);
}

int main(void) {
  open_all(FI_SELECTIVE_COMPLETION);
  fill(out, sizeof out, 1);
  vectors_and_data();
  selective_completion_and_truncation();
  peek_claim_and_cancel();
  multi_receive();
  bad_buffers();
  close_all();
  puts("ok");
}
