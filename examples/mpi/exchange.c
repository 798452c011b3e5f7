// Two MPI ranks exchange blocks for ten seconds and check every word. It knows nothing of Weft.
// To see it outlive a rail, run make demo-mpi.
#include <mpi.h>
#include <stdio.h>

enum { WORDS = 1 << 17, SECONDS = 10 };

int main(int argc, char **argv) {
  static long out[WORDS], in[WORDS];
  int rank;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  int other = !rank;
  MPI_Barrier(MPI_COMM_WORLD);

  long blocks = 0, reported = 0, wrong = 0;
  double start = MPI_Wtime(), last_block = start, last_report = start, stall = 0;
  for (int second = 1; second <= SECONDS; blocks++) {
    for (long i = 0; i < WORDS; i++) out[i] = (blocks * WORDS + i) * 2 + rank;
    MPI_Sendrecv(out, WORDS, MPI_LONG, other, 0, in, WORDS, MPI_LONG, other, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    for (long i = 0; i < WORDS; i++) wrong += in[i] != (blocks * WORDS + i) * 2 + other;

    double now = MPI_Wtime();
    if (now - last_block > stall) stall = now - last_block;
    last_block = now;
    if (rank == 0 && now - start >= second) {
      printf("%2d s  %5.0f Mbit/s each way, longest wait %3.0f ms\n", second, (blocks - reported) * sizeof out * 8e-6 / (now - last_report), stall * 1e3);
      fflush(stdout);
      second++, reported = blocks, last_report = now, stall = 0;
    }
    MPI_Bcast(&second, 1, MPI_INT, 0, MPI_COMM_WORLD);
  }

  MPI_Allreduce(MPI_IN_PLACE, &wrong, 1, MPI_LONG, MPI_SUM, MPI_COMM_WORLD);
  if (rank == 0) printf("exchanged %ld blocks of 1 MiB, with %ld wrong words\n", blocks, wrong);
  MPI_Finalize();
  return wrong != 0;
}
