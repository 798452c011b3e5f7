// A library to preload, which prints the kinds of one-sided operation that Weft's endpoints accept, once each.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <rdma/fi_atomic.h>
#include <rdma/fi_rma.h>
#include <stdatomic.h>

#include "check.h"

// Weft's own tables, which all of its objects of a kind share, and the copies that take their place.
static struct fi_ops_fabric *real_fabric, spy_fabric;
static struct fi_ops_domain *real_domain, spy_domain;
static struct fi_ops_rma *real_rma, spy_rma;
static struct fi_ops_atomic *real_atomic, spy_atomic;

static ssize_t note(const char *kind, atomic_bool *seen, ssize_t result) {
  if (result == 0 && !atomic_exchange(seen, 1)) fprintf(stderr, "spy: %s\n", kind);
  return result;
}

// Every argument of these calls is an integer or a pointer, so each passes as one word. None takes more than 16.
#define WORDS(w) w a, w b, w c, w d, w e, w f, w g, w h, w i, w j, w k, w l, w m, w n, w o, w p
#define WATCH(table, call, kind)                                                                 \
  static ssize_t watch_##table##_##call(WORDS(long)) {                                           \
    static atomic_bool seen;                                                                     \
    return note(kind, &seen, ((ssize_t(*)(WORDS(long)))(void *)real_##table->call)(WORDS())); \
  }
#define INSTALL(table, call, kind) spy_##table.call = (void *)watch_##table##_##call;
#define CALLS(X)                                                                      \
  X(rma, read, "read") X(rma, readmsg, "read")                                        \
  X(rma, write, "write") X(rma, writemsg, "write") X(rma, inject, "write")            \
  X(atomic, write, "atomic") X(atomic, writemsg, "atomic")                            \
  X(atomic, readwrite, "atomic") X(atomic, readwritemsg, "atomic")                    \
  X(atomic, compwrite, "compare") X(atomic, compwritemsg, "compare")
CALLS(WATCH)

static int open_endpoint(struct fid_domain *domain, struct fi_info *info, struct fid_ep **ep, void *context) {
  int result = real_domain->endpoint(domain, info, ep, context);
  if (result) return result;
  real_rma = (*ep)->rma, spy_rma = *real_rma, (*ep)->rma = &spy_rma;
  real_atomic = (*ep)->atomic, spy_atomic = *real_atomic, (*ep)->atomic = &spy_atomic;
  CALLS(INSTALL)
  return 0;
}

static int open_domain(struct fid_fabric *fabric, struct fi_info *info, struct fid_domain **domain, void *context) {
  int result = real_fabric->domain(fabric, info, domain, context);
  if (result) return result;
  real_domain = (*domain)->ops, spy_domain = *real_domain, (*domain)->ops = &spy_domain;
  spy_domain.endpoint = open_endpoint;
  return 0;
}

int fi_fabric(struct fi_fabric_attr *attr, struct fid_fabric **fabric, void *context) {
  // RTLD_NEXT would miss the libfabric that a component of Open MPI has loaded.
  __typeof__(fi_fabric) *real = dlsym(dlopen("libfabric.so.1", RTLD_NOW | RTLD_NOLOAD), "fi_fabric");
  int result = real(attr, fabric, context);
  if (result || strcmp(attr->prov_name, "weft")) return result;
  real_fabric = (*fabric)->ops, spy_fabric = *real_fabric, (*fabric)->ops = &spy_fabric;
  spy_fabric.domain = open_domain;
  return 0;
}
