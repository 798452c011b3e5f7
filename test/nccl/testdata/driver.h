// The driver calls the plug-in as NCCL's proxy does. Two ranks run it, joined by bootstrap sockets.
#ifndef DRIVER_H
#define DRIVER_H

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "../../../plugins/nccl/net.h"

#define CHECK(condition) \
  ((condition) ? (void)0 : (fprintf(stderr, "%s:%d: not so: %s\n", __FILE__, __LINE__, #condition), _exit(1)))
#define OK(call) CHECK((call) == WEFT_OK)

enum { FIRST_BOOTSTRAP = 3, BOOTSTRAPS = 3 }; // descriptors
enum { RUNNING = -1 };

extern int rank, version;
extern const char *plugin;

// tables.c hides the differences between versions. net has the entries that never changed.
extern const struct net_v8 *net;
extern bool polled; // receives are marked as those of NCCL's LL protocols are, if this version can
void load_plugin(void);
int net_init(weft_ref *session);
void net_finalize(weft_ref session);
int net_speed(void); // it checks the other properties
int net_listen(weft_ref session, void *handle, weft_ref *listener);
int net_connect(weft_ref session, void *handle, weft_ref *comm);
int net_send(weft_ref comm, void *data, size_t size, weft_ref region, weft_ref *request);
int net_receive(weft_ref comm, void *data, size_t size, weft_ref region, weft_ref *request);

// A channel carries numbered messages one way, through a ring of window slots.
struct channel {
  bool sends, varied; // varied messages are from empty to a whole slot; others fill it
  int window, slot_size;
  uint64_t seed;
  _Atomic uint64_t last; // the number of the message that ends it; only the sender's counts

  weft_ref comm, region, requests[WEFT_NCCL_MAX_REQUESTS];
  char *memory;
  uint64_t posted, done, bytes;
  bool ended;
};

// channel.c. With a bootstrap of -1, each even channel is joined to the next, within this process.
extern bool spinning; // an idle turn yields, as NCCL's does; otherwise it sleeps, which is faster on a busy machine
void swap(int bootstrap, void *data, size_t size);
void barrier(int bootstrap);
int open_channels(weft_ref session, int bootstrap, struct channel *channels, int count);
int turn(struct channel *channels, int count); // RUNNING, or the outcome
int run_channels(struct channel *channels, int count);
void release_channels(struct channel *channels, int count);
void close_channels(struct channel *channels, int count);
void free_channels(struct channel *channels, int count);

// The scenarios.
void calls(void), churn(void), hasty(int size), stream(char **arguments);

#endif
