// Point-to-point messages, collectives and threads, with every byte checked. Given a file's name, it
// goes on until that file exists.
#include <mpi.h>
#include <pthread.h>
#include <unistd.h>

#include "check.h"

enum { LARGEST = 2 << 20, THREADS = 3 };
static const int sizes[] = {0, 1, 8, 4096, 4097, 70000, LARGEST};
static int rank, size, next, previous;

static void ring(int tag, int round) {
  unsigned char *out = malloc(LARGEST), *in = malloc(LARGEST);
  for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++) {
    MPI_Request sent;
    MPI_Message message;
    MPI_Status status;
    int way = (round + i) % 3, count;
    fill(out, sizes[i], rank + round + tag);
    (way ? MPI_Isend : MPI_Issend)(out, sizes[i], MPI_BYTE, next, tag, MPI_COMM_WORLD, &sent);
    if (way == 2) {
      MPI_Mprobe(previous, tag, MPI_COMM_WORLD, &message, &status);
      MPI_Mrecv(in, LARGEST, MPI_BYTE, &message, &status);
    } else {
      if (way == 1) MPI_Probe(MPI_ANY_SOURCE, tag, MPI_COMM_WORLD, &status);
      MPI_Recv(in, LARGEST, MPI_BYTE, way ? MPI_ANY_SOURCE : previous, tag, MPI_COMM_WORLD, &status);
    }
    MPI_Wait(&sent, MPI_STATUS_IGNORE);
    MPI_Get_count(&status, MPI_BYTE, &count);
    CHECK(status.MPI_SOURCE == previous && count == sizes[i] && holds(in, count, previous + round + tag));
  }
  free(out);
  free(in);
}

static void *ring_in_thread(void *tag) {
  ring((long)tag, 0);
  return NULL;
}

static void collectives(int round) {
  enum { COUNT = 50000 };
  static long values[COUNT];
  for (int i = 0; i < COUNT; i++) values[i] = i + rank + round;
  MPI_Allreduce(MPI_IN_PLACE, values, COUNT, MPI_LONG, MPI_SUM, MPI_COMM_WORLD);
  for (int i = 0; i < COUNT; i++) CHECK(values[i] == (long)size * (i + round) + size * (size - 1) / 2);

  unsigned char *out = malloc(size * COUNT), *in = malloc(size * COUNT);
  for (int r = 0; r < size; r++) fill(out + r * COUNT, COUNT, rank * size + r);
  MPI_Alltoall(out, COUNT, MPI_BYTE, in, COUNT, MPI_BYTE, MPI_COMM_WORLD);
  for (int r = 0; r < size; r++) CHECK(holds(in + r * COUNT, COUNT, r * size + rank));
  free(out);
  free(in);
}

static void cancel(void) {
  MPI_Request request;
  MPI_Status status;
  int cancelled;
  MPI_Irecv(NULL, 0, MPI_BYTE, previous, 99, MPI_COMM_WORLD, &request);
  MPI_Cancel(&request);
  MPI_Wait(&request, &status);
  MPI_Test_cancelled(&status, &cancelled);
  CHECK(cancelled);
}

int main(int argc, char **argv) {
  int level;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &level);
  CHECK(level == MPI_THREAD_MULTIPLE);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  next = (rank + 1) % size, previous = (rank + size - 1) % size;

  pthread_t threads[THREADS];
  for (long i = 0; i < THREADS; i++) pthread_create(&threads[i], NULL, ring_in_thread, (void *)(1 + i));
  for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
  for (int round = 0, more = 1; more; round++) {
    ring(0, round);
    collectives(round);
    cancel();
    more = round < 2 || (argc > 1 && access(argv[1], F_OK) != 0);
    MPI_Bcast(&more, 1, MPI_INT, 0, MPI_COMM_WORLD);
  }
  MPI_Finalize();
  if (rank == 0) printf("%d ranks agree\n", size);
}
