// Linked with traffic.c, this reports each round and sleeps after it, since ranks spin while they wait.
// It uses MPI's profiling interface: traffic.c calls MPI_Cancel once a round, after its other checks.
#include <mpi.h>
#include <stdio.h>
#include <unistd.h>

int MPI_Cancel(MPI_Request *request) {
  int rank;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  if (rank == 0) {
    puts("round");
    fflush(stdout);
  }
  sleep(1);
  return PMPI_Cancel(request);
}
