// A stream that runs on a progress thread until it is told otherwise. The commands are lines of input:
//
//   report   print the bytes received, the time, and the longest wait for a message since the last report, in ns
//   finish   end each channel in good order
//   abort    deregister with requests in flight, and say how many
//   exit     call exit while the progress thread runs
//
// At the end of its input it closes the comms, and checks that their buffers have been left alone.
#include <inttypes.h>
#include <time.h>

#include "driver.h"

static struct channel channels[16];
static int count;
static atomic_bool aborting;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; // guards the next three
static uint64_t received, received_at, stall;

static uint64_t now(void) {
  struct timespec t;
  clock_gettime(CLOCK_MONOTONIC, &t);
  return t.tv_sec * 1000000000ull + t.tv_nsec;
}

// A collective waits for its slowest channel, so a stall is the longest on any one.
static void *proxy(void *unused) {
  uint64_t bytes[16] = {0}, at[16] = {0};
  int result = RUNNING;
  while (!aborting && (result = turn(channels, count)) == RUNNING) {
    for (int i = 0; i < count; i++) {
      if (channels[i].sends || channels[i].bytes == bytes[i]) continue;
      pthread_mutex_lock(&lock);
      received += channels[i].bytes - bytes[i];
      received_at = now();
      if (at[i] && received_at - at[i] > stall) stall = received_at - at[i];
      bytes[i] = channels[i].bytes;
      at[i] = received_at;
      pthread_mutex_unlock(&lock);
    }
  }
  if (result != RUNNING) printf("result %d\n", result);
  return NULL;
}

static void obey(void) {
  pthread_t thread;
  CHECK(pthread_create(&thread, NULL, proxy, NULL) == 0);
  for (char line[16]; fgets(line, sizeof line, stdin);) {
    if (strcmp(line, "report\n") == 0) {
      pthread_mutex_lock(&lock);
      printf("report %" PRIu64 " %" PRIu64 " %" PRIu64 "\n", received, now(), stall);
      stall = 0;
      pthread_mutex_unlock(&lock);
    } else if (strcmp(line, "finish\n") == 0) {
      for (int i = 0; i < count; i++) channels[i].last = 0;
    } else if (strcmp(line, "exit\n") == 0) {
      puts("ok");
      exit(0);
    } else {
      CHECK(strcmp(line, "abort\n") == 0 && !aborting);
      aborting = true;
      CHECK(pthread_join(thread, NULL) == 0);
      uint64_t in_flight = 0;
      for (int i = 0; i < count; i++) in_flight += channels[i].posted - channels[i].done;
      release_channels(channels, count);
      printf("aborted %" PRIu64 "\n", in_flight);
    }
  }
  if (!aborting) CHECK(pthread_join(thread, NULL) == 0);
  close_channels(channels, count);
  free_channels(channels, count);
}

// The arguments are the number of channels, the window, the size of a slot, and "one-way" from rank 0 or "mixed".
void stream(char **arguments) {
  bool mixed = strcmp(arguments[3], "mixed") == 0;
  spinning = true;
  count = atoi(arguments[0]);
  CHECK(count <= 16);
  for (int i = 0; i < count; i++) {
    channels[i] = (struct channel){.sends = rank == (mixed ? i % 2 : 0), .varied = mixed, .seed = i, .last = UINT64_MAX};
    channels[i].window = atoi(arguments[1]);
    channels[i].slot_size = atoi(arguments[2]);
  }
  weft_ref session;
  int result = net_init(&session);
  if (result != WEFT_OK) {
    printf("result %d\n", result);
    return;
  }
  printf("speed %d\n", net_speed());
  result = open_channels(session, FIRST_BOOTSTRAP, channels, count);
  if (result == WEFT_OK) obey();
  else printf("result %d\n", result);
  net_finalize(session);
}
