// Communicators and processes that come and go.
#include <dirent.h>

#include "driver.h"

enum { CHANNELS = 4, ROUNDS = 2, COMMUNICATORS = 15 };

static void *proxy(void *channels) { return (void *)(intptr_t)run_channels(channels, CHANNELS); }

// Each communicator has a new progress thread. Every third is aborted, by each rank in turn, with a listener never used.
static void *make_and_destroy(void *argument) {
  int bootstrap = (intptr_t)argument;
  for (int n = 0; n < COMMUNICATORS; n++) {
    bool aborted = n % 3 == 2;
    struct channel channels[CHANNELS];
    weft_ref session, unused;
    for (int i = 0; i < CHANNELS; i++) {
      channels[i] = (struct channel){.sends = i % 2 == rank, .varied = true, .window = 8, .slot_size = 1 << 17, .last = aborted ? UINT64_MAX : 10};
      channels[i].seed = (bootstrap * COMMUNICATORS + n) * CHANNELS + i;
    }
    OK(net_init(&session));
    OK(open_channels(session, bootstrap, channels, CHANNELS));
    barrier(bootstrap);
    if (aborted && n % 2 == rank) {
      OK(net_listen(session, (char[WEFT_NCCL_HANDLE_SIZE]){0}, &unused));
      for (int i = 0; i < n; i++) CHECK(turn(channels, CHANNELS) == RUNNING);
    } else {
      pthread_t thread;
      void *result;
      CHECK(pthread_create(&thread, NULL, proxy, channels) == 0 && pthread_join(thread, &result) == 0);
      CHECK((intptr_t)result == (aborted ? WEFT_REMOTE_ERROR : WEFT_OK));
    }
    close_channels(channels, CHANNELS);
    net_finalize(session);
    barrier(bootstrap);
    free_channels(channels, CHANNELS);
  }
  return NULL;
}

static int count_descriptors(void) {
  int count = 0;
  DIR *directory = opendir("/proc/self/fd");
  while (readdir(directory)) count++;
  closedir(directory);
  return count;
}

void churn(void) {
  int before = count_descriptors();
  polled = version >= 11; // so that both kinds of receive are aborted
  for (int round = 0; round < ROUNDS; round++) {
    pthread_t threads[BOOTSTRAPS];
    for (intptr_t i = 0; i < BOOTSTRAPS; i++) CHECK(pthread_create(&threads[i], NULL, make_and_destroy, (void *)(FIRST_BOOTSTRAP + i)) == 0);
    for (int i = 0; i < BOOTSTRAPS; i++) CHECK(pthread_join(threads[i], NULL) == 0);
    load_plugin();
  }
  // The last endpoint may still be closing. Go keeps two descriptors for its poller.
  while (version >= 11 && count_descriptors() > before + 2) usleep(1000);
}

// Each rank ends the moment that its own requests are done, with no call that could tidy up.
void hasty(int size) {
  struct channel c = {.sends = rank == 0, .window = 8, .slot_size = size, .last = 7};
  weft_ref session;
  OK(net_init(&session));
  OK(open_channels(session, FIRST_BOOTSTRAP, &c, 1));
  OK(run_channels(&c, 1));
  puts("ok");
  _exit(0);
}
