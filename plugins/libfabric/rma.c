// libfabric's many ways to read and write a peer's memory, as one.
#include "provider.h"

#define ACCESS(ep, peer, at, region, ...) POST(ep, __VA_ARGS__, .addr = peer, .offset = at, .key = region)
#define INJECTS (FI_RMA | FI_WRITE | FI_INJECT | WEFT_SILENT)

static uint64_t accesses(struct fid_ep *ep, uint64_t direction) { return FI_RMA | direction | object_of(ep)->endpoint.send_flags; }

static ssize_t by_message(struct fid_ep *ep, const struct fi_msg_rma *m, uint64_t flags) {
  size_t size = 0;
  for (size_t i = 0; i < m->iov_count; i++) size += m->msg_iov[i].iov_len;
  if (m->rma_iov_count != 1 || m->rma_iov->len < size) return -FI_EINVAL;
  return ACCESS(ep, m->addr, m->rma_iov->addr, m->rma_iov->key, {m->msg_iov, m->iov_count}, .data = m->data, .flags = flags, .context = (uintptr_t)m->context);
}

static ssize_t read_one(struct fid_ep *ep, void *buf, size_t size, void *desc, fi_addr_t from, uint64_t at, uint64_t key, void *context) {
  return ACCESS(ep, from, at, key, ONE(buf, size), .flags = accesses(ep, FI_READ), .context = (uintptr_t)context);
}

static ssize_t read_parts(struct fid_ep *ep, const struct iovec *iov, void **desc, size_t count, fi_addr_t from, uint64_t at, uint64_t key, void *context) {
  return ACCESS(ep, from, at, key, {iov, count}, .flags = accesses(ep, FI_READ), .context = (uintptr_t)context);
}

static ssize_t read_message(struct fid_ep *ep, const struct fi_msg_rma *m, uint64_t flags) { return by_message(ep, m, FI_RMA | FI_READ | (flags & ~WEFT_KINDS)); }

static ssize_t write_one(struct fid_ep *ep, const void *buf, size_t size, void *desc, fi_addr_t to, uint64_t at, uint64_t key, void *context) {
  return ACCESS(ep, to, at, key, ONE(buf, size), .flags = accesses(ep, FI_WRITE), .context = (uintptr_t)context);
}

static ssize_t write_parts(struct fid_ep *ep, const struct iovec *iov, void **desc, size_t count, fi_addr_t to, uint64_t at, uint64_t key, void *context) {
  return ACCESS(ep, to, at, key, {iov, count}, .flags = accesses(ep, FI_WRITE), .context = (uintptr_t)context);
}

static ssize_t write_message(struct fid_ep *ep, const struct fi_msg_rma *m, uint64_t flags) { return by_message(ep, m, FI_RMA | FI_WRITE | (flags & ~WEFT_KINDS)); }

static ssize_t inject(struct fid_ep *ep, const void *buf, size_t size, fi_addr_t to, uint64_t at, uint64_t key) {
  return ACCESS(ep, to, at, key, ONE(buf, size), .flags = INJECTS);
}

static ssize_t write_data(struct fid_ep *ep, const void *buf, size_t size, void *desc, uint64_t data, fi_addr_t to, uint64_t at, uint64_t key, void *context) {
  return ACCESS(ep, to, at, key, ONE(buf, size), .data = data, .flags = accesses(ep, FI_WRITE) | FI_REMOTE_CQ_DATA, .context = (uintptr_t)context);
}

static ssize_t inject_data(struct fid_ep *ep, const void *buf, size_t size, uint64_t data, fi_addr_t to, uint64_t at, uint64_t key) {
  return ACCESS(ep, to, at, key, ONE(buf, size), .data = data, .flags = INJECTS | FI_REMOTE_CQ_DATA);
}

struct fi_ops_rma weft_rma_ops = {
    sizeof weft_rma_ops, read_one, read_parts, read_message, write_one, write_parts, write_message, inject, write_data, inject_data,
};
