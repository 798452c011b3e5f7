// Tagged messages over UCX in its single-threaded mode, for the loops that its own
// ucx_perftest does not have.
#include <ucp/api/ucp.h>
#include <unistd.h>

#include "link.h"

enum { TAG = 1, MAX_ADDRESS = 4096 };

static ucp_worker_h worker;
static ucp_ep_h ep;
static void *pending[2 * WINDOW];
static int pending_count;

static void must(ucs_status_t status) {
  if (status == UCS_OK) return;
  fprintf(stderr, "ucx: %s\n", ucs_status_string(status));
  exit(1);
}

void link_prepare(size_t size) { (void)size; }

void link_open(int sender, int channel) {
  (void)sender;
  ucp_context_h context;
  must(ucp_init(&(ucp_params_t){.field_mask = UCP_PARAM_FIELD_FEATURES, .features = UCP_FEATURE_TAG}, NULL, &context));
  ucp_worker_params_t mode = {.field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE, .thread_mode = UCS_THREAD_MODE_SINGLE};
  must(ucp_worker_create(context, &mode, &worker));

  ucp_address_t *ours;
  size_t length;
  static char theirs[MAX_ADDRESS];
  must(ucp_worker_get_address(worker, &ours, &length));
  CHECK(length <= MAX_ADDRESS && write(channel, ours, length) == (ssize_t)length && read(channel, theirs, sizeof theirs) > 0);
  must(ucp_ep_create(worker, &(ucp_ep_params_t){.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS, .address = (ucp_address_t *)theirs}, &ep));
}

static void track(ucs_status_ptr_t request) {
  if (UCS_PTR_IS_ERR(request)) must(UCS_PTR_STATUS(request));
  if (request) pending[pending_count++] = request;
}

void post_send(void *buf, size_t size) { track(ucp_tag_send_nbx(ep, buf, size, TAG, &(ucp_request_param_t){0})); }

void post_recv(void *buf, size_t size) { track(ucp_tag_recv_nbx(worker, buf, size, TAG, -1, &(ucp_request_param_t){0})); }

void drain(void) {
  for (int i = 0; i < pending_count; i++) {
    ucs_status_t status;
    while ((status = ucp_request_check_status(pending[i])) == UCS_INPROGRESS) ucp_worker_progress(worker);
    must(status);
    ucp_request_free(pending[i]);
  }
  pending_count = 0;
}

void link_close(void) {}
