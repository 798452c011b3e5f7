// Weft as a libfabric provider. The C holds libfabric's tables, and the Go in backend does the work.
#ifndef WEFT_PROVIDER_H
#define WEFT_PROVIDER_H

#include <rdma/fi_cm.h>
#include <rdma/providers/fi_log.h>
#include <rdma/providers/fi_prov.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "../loader/loader.h"
#include "core.h"

#define WEFT_SEND_FLAGS (FI_COMPLETION | FI_INJECT | FI_INJECT_COMPLETE | FI_TRANSMIT_COMPLETE | FI_DELIVERY_COMPLETE)
#define WEFT_RECV_FLAGS (FI_COMPLETION | FI_MULTI_RECV)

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
  };
  uintptr_t handle, domain_handle;
  uint32_t api_version;
  union {
    struct {
      size_t entry_size;
      atomic_uint signals;   // calls of fi_cq_signal, each of which wakes every reader
      atomic_bool signalled; // and no reader has woken yet
      atomic_bool emptied; // by the last read
      char error[WEFT_ERROR_SIZE];
    } queue;
    struct {
      uint64_t caps, send_flags, recv_flags;
      uint64_t selective; // FI_SEND and FI_RECV
      size_t min_multi_recv;
    } endpoint;
  };
};

static inline struct object *object_of(void *fid) { return fid; }

static inline bool weft_can_wait_by(enum fi_wait_obj way) { return way == FI_WAIT_NONE || way == FI_WAIT_UNSPEC || way == FI_WAIT_YIELD; }

int weft_open_object(struct fid_domain *domain, enum weft_kind kind, struct fid fid, struct object **opened);
int weft_close_object(struct fid *fid);
void weft_report(const char *error);

// UNSUPPORTED fills any place in a table. Its callers pass their arguments in registers, or clean up after them.
ssize_t weft_unsupported(void);
#define UNSUPPORTED ((void *)weft_unsupported)

extern struct fi_ops weft_object_ops, weft_plain_ops; // for those with a part in Go, and those without
extern struct fi_ops_mr weft_mr_ops;
extern struct fi_ops_msg weft_msg_ops;
extern struct fi_ops_tagged weft_tagged_ops;

int weft_getinfo(uint32_t version, const char *node, const char *service, uint64_t flags, const struct fi_info *hints, struct fi_info **info);
int weft_eq_open(struct fid_fabric *fabric, struct fi_eq_attr *attr, struct fid_eq **eq, void *context);
int weft_av_open(struct fid_domain *domain, struct fi_av_attr *attr, struct fid_av **av, void *context);
int weft_cq_open(struct fid_domain *domain, struct fi_cq_attr *attr, struct fid_cq **cq, void *context);
int weft_counter_open(struct fid_domain *domain, struct fi_cntr_attr *attr, struct fid_cntr **counter, void *context);
int weft_endpoint_open(struct fid_domain *domain, struct fi_info *info, struct fid_ep **ep, void *context);

#endif
