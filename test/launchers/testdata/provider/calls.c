// What libfabric's manual says of the calls that the provider offers.
#include <pthread.h>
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
  CHECK(fi_tsendmsg(ep, &message, FI_FENCE) == -FI_EBADFLAGS && fi_tinject(ep, out, 4097, self, 0) == -FI_EMSGSIZE);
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

// A program reuses the buffer once it sees FI_MULTI_RECV, so that must not overtake the messages in it.
static void multi_receive_is_released_last(void) {
  open_all(0);
  struct fi_msg m = {.msg_iov = &(struct iovec){in, 180}, .iov_count = 1, .addr = FI_ADDR_UNSPEC};
  CHECK(!fi_inject(ep, out, 100, self) && !fi_inject(ep, out, 100, self) && !fi_tinject(ep, out, 0, self, 0));
  CHECK(!fi_trecv(ep, NULL, 0, NULL, self, 0, 0, NULL) && success(receives).len == 0);
  CHECK(!fi_recvmsg(ep, &m, FI_MULTI_RECV) && success(receives).buf == in);
  struct fi_cq_err_entry e = failure(receives);
  CHECK(e.err == FI_ETRUNC && e.flags & FI_MULTI_RECV);
}

static void cancel_loses_no_claimed_message(void) {
  open_all(0);
  size_t size = 64 << 20;
  struct fi_context claim;
  struct fi_msg_tagged m = {.msg_iov = &(struct iovec){malloc(size), size}, .iov_count = 1, .addr = self, .context = &claim};
  CHECK(!fi_tsend(ep, calloc(1, size), size, NULL, self, 0, NULL) && !fi_tinject(ep, out, 0, self, 1));
  CHECK(!fi_trecv(ep, NULL, 0, NULL, self, 1, 0, NULL) && success(receives).tag == 1);
  CHECK(!fi_trecvmsg(ep, &m, FI_PEEK | FI_CLAIM) && success(receives).len == size);
  CHECK(!fi_trecvmsg(ep, &m, FI_CLAIM) && !fi_cancel(&ep->fid, &claim) && success(receives).len == size);
  success(sends);
}

static void each_cancel_ends_a_receive(void) {
  open_all(0);
  for (int i = 0; i < 2; i++) CHECK(!fi_trecv(ep, in, 8, NULL, FI_ADDR_UNSPEC, 0, 0, in));
  for (int i = 0; i < 1000; i++) CHECK(!fi_tinject(ep, out, 0, self, 1)); // whose outcomes are ahead of the cancellations
  usleep(50000);
  for (int i = 0; i < 2; i++) CHECK(!fi_cancel(&ep->fid, in));
  for (int i = 0; i < 2; i++) CHECK(failure(receives).err == FI_ECANCELED);
}

static void *read_until_signalled(void *unused) {
  struct fi_cq_tagged_entry none;
  CHECK(fi_cq_sread(receives, &none, 1, NULL, -1) == -FI_EAGAIN);
  return NULL;
}

static void signal_wakes_every_reader(void) {
  open_all(0);
  pthread_t readers[2];
  for (int i = 0; i < 2; i++) pthread_create(&readers[i], NULL, read_until_signalled, NULL);
  usleep(500000); // nothing shows that a thread is waiting
  CHECK(!fi_cq_signal(receives));
  for (int i = 0; i < 2; i++) pthread_join(readers[i], NULL);
}

// Rust's empty slices are at address 1, as is Open MPI's MPI_IN_PLACE. Go dies if it finds that in a stack that it moves.
static void low_addresses(void) {
  open_all(0);
  CHECK(!fi_tsend(ep, (void *)1, 0, NULL, self, 0, NULL) && !fi_trecv(ep, (void *)1, 0, NULL, self, 0, 0, NULL));
  CHECK(success(receives).len == 0 && success(sends).len == 0);
  CHECK(fi_tsend(ep, (void *)8, 8, NULL, self, 0, NULL) == -FI_EFAULT);
}

// A program may compute for as long as it likes after its last send.
static void the_end_of_a_stream_goes_unasked(void) {
  open_all(0);
  volatile char *last = memset(in, 0, 8192);
  CHECK(!fi_tinject(ep, out, 0, self, 0) && !fi_trecv(ep, NULL, 0, NULL, self, 0, 0, NULL) && success(receives).len == 0);
  CHECK(!fi_trecv(ep, in, 8192, NULL, self, 2, 0, NULL));
  for (int i = 0; i < 1000; i++) CHECK(!fi_tinject(ep, &i, sizeof i, self, 1));
  CHECK(!fi_tinject(ep, "!", 1, self, 2));
  while (!*last) usleep(100);
  success(receives);
  for (int i = 0, got; i < 1000; i++) CHECK(!fi_trecv(ep, &got, sizeof got, NULL, self, 1, 0, NULL) && success(receives).len == sizeof got && got == i);
}

static void a_short_read_hides_no_later_entry(void) {
  open_all(0);
  struct fi_cq_tagged_entry done[4];
  CHECK(!fi_tinject(ep, out, 0, self, 0) && !fi_trecv(ep, NULL, 0, NULL, self, 0, 0, NULL) && success(receives).len == 0);
  CHECK(!fi_tsend(ep, out, 8, NULL, self, 2, NULL) && !fi_cntr_wait(sent, 2, -1) && fi_cq_read(sends, done, 4) == 1);
  CHECK(!fi_tsend(ep, out, 8, NULL, self, 2, NULL) && !fi_cntr_wait(sent, 3, -1) && fi_cq_read(sends, done, 4) == 1);
}

static void a_send_can_wait_for_its_match(void) {
  open_all(0);
  struct fi_cq_tagged_entry none;
  struct fi_msg_tagged m = {.msg_iov = &(struct iovec){out, 8}, .iov_count = 1, .addr = self, .data = 9};
  CHECK(!fi_tsendmsg(ep, &m, FI_MATCH_COMPLETE | FI_REMOTE_CQ_DATA) && !fi_tinject(ep, out, 0, self, 1));
  CHECK(!fi_trecv(ep, NULL, 0, NULL, self, 1, 0, NULL) && success(receives).tag == 1 && fi_cq_sread(sends, &none, 1, NULL, 20) == -FI_EAGAIN);
  CHECK(!fi_trecv(ep, in, 8, NULL, self, 0, 0, NULL) && success(receives).data == 9 && success(sends).flags == (FI_SEND | FI_TAGGED));
}

static void refused_binding_binds_nothing(void) {
  open_all(0);
  for (int i = 0; i < 8; i++) {
    struct fid_ep *other;
    CHECK(!fi_endpoint(domain, info, &other, NULL) && !fi_ep_bind(other, &receives->fid, FI_RECV));
    CHECK(fi_ep_bind(other, &sends->fid, FI_SEND | FI_RECV) == -FI_EINVAL);
    CHECK(!fi_ep_bind(other, &sends->fid, FI_SEND) && !fi_close(&other->fid));
  }
}

int main(void) {
  ALONE(multi_receive_is_released_last);
  ALONE(cancel_loses_no_claimed_message);
  ALONE(each_cancel_ends_a_receive);
  ALONE(signal_wakes_every_reader);
  ALONE(low_addresses);
  ALONE(a_send_can_wait_for_its_match);
  ALONE(a_short_read_hides_no_later_entry);
  ALONE(the_end_of_a_stream_goes_unasked);
  ALONE(refused_binding_binds_nothing);
  CHECK(!failed_cases);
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
