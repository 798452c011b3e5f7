// What the provider's C and its Go share. A handle is a Go object's, and zero for none.
#ifndef WEFT_CORE_H
#define WEFT_CORE_H

#include <rdma/fabric.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_tagged.h>
#include <stdint.h>

enum {
  WEFT_NAME_SIZE = 56,
  WEFT_IOV_LIMIT = 8,
  WEFT_INJECT_SIZE = 4096,
  WEFT_ERROR_SIZE = 1024,
};

// A send or a receive. Its flags include FI_SEND or FI_RECV, and FI_MSG or FI_TAGGED. They have
// FI_COMPLETION only if its success is to be reported. Its buffers are not empty, do not wrap around, and
// are not in the first page.
struct weft_transfer {
  const struct iovec *iov;
  size_t count;
  fi_addr_t addr;
  uint64_t tag, ignore, data, flags;
  uintptr_t context;
  size_t min_multi_recv;
};

enum weft_kind { WEFT_DOMAIN, WEFT_AV, WEFT_CQ, WEFT_COUNTER, WEFT_ENDPOINT };

// Each returns a count, a value, a handle, or a negative FI_E*. An error is WEFT_ERROR_SIZE bytes for a sentence.
#define WEFT_CORE(X)                                                                                   \
  X(open, (uintptr_t domain, int kind, char *error))                                                   \
  X(close, (uintptr_t object, char *error))                                                            \
  X(bind, (uintptr_t endpoint, uintptr_t object, uint64_t flags))                                      \
  X(enable, (uintptr_t endpoint, uint64_t caps))                                                       \
  X(name, (uintptr_t endpoint, void *name))                                                            \
  X(av_insert, (uintptr_t av, void *name, char *error))                                                \
  X(av_remove, (uintptr_t av, fi_addr_t addr))                                                         \
  X(av_lookup, (uintptr_t av, fi_addr_t addr, void *name))                                             \
  X(post, (uintptr_t endpoint, struct weft_transfer *transfer))                                        \
  X(cancel, (uintptr_t endpoint, uintptr_t context))                                                   \
  X(cq_read, (uintptr_t cq, void *entries, size_t entry_size, size_t count))                           \
  X(cq_read_error, (uintptr_t cq, struct fi_cq_err_entry *entry, char *error))                         \
  X(counter_read, (uintptr_t counter, int errors, int progress, uint64_t *value))                      \
  X(counter_change, (uintptr_t counter, int errors, int add, uint64_t value))                          \
  X(wait, (uintptr_t domain))

#endif
