// Tagged messages over the libfabric provider named in FI_PROVIDER, in its
// fastest, single-threaded mode.
#include <rdma/fabric.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_tagged.h>
#include <string.h>
#include <unistd.h>

#include "link.h"

enum { TAG = 1 };

#define MUST(call)                                                \
  do {                                                            \
    long rc_ = (call);                                            \
    if (rc_ < 0) {                                                \
      fprintf(stderr, "%s: %s\n", #call, fi_strerror((int)-rc_)); \
      exit(1);                                                    \
    }                                                             \
  } while (0)

static const char *provider;
static struct fi_info *info;
static struct fid_ep *ep;
static struct fid_cq *cq;
static fi_addr_t peer;
static long pending;

void link_prepare(size_t size) {
  (void)size;
  if (!(provider = getenv("FI_PROVIDER"))) {
    fprintf(stderr, "set FI_PROVIDER to shm or tcp\n");
    exit(2);
  }
}

void link_open(int sender, int channel) {
  (void)sender;
  struct fi_info *hints = fi_allocinfo();
  hints->caps = FI_TAGGED;
  hints->ep_attr->type = FI_EP_RDM;
  hints->fabric_attr->prov_name = strdup(provider);
  hints->domain_attr->threading = FI_THREAD_DOMAIN;
  hints->domain_attr->mr_mode = FI_MR_VIRT_ADDR;
  int tcp = !strcmp(provider, "tcp");
  MUST(fi_getinfo(FI_VERSION(1, 17), tcp ? "127.0.0.1" : NULL, NULL, tcp ? FI_SOURCE : 0, hints, &info));

  struct fid_fabric *fabric;
  struct fid_domain *domain;
  struct fid_av *av;
  MUST(fi_fabric(info->fabric_attr, &fabric, NULL));
  MUST(fi_domain(fabric, info, &domain, NULL));
  MUST(fi_av_open(domain, &(struct fi_av_attr){.type = FI_AV_TABLE}, &av, NULL));
  MUST(fi_cq_open(domain, &(struct fi_cq_attr){.format = FI_CQ_FORMAT_TAGGED, .size = 1024}, &cq, NULL));
  MUST(fi_endpoint(domain, info, &ep, NULL));
  MUST(fi_ep_bind(ep, &av->fid, 0));
  MUST(fi_ep_bind(ep, &cq->fid, FI_SEND | FI_RECV));
  MUST(fi_enable(ep));

  char name[256] = {0};
  size_t length = sizeof name;
  MUST(fi_getname(&ep->fid, name, &length));
  CHECK(write(channel, name, sizeof name) == sizeof name && read(channel, name, sizeof name) == sizeof name);
  MUST(fi_av_insert(av, name, 1, &peer, 0, NULL));
}

static void progress(void) {
  struct fi_cq_tagged_entry done[WINDOW];
  ssize_t n = fi_cq_read(cq, done, WINDOW);
  if (n == -FI_EAGAIN) return;
  MUST(n);
  pending -= n;
}

void post_send(void *buf, size_t size) {
  int inject = size <= info->tx_attr->inject_size;
  ssize_t rc;
  while ((rc = inject ? fi_tinject(ep, buf, size, peer, TAG)
                      : fi_tsend(ep, buf, size, NULL, peer, TAG, NULL)) == -FI_EAGAIN)
    progress();
  MUST(rc);
  pending += !inject;
}

void post_recv(void *buf, size_t size) {
  ssize_t rc;
  while ((rc = fi_trecv(ep, buf, size, NULL, FI_ADDR_UNSPEC, TAG, 0, NULL)) == -FI_EAGAIN) progress();
  MUST(rc);
  pending++;
}

void drain(void) {
  while (pending) progress();
}

void link_close(void) { fi_close(&ep->fid); }
