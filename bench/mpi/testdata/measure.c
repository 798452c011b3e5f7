// Prints one figure from two MPI ranks.
//
//   measure lat|bw SIZE MESSAGES   half a round trip in microseconds; messages a second, 64 at a time
//   measure share                  what other threads take of a rank's core, in percent, as it computes and exchanges halos
//   measure overlap                the percentage of a large message that moves while both ranks compute
//   measure stall FILE             the longest exchange in milliseconds, until the file exists
#define _GNU_SOURCE
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { WINDOW = 64 };

static int rank;

static double seconds(clockid_t clock) {
  struct timespec t;
  clock_gettime(clock, &t);
  return t.tv_sec + t.tv_nsec * 1e-9;
}

static char *filled(size_t size, int value) { return memset(aligned_alloc(4096, (size / 4096 + 1) * 4096), value, size); }

static void compute(double duration) {
  for (double end = seconds(CLOCK_MONOTONIC) + duration; seconds(CLOCK_MONOTONIC) < end;) continue;
}

static void ping_pong(char *out, char *in, int size) {
  if (rank == 1) MPI_Recv(in, size, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  MPI_Send(out, size, MPI_BYTE, !rank, 0, MPI_COMM_WORLD);
  if (rank == 0) MPI_Recv(in, size, MPI_BYTE, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

static void window(char *out, char *in, int size) {
  MPI_Request requests[WINDOW];
  for (int i = 0; i < WINDOW; i++) {
    if (rank == 0) MPI_Isend(out, size, MPI_BYTE, 1, 0, MPI_COMM_WORLD, &requests[i]);
    if (rank == 1) MPI_Irecv(in, size, MPI_BYTE, 0, 0, MPI_COMM_WORLD, &requests[i]);
  }
  MPI_Waitall(WINDOW, requests, MPI_STATUSES_IGNORE);
  if (rank == 0) MPI_Recv(in, 0, MPI_BYTE, 1, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  if (rank == 1) MPI_Send(out, 0, MPI_BYTE, 0, 1, MPI_COMM_WORLD);
}

// time_of returns the seconds for each round, after a warm-up.
static double time_of(void (*round)(char *, char *, int), int size, long rounds) {
  char *out = filled(size, 1), *in = filled(size, 0);
  double start = 0;
  for (long i = -(rounds / 10 + 1); i < rounds; i++) {
    if (i == 0) start = MPI_Wtime();
    round(out, in, size);
  }
  return (MPI_Wtime() - start) / rounds;
}

static double share(void) {
  enum { HALO = 32 << 10, WARM_UP = 20, STEPS = 200 };
  char *out = filled(HALO, 1), *in = filled(HALO, 0);
  double all = 0, own = 0;
  for (int i = -WARM_UP; i < STEPS; i++) {
    if (i == 0) all = seconds(CLOCK_PROCESS_CPUTIME_ID), own = seconds(CLOCK_THREAD_CPUTIME_ID);
    compute(0.005);
    MPI_Sendrecv(out, HALO, MPI_BYTE, !rank, 0, in, HALO, MPI_BYTE, !rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  }
  own = seconds(CLOCK_THREAD_CPUTIME_ID) - own, all = seconds(CLOCK_PROCESS_CPUTIME_ID) - all;
  return 100 * (all - own) / all;
}

static double overlap(void) {
  enum { SIZE = 64 << 20, PAGE = 4096 };
  volatile char *buffer = filled(SIZE, rank);
  MPI_Request request;
  MPI_Barrier(MPI_COMM_WORLD);
  if (rank == 1) MPI_Isend((char *)buffer, SIZE, MPI_BYTE, 0, 0, MPI_COMM_WORLD, &request);
  if (rank == 0) MPI_Irecv((char *)buffer, SIZE, MPI_BYTE, 1, 0, MPI_COMM_WORLD, &request);
  compute(0.25);
  long arrived = 0;
  for (long i = 0; i < SIZE; i += PAGE) arrived += buffer[i];
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  return 100.0 * arrived / (SIZE / PAGE);
}

static double stall(const char *stop_file) {
  enum { SIZE = 256 << 10, WARM_UP = 20 };
  char *out = filled(SIZE, 0), *in = filled(SIZE, 0);
  double longest = 0, last = 0;
  for (long i = -WARM_UP; !out[0] && !in[0]; i++) {
    out[0] = rank == 0 && access(stop_file, F_OK) == 0;
    MPI_Sendrecv(out, SIZE, MPI_BYTE, !rank, 0, in, SIZE, MPI_BYTE, !rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    double now = MPI_Wtime();
    if (i >= 0 && now - last > longest) longest = now - last;
    last = now;
  }
  MPI_Allreduce(MPI_IN_PLACE, &longest, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
  return longest * 1e3;
}

int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  double figure;
  if (argc == 4 && !strcmp(argv[1], "lat")) {
    figure = time_of(ping_pong, atoi(argv[2]), atol(argv[3])) / 2 * 1e6;
  } else if (argc == 4 && !strcmp(argv[1], "bw")) {
    figure = WINDOW / time_of(window, atoi(argv[2]), atol(argv[3]) / WINDOW + 1);
  } else if (argc == 2 && (!strcmp(argv[1], "share") || !strcmp(argv[1], "overlap"))) {
    figure = argv[1][0] == 's' ? share() : overlap();
  } else if (argc == 3 && !strcmp(argv[1], "stall")) {
    figure = stall(argv[2]);
  } else {
    return MPI_Abort(MPI_COMM_WORLD, 2);
  }
  if (rank == 0) printf("%.4f\n", figure);
  return MPI_Finalize();
}
