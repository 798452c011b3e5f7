// Point-to-point messages, collectives, windows and threads, with every byte checked. Given a file's name, it
// goes on until that file exists.
#include <mpi.h>
#include <pthread.h>
#include <stddef.h>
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

// Each rank's window.
enum { SUMS = 3000 };
static struct exposed {
  long tickets, owner, sums[SUMS];
  unsigned char bytes[LARGEST + 1];
} *exposed;
static MPI_Win window;

#define AT(field) offsetof(struct exposed, field)

// An epoch lets this rank reach a target's window, by fences or by a lock. Then every rank may use its own.
static void begin_epoch(int locks, int target) {
  if (!locks) {
    MPI_Win_fence(MPI_MODE_NOPRECEDE, window);
    return;
  }
  MPI_Barrier(MPI_COMM_WORLD);
  MPI_Win_lock(locks, target, 0, window);
}

static void end_epoch(int locks, int target) {
  if (!locks) {
    MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
    return;
  }
  MPI_Win_unlock(target, window);
  MPI_Barrier(MPI_COMM_WORLD);
}

static void put_and_get(int locks, int round) {
  unsigned char *buf = malloc(LARGEST);
  for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++) {
    int n = sizes[i], seed = round + i;
    exposed->bytes[n] = 0x5a;
    fill(buf, n, rank + seed);
    begin_epoch(locks, next);
    MPI_Put(buf, n, MPI_BYTE, next, AT(bytes), n, MPI_BYTE, window);
    end_epoch(locks, next);
    CHECK(holds(exposed->bytes, n, previous + seed) && exposed->bytes[n] == 0x5a);

    fill(exposed->bytes, n, rank + seed + 100);
    begin_epoch(locks, previous);
    MPI_Get(buf, n, MPI_BYTE, previous, AT(bytes), n, MPI_BYTE, window);
    end_epoch(locks, previous);
    CHECK(holds(buf, n, previous + seed + 100));
  }
  free(buf);
}

// Every rank updates the same words of one. That one makes no swap, which crashes Open MPI 4.1's btl/ofi on any provider.
static void atomics(int locks, int round) {
  static long addends[SUMS];
  long one = 1, nobody = -1, self = rank, ticket, owner;
  int target = round % size;
  for (int i = 0; i < SUMS; i++) addends[i] = i + rank, exposed->sums[i] = round;
  exposed->tickets = 0, exposed->owner = nobody;
  begin_epoch(locks, target);
  MPI_Accumulate(addends, SUMS, MPI_LONG, target, AT(sums), SUMS, MPI_LONG, MPI_SUM, window);
  MPI_Fetch_and_op(&one, &ticket, MPI_LONG, target, AT(tickets), MPI_SUM, window);
  if (rank != target) MPI_Compare_and_swap(&self, &nobody, &owner, MPI_LONG, target, AT(owner), window);
  end_epoch(locks, target);

  long tickets = 1L << ticket, winner = exposed->owner;
  MPI_Allreduce(MPI_IN_PLACE, &tickets, 1, MPI_LONG, MPI_BOR, MPI_COMM_WORLD);
  MPI_Bcast(&winner, 1, MPI_LONG, target, MPI_COMM_WORLD);
  CHECK(tickets == (1L << size) - 1);
  if (rank != target) {
    CHECK(owner == (rank == winner ? nobody : winner));
    return;
  }
  CHECK(winner != nobody && exposed->tickets == size);
  for (int i = 0; i < SUMS; i++) CHECK(exposed->sums[i] == round + (long)size * i + size * (size - 1) / 2);
}

static void windows(int round) {
  int locks = (int[]){0, MPI_LOCK_SHARED, MPI_LOCK_EXCLUSIVE}[round % 3];
  put_and_get(locks, round);
  atomics(locks, round);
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

  // Without these promises MPICH does its atomics by messages.
  MPI_Info promises;
  MPI_Info_create(&promises);
  MPI_Info_set(promises, "accumulate_ops", "same_op");
  MPI_Info_set(promises, "disable_shm_accumulate", "true");
  CHECK(exposed = calloc(1, sizeof *exposed));
  MPI_Win_create(exposed, sizeof *exposed, 1, promises, MPI_COMM_WORLD, &window);
  MPI_Info_free(&promises);
  for (int round = 0, more = 1; more; round++) {
    ring(0, round);
    collectives(round);
    windows(round);
    cancel();
    more = round < 2 || (argc > 1 && access(argv[1], F_OK) != 0);
    MPI_Bcast(&more, 1, MPI_INT, 0, MPI_COMM_WORLD);
  }
  MPI_Win_free(&window);
  MPI_Finalize();
  if (rank == 0) printf("%d ranks agree\n", size);
}
