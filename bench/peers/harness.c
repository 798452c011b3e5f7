// Measures a link between two processes, pinned to the first two allowed CPUs.
//
//   PROGRAM lat|bw SIZE MESSAGES [rotate]
//
// lat prints half a round trip in microseconds. bw keeps a window of messages in
// flight, all from one buffer into one buffer, and prints messages a second. With
// rotate, buffers go round more memory than the cache holds, and the receiver reads
// them. The loops match those of internal/cli/bench.
#define _GNU_SOURCE
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "link.h"

enum { PAGE = 4096, LINE = 64, RING_SIZE = 128 << 20 };

static void pin_to_allowed_cpu(int index) {
  cpu_set_t cpus;
  CHECK(sched_getaffinity(0, sizeof cpus, &cpus) == 0);
  if (CPU_COUNT(&cpus) < 2) {
    fprintf(stderr, "each side needs a CPU, and only one is allowed\n");
    exit(1);
  }
  int cpu = 0;
  while (!CPU_ISSET(cpu, &cpus) || index-- > 0) cpu++;
  CPU_ZERO(&cpus);
  CPU_SET(cpu, &cpus);
  CHECK(sched_setaffinity(0, sizeof cpus, &cpus) == 0);
}

static char *new_buffer(size_t size) {
  size_t whole_pages = (size / PAGE + 1) * PAGE;
  char *buf = aligned_alloc(PAGE, whole_pages);
  CHECK(buf);
  return memset(buf, 1, whole_pages);
}

static double now(void) {
  struct timespec t;
  clock_gettime(CLOCK_MONOTONIC, &t);
  return t.tv_sec + t.tv_nsec * 1e-9;
}

// Without rotation, a ring has one buffer.
struct buffer_ring {
  char *memory;
  size_t stride, length, at;
};

static struct buffer_ring new_buffer_ring(size_t size, int window, int rotate) {
  size_t stride = roundup(size, LINE), count = rotate ? MAX(RING_SIZE / stride, (size_t)MAX(window, 2)) : 1;
  return (struct buffer_ring){new_buffer(count * stride), stride, count * stride, 0};
}

static char *next(struct buffer_ring *c) {
  if ((c->at += c->stride) == c->length) c->at = 0;
  return c->memory + c->at;
}

static volatile char sum;

static void read_lines(const char *buf, size_t size) {
  char total = 0;
  for (size_t i = 0; i < size; i += LINE) total += buf[i];
  sum += total;
}

// Returns the seconds that the rounds took, after a warm-up.
static double measure(int sender, long rounds, int window, size_t size, size_t reply, int rotate) {
  struct buffer_ring out = new_buffer_ring(size, window, rotate), in = new_buffer_ring(size, window, rotate);
  char *arrived[WINDOW];
  double start = 0;
  for (long round = -(rounds / 10 + 1); round < rounds; round++) {
    if (round == 0) start = now();
    if (sender) {
      post_recv(arrived[0] = next(&in), reply);
      for (int i = 0; i < window; i++) post_send(next(&out), size);
      drain();
      if (rotate) read_lines(arrived[0], reply);
    } else {
      for (int i = 0; i < window; i++) post_recv(arrived[i] = next(&in), size);
      drain();
      for (int i = 0; rotate && i < window; i++) read_lines(arrived[i], size);
      post_send(next(&out), reply);
      drain();
    }
  }
  return now() - start;
}

int main(int argc, char **argv) {
  int rotate = argc == 5 && !strcmp(argv[4], "rotate");
  if (argc != 4 + rotate || (strcmp(argv[1], "lat") && strcmp(argv[1], "bw")) || atol(argv[2]) < 1 || atol(argv[3]) < 1) {
    fprintf(stderr, "usage: %s lat|bw SIZE MESSAGES [rotate]\n", argv[0]);
    return 2;
  }
  int latency = !strcmp(argv[1], "lat"), window = latency ? 1 : MIN(WINDOW, atol(argv[3]));
  size_t size = atol(argv[2]);
  long rounds = (atol(argv[3]) + window - 1) / window;

  int channel[2];
  CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, channel) == 0);
  link_prepare(size);
  pid_t child = fork();
  CHECK(child >= 0);
  int sender = child > 0;
  if (!sender) prctl(PR_SET_PDEATHSIG, SIGKILL);
  close(channel[!sender]);
  pin_to_allowed_cpu(sender);
  link_open(sender, channel[sender]);

  double seconds = measure(sender, rounds, window, size, latency ? size : 1, rotate);
  if (sender) printf("%.4f\n", latency ? seconds / rounds / 2 * 1e6 : rounds * window / seconds);

  char bye = 0;
  CHECK(write(channel[sender], &bye, 1) == 1 && read(channel[sender], &bye, 1) == 1);
  link_close();
  if (sender) wait(NULL);
  return 0;
}
