// A few ranks exchange long messages, while the rest finalize at once.
#include <mpi.h>

#include "check.h"

enum { WORKERS = 4, SIZE = 200000 * sizeof(double) };

int main(int argc, char **argv) {
  static unsigned char out[SIZE], in[SIZE];
  int rank, size;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  for (int round = 0; rank < WORKERS && round < 10; round++) {
    fill(out, SIZE, rank + round);
    MPI_Sendrecv(out, SIZE, MPI_BYTE, rank ^ 1, 0, in, SIZE, MPI_BYTE, rank ^ 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    CHECK(holds(in, SIZE, (rank ^ 1) + round));
  }
  MPI_Finalize();
  if (rank == 0) printf("%d ranks agree\n", size);
}
