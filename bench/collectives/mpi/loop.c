// Prints the microseconds that one collective takes on the slowest rank.
//
//   loop CASE BYTES SECONDS
//
// BYTES is one block: what a rank gives to an allreduce or a gather, or has for one other
// rank. Batches double until one lasts SECONDS, so the earlier ones are its warm-up.
#include <mpi.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define WORLD MPI_COMM_WORLD

static int count, rank, size, *counts, *offsets;
static double *in, *out;

static void barrier(void) { MPI_Barrier(WORLD); }
static void allreduce(void) { MPI_Allreduce(in, out, count, MPI_DOUBLE, MPI_SUM, WORLD); }
static void reduce_scatter(void) { MPI_Reduce_scatter_block(in, out, count, MPI_DOUBLE, MPI_SUM, WORLD); }
static void scatter(void) { MPI_Scatter(in, count, MPI_DOUBLE, out, count, MPI_DOUBLE, 0, WORLD); }
static void gatherv(void) { MPI_Gatherv(in, count, MPI_DOUBLE, out, counts, offsets, MPI_DOUBLE, 0, WORLD); }
static void allgatherv(void) { MPI_Allgatherv(in, count, MPI_DOUBLE, out, counts, offsets, MPI_DOUBLE, WORLD); }
static void alltoallv(void) { MPI_Alltoallv(in, counts, offsets, MPI_DOUBLE, out, counts, offsets, MPI_DOUBLE, WORLD); }
static void sum_bfloat16(void) { MPI_Allreduce(in, out, 4 * count, MPIX_BFLOAT16, MPI_SUM, WORLD); }
static void sum_float16(void) { MPI_Allreduce(in, out, 4 * count, MPIX_C_FLOAT16, MPI_SUM, WORLD); }

static void post_allreduces(int n) {
  MPI_Request posted[4];
  for (int i = 0; i < n; i++) MPI_Iallreduce(in + i * count, out + i * count, count, MPI_DOUBLE, MPI_SUM, WORLD, &posted[i]);
  for (int i = 0; i < n; i++) MPI_Wait(&posted[i], MPI_STATUS_IGNORE);
}
static void posted_allreduce(void) { post_allreduces(1); }
static void four_posted_allreduces(void) { post_allreduces(4); }

static void posted_reduce_scatter(void) {
  MPI_Request posted;
  MPI_Ireduce_scatter_block(in, out, count, MPI_DOUBLE, MPI_SUM, WORLD, &posted);
  MPI_Wait(&posted, MPI_STATUS_IGNORE);
}

enum result { SUM, ROOTS, GATHERED_ON_ROOT, GATHERED, BFLOAT16, FLOAT16 };

static const struct bench_case {
  const char *name;
  void (*call)(void);
  enum result result;
} cases[] = {
    {"barrier", barrier, SUM},
    {"allreduce", allreduce, SUM},
    {"reduce-scatter", reduce_scatter, SUM},
    {"scatter", scatter, ROOTS},
    {"gatherv", gatherv, GATHERED_ON_ROOT},
    {"allgatherv", allgatherv, GATHERED},
    {"alltoallv", alltoallv, GATHERED},
    {"allreduce-bfloat16", sum_bfloat16, BFLOAT16},
    {"allreduce-float16", sum_float16, FLOAT16},
    {"posted-allreduce", posted_allreduce, SUM},
    {"posted-reduce-scatter", posted_reduce_scatter, SUM},
    {"four-posted-allreduces", four_posted_allreduces, SUM},
    {0},
};

// halves returns four 16-bit copies of a small positive integer, in the space of a double.
static double halves(enum result format, float value) {
  uint32_t bits;
  memcpy(&bits, &value, sizeof bits);
  uint64_t four = (format == BFLOAT16 ? bits >> 16 : (bits >> 13) - (112 << 10)) * 0x0001000100010001ull;
  double packed;
  memcpy(&packed, &four, sizeof packed);
  return packed;
}

static int right(enum result result) {
  int gathered = result == GATHERED || result == GATHERED_ON_ROOT;
  if (result == GATHERED_ON_ROOT && rank != 0) return 1;
  for (int i = 0; i < (gathered ? size : 1) * count; i++) {
    double want = gathered ? i / count + 1 : result == ROOTS ? 1 : result == SUM ? size * (size + 1) / 2 : halves(result, size);
    if (out[i] != want) return 0;
  }
  return 1;
}

int main(int argc, char **argv) {
  if (argc != 4) return 2;
  const struct bench_case *c = cases;
  while (c->name && strcmp(c->name, argv[1]) != 0) c++;
  if (!c->name) return 2;
  count = atoi(argv[2]) / sizeof(double);
  double least = atof(argv[3]);

  MPI_Init(&argc, &argv);
  MPI_Comm_rank(WORLD, &rank);
  MPI_Comm_size(WORLD, &size);
  size_t values = (size_t)(size > 4 ? size : 4) * count, whole_pages = (values * sizeof(double) / 4096 + 1) * 4096;
  in = aligned_alloc(4096, whole_pages), out = aligned_alloc(4096, whole_pages);
  counts = calloc(size, sizeof(int)), offsets = calloc(size, sizeof(int));
  if (!in || !out || !counts || !offsets) MPI_Abort(WORLD, 1);
  for (size_t i = 0; i < values; i++) in[i] = c->result >= BFLOAT16 ? halves(c->result, 1) : rank + 1, out[i] = 0;
  for (int i = 0; i < size; i++) counts[i] = count, offsets[i] = i * count;

  long calls = 1;
  double seconds;
  for (;; calls *= 2) {
    MPI_Barrier(WORLD);
    double start = MPI_Wtime();
    for (long i = 0; i < calls; i++) c->call();
    seconds = MPI_Wtime() - start;
    MPI_Allreduce(MPI_IN_PLACE, &seconds, 1, MPI_DOUBLE, MPI_MAX, WORLD);
    if (seconds >= least && calls >= 4) break;
  }

  if (!right(c->result)) {
    fprintf(stderr, "a result is wrong\n");
    MPI_Abort(WORLD, 1);
  }
  if (rank == 0) printf("%f\n", seconds * 1e6 / calls);
  return MPI_Finalize();
}
