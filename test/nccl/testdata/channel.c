// Channels: making them, moving messages in which every byte is checked, and closing them.
#include <sched.h>
#include <sys/socket.h>

#include "driver.h"

enum { LAST_SIZE = 7, SLACK = 8, UNTOUCHED = 0x5a, MOST_CHANNELS = 16 };

bool spinning;

void swap(int bootstrap, void *data, size_t size) {
  CHECK(write(bootstrap, data, size) == (ssize_t)size && recv(bootstrap, data, size, MSG_WAITALL) == (ssize_t)size);
}

void barrier(int bootstrap) { swap(bootstrap, &(char){0}, 1); }

// open_channels takes turns among all the connections, as the proxy's service thread does.
int open_channels(weft_ref session, int bootstrap, struct channel *channels, int count) {
  char handles[MOST_CHANNELS][WEFT_NCCL_HANDLE_SIZE] = {0};
  weft_ref listeners[MOST_CHANNELS];
  CHECK(count <= MOST_CHANNELS);
  for (int i = 0; i < count; i++) {
    if (!channels[i].sends) OK(net_listen(session, handles[bootstrap < 0 ? i ^ 1 : i], &listeners[i]));
  }
  if (bootstrap >= 0) swap(bootstrap, handles, sizeof handles);
  for (int left = count, turns = 0; left > 0; usleep(100)) {
    if (++turns == 100) puts("connecting");
    for (int i = 0; i < count; i++) {
      struct channel *c = &channels[i];
      if (c->comm) continue;
      int result = c->sends ? net_connect(session, handles[i], &c->comm) : net->accept(listeners[i], &c->comm, NULL);
      if (result != WEFT_OK) return result;
      if (!c->comm) continue;
      if (!c->sends) OK(net->close_listener(listeners[i]));
      size_t size = (size_t)c->window * (c->slot_size + SLACK);
      CHECK((c->memory = malloc(size)));
      OK(net->register_memory(c->comm, c->memory, size, NET_HOST_MEMORY, &c->region));
      left--;
    }
  }
  return WEFT_OK;
}

static uint64_t mix(struct channel *c, uint64_t number) { return ((c->seed << 40) + number + 1) * 0x9e3779b97f4a7c15; }

static int size_of(struct channel *c, uint64_t number) {
  static const int sizes[] = {0, 0, 1, 16, 1000, 4096, 16385, 65536, 131072, 300001, 1 << 19, 1 << 20};
  int size = sizes[(mix(c, number) >> 32) % (sizeof sizes / sizeof *sizes)];
  return c->varied && size < c->slot_size ? size : c->slot_size;
}

static char *slot(struct channel *c, uint64_t number) { return c->memory + number % c->window * (c->slot_size + SLACK); }

static void fill(char *data, int size, uint64_t word) {
  for (; size >= 8; data += 8, size -= 8, word += 0x0101010101010103) memcpy(data, &word, 8);
  memcpy(data, &word, size);
}

static bool is_filled(const char *data, int size, uint64_t word) {
  uint64_t wrong = 0;
  for (uint64_t got; size >= 8; data += 8, size -= 8, word += 0x0101010101010103) {
    memcpy(&got, data, 8);
    wrong |= got ^ word;
  }
  return !wrong && memcmp(data, &word, size) == 0;
}

static int post(struct channel *c) {
  char *data = slot(c, c->posted);
  weft_ref *request = &c->requests[c->posted % c->window];
  int size = c->sends && c->posted >= c->last ? LAST_SIZE : size_of(c, c->posted);
  if (c->sends) {
    fill(data, size, mix(c, c->posted));
    c->ended = size == LAST_SIZE;
  } else {
    memset(data + size, UNTOUCHED, SLACK);
  }
  int result = c->sends ? net_send(c->comm, data, size, c->region, request) : net_receive(c->comm, data, c->slot_size, c->region, request);
  CHECK(result != WEFT_OK || *request > 1);
  c->posted += result == WEFT_OK;
  return result;
}

static bool is_over(struct channel *c) { return c->ended && (!c->sends || c->done == c->posted); }

// advance is one turn of the proxy: it posts if there is room, and otherwise tests the oldest request.
static int advance(struct channel *c) {
  if (is_over(c)) return WEFT_OK;
  if (!c->ended && c->posted < c->done + c->window) return post(c);
  int done, size, result = net->test(c->requests[c->done % c->window], &done, &size);
  if (result != WEFT_OK || !done) return result;
  CHECK(size == LAST_SIZE || size == size_of(c, c->done));
  if (!c->sends) {
    char *data = slot(c, c->done);
    c->ended = size == LAST_SIZE;
    CHECK(is_filled(data, size, mix(c, c->done)));
    for (int i = 0; i < SLACK && !c->ended; i++) CHECK(data[size + i] == UNTOUCHED);
  }
  c->done++;
  c->bytes += size;
  return WEFT_OK;
}

int turn(struct channel *channels, int count) {
  bool over = true, idle = true;
  for (struct channel *c = channels; c < channels + count; c++) {
    uint64_t before = c->posted + c->done;
    int result = advance(c);
    if (result != WEFT_OK) return result;
    over &= is_over(c);
    idle &= c->posted + c->done == before;
  }
  if (idle) spinning ? sched_yield() : usleep(20);
  return over ? WEFT_OK : RUNNING;
}

int run_channels(struct channel *channels, int count) {
  int result;
  while ((result = turn(channels, count)) == RUNNING) {}
  return result;
}

// NCCL frees a buffer after deregistering it, and before closing its comm. This one is spoilt instead, so
// a sender that still read it would fail its receiver's check, and free_channels finds a late write.
void release_channels(struct channel *channels, int count) {
  for (struct channel *c = channels; c < channels + count; c++) {
    OK(net->deregister(c->comm, c->region));
    fill(c->memory, c->window * (c->slot_size + SLACK), 0);
    c->region = 0;
  }
}

void close_channels(struct channel *channels, int count) {
  if (channels->region) release_channels(channels, count);
  for (struct channel *c = channels; c < channels + count; c++) OK((c->sends ? net->close_send : net->close_receive)(c->comm));
}

void free_channels(struct channel *channels, int count) {
  for (struct channel *c = channels; c < channels + count; c++) {
    CHECK(is_filled(c->memory, c->window * (c->slot_size + SLACK), 0));
    free(c->memory);
  }
}
