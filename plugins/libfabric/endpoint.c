// Setting up an endpoint.
#include "provider.h"

enum { DEFAULT_MIN_MULTI_RECV = 64 };

static int bind_object(struct fid *ep, struct fid *bound, uint64_t flags) {
  if (bound->fclass == FI_CLASS_EQ) return 0;
  if (bound->ops != &weft_object_ops) return -FI_EINVAL;
  int result = CORE(bind, object_of(ep)->handle, object_of(bound)->handle, flags);
  if (result) return result;
  if (bound->fclass == FI_CLASS_AV) object_of(ep)->endpoint.av = object_of(bound);
  if (flags & FI_SELECTIVE_COMPLETION) object_of(ep)->endpoint.selective |= (flags & FI_RECV) | (flags & FI_TRANSMIT ? FI_SEND | FI_READ | FI_WRITE : 0);
  return 0;
}

static int control(struct fid *fid, int command, void *argument) {
  struct object *o = object_of(fid);
  if (command == FI_ENABLE) {
    int result = CORE(enable, o->handle, o->endpoint.caps);
    o->endpoint.enabled |= result == 0;
    return result;
  }
  if (command != FI_GETOPSFLAG && command != FI_SETOPSFLAG) return -FI_ENOSYS;

  uint64_t *flags = argument, direction = *flags & (FI_SEND | FI_RECV);
  if (direction != FI_SEND && direction != FI_RECV) return -FI_EINVAL;
  uint64_t *own = direction == FI_SEND ? &o->endpoint.send_flags : &o->endpoint.recv_flags;
  if (command == FI_GETOPSFLAG) {
    *flags = *own;
  } else if (*flags & ~direction & ~(direction == FI_SEND ? WEFT_SEND_FLAGS : WEFT_RECV_FLAGS)) {
    return -FI_EBADFLAGS;
  } else {
    *own = *flags & ~direction;
  }
  return 0;
}

static ssize_t cancel(fid_t ep, void *context) {
  weft_expect_entries(object_of(ep));
  return CORE(cancel, object_of(ep)->handle, (uintptr_t)context);
}

static int get_option(fid_t ep, int level, int name, void *value, size_t *size) {
  if (level != FI_OPT_ENDPOINT || name != FI_OPT_MIN_MULTI_RECV) return -FI_ENOPROTOOPT;
  if (*size < sizeof(size_t)) return -FI_ETOOSMALL;
  *(size_t *)value = object_of(ep)->endpoint.min_multi_recv;
  *size = sizeof(size_t);
  return 0;
}

static int set_option(fid_t ep, int level, int name, const void *value, size_t size) {
  if (level != FI_OPT_ENDPOINT || name != FI_OPT_MIN_MULTI_RECV) return -FI_ENOPROTOOPT;
  if (size != sizeof(size_t)) return -FI_EINVAL;
  object_of(ep)->endpoint.min_multi_recv = *(const size_t *)value;
  return 0;
}

static int get_name(fid_t ep, void *name, size_t *size) {
  size_t room = *size;
  *size = WEFT_NAME_SIZE;
  return room < WEFT_NAME_SIZE ? -FI_ETOOSMALL : CORE(name, object_of(ep)->handle, name);
}

int weft_endpoint_open(struct fid_domain *domain, struct fi_info *info, struct fid_ep **ep, void *context) {
  static struct fi_ops fid_ops = {sizeof fid_ops, weft_close_object, bind_object, control, UNSUPPORTED, NULL, NULL};
  static struct fi_ops_ep ops = {sizeof ops, cancel, get_option, set_option, UNSUPPORTED, UNSUPPORTED, UNSUPPORTED, UNSUPPORTED};
  static struct fi_ops_cm cm = {sizeof cm,   UNSUPPORTED, get_name,    UNSUPPORTED, UNSUPPORTED,
                                UNSUPPORTED, UNSUPPORTED, UNSUPPORTED, UNSUPPORTED, UNSUPPORTED};
  struct object *o;
  int result = weft_open_object(domain, WEFT_ENDPOINT, (struct fid){FI_CLASS_EP, context, &fid_ops}, &o);
  if (result) return result;
  o->endpoint.caps = info->caps;
  o->endpoint.send_flags = info->tx_attr ? info->tx_attr->op_flags : 0;
  o->endpoint.recv_flags = info->rx_attr ? info->rx_attr->op_flags : 0;
  o->endpoint.min_multi_recv = DEFAULT_MIN_MULTI_RECV;
  o->ep.ops = &ops;
  o->ep.cm = &cm;
  o->ep.msg = &weft_msg_ops;
  o->ep.tagged = &weft_tagged_ops;
  o->ep.rma = &weft_rma_ops;
  o->ep.atomic = &weft_atomic_ops;
  *ep = &o->ep;
  return 0;
}
