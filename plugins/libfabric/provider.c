// The provider's entry, its fabric and its domain.
#include <dlfcn.h>
#include <stdio.h>

#include "provider.h"

struct weft_core weft_core;

ssize_t weft_unsupported(void) { return -FI_ENOSYS; }

// These calls have no way to return a sentence, and an MPI that meets their failure ends the job.
void weft_report(const char *error) {
  if (*error) fprintf(stderr, "libfabric provider weft: %s\n", error);
}

int weft_adopt(struct fid_domain *domain, int64_t handle, struct fid fid, struct object **opened) {
  if (handle < 0) return handle;
  if (!(*opened = calloc(1, sizeof **opened))) {
    CORE(close, handle, (char[WEFT_ERROR_SIZE]){0});
    return -FI_ENOMEM;
  }
  (*opened)->fid = fid;
  (*opened)->handle = handle;
  (*opened)->home = domain ? object_of(domain) : *opened;
  return 0;
}

int weft_open_object(struct fid_domain *domain, enum weft_kind kind, struct fid fid, struct object **opened) {
  char error[WEFT_ERROR_SIZE] = "";
  int64_t handle = CORE(open, object_of(domain)->handle, kind, error);
  weft_report(error);
  return weft_adopt(domain, handle, fid, opened);
}

int weft_close_object(struct fid *fid) {
  char error[WEFT_ERROR_SIZE] = "";
  int result = weft_forked() ? 0 : CORE(close, object_of(fid)->handle, error);
  weft_report(error);
  if (result) return result;
  if (fid->fclass == FI_CLASS_DOMAIN) free(object_of(fid)->shared.posts);
  free(fid);
  return 0;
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
    .query_atomic = weft_query_atomic,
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
  struct weft_posts *posts = calloc(1, sizeof *posts);
  if (!posts) return -FI_ENOMEM;
  int result = weft_adopt(NULL, CORE(open_domain, posts), (struct fid){FI_CLASS_DOMAIN, context, &weft_object_ops}, &o);
  if (result) {
    free(posts);
    return result;
  }
  o->shared.api_version = fabric->api_version;
  o->shared.threaded = !info->domain_attr || info->domain_attr->threading != FI_THREAD_DOMAIN;
  o->shared.posts = posts;
  o->shared.streaming_to = FI_ADDR_NOTAVAIL;
  pthread_mutex_init(&o->shared.posting, NULL);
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
  // These put Weft in fi_info -e. Its Go reads them.
  fi_param_define(&weft_provider, "provider", FI_PARAM_STRING, "Which of shm, tcp, verbs and efa to use, as WEFT_PROVIDER (default: all)");
  fi_param_define(&weft_provider, "rails", FI_PARAM_STRING, "The only interfaces or RDMA devices to use, as WEFT_RAILS (default: all)");
  fi_param_define(&weft_provider, "key", FI_PARAM_STRING, "A secret of the job's that hides addresses from its launcher, as WEFT_KEY (default: none)");
  fi_param_define(&weft_provider, "encrypt", FI_PARAM_STRING, "on, off or require, as WEFT_ENCRYPT. Every other WEFT_* setting applies too (default: on)");
  weft_provider.fi_version = fi_version(); // libfabric skips a provider that is older than its caller asks for
  return &weft_provider;
}
