// Reads, writes and atomics, as libfabric's manual has them.
#include <rdma/fi_atomic.h>
#include <rdma/fi_rma.h>
#include <sys/mman.h>

#include "fabric.h"

enum { KEY = 7, SIZE = 1 << 20 };
static unsigned char out[SIZE], in[SIZE], *window;
static struct fid_mr *mr;

static void open_window(uint64_t access) {
  window = mmap(NULL, SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  CHECK(!fi_mr_reg(domain, window, SIZE, access, 0, KEY, 0, &mr, NULL) && fi_mr_key(mr) == KEY);
}

static void reads_and_writes(void) {
  for (size_t size = 1; size < SIZE; size *= 9) {
    struct iovec from[] = {{out, size / 2}, {out + size / 2, size - size / 2}};
    fill(out, size, size);
    CHECK(!fi_writev(ep, from, NULL, 2, self, 3, KEY, out));
    struct fi_cq_tagged_entry done = success(sends);
    CHECK(done.op_context == out && done.flags == (FI_RMA | FI_WRITE) && holds(window + 3, size, size));
    CHECK(!fi_read(ep, in, size, NULL, self, 3, KEY, in) && success(sends).flags == (FI_RMA | FI_READ) && holds(in, size, size));
  }
  fill(out, 100, 5);
  CHECK(!fi_inject_writedata(ep, out, 100, 42, self, 0, KEY));
  memset(out, 0, 100);
  struct fi_cq_tagged_entry notice = success(receives);
  CHECK(notice.flags == (FI_RMA | FI_REMOTE_WRITE | FI_REMOTE_CQ_DATA) && notice.data == 42 && notice.len == 100 && holds(window, 100, 5));
  CHECK(fi_cq_read(sends, in, 1) == -FI_EAGAIN && fi_cntr_read(sent) == 0);
}

static void refusals(void) {
  struct fid_mr *other;
  CHECK(fi_mr_reg(domain, in, 8, FI_REMOTE_READ, 0, KEY, 0, &other, NULL) == -FI_ENOKEY);
  CHECK(fi_mr_reg(domain, mmap(NULL, 8, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 8, FI_REMOTE_READ, 0, 1, 0, &other, NULL) == -FI_EFAULT);
  CHECK(!fi_read(ep, in, 8, NULL, self, 0, KEY + 1, NULL) && failure(sends).err == FI_EACCES);
  CHECK(!fi_write(ep, out, 8, NULL, self, SIZE - 7, KEY, NULL) && strstr(failure(sends).err_data, "outside the region"));
  CHECK(fi_atomic(ep, out, 251, NULL, self, 0, KEY, FI_INT64, FI_SUM, NULL) == -FI_EMSGSIZE);
  CHECK(fi_atomic(ep, out, 1, NULL, self, 0, KEY, FI_DOUBLE, FI_BOR, NULL) == -FI_EOPNOTSUPP);
  CHECK(fi_atomic(ep, out, 1, NULL, self, 0, KEY, FI_LONG_DOUBLE, FI_SUM, NULL) == -FI_EOPNOTSUPP);
}

static void atomics(void) {
  double *reals = (double *)window, halves[] = {0.5, 1.5, 2.5}, were[3];
  reals[0] = reals[1] = reals[2] = 1;
  CHECK(!fi_fetch_atomic(ep, halves, 3, NULL, were, NULL, self, 0, KEY, FI_DOUBLE, FI_MAX, NULL) && success(sends).flags == (FI_ATOMIC | FI_READ));
  CHECK(were[2] == 1 && reals[0] == 1 && reals[2] == 2.5);

  int16_t *shorts = (int16_t *)window, values[] = {-5, 9}, expected[] = {3, 3}, old[2];
  shorts[0] = 3, shorts[1] = 4;
  CHECK(!fi_compare_atomic(ep, values, 2, NULL, expected, NULL, old, NULL, self, 0, KEY, FI_INT16, FI_CSWAP, NULL));
  success(sends);
  CHECK(old[0] == 3 && old[1] == 4 && shorts[0] == -5 && shorts[1] == 4);
  CHECK(!fi_atomic(ep, (int16_t[]){1, 1}, 2, NULL, self, 0, KEY, FI_INT16, FI_MIN, NULL) && success(sends).flags == (FI_ATOMIC | FI_WRITE));
  CHECK(shorts[0] == -5 && shorts[1] == 1);

  memcpy(window + 61, halves, sizeof halves); // MPI does not require alignment
  CHECK(!fi_fetch_atomic(ep, halves, 3, NULL, were, NULL, self, 61, KEY, FI_DOUBLE, FI_SUM, NULL) && success(sends).flags);
  CHECK(!memcmp(were, halves, sizeof were) && !memcmp(window + 61, (double[]){1, 3, 5}, sizeof were));
}

// Each spans a page that must be brought in, and the next may find its own there already.
static void atomics_keep_their_order(void) {
  enum { PAGE = 4096 };
  for (uint64_t at = PAGE - 8; at < SIZE - PAGE; at += 4 * PAGE) {
    uint64_t first[] = {1, 1}, second = 2, seen;
    CHECK(!madvise(window + at + 8, PAGE, MADV_DONTNEED));
    window[at] = 0;
    CHECK(!fi_inject_atomic(ep, first, 2, self, at, KEY, FI_UINT64, FI_ATOMIC_WRITE) && !fi_inject_atomic(ep, &second, 1, self, at, KEY, FI_UINT64, FI_ATOMIC_WRITE));
    CHECK(!fi_fetch_atomic(ep, NULL, 1, NULL, &seen, NULL, self, at, KEY, FI_UINT64, FI_ATOMIC_READ, NULL));
    success(sends);
    CHECK(seen == 2);
  }
}

static void a_key_can_be_used_again(void) {
  CHECK(!fi_close(&mr->fid) && !fi_read(ep, in, 8, NULL, self, 0, KEY, NULL) && failure(sends).err == FI_EACCES);
  open_window(FI_REMOTE_READ);
  fill(window, SIZE, 9);
  CHECK(!fi_read(ep, in, SIZE, NULL, self, 0, KEY, NULL) && success(sends).flags && holds(in, SIZE, 9));
  CHECK(!fi_write(ep, out, 8, NULL, self, 0, KEY, NULL) && failure(sends).err == FI_EACCES);
}

int main(void) {
  open_all(0);
  open_window(FI_REMOTE_READ | FI_REMOTE_WRITE);
  reads_and_writes();
  refusals();
  atomics();
  atomics_keep_their_order();
  a_key_can_be_used_again();
  CHECK(!fi_close(&mr->fid));
  close_all();
  puts("ok");
}
