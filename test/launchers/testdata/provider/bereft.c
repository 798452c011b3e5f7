// Rank 1 is killed while rank 0 waits for it. Rank 0 prints how its call ended, unless the MPI makes that fatal.
//
//   bereft send|receive
#include <mpi.h>
#include <signal.h>
#include <unistd.h>

#include "check.h"

int main(int argc, char **argv) {
  static char buf[4 << 20];
  int rank, length;
  MPI_Request request, ready;
  MPI_Init(&argc, &argv);
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  if (rank == 1) {
    CHECK(!MPI_Isend(NULL, 0, MPI_BYTE, 0, 2, MPI_COMM_WORLD, &request)); // so that this side calls too
    CHECK(!MPI_Recv(NULL, 0, MPI_BYTE, 0, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE));
    fputs("rank 1 gets SIGKILL\n", stderr);
    raise(SIGKILL);
  }

  if (!strcmp(argv[1], "send")) {
    CHECK(!MPI_Isend(buf, sizeof buf, MPI_BYTE, 1, 0, MPI_COMM_WORLD, &request));
  } else {
    CHECK(!MPI_Irecv(buf, sizeof buf, MPI_BYTE, 1, 0, MPI_COMM_WORLD, &request));
  }
  CHECK(!MPI_Isend(NULL, 0, MPI_BYTE, 1, 1, MPI_COMM_WORLD, &ready));
  MPI_Error_string(MPI_Wait(&request, MPI_STATUS_IGNORE), buf, &length);
  fprintf(stderr, "the call ended with %s\n", buf);
  pause(); // MPI_Finalize would wait for the dead
}
