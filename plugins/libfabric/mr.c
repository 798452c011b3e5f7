// Memory regions. Local buffers need none, and may have one all the same.
#include "provider.h"

static int register_by_attr(struct fid *domain, const struct fi_mr_attr *attr, uint64_t flags, struct fid_mr **mr) {
  if (flags) return -FI_EBADFLAGS;
  if (!(*mr = malloc(sizeof **mr))) return -FI_ENOMEM;
  **mr = (struct fid_mr){.fid = {FI_CLASS_MR, attr->context, &weft_plain_ops}, .key = FI_KEY_NOTAVAIL};
  return 0;
}

static int register_parts(struct fid *domain, const struct iovec *iov, size_t count, uint64_t access, uint64_t offset, uint64_t key,
                          uint64_t flags, struct fid_mr **mr, void *context) {
  return register_by_attr(domain, &(struct fi_mr_attr){.context = context}, flags, mr);
}

static int register_buffer(struct fid *domain, const void *buf, size_t size, uint64_t access, uint64_t offset, uint64_t key, uint64_t flags,
                           struct fid_mr **mr, void *context) {
  return register_by_attr(domain, &(struct fi_mr_attr){.context = context}, flags, mr);
}

struct fi_ops_mr weft_mr_ops = {sizeof weft_mr_ops, register_buffer, register_parts, register_by_attr};
