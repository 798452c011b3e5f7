// libfabric's many ways to make an atomic operation, as one.
#include "provider.h"

// An operation is of one of three families. This is the third, beside FI_FETCH_ATOMIC and FI_COMPARE_ATOMIC.
enum { PLAIN = 0 };

struct runs {
  const struct fi_ioc *ioc;
  size_t count;
};

#define RUN(buf, count) ((struct runs){&(struct fi_ioc){(void *)(buf), count}, 1})
#define NONE ((struct runs){0})

int weft_query_atomic(struct fid_domain *domain, enum fi_datatype type, enum fi_op op, struct fi_atomic_attr *attr, uint64_t family) {
  static const size_t sizes[] = {
      [FI_INT8] = 1, [FI_UINT8] = 1, [FI_INT16] = 2, [FI_UINT16] = 2, [FI_INT32] = 4, [FI_UINT32] = 4, [FI_INT64] = 8, [FI_UINT64] = 8, [FI_FLOAT] = 4, [FI_DOUBLE] = 8,
  };
  if (family != PLAIN && family != FI_FETCH_ATOMIC && family != FI_COMPARE_ATOMIC) return family & FI_TAGGED ? -FI_EOPNOTSUPP : -FI_EBADFLAGS;
  bool in_family = family == FI_COMPARE_ATOMIC ? op == FI_CSWAP : op <= FI_ATOMIC_WRITE && (op != FI_ATOMIC_READ || family == FI_FETCH_ATOMIC);
  bool bitwise = op == FI_BOR || op == FI_BAND || op == FI_BXOR || op == FI_CSWAP; // Weft compares bits, and libfabric values
  if (!in_family || type > FI_DOUBLE || (type >= FI_FLOAT && bitwise)) return -FI_EOPNOTSUPP;
  if (attr) *attr = (struct fi_atomic_attr){.count = WEFT_ATOMIC_SIZE / sizes[type], .size = sizes[type]};
  return 0;
}

static int valid(enum fi_datatype type, enum fi_op op, size_t *count, uint64_t family) {
  struct fi_atomic_attr attr;
  int result = weft_query_atomic(NULL, type, op, &attr, family);
  if (!result && count) *count = attr.count;
  return result;
}

static int plain_valid(struct fid_ep *ep, enum fi_datatype type, enum fi_op op, size_t *count) { return valid(type, op, count, PLAIN); }
static int fetch_valid(struct fid_ep *ep, enum fi_datatype type, enum fi_op op, size_t *count) { return valid(type, op, count, FI_FETCH_ATOMIC); }
static int compare_valid(struct fid_ep *ep, enum fi_datatype type, enum fi_op op, size_t *count) { return valid(type, op, count, FI_COMPARE_ATOMIC); }

static ssize_t post(struct fid_ep *ep, uint64_t family, uint64_t flags, struct runs operands, struct runs expected, struct runs results, fi_addr_t to,
                    uint64_t at, uint64_t key, enum fi_datatype type, enum fi_op op, void *context) {
  struct fi_atomic_attr limit;
  int result = weft_query_atomic(NULL, type, op, &limit, family);
  if (result) return result;
  struct runs lists[] = {op == FI_ATOMIC_READ ? NONE : operands, expected, results};
  struct iovec iov[3][WEFT_IOV_LIMIT];
  for (int i = 0; i < 3; i++) {
    if (lists[i].count > WEFT_IOV_LIMIT) return -FI_EINVAL;
    for (size_t j = 0, total = 0; j < lists[i].count; j++) {
      const struct fi_ioc *run = &lists[i].ioc[j];
      if (run->count > limit.count - total) return -FI_EMSGSIZE;
      total += run->count;
      iov[i][j] = (struct iovec){run->addr, run->count * limit.size};
    }
  }
  return POST(ep, {iov[0], lists[0].count}, to, .flags = FI_ATOMIC | (family == PLAIN ? FI_WRITE : FI_READ) | (flags & ~WEFT_KINDS), (uintptr_t)context,
              .offset = at, key, {iov[1], lists[1].count}, {iov[2], lists[2].count}, type, op);
}

static ssize_t by_message(struct fid_ep *ep, uint64_t family, uint64_t flags, const struct fi_msg_atomic *m, struct runs expected, struct runs results) {
  if (m->rma_iov_count != 1) return -FI_EINVAL;
  return post(ep, family, flags, (struct runs){m->msg_iov, m->iov_count}, expected, results, m->addr, m->rma_iov->addr, m->rma_iov->key, m->datatype, m->op, m->context);
}

static uint64_t usual(struct fid_ep *ep) { return object_of(ep)->endpoint.send_flags; }

// The last parameters of most calls, and their names.
#define TARGET fi_addr_t to, uint64_t at, uint64_t key, enum fi_datatype type, enum fi_op op
#define THERE to, at, key, type, op

static ssize_t plain(struct fid_ep *ep, const void *buf, size_t count, void *desc, TARGET, void *context) {
  return post(ep, PLAIN, usual(ep), RUN(buf, count), NONE, NONE, THERE, context);
}

static ssize_t plain_parts(struct fid_ep *ep, const struct fi_ioc *ioc, void **desc, size_t count, TARGET, void *context) {
  return post(ep, PLAIN, usual(ep), (struct runs){ioc, count}, NONE, NONE, THERE, context);
}

static ssize_t plain_message(struct fid_ep *ep, const struct fi_msg_atomic *m, uint64_t flags) { return by_message(ep, PLAIN, flags, m, NONE, NONE); }

static ssize_t inject(struct fid_ep *ep, const void *buf, size_t count, TARGET) {
  return post(ep, PLAIN, FI_INJECT | WEFT_SILENT, RUN(buf, count), NONE, NONE, THERE, NULL);
}

static ssize_t fetch(struct fid_ep *ep, const void *buf, size_t count, void *desc, void *result, void *result_desc, TARGET, void *context) {
  return post(ep, FI_FETCH_ATOMIC, usual(ep), RUN(buf, count), NONE, RUN(result, count), THERE, context);
}

static ssize_t fetch_parts(struct fid_ep *ep, const struct fi_ioc *ioc, void **desc, size_t count, struct fi_ioc *results, void **result_desc,
                           size_t result_count, TARGET, void *context) {
  return post(ep, FI_FETCH_ATOMIC, usual(ep), (struct runs){ioc, count}, NONE, (struct runs){results, result_count}, THERE, context);
}

static ssize_t fetch_message(struct fid_ep *ep, const struct fi_msg_atomic *m, struct fi_ioc *results, void **result_desc, size_t result_count, uint64_t flags) {
  return by_message(ep, FI_FETCH_ATOMIC, flags, m, NONE, (struct runs){results, result_count});
}

static ssize_t compare(struct fid_ep *ep, const void *buf, size_t count, void *desc, const void *expected, void *expected_desc, void *result,
                       void *result_desc, TARGET, void *context) {
  return post(ep, FI_COMPARE_ATOMIC, usual(ep), RUN(buf, count), RUN(expected, count), RUN(result, count), THERE, context);
}

static ssize_t compare_parts(struct fid_ep *ep, const struct fi_ioc *ioc, void **desc, size_t count, const struct fi_ioc *expected, void **expected_desc,
                             size_t expected_count, struct fi_ioc *results, void **result_desc, size_t result_count, TARGET, void *context) {
  return post(ep, FI_COMPARE_ATOMIC, usual(ep), (struct runs){ioc, count}, (struct runs){expected, expected_count}, (struct runs){results, result_count}, THERE, context);
}

static ssize_t compare_message(struct fid_ep *ep, const struct fi_msg_atomic *m, const struct fi_ioc *expected, void **expected_desc, size_t expected_count,
                               struct fi_ioc *results, void **result_desc, size_t result_count, uint64_t flags) {
  return by_message(ep, FI_COMPARE_ATOMIC, flags, m, (struct runs){expected, expected_count}, (struct runs){results, result_count});
}

struct fi_ops_atomic weft_atomic_ops = {
    sizeof weft_atomic_ops, plain,   plain_parts,   plain_message,   inject,      fetch,       fetch_parts,
    fetch_message,          compare, compare_parts, compare_message, plain_valid, fetch_valid, compare_valid,
};
