// The job spawns two more ranks, by the command in its argument, and all merge.
#include <mpi.h>

#include "check.h"

int main(int argc, char **argv) {
  MPI_Comm others, all;
  int rank, size, sum;
  MPI_Init(&argc, &argv);
  MPI_Comm_get_parent(&others);
  int spawned = others != MPI_COMM_NULL;
  if (!spawned) MPI_Comm_spawn(argv[1], MPI_ARGV_NULL, 2, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &others, MPI_ERRCODES_IGNORE);
  MPI_Intercomm_merge(others, spawned, &all);
  MPI_Comm_rank(all, &rank);
  MPI_Comm_size(all, &size);
  MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, all);
  CHECK(sum == size * (size - 1) / 2);
  MPI_Comm_free(&all);
  MPI_Comm_disconnect(&others);
  MPI_Finalize();
  if (rank == 0) printf("%d ranks agree\n", size);
}
