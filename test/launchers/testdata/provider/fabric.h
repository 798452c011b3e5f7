// One endpoint that sends to itself, by libfabric's own API.
#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_tagged.h>
#include <sys/wait.h>
#include <unistd.h>

#include "check.h"

static struct fi_info *info;
static struct fid_fabric *fabric;
static struct fid_domain *domain;
static struct fid_av *av;
static struct fid_cq *sends, *receives;
static struct fid_cntr *sent;
static struct fid_ep *ep;
static fi_addr_t self;

static inline void open_all(uint64_t send_binding) {
  struct fi_cq_attr format = {.format = FI_CQ_FORMAT_TAGGED, .wait_obj = FI_WAIT_UNSPEC};
  char name[56];
  size_t size = sizeof name;
  CHECK(!fi_getinfo(FI_VERSION(1, 9), NULL, NULL, 0, NULL, &info) && !fi_fabric(info->fabric_attr, &fabric, NULL));
  CHECK(!fi_domain(fabric, info, &domain, NULL) && !fi_endpoint(domain, info, &ep, NULL));
  CHECK(!fi_av_open(domain, &(struct fi_av_attr){0}, &av, NULL) && !fi_ep_bind(ep, &av->fid, 0));
  CHECK(!fi_cq_open(domain, &format, &sends, NULL) && !fi_ep_bind(ep, &sends->fid, FI_SEND | send_binding));
  CHECK(!fi_cq_open(domain, &format, &receives, NULL) && !fi_ep_bind(ep, &receives->fid, FI_RECV));
  CHECK(!fi_cntr_open(domain, &(struct fi_cntr_attr){.wait_obj = FI_WAIT_UNSPEC}, &sent, NULL) && !fi_ep_bind(ep, &sent->fid, FI_SEND));
  CHECK(!fi_enable(ep) && !fi_getname(&ep->fid, name, &size) && fi_av_insert(av, name, 1, &self, 0, NULL) == 1);
}

static inline void close_all(void) {
  CHECK(fi_close(&av->fid) == -FI_EBUSY);
  struct fid *all[] = {&ep->fid, &av->fid, &sends->fid, &receives->fid, &sent->fid, &domain->fid, &fabric->fid};
  for (size_t i = 0; i < sizeof all / sizeof *all; i++) CHECK(!fi_close(all[i]));
}

// ALONE runs a case in a process of its own, so it must come before this one opens anything.
#define ALONE(test) run_alone(test, #test)
static int failed_cases;

static inline void run_alone(void (*test)(void), const char *name) {
  int status;
  if (fork() == 0) {
    alarm(20);
    test();
    exit(0);
  }
  CHECK(wait(&status) > 0);
  if (status) fprintf(stderr, "%s failed with status %#x\n", name, status);
  failed_cases += status != 0;
}

static inline struct fi_cq_tagged_entry success(struct fid_cq *cq) {
  struct fi_cq_tagged_entry entry;
  ssize_t n;
  while ((n = fi_cq_sread(cq, &entry, 1, NULL, -1)) == -FI_EAGAIN) continue; // a signal came
  CHECK(n == 1);
  return entry;
}

static inline struct fi_cq_err_entry failure(struct fid_cq *cq) {
  struct fi_cq_tagged_entry none;
  struct fi_cq_err_entry entry = {0};
  CHECK(fi_cq_sread(cq, &none, 1, NULL, -1) == -FI_EAVAIL && fi_cq_readerr(cq, &entry, 0) == 1);
  return entry;
}
