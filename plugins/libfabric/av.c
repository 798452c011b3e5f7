// Address vectors. A map's addresses are a table's indexes.
#include <stdio.h>

#include "provider.h"

static int insert(struct fid_av *av, const void *names, size_t count, fi_addr_t *addrs, uint64_t flags, void *context) {
  if (flags & ~(FI_MORE | FI_SYNC_ERR)) return -FI_EBADFLAGS;
  int inserted = 0;
  for (size_t i = 0; i < count; i++) {
    char error[WEFT_ERROR_SIZE] = "";
    int64_t index = CORE(av_insert, object_of(av)->handle, (char *)names + i * WEFT_NAME_SIZE, error);
    if ((size_t)inserted == i) weft_report(error); // only the first
    if (addrs) addrs[i] = index < 0 ? FI_ADDR_NOTAVAIL : (fi_addr_t)index;
    if (flags & FI_SYNC_ERR) ((int *)context)[i] = index < 0 ? -index : 0;
    inserted += index >= 0;
    atomic_compare_exchange_strong(&object_of(av)->valid_below, &(fi_addr_t){index}, index + 1);
  }
  return inserted;
}

static int remove_all(struct fid_av *av, fi_addr_t *addrs, size_t count, uint64_t flags) {
  int result = flags ? -FI_EBADFLAGS : 0;
  for (size_t i = 0; i < count && !result; i++) {
    fi_addr_t below = object_of(av)->valid_below;
    while (addrs[i] < below && !atomic_compare_exchange_weak(&object_of(av)->valid_below, &below, addrs[i])) continue;
    result = CORE(av_remove, object_of(av)->handle, addrs[i]);
  }
  return result;
}

static int look_up(struct fid_av *av, fi_addr_t addr, void *name, size_t *size) {
  char whole[WEFT_NAME_SIZE];
  int result = CORE(av_lookup, object_of(av)->handle, addr, whole);
  if (result) return result;
  memcpy(name, whole, *size < sizeof whole ? *size : sizeof whole);
  *size = sizeof whole;
  return 0;
}

// A name holds a secret, so its text is only a hash.
static const char *as_text(struct fid_av *av, const void *name, char *text, size_t *size) {
  uint32_t hash = 2166136261u;
  for (int i = 0; i < WEFT_NAME_SIZE; i++) hash = (hash ^ ((const uint8_t *)name)[i]) * 16777619u;
  *size = snprintf(text, *size, "fi_addr_weft://%08x", hash) + 1;
  return text;
}

int weft_av_open(struct fid_domain *domain, struct fi_av_attr *attr, struct fid_av **av, void *context) {
  static struct fi_ops_av ops = {sizeof ops, insert, UNSUPPORTED, UNSUPPORTED, remove_all, look_up, as_text, UNSUPPORTED};
  if (attr->name || attr->rx_ctx_bits || attr->flags & ~FI_SYMMETRIC) return -FI_ENOSYS;
  struct object *o;
  int result = weft_open_object(domain, WEFT_AV, (struct fid){FI_CLASS_AV, context, &weft_object_ops}, &o);
  if (result) return result;
  if (attr->type == FI_AV_UNSPEC) attr->type = FI_AV_TABLE;
  o->av.ops = &ops;
  *av = &o->av;
  return 0;
}
