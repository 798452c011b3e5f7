// What the provider offers, and to whom. None of this loads Go.
#include <limits.h>
#include <strings.h>
#include <sys/param.h>

#include "provider.h"

#define MESSAGES (FI_MSG | FI_TAGGED)
#define ONE_SIDED (FI_RMA | FI_ATOMIC)
#define PRIMARY (MESSAGES | ONE_SIDED)
#define ACCESSES (FI_READ | FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE)
#define TX_ONLY (FI_SEND | FI_READ | FI_WRITE)
#define RX_ONLY (FI_RECV | FI_DIRECTED_RECV | FI_MULTI_RECV | FI_REMOTE_READ | FI_REMOTE_WRITE)
#define REACH (FI_LOCAL_COMM | FI_REMOTE_COMM)
#define CAPS (PRIMARY | TX_ONLY | RX_ONLY | REACH)
#define ORDER (FI_ORDER_SAS | FI_ORDER_ATOMIC_RAR | FI_ORDER_ATOMIC_RAW | FI_ORDER_ATOMIC_WAR | FI_ORDER_ATOMIC_WAW)

enum { QUEUE_SIZE = 1 << 20, DATA_SIZE = 4, MOST_OBJECTS = 1024, MOST_REGIONS = 1 << 20 };

static bool names_weft(const char *list) {
  if (!list || *list == '^') return false;
  for (size_t n; *list; list += n + (list[n] == ',')) {
    n = strcspn(list, ",");
    if (n == strlen("weft") && strncasecmp(list, "weft", n) == 0) return true;
  }
  return false;
}

// Open MPI takes any provider that it does not know to be slow, so Weft answers only when it is named.
static bool chosen(const struct fi_info *hints) {
  return names_weft(getenv("FI_PROVIDER")) || (hints && hints->fabric_attr && names_weft(hints->fabric_attr->prov_name));
}

static bool is_weft(const char *name) { return !name || strcmp(name, "weft") == 0; }

// An endpoint's address is made as it opens. Until then, zeros stand for it.
static bool is_any_address(const void *address, size_t size) {
  static const char zeros[WEFT_NAME_SIZE];
  return !address || (size == sizeof zeros && memcmp(address, zeros, size) == 0);
}

static size_t longest_ordered(const struct fi_ep_attr *ep) { return MAX(ep->max_order_raw_size, MAX(ep->max_order_war_size, ep->max_order_waw_size)); }

// A region must be mapped when it is registered, so the caller must be ready for that.
static bool allows_regions(const struct fi_info *h) { return !h->domain_attr || h->domain_attr->mr_mode & FI_MR_ALLOCATED; }

// lacks names the first thing that the hints ask for and the provider does not have.
static const char *lacks(const struct fi_info *h) {
  const struct fi_tx_attr *tx = h->tx_attr;
  const struct fi_rx_attr *rx = h->rx_attr;
  const struct fi_ep_attr *ep = h->ep_attr;
  const struct fi_domain_attr *d = h->domain_attr;
  if ((h->caps | (tx ? tx->caps : 0) | (rx ? rx->caps : 0)) & ~CAPS) return "a capability";
  if (h->caps & ONE_SIDED && !allows_regions(h)) return "regions without FI_MR_ALLOCATED";
  if (h->addr_format != FI_FORMAT_UNSPEC || !is_any_address(h->src_addr, h->src_addrlen) || h->dest_addr) return "a choice of address";
  if ((h->fabric_attr && !is_weft(h->fabric_attr->name)) || (d && !is_weft(d->name))) return "a fabric or domain of that name";
  if (tx && (tx->op_flags & ~WEFT_SEND_FLAGS || tx->msg_order & ~ORDER || tx->comp_order)) return "a flag or order for sends";
  if (tx && (tx->inject_size > WEFT_INJECT_SIZE || tx->iov_limit > WEFT_IOV_LIMIT || tx->size > QUEUE_SIZE || tx->rma_iov_limit > 1)) return "room for sends";
  if (rx && (rx->op_flags & ~WEFT_RECV_FLAGS || rx->msg_order & ~ORDER || rx->comp_order)) return "a flag or order for receives";
  if (rx && (rx->iov_limit > WEFT_IOV_LIMIT || rx->size > QUEUE_SIZE)) return "room for receives";
  if (ep && ((ep->type != FI_EP_UNSPEC && ep->type != FI_EP_RDM) || ep->protocol || ep->auth_key_size)) return "that type of endpoint";
  if (ep && longest_ordered(ep) > WEFT_ATOMIC_SIZE) return "an order among accesses of that size";
  if (ep && (ep->tx_ctx_cnt > 1 || ep->rx_ctx_cnt > 1)) return "scalable endpoints or shared contexts";
  if (d && (d->data_progress == FI_PROGRESS_AUTO || d->cq_data_size > DATA_SIZE || d->mr_iov_limit > 1 || d->caps & ~REACH)) return "a feature of the domain";
  return NULL;
}

static void describe(struct fi_info *info, const struct fi_info *hints) {
  uint64_t caps = hints->caps ? hints->caps | REACH : CAPS;
  if (!(caps & PRIMARY)) caps |= MESSAGES;
  if (!allows_regions(hints)) caps &= ~(ONE_SIDED | ACCESSES);
  if (caps & MESSAGES && !(caps & (FI_SEND | FI_RECV))) caps |= FI_SEND | FI_RECV;
  if (caps & ONE_SIDED && !(caps & ACCESSES)) caps |= ACCESSES;
  info->caps = caps;
  info->src_addrlen = WEFT_NAME_SIZE;

  uint64_t flags = hints->tx_attr ? hints->tx_attr->op_flags : 0;
  if (!(flags & (FI_TRANSMIT_COMPLETE | FI_DELIVERY_COMPLETE | FI_MATCH_COMPLETE))) flags |= FI_INJECT_COMPLETE;
  struct fi_tx_attr *tx = info->tx_attr;
  tx->caps = caps & (PRIMARY | TX_ONLY);
  tx->op_flags = flags;
  tx->inject_size = WEFT_INJECT_SIZE;
  tx->rma_iov_limit = 1;

  struct fi_rx_attr *rx = info->rx_attr;
  rx->caps = caps & (PRIMARY | RX_ONLY);
  rx->op_flags = hints->rx_attr ? hints->rx_attr->op_flags : 0;
  tx->msg_order = rx->msg_order = ORDER;
  tx->size = rx->size = QUEUE_SIZE;
  tx->iov_limit = rx->iov_limit = WEFT_IOV_LIMIT;

  struct fi_ep_attr *ep = info->ep_attr;
  ep->type = FI_EP_RDM;
  ep->max_msg_size = SSIZE_MAX;
  ep->max_order_raw_size = ep->max_order_war_size = ep->max_order_waw_size = WEFT_ATOMIC_SIZE;
  ep->mem_tag_format = hints->ep_attr && hints->ep_attr->mem_tag_format ? hints->ep_attr->mem_tag_format : 0xaaaaaaaaaaaaaaaa;
  ep->tx_ctx_cnt = ep->rx_ctx_cnt = 1;

  struct fi_domain_attr *d = info->domain_attr;
  const struct fi_domain_attr *asked = hints->domain_attr;
  d->threading = asked && asked->threading ? asked->threading : FI_THREAD_SAFE;
  d->av_type = asked ? asked->av_type : FI_AV_UNSPEC;
  d->control_progress = asked && asked->control_progress ? asked->control_progress : FI_PROGRESS_AUTO;
  d->data_progress = FI_PROGRESS_MANUAL; // transfers advance by themselves, but multi-receive buffers do not
  d->resource_mgmt = FI_RM_ENABLED;
  d->cq_data_size = DATA_SIZE;
  d->cq_cnt = d->ep_cnt = d->tx_ctx_cnt = d->rx_ctx_cnt = d->cntr_cnt = MOST_OBJECTS;
  d->max_ep_tx_ctx = d->max_ep_rx_ctx = 1;
  d->caps = REACH;
  d->mr_mode = caps & ONE_SIDED ? FI_MR_ALLOCATED : 0;
  d->mr_key_size = sizeof(uint64_t);
  d->mr_iov_limit = 1;
  d->mr_cnt = MOST_REGIONS;
  d->max_err_data = WEFT_ERROR_SIZE;
}

int weft_getinfo(uint32_t version, const char *node, const char *service, uint64_t flags, const struct fi_info *hints, struct fi_info **result) {
  // Any other flag is from rxm or rxd, which ask every provider to be their core.
  if (!chosen(hints) || flags & ~(FI_SOURCE | FI_NUMERICHOST)) return -FI_ENODATA;
  static const struct fi_info anything;
  if (!hints) hints = &anything;
  const char *lack = node || service ? "addresses by node and service" : lacks(hints);
  if (lack) {
    FI_INFO(&weft_provider, FI_LOG_CORE, "the hints ask for what Weft does not offer: %s\n", lack);
    return -FI_ENODATA;
  }
  struct fi_info *info = fi_allocinfo();
  if (!info || !(info->fabric_attr->name = strdup("weft")) || !(info->domain_attr->name = strdup("weft")) || !(info->src_addr = calloc(1, WEFT_NAME_SIZE))) {
    fi_freeinfo(info);
    return -FI_ENOMEM;
  }
  describe(info, hints);
  if (FI_VERSION_LT(version, FI_VERSION(1, 5))) info->domain_attr->mr_mode = FI_MR_SCALABLE;
  *result = info;
  return 0;
}
