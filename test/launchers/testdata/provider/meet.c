// Two jobs meet by a port, whose name passes through a file, and merge.
//
//   meet accept|connect FILE
//   meet both FILE             spawn the job that connects, leave it, and accept
#include <mpi.h>
#include <unistd.h>

#include "check.h"

enum { BLOCK = 300000 };

static void publish(const char *port, const char *path) {
  char draft[4096];
  snprintf(draft, sizeof draft, "%s.new", path);
  FILE *file = fopen(draft, "w");
  CHECK(file && fputs(port, file) >= 0 && !fclose(file) && !rename(draft, path));
}

static void look_up(char *port, const char *path) {
  FILE *file;
  while (!(file = fopen(path, "r"))) usleep(10000);
  CHECK(fgets(port, MPI_MAX_PORT_NAME, file) && !fclose(file));
}

int main(int argc, char **argv) {
  char port[MPI_MAX_PORT_NAME] = "";
  MPI_Comm others, all;
  int rank, size;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_get_parent(&others);
  if (!strcmp(argv[1], "both")) {
    MPI_Comm_spawn(argv[0], (char *[]){"connect", argv[2], NULL}, 2, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &others, MPI_ERRCODES_IGNORE);
  }
  if (others != MPI_COMM_NULL) MPI_Comm_disconnect(&others);

  int accepts = strcmp(argv[1], "connect") != 0, leads = rank == 0;
  if (leads && accepts) {
    MPI_Open_port(MPI_INFO_NULL, port);
    publish(port, argv[2]);
  }
  if (leads && !accepts) look_up(port, argv[2]);
  (accepts ? MPI_Comm_accept : MPI_Comm_connect)(port, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &others);
  MPI_Intercomm_merge(others, !accepts, &all);
  MPI_Comm_rank(all, &rank);
  MPI_Comm_size(all, &size);

  unsigned char *out = malloc(size * BLOCK), *in = malloc(size * BLOCK);
  for (int r = 0; r < size; r++) fill(out + r * BLOCK, BLOCK, rank * size + r);
  MPI_Alltoall(out, BLOCK, MPI_BYTE, in, BLOCK, MPI_BYTE, all);
  for (int r = 0; r < size; r++) CHECK(holds(in + r * BLOCK, BLOCK, r * size + rank));

  MPI_Comm_free(&all);
  MPI_Comm_disconnect(&others);
  if (leads && accepts) MPI_Close_port(port);
  MPI_Finalize();
  if (leads) printf("%d ranks agree\n", size);
}
