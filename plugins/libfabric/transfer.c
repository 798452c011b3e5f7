// libfabric's many ways to send and receive, as one.
#include "provider.h"

#define ONE(buf, size) .iov = &(struct iovec){(void *)(buf), size}, .count = 1
#define POST(ep, ...) post(object_of(ep), (struct weft_transfer){__VA_ARGS__})

// SILENT marks an inject, which never reports success. libfabric leaves this bit to providers.
#define SILENT (1ULL << 60)
#define KINDS (FI_SEND | FI_RECV | FI_MSG | FI_TAGGED)

// Go treats an address below this as a nil pointer, and dies of it.
enum { LOWEST_ADDRESS = 4096 };

static ssize_t post(struct object *ep, struct weft_transfer t) {
  uint64_t allowed = t.flags & FI_SEND    ? WEFT_SEND_FLAGS | FI_REMOTE_CQ_DATA | SILENT
                     : t.flags & FI_TAGGED ? FI_COMPLETION | FI_PEEK | FI_CLAIM | FI_DISCARD | FI_REMOTE_CQ_DATA
                                           : WEFT_RECV_FLAGS;
  if (t.flags & ~(allowed | KINDS | FI_MORE)) return -FI_EBADFLAGS;
  if (t.count > (t.flags & FI_MULTI_RECV ? 1 : WEFT_IOV_LIMIT)) return -FI_EINVAL;
  if (!(t.flags & (ep->endpoint.selective | SILENT))) t.flags |= FI_COMPLETION;

  struct iovec parts[WEFT_IOV_LIMIT];
  size_t count = 0;
  for (const struct iovec *part = t.iov; t.count--; part++) {
    uintptr_t base = (uintptr_t)part->iov_base;
    if (part->iov_len == 0) continue;
    if (base < LOWEST_ADDRESS || (ssize_t)part->iov_len < 0 || part->iov_len > -base) return -FI_EFAULT;
    parts[count++] = *part;
  }
  t.iov = parts;
  t.count = count;
  t.min_multi_recv = ep->endpoint.min_multi_recv;
  return CORE(post, ep->handle, &t);
}

static uint64_t sends(struct fid_ep *ep, uint64_t kind) { return FI_SEND | kind | object_of(ep)->endpoint.send_flags; }
static uint64_t injects(uint64_t kind) { return FI_SEND | kind | FI_INJECT | SILENT; }

static uint64_t receives(struct fid_ep *ep, uint64_t kind) {
  return FI_RECV | kind | (object_of(ep)->endpoint.recv_flags & (kind == FI_MSG ? WEFT_RECV_FLAGS : FI_COMPLETION));
}

static ssize_t msg_recv(struct fid_ep *ep, void *buf, size_t size, void *desc, fi_addr_t from, void *context) {
  return POST(ep, ONE(buf, size), .addr = from, .flags = receives(ep, FI_MSG), .context = (uintptr_t)context);
}

static ssize_t msg_recvv(struct fid_ep *ep, const struct iovec *iov, void **desc, size_t count, fi_addr_t from, void *context) {
  return POST(ep, iov, count, from, .flags = receives(ep, FI_MSG), .context = (uintptr_t)context);
}

static ssize_t msg_recvmsg(struct fid_ep *ep, const struct fi_msg *m, uint64_t flags) {
  return POST(ep, m->msg_iov, m->iov_count, m->addr, .flags = FI_RECV | FI_MSG | (flags & ~KINDS), .context = (uintptr_t)m->context);
}

static ssize_t msg_send(struct fid_ep *ep, const void *buf, size_t size, void *desc, fi_addr_t to, void *context) {
  return POST(ep, ONE(buf, size), .addr = to, .flags = sends(ep, FI_MSG), .context = (uintptr_t)context);
}

static ssize_t msg_sendv(struct fid_ep *ep, const struct iovec *iov, void **desc, size_t count, fi_addr_t to, void *context) {
  return POST(ep, iov, count, to, .flags = sends(ep, FI_MSG), .context = (uintptr_t)context);
}

static ssize_t msg_sendmsg(struct fid_ep *ep, const struct fi_msg *m, uint64_t flags) {
  return POST(ep, m->msg_iov, m->iov_count, m->addr, .data = m->data, .flags = FI_SEND | FI_MSG | (flags & ~KINDS), .context = (uintptr_t)m->context);
}

static ssize_t msg_inject(struct fid_ep *ep, const void *buf, size_t size, fi_addr_t to) {
  return POST(ep, ONE(buf, size), .addr = to, .flags = injects(FI_MSG));
}

static ssize_t msg_senddata(struct fid_ep *ep, const void *buf, size_t size, void *desc, uint64_t data, fi_addr_t to, void *context) {
  return POST(ep, ONE(buf, size), .addr = to, .data = data, .flags = sends(ep, FI_MSG) | FI_REMOTE_CQ_DATA, .context = (uintptr_t)context);
}

static ssize_t msg_injectdata(struct fid_ep *ep, const void *buf, size_t size, uint64_t data, fi_addr_t to) {
  return POST(ep, ONE(buf, size), .addr = to, .data = data, .flags = injects(FI_MSG) | FI_REMOTE_CQ_DATA);
}

struct fi_ops_msg weft_msg_ops = {
    sizeof weft_msg_ops, msg_recv, msg_recvv, msg_recvmsg, msg_send, msg_sendv, msg_sendmsg, msg_inject, msg_senddata, msg_injectdata,
};

static ssize_t tagged_recv(struct fid_ep *ep, void *buf, size_t size, void *desc, fi_addr_t from, uint64_t tag, uint64_t ignore, void *context) {
  return POST(ep, ONE(buf, size), .addr = from, tag, ignore, .flags = receives(ep, FI_TAGGED), .context = (uintptr_t)context);
}

static ssize_t tagged_recvv(struct fid_ep *ep, const struct iovec *iov, void **desc, size_t count, fi_addr_t from, uint64_t tag, uint64_t ignore, void *context) {
  return POST(ep, iov, count, from, tag, ignore, .flags = receives(ep, FI_TAGGED), .context = (uintptr_t)context);
}

static ssize_t tagged_recvmsg(struct fid_ep *ep, const struct fi_msg_tagged *m, uint64_t flags) {
  size_t count = flags & (FI_PEEK | FI_DISCARD) ? 0 : m->iov_count; // their buffers are to be ignored
  return POST(ep, m->msg_iov, count, m->addr, m->tag, m->ignore, .flags = FI_RECV | FI_TAGGED | (flags & ~KINDS), .context = (uintptr_t)m->context);
}

static ssize_t tagged_send(struct fid_ep *ep, const void *buf, size_t size, void *desc, fi_addr_t to, uint64_t tag, void *context) {
  return POST(ep, ONE(buf, size), .addr = to, tag, .flags = sends(ep, FI_TAGGED), .context = (uintptr_t)context);
}

static ssize_t tagged_sendv(struct fid_ep *ep, const struct iovec *iov, void **desc, size_t count, fi_addr_t to, uint64_t tag, void *context) {
  return POST(ep, iov, count, to, tag, .flags = sends(ep, FI_TAGGED), .context = (uintptr_t)context);
}

static ssize_t tagged_sendmsg(struct fid_ep *ep, const struct fi_msg_tagged *m, uint64_t flags) {
  return POST(ep, m->msg_iov, m->iov_count, m->addr, m->tag, .data = m->data, .flags = FI_SEND | FI_TAGGED | (flags & ~KINDS), .context = (uintptr_t)m->context);
}

static ssize_t tagged_inject(struct fid_ep *ep, const void *buf, size_t size, fi_addr_t to, uint64_t tag) {
  return POST(ep, ONE(buf, size), .addr = to, tag, .flags = injects(FI_TAGGED));
}

static ssize_t tagged_senddata(struct fid_ep *ep, const void *buf, size_t size, void *desc, uint64_t data, fi_addr_t to, uint64_t tag, void *context) {
  return POST(ep, ONE(buf, size), .addr = to, tag, .data = data, .flags = sends(ep, FI_TAGGED) | FI_REMOTE_CQ_DATA, .context = (uintptr_t)context);
}

static ssize_t tagged_injectdata(struct fid_ep *ep, const void *buf, size_t size, uint64_t data, fi_addr_t to, uint64_t tag) {
  return POST(ep, ONE(buf, size), .addr = to, tag, .data = data, .flags = injects(FI_TAGGED) | FI_REMOTE_CQ_DATA);
}

struct fi_ops_tagged weft_tagged_ops = {
    sizeof weft_tagged_ops, tagged_recv,   tagged_recvv,    tagged_recvmsg,    tagged_send, tagged_sendv,
    tagged_sendmsg,         tagged_inject, tagged_senddata, tagged_injectdata,
};
