// The floor for shared memory: a single-producer ring each way, with no tags, no
// locks and no sleeping. A large message is copied in and out, chunk by chunk.
#include <stdatomic.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/uio.h>

#include "link.h"

enum { LINE = 64, CHUNK = 16 << 10, SLOTS = WINDOW };

// A small message shares its cache line with the word that announces it.
struct slot {
  _Atomic uint64_t number;
  char payload[];
};

struct ring {
  _Alignas(2 * LINE) _Atomic uint64_t consumed;
  _Alignas(2 * LINE) char slots[];
};

static struct ring *rings[2], *out, *in;
static size_t stride;
static uint64_t sent, known_consumed, received;
static struct iovec recvs[WINDOW];
static int recv_count;

void link_prepare(size_t size) {
  stride = roundup(sizeof(struct slot) + MIN(size, CHUNK), LINE);
  for (int i = 0; i < 2; i++) {
    rings[i] = mmap(NULL, sizeof(struct ring) + SLOTS * stride, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    CHECK(rings[i] != MAP_FAILED);
  }
}

void link_open(int sender, int channel) {
  (void)channel;
  out = rings[sender];
  in = rings[!sender];
}

static struct slot *slot_of(struct ring *ring, uint64_t number) {
  return (struct slot *)(ring->slots + number % SLOTS * stride);
}

void post_send(void *buf, size_t size) {
  for (size_t at = 0; at < size; at += CHUNK) {
    while (sent - known_consumed == SLOTS) known_consumed = atomic_load_explicit(&out->consumed, memory_order_acquire);
    struct slot *slot = slot_of(out, ++sent);
    memcpy(slot->payload, (char *)buf + at, MIN(size - at, CHUNK));
    atomic_store_explicit(&slot->number, sent, memory_order_release);
  }
}

void post_recv(void *buf, size_t size) { recvs[recv_count++] = (struct iovec){buf, size}; }

static void receive(char *buf, size_t size) {
  for (size_t at = 0; at < size; at += CHUNK) {
    struct slot *slot = slot_of(in, ++received);
    while (atomic_load_explicit(&slot->number, memory_order_acquire) != received) continue;
    memcpy(buf + at, slot->payload, MIN(size - at, CHUNK));
    atomic_store_explicit(&in->consumed, received, memory_order_release);
  }
}

void drain(void) {
  for (int i = 0; i < recv_count; i++) receive(recvs[i].iov_base, recvs[i].iov_len);
  recv_count = 0;
}

void link_close(void) {}
