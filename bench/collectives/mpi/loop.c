// Prints the microseconds that one collective takes on the slowest rank.
//
//   loop BYTES SECONDS
//
// It sums BYTES of doubles into another buffer or, for 0, holds a barrier. Batches
// double until one lasts SECONDS, so the earlier ones are its warm-up.
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv) {
  if (argc != 3) return 2;
  int count = atoi(argv[1]) / sizeof(double), rank, size;
  double least = atof(argv[2]);

  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  size_t whole_pages = (count * sizeof(double) / 4096 + 1) * 4096;
  double *in = aligned_alloc(4096, whole_pages), *out = aligned_alloc(4096, whole_pages);
  if (!in || !out) MPI_Abort(MPI_COMM_WORLD, 1);
  for (int i = 0; i < count; i++) in[i] = rank + 1, out[i] = 0;

  long calls = 1;
  double seconds;
  for (;; calls *= 2) {
    MPI_Barrier(MPI_COMM_WORLD);
    double start = MPI_Wtime();
    for (long i = 0; i < calls; i++) {
      if (count == 0) {
        MPI_Barrier(MPI_COMM_WORLD);
      } else {
        MPI_Allreduce(in, out, count, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
      }
    }
    seconds = MPI_Wtime() - start;
    MPI_Allreduce(MPI_IN_PLACE, &seconds, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    if (seconds >= least && calls >= 4) break;
  }

  for (int i = 0; i < count; i++) {
    if (out[i] != size * (size + 1) / 2) {
      fprintf(stderr, "a sum is wrong\n");
      MPI_Abort(MPI_COMM_WORLD, 1);
    }
  }
  if (rank == 0) printf("%f\n", seconds * 1e6 / calls);
  return MPI_Finalize();
}
