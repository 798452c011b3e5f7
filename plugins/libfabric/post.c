// The checks that every operation gets on its way to Go.
#include "provider.h"

static uint64_t allowed_flags(uint64_t flags) {
  if (flags & FI_RECV) return flags & FI_TAGGED ? FI_COMPLETION | FI_PEEK | FI_CLAIM | FI_DISCARD | FI_REMOTE_CQ_DATA : WEFT_RECV_FLAGS;
  return WEFT_SEND_FLAGS | WEFT_SILENT | (flags & (FI_READ | FI_ATOMIC) ? 0 : FI_REMOTE_CQ_DATA);
}

// check_buffers leaves out the empty ones, by way of a list with room for WEFT_IOV_LIMIT.
static int check_buffers(struct weft_buffers *b, struct iovec *kept) {
  if (b->count > WEFT_IOV_LIMIT) return -FI_EINVAL;
  size_t count = 0;
  for (size_t i = 0; i < b->count; i++) {
    if (b->iov[i].iov_len == 0) continue;
    if (!weft_is_sound(b->iov[i].iov_base, b->iov[i].iov_len)) return -FI_EFAULT;
    kept[count++] = b->iov[i];
  }
  *b = (struct weft_buffers){kept, count};
  return 0;
}

ssize_t weft_post(struct object *ep, struct weft_transfer *t) {
  if (t->flags & ~(allowed_flags(t->flags) | WEFT_KINDS | FI_MORE)) return -FI_EBADFLAGS;
  if (t->flags & FI_MULTI_RECV && t->buffers.count > 1) return -FI_EINVAL;
  if (!(t->flags & (ep->endpoint.selective | WEFT_SILENT))) t->flags |= FI_COMPLETION;
  weft_expect_entries(ep);
  t->min_multi_recv = ep->endpoint.min_multi_recv;
  struct iovec kept[3][WEFT_IOV_LIMIT];
  return check_buffers(&t->buffers, kept[0]) ?: check_buffers(&t->expected, kept[1]) ?: check_buffers(&t->results, kept[2]) ?: CORE(post, ep->handle, t);
}
