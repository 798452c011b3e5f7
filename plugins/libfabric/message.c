// libfabric's many ways to send and receive, as one.
#include "provider.h"

static uint64_t sends(struct fid_ep *ep, uint64_t kind) { return FI_SEND | kind | object_of(ep)->endpoint.send_flags; }
static uint64_t injects(uint64_t kind) { return FI_SEND | kind | FI_INJECT | WEFT_SILENT; }

static uint64_t receives(struct fid_ep *ep, uint64_t kind) {
  return FI_RECV | kind | (object_of(ep)->endpoint.recv_flags & (kind == FI_MSG ? WEFT_RECV_FLAGS : FI_COMPLETION));
}

static ssize_t msg_recv(struct fid_ep *ep, void *buf, size_t size, void *desc, fi_addr_t from, void *context) {
  return POST(ep, ONE(buf, size), .addr = from, .flags = receives(ep, FI_MSG), .context = (uintptr_t)context);
}

static ssize_t msg_recvv(struct fid_ep *ep, const struct iovec *iov, void **desc, size_t count, fi_addr_t from, void *context) {
  return POST(ep, {iov, count}, from, .flags = receives(ep, FI_MSG), .context = (uintptr_t)context);
}

static ssize_t msg_recvmsg(struct fid_ep *ep, const struct fi_msg *m, uint64_t flags) {
  return POST(ep, {m->msg_iov, m->iov_count}, m->addr, .flags = FI_RECV | FI_MSG | (flags & ~WEFT_KINDS), .context = (uintptr_t)m->context);
}

static ssize_t msg_send(struct fid_ep *ep, const void *buf, size_t size, void *desc, fi_addr_t to, void *context) {
  return POST(ep, ONE(buf, size), .addr = to, .flags = sends(ep, FI_MSG), .context = (uintptr_t)context);
}

static ssize_t msg_sendv(struct fid_ep *ep, const struct iovec *iov, void **desc, size_t count, fi_addr_t to, void *context) {
  return POST(ep, {iov, count}, to, .flags = sends(ep, FI_MSG), .context = (uintptr_t)context);
}

static ssize_t msg_sendmsg(struct fid_ep *ep, const struct fi_msg *m, uint64_t flags) {
  return POST(ep, {m->msg_iov, m->iov_count}, m->addr, .data = m->data, .flags = FI_SEND | FI_MSG | (flags & ~WEFT_KINDS), .context = (uintptr_t)m->context);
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

// tagged is the way of those with one buffer, which are the ones that can be queued.
static inline ssize_t tagged(struct fid_ep *ep, uint64_t flags, const void *buf, size_t size, fi_addr_t addr, uint64_t tag, uint64_t other, void *context) {
  if (weft_queue(object_of(ep), flags, buf, size, addr, tag, other, context)) return 0;
  return POST(ep, ONE(buf, size), addr, tag, .ignore = other, .data = other, .flags = flags, .context = (uintptr_t)context);
}

static ssize_t tagged_recv(struct fid_ep *ep, void *buf, size_t size, void *desc, fi_addr_t from, uint64_t tag, uint64_t ignore, void *context) {
  return tagged(ep, receives(ep, FI_TAGGED), buf, size, from, tag, ignore, context);
}

static ssize_t tagged_recvv(struct fid_ep *ep, const struct iovec *iov, void **desc, size_t count, fi_addr_t from, uint64_t tag, uint64_t ignore, void *context) {
  return POST(ep, {iov, count}, from, tag, ignore, .flags = receives(ep, FI_TAGGED), .context = (uintptr_t)context);
}

static ssize_t tagged_recvmsg(struct fid_ep *ep, const struct fi_msg_tagged *m, uint64_t flags) {
  size_t count = flags & (FI_PEEK | FI_DISCARD) ? 0 : m->iov_count; // their buffers are to be ignored
  flags = FI_RECV | FI_TAGGED | (flags & ~WEFT_KINDS);
  if (count == 1) return tagged(ep, flags, m->msg_iov->iov_base, m->msg_iov->iov_len, m->addr, m->tag, m->ignore, m->context);
  return POST(ep, {m->msg_iov, count}, m->addr, m->tag, m->ignore, .flags = flags, .context = (uintptr_t)m->context);
}

static ssize_t tagged_send(struct fid_ep *ep, const void *buf, size_t size, void *desc, fi_addr_t to, uint64_t tag, void *context) {
  return tagged(ep, sends(ep, FI_TAGGED), buf, size, to, tag, 0, context);
}

static ssize_t tagged_sendv(struct fid_ep *ep, const struct iovec *iov, void **desc, size_t count, fi_addr_t to, uint64_t tag, void *context) {
  return POST(ep, {iov, count}, to, tag, .flags = sends(ep, FI_TAGGED), .context = (uintptr_t)context);
}

static ssize_t tagged_sendmsg(struct fid_ep *ep, const struct fi_msg_tagged *m, uint64_t flags) {
  flags = FI_SEND | FI_TAGGED | (flags & ~WEFT_KINDS);
  if (m->iov_count == 1) return tagged(ep, flags, m->msg_iov->iov_base, m->msg_iov->iov_len, m->addr, m->tag, m->data, m->context);
  return POST(ep, {m->msg_iov, m->iov_count}, m->addr, m->tag, .data = m->data, .flags = flags, .context = (uintptr_t)m->context);
}

static ssize_t tagged_inject(struct fid_ep *ep, const void *buf, size_t size, fi_addr_t to, uint64_t tag) {
  return tagged(ep, injects(FI_TAGGED), buf, size, to, tag, 0, NULL);
}

static ssize_t tagged_senddata(struct fid_ep *ep, const void *buf, size_t size, void *desc, uint64_t data, fi_addr_t to, uint64_t tag, void *context) {
  return tagged(ep, sends(ep, FI_TAGGED) | FI_REMOTE_CQ_DATA, buf, size, to, tag, data, context);
}

static ssize_t tagged_injectdata(struct fid_ep *ep, const void *buf, size_t size, uint64_t data, fi_addr_t to, uint64_t tag) {
  return tagged(ep, injects(FI_TAGGED) | FI_REMOTE_CQ_DATA, buf, size, to, tag, data, NULL);
}

struct fi_ops_tagged weft_tagged_ops = {
    sizeof weft_tagged_ops, tagged_recv,   tagged_recvv,    tagged_recvmsg,    tagged_send, tagged_sendv,
    tagged_sendmsg,         tagged_inject, tagged_senddata, tagged_injectdata,
};
