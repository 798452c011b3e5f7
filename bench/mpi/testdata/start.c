// Prints what it costs a process to open its first endpoint on the provider in FI_PROVIDER. libfabric's own start is left out.
//
//   start time|memory   milliseconds; megabytes that become resident
#include <rdma/fi_endpoint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static void must(int result) {
  if (result == 0) return;
  fprintf(stderr, "start: %s\n", fi_strerror(-result));
  exit(1);
}

static double milliseconds(void) {
  struct timespec t;
  clock_gettime(CLOCK_MONOTONIC, &t);
  return t.tv_sec * 1e3 + t.tv_nsec * 1e-6;
}

static double megabytes(void) {
  long pages = 0;
  FILE *file = fopen("/proc/self/statm", "r");
  must(file && fscanf(file, "%*d %ld", &pages) == 1 ? fclose(file) : -FI_EIO);
  return pages * sysconf(_SC_PAGESIZE) * 1e-6;
}

int main(int argc, char **argv) {
  double (*gauge)(void) = argc == 2 && !strcmp(argv[1], "memory") ? megabytes : milliseconds;
  struct fi_info *hints = fi_allocinfo(), *info;
  hints->caps = FI_TAGGED;
  hints->ep_attr->type = FI_EP_RDM;
  must(fi_getinfo(FI_VERSION(1, 17), NULL, NULL, 0, hints, &info));

  struct fid_fabric *fabric;
  struct fid_domain *domain;
  struct fid_av *av;
  struct fid_cq *cq;
  struct fid_ep *ep;
  double before = gauge();
  must(fi_fabric(info->fabric_attr, &fabric, NULL));
  must(fi_domain(fabric, info, &domain, NULL));
  must(fi_av_open(domain, &(struct fi_av_attr){.type = FI_AV_TABLE}, &av, NULL));
  must(fi_cq_open(domain, &(struct fi_cq_attr){.format = FI_CQ_FORMAT_TAGGED}, &cq, NULL));
  must(fi_endpoint(domain, info, &ep, NULL));
  must(fi_ep_bind(ep, &av->fid, 0));
  must(fi_ep_bind(ep, &cq->fid, FI_SEND | FI_RECV));
  must(fi_enable(ep));
  printf("%.4f\n", gauge() - before);
  must(fi_close(&ep->fid));
}
