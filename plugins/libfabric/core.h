// What the provider's C and its Go share. A handle is a Go object's, and zero for none.
#ifndef WEFT_CORE_H
#define WEFT_CORE_H

#include <rdma/fabric.h>
#include <rdma/fi_atomic.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>
#include <rdma/fi_tagged.h>
#include <stdint.h>

enum {
  WEFT_NAME_SIZE = 56,
  WEFT_IOV_LIMIT = 8,
  WEFT_INJECT_SIZE = 4096,
  WEFT_ERROR_SIZE = 1024,
  WEFT_ATOMIC_SIZE = 2000,
  WEFT_QUEUED_SIZE = 200,
  WEFT_RING_SIZE = 128,
  WEFT_SEND_BATCH = 16, // the receiver works on one while the next is gathered
};

// Buffers are not empty, do not wrap around, and are not in the first page.
struct weft_buffers {
  const struct iovec *iov;
  size_t count;
};

// Any operation. Its flags include one of FI_SEND, FI_RECV, FI_READ and FI_WRITE, and one of FI_MSG, FI_TAGGED,
// FI_RMA and FI_ATOMIC. They have FI_COMPLETION only if its success is to be reported.
struct weft_transfer {
  struct weft_buffers buffers;
  fi_addr_t addr;
  uint64_t tag, ignore, data, flags;
  uintptr_t context;
  size_t min_multi_recv;
  uint64_t offset, key;
  struct weft_buffers expected, results;
  uint32_t datatype, op;
};

// A small tagged send or receive, which C has checked.
struct weft_queued {
  uint32_t endpoint, size;
  fi_addr_t addr;
  uint64_t tag, ignore_or_data, flags;
  uintptr_t context;
  void *buffer; // for a send, that of its copy
};

// C adds at the tail, and Go takes from the head. Both are accessed atomically.
struct weft_ring {
  uint32_t head, tail;
  struct weft_queued entries[WEFT_RING_SIZE];
};

// A domain's posts, which Go takes before anything else that it is asked to do there. Go sets the flags.
struct weft_posts {
  uint32_t watched;   // it will soon take sends unasked
  uint32_t throttled; // too many sends wait for their peers, so no more may be queued
  struct weft_ring sends, receives;
  uint8_t copies[WEFT_SEND_BATCH][WEFT_QUEUED_SIZE];
};

enum weft_kind { WEFT_AV, WEFT_CQ, WEFT_COUNTER, WEFT_ENDPOINT };

// Each returns a count, a value, a handle, or a negative FI_E*. An error is WEFT_ERROR_SIZE bytes for a sentence.
#define WEFT_CORE(X)                                                                                \
  X(open_domain, (struct weft_posts * posts))                                                       \
  X(open, (uintptr_t domain, int kind, char *error))                                                \
  X(open_region, (uintptr_t domain, void *buffer, size_t size, uint64_t access, uint64_t key))      \
  X(close, (uintptr_t object, char *error))                                                         \
  X(bind, (uintptr_t endpoint, uintptr_t object, uint64_t flags))                                   \
  X(enable, (uintptr_t endpoint, uint64_t caps))                                                    \
  X(name, (uintptr_t endpoint, void *name))                                                         \
  X(av_insert, (uintptr_t av, void *name, char *error))                                             \
  X(av_remove, (uintptr_t av, fi_addr_t addr))                                                      \
  X(av_lookup, (uintptr_t av, fi_addr_t addr, void *name))                                          \
  X(post, (uintptr_t endpoint, struct weft_transfer *transfer))                                     \
  X(send_queued, (uintptr_t endpoint))                                                              \
  X(cancel, (uintptr_t endpoint, uintptr_t context))                                                \
  X(cq_read, (uintptr_t cq, void *entries, size_t entry_size, size_t count))                        \
  X(cq_read_error, (uintptr_t cq, struct fi_cq_err_entry *entry, char *error))                      \
  X(counter_read, (uintptr_t counter, int errors, int progress, uint64_t *value))                   \
  X(counter_change, (uintptr_t counter, int errors, int add, uint64_t value))                       \
  X(wait, (uintptr_t domain))

#endif
