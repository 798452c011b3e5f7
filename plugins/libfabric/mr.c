// Memory regions. The program chooses their keys, and peers address them from zero. Local buffers need none.
#include "provider.h"

static int register_by_attr(struct fid *domain, const struct fi_mr_attr *attr, uint64_t flags, struct fid_mr **mr) {
  if (flags) return -FI_EBADFLAGS;
  if (attr->iov_count > 1 || attr->offset) return -FI_EINVAL;
  struct iovec whole = attr->iov_count && attr->mr_iov->iov_len ? *attr->mr_iov : (struct iovec){0};
  if (whole.iov_len && !weft_is_sound(whole.iov_base, whole.iov_len)) return -FI_EFAULT;
  struct object *o;
  int64_t handle = CORE(open_region, object_of(domain)->handle, whole.iov_base, whole.iov_len, attr->access, attr->requested_key);
  int result = weft_adopt(&object_of(domain)->domain, handle, (struct fid){FI_CLASS_MR, attr->context, &weft_object_ops}, &o);
  if (result) return result;
  o->mr.key = attr->requested_key;
  *mr = &o->mr;
  return 0;
}

static int register_parts(struct fid *domain, const struct iovec *iov, size_t count, uint64_t access, uint64_t offset, uint64_t key,
                          uint64_t flags, struct fid_mr **mr, void *context) {
  return register_by_attr(domain, &(struct fi_mr_attr){.mr_iov = iov, count, access, offset, key, context}, flags, mr);
}

static int register_buffer(struct fid *domain, const void *buf, size_t size, uint64_t access, uint64_t offset, uint64_t key, uint64_t flags,
                           struct fid_mr **mr, void *context) {
  return register_parts(domain, &(struct iovec){(void *)buf, size}, 1, access, offset, key, flags, mr, context);
}

struct fi_ops_mr weft_mr_ops = {sizeof weft_mr_ops, register_buffer, register_parts, register_by_attr};
