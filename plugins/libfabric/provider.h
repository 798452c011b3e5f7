// Weft as a libfabric provider. The C holds libfabric's tables, and the Go in backend does the work.
#ifndef WEFT_PROVIDER_H
#define WEFT_PROVIDER_H

#include <pthread.h>
#include <rdma/fi_cm.h>
#include <rdma/providers/fi_log.h>
#include <rdma/providers/fi_prov.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "../loader/loader.h"
#include "core.h"

#define WEFT_SEND_FLAGS (FI_COMPLETION | FI_INJECT | FI_INJECT_COMPLETE | FI_TRANSMIT_COMPLETE | FI_DELIVERY_COMPLETE | FI_MATCH_COMPLETE)
#define WEFT_RECV_FLAGS (FI_COMPLETION | FI_MULTI_RECV)

// WEFT_SILENT marks an inject, which never reports success. libfabric leaves this bit to providers.
#define WEFT_SILENT (1ULL << 60)
#define WEFT_KINDS (FI_SEND | FI_RECV | FI_READ | FI_WRITE | FI_MSG | FI_TAGGED | FI_RMA | FI_ATOMIC)

#define WEFT_FIELD(name, parameters) int64_t(*name) parameters;
extern struct weft_core {
  WEFT_CORE(WEFT_FIELD)
} weft_core;

extern struct fi_provider weft_provider;

// CORE calls into Go.
#define CORE(name, ...)                         \
  ({                                            \
    struct weft_thread_state saved_;            \
    int64_t result_ = -FI_EOPBADSTATE;          \
    if (weft_enter(&saved_)) {                  \
      result_ = weft_core.name(__VA_ARGS__);    \
      weft_leave(&saved_);                      \
    }                                           \
    result_;                                    \
  })

// An object is any of libfabric's that has a part in Go.
struct object {
  union {
    struct fid fid;
    struct fid_domain domain;
    struct fid_av av;
    struct fid_cq cq;
    struct fid_cntr counter;
    struct fid_ep ep;
    struct fid_mr mr;
  };
  uintptr_t handle;
  struct object *home; // its domain
  union {
    struct {
      uint32_t api_version;
      bool threaded;
      pthread_mutex_t posting; // guards the tails of the rings, if it is threaded
      struct weft_posts *posts;
      struct object *_Atomic emptied; // the queue that was just read to its end, if nothing has been done since
      atomic_uint empty_reads; // of its queues, in a row
      _Atomic fi_addr_t streaming_to; // since the last read of a queue, so that more sends to it may be held back
    } shared;
    _Atomic fi_addr_t valid_below; // in an address vector
    struct {
      size_t entry_size;
      atomic_uint signals;   // calls of fi_cq_signal, each of which wakes every reader
      atomic_bool signalled; // and no reader has woken yet
      char error[WEFT_ERROR_SIZE];
    } queue;
    struct {
      uint64_t caps, send_flags, recv_flags;
      uint64_t selective; // the directions that report only when asked
      size_t min_multi_recv;
      struct object *av;
      bool enabled;
    } endpoint;
  };
};

static inline struct object *object_of(void *fid) { return fid; }

static inline void weft_expect_entries(struct object *o) { atomic_store_explicit(&o->home->shared.emptied, NULL, memory_order_relaxed); }

static inline bool weft_can_wait_by(enum fi_wait_obj way) { return way == FI_WAIT_NONE || way == FI_WAIT_UNSPEC || way == FI_WAIT_YIELD; }

// weft_adopt makes the object for a handle, or returns the error that came in its place.
int weft_adopt(struct fid_domain *domain, int64_t handle, struct fid fid, struct object **opened);
int weft_open_object(struct fid_domain *domain, enum weft_kind kind, struct fid fid, struct object **opened);
int weft_close_object(struct fid *fid);
void weft_report(const char *error);

#define ONE(buf, size) .buffers = {&(struct iovec){(void *)(buf), size}, 1}
#define POST(ep, ...) weft_post(object_of(ep), &(struct weft_transfer){__VA_ARGS__})
ssize_t weft_post(struct object *ep, struct weft_transfer *t);

// weft_queue reports whether it has taken a tagged transfer of one buffer, which it does if that is small and sound.
bool weft_queue(struct object *ep, uint64_t flags, const void *buffer, size_t size, fi_addr_t addr, uint64_t tag, uint64_t ignore_or_data, void *context);

// Go treats an address below this as a nil pointer, and dies of it.
static inline bool weft_is_sound(const void *buffer, size_t size) {
  return (uintptr_t)buffer >= 4096 && (ssize_t)size >= 0 && size <= -(uintptr_t)buffer;
}

// UNSUPPORTED fills any place in a table. Its callers pass their arguments in registers, or clean up after them.
ssize_t weft_unsupported(void);
#define UNSUPPORTED ((void *)weft_unsupported)

extern struct fi_ops weft_object_ops, weft_plain_ops; // for those with a part in Go, and those without
extern struct fi_ops_mr weft_mr_ops;
extern struct fi_ops_msg weft_msg_ops;
extern struct fi_ops_tagged weft_tagged_ops;
extern struct fi_ops_rma weft_rma_ops;
extern struct fi_ops_atomic weft_atomic_ops;

int weft_query_atomic(struct fid_domain *domain, enum fi_datatype type, enum fi_op op, struct fi_atomic_attr *attr, uint64_t flags);

int weft_getinfo(uint32_t version, const char *node, const char *service, uint64_t flags, const struct fi_info *hints, struct fi_info **info);
int weft_eq_open(struct fid_fabric *fabric, struct fi_eq_attr *attr, struct fid_eq **eq, void *context);
int weft_av_open(struct fid_domain *domain, struct fi_av_attr *attr, struct fid_av **av, void *context);
int weft_cq_open(struct fid_domain *domain, struct fi_cq_attr *attr, struct fid_cq **cq, void *context);
int weft_counter_open(struct fid_domain *domain, struct fi_cntr_attr *attr, struct fid_cntr **counter, void *context);
int weft_endpoint_open(struct fid_domain *domain, struct fi_info *info, struct fid_ep **ep, void *context);

#endif
