// Event queues. They stay empty, since there are no connections to report and every control call is synchronous.
#include <poll.h>

#include "provider.h"

static ssize_t read_event(struct fid_eq *eq, uint32_t *event, void *buf, size_t size, uint64_t flags) { return -FI_EAGAIN; }

static ssize_t read_error(struct fid_eq *eq, struct fi_eq_err_entry *entry, uint64_t flags) { return -FI_EAGAIN; }

static ssize_t wait_for_event(struct fid_eq *eq, uint32_t *event, void *buf, size_t size, int timeout, uint64_t flags) {
  poll(NULL, 0, timeout);
  return -FI_EAGAIN;
}

static const char *error_text(struct fid_eq *eq, int code, const void *data, char *text, size_t size) { return fi_strerror(code); }

int weft_eq_open(struct fid_fabric *fabric, struct fi_eq_attr *attr, struct fid_eq **eq, void *context) {
  static struct fi_ops_eq ops = {sizeof ops, read_event, read_error, UNSUPPORTED, wait_for_event, error_text};
  if (attr->flags & ~FI_AFFINITY || !weft_can_wait_by(attr->wait_obj)) return -FI_ENOSYS;
  if (!(*eq = malloc(sizeof **eq))) return -FI_ENOMEM;
  **eq = (struct fid_eq){{FI_CLASS_EQ, context, &weft_plain_ops}, &ops};
  return 0;
}
