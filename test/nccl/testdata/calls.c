// Each call of one table, at its edges.
#include <sys/wait.h>

#include "driver.h"

static weft_ref session;

static int await(weft_ref request, int *size) {
  int done = 0, result = WEFT_OK;
  while (result == WEFT_OK && !done && usleep(100) == 0) result = net->test(request, &done, size);
  return result;
}

static int await_connect(void *handle, weft_ref *comm) {
  int result;
  while ((result = net_connect(session, handle, comm)) == WEFT_OK && !*comm) usleep(100);
  return result;
}

static void both_ways(int bootstrap) {
  struct channel pair[2];
  for (int i = 0; i < 2; i++) {
    pair[i] = (struct channel){.sends = i == rank, .varied = true, .window = WEFT_NCCL_MAX_REQUESTS, .slot_size = 1 << 19, .last = 100};
  }
  OK(open_channels(session, bootstrap, pair, 2));
  OK(run_channels(pair, 2));
  CHECK(pair[0].done == 101 && pair[1].done == 101);
  close_channels(pair, 2);
  free_channels(pair, 2);
}

// Rank 0 sends. With one request too many, the plug-in must ask to be called again.
static void one_by_one(void) {
  struct channel c = {.sends = rank == 0, .window = 1, .slot_size = 8};
  OK(open_channels(session, FIRST_BOOTSTRAP, &c, 1));
  int (*post)(weft_ref, void *, size_t, weft_ref, weft_ref *) = c.sends ? net_send : net_receive;
  weft_ref requests[WEFT_NCCL_MAX_REQUESTS + 1], other, request;
  int numbers[WEFT_NCCL_MAX_REQUESTS + 1], size;
  for (int i = 0; i <= WEFT_NCCL_MAX_REQUESTS; i++) {
    numbers[i] = c.sends ? i : -1;
    OK(post(c.comm, &numbers[i], sizeof(int), c.region, &requests[i]));
    CHECK(!requests[i] == (i == WEFT_NCCL_MAX_REQUESTS));
  }
  OK(net->register_memory(c.comm, &size, sizeof size, NET_HOST_MEMORY, &other));
  OK(net->deregister(c.comm, other)); // which no request uses, so none ends
  for (int i = WEFT_NCCL_MAX_REQUESTS - 1; i >= 0; i--) CHECK(await(requests[i], NULL) == WEFT_OK && numbers[i] == i);
  CHECK(await(requests[0], NULL) == WEFT_INVALID_ARGUMENT);

  OK(post(c.comm, NULL, 0, 0, &request));
  CHECK(await(request, &size) == WEFT_OK && size == 0);
  CHECK(net->flush(c.comm, 1, (void **)&c.memory, &size, &c.region, &request) == WEFT_OK && !request);
  CHECK(post(c.comm, NULL, 1, 0, &request) == WEFT_INVALID_ARGUMENT);
  CHECK(post(c.comm, numbers, 1ul << 31, 0, &request) == WEFT_INVALID_ARGUMENT);
  CHECK(net->register_memory(c.comm, numbers, 1, 2 /* GPU memory */, &other) == WEFT_INVALID_ARGUMENT);

  OK(post(c.comm, numbers, c.sends ? 8 : 4, c.region, &request));
  CHECK(await(request, &size) == (c.sends ? WEFT_OK : WEFT_INVALID_USAGE) && numbers[1] == 1);

  pid_t child = fork(); // as a data loader is
  if (child == 0) exit(post(c.comm, numbers, 4, c.region, &request));
  int status;
  CHECK(waitpid(child, &status, 0) == child && WIFEXITED(status) && WEXITSTATUS(status) == WEFT_INVALID_USAGE);

  barrier(FIRST_BOOTSTRAP);
  close_channels(&c, 1);
  free_channels(&c, 1);
  CHECK(net->close_send(c.comm) == WEFT_INVALID_ARGUMENT);
}

// A GPU that polls a buffer must never see the rails fill it, so it changes only within the receiver's own call.
static void polled_buffer(bool staged) {
  struct channel c = {.sends = rank == 0, .window = 1, .slot_size = 1 << 16};
  weft_ref request;
  OK(open_channels(session, FIRST_BOOTSTRAP, &c, 1));
  memset(c.memory, c.sends, c.slot_size);
  OK((c.sends ? net_send : net_receive)(c.comm, c.memory, c.slot_size, c.region, &request));
  if (c.sends) OK(await(request, NULL));
  barrier(FIRST_BOOTSTRAP);
  if (!c.sends) {
    CHECK(!memchr(c.memory, 1, c.slot_size) == staged);
    CHECK(await(request, NULL) == WEFT_OK && !memchr(c.memory, 0, c.slot_size));
  }
  close_channels(&c, 1);
  free_channels(&c, 1);
}

// Connecting does not wait for accept, and a listener that has gone says so.
static void listeners(void) {
  char handle[WEFT_NCCL_HANDLE_SIZE + 1] = {[WEFT_NCCL_HANDLE_SIZE] = 'x'};
  weft_ref listener, comm, second, request;
  CHECK(await_connect(handle, &comm) == WEFT_INVALID_USAGE);
  OK(net_listen(session, handle, &listener));
  CHECK(handle[WEFT_NCCL_HANDLE_SIZE] == 'x' && net->accept(listener, &comm, NULL) == WEFT_OK && !comm);
  swap(FIRST_BOOTSTRAP, handle, sizeof handle);
  OK(await_connect(handle, &comm));
  OK(net_send(comm, handle, 1, 0, &request));
  barrier(FIRST_BOOTSTRAP);
  OK(net->close_listener(listener));
  CHECK(await(request, NULL) == WEFT_REMOTE_ERROR);
  CHECK(await_connect(handle, &second) == WEFT_REMOTE_ERROR);
  OK(net->close_send(second)); // as NCCL does, though there is none
  OK(net->close_send(comm));
  barrier(FIRST_BOOTSTRAP);
}

void calls(void) {
  OK(net_init(&session));
  net_speed();
  both_ways(-1); // as between two GPUs of one process
  for (int i = 0; i < 2; i++) {
    polled = i;
    both_ways(FIRST_BOOTSTRAP);
    one_by_one();
    polled_buffer(polled || version == 8 || getenv("NCCL_NET_OPTIONAL_RECV_COMPLETION"));
  }
  listeners();
  net_finalize(session);
}
