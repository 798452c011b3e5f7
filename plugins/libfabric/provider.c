// The provider's entry, its fabric and its domain.
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>

#include "provider.h"

struct weft_core weft_core;

ssize_t weft_unsupported(void) { return -FI_ENOSYS; }

// These calls have no way to return a sentence, and an MPI that meets their failure ends the job.
void weft_report(const char *error) {
  if (*error) fprintf(stderr, "libfabric provider weft: %s\n", error);
}

int weft_open_object(struct fid_domain *domain, enum weft_kind kind, struct fid fid, struct object **opened) {
  struct object *o = calloc(1, sizeof *o);
  if (!o) return -FI_ENOMEM;
  char error[WEFT_ERROR_SIZE] = "";
  o->domain_handle = domain ? object_of(domain)->handle : 0;
  int64_t handle = CORE(open, o->domain_handle, kind, error);
  if (handle < 0) {
    weft_report(error);
    free(o);
    return handle;
  }
  o->api_version = domain ? object_of(domain)->api_version : 0;
  o->fid = fid;
  o->handle = handle;
  *opened = o;
  return 0;
}

int weft_close_object(struct fid *fid) {
  char error[WEFT_ERROR_SIZE] = "";
  int result = weft_forked() ? 0 : CORE(close, object_of(fid)->handle, error);
  weft_report(error);
  if (result == 0) free(fid);
  return result;
}

struct fi_ops weft_object_ops = {sizeof(struct fi_ops), weft_close_object, UNSUPPORTED, UNSUPPORTED, UNSUPPORTED, NULL, NULL};

static struct fi_ops_domain domain_ops = {
    .size = sizeof domain_ops,
    .av_open = weft_av_open,
    .cq_open = weft_cq_open,
    .endpoint = weft_endpoint_open,
    .cntr_open = weft_counter_open,
    .scalable_ep = UNSUPPORTED,
    .poll_open = UNSUPPORTED,
    .stx_ctx = UNSUPPORTED,
    .srx_ctx = UNSUPPORTED,
    .query_atomic = UNSUPPORTED,
    .query_collective = UNSUPPORTED,
};

static const char *load_failure;

static void load_core(void) {
  const char *why;
  void *library = weft_load(&why);
  if (!library) {
    load_failure = why;
    return;
  }
#define WEFT_FIND(name, parameters) \
  if (!(weft_core.name = dlsym(library, "weft_fi_" #name))) load_failure = "libweft-core.so is not of this build: install both files together";
  WEFT_CORE(WEFT_FIND)
}

static int open_domain(struct fid_fabric *fabric, struct fi_info *info, struct fid_domain **domain, void *context) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, load_core);
  if (load_failure) {
    weft_report(load_failure);
    return -FI_ENODEV;
  }
  struct object *o;
  int result = weft_open_object(NULL, WEFT_DOMAIN, (struct fid){FI_CLASS_DOMAIN, context, &weft_object_ops}, &o);
  if (result) return result;
  o->api_version = fabric->api_version;
  o->domain.ops = &domain_ops;
  o->domain.mr = &weft_mr_ops;
  *domain = &o->domain;
  return 0;
}

static int close_plain(struct fid *fid) {
  free(fid);
  return 0;
}

struct fi_ops weft_plain_ops = {sizeof(struct fi_ops), close_plain, UNSUPPORTED, UNSUPPORTED, UNSUPPORTED, NULL, NULL};

static int open_fabric(struct fi_fabric_attr *attr, struct fid_fabric **fabric, void *context) {
  static struct fi_ops_fabric ops = {sizeof ops, open_domain, UNSUPPORTED, weft_eq_open, UNSUPPORTED, UNSUPPORTED, NULL};
  if (!(*fabric = malloc(sizeof **fabric))) return -FI_ENOMEM;
  **fabric = (struct fid_fabric){.fid = {FI_CLASS_FABRIC, context, &weft_plain_ops}, .ops = &ops};
  return 0;
}

static void clean_up(void) {}

struct fi_provider weft_provider = {
    .version = FI_VERSION(1, 0),
    .name = "weft",
    .getinfo = weft_getinfo,
    .fabric = open_fabric,
    .cleanup = clean_up,
};

FI_EXT_INI {
  weft_provider.fi_version = fi_version(); // libfabric skips a provider that is older than its caller asks for
  return &weft_provider;
}
