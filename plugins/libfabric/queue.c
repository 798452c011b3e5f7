// Small tagged transfers wait in rings for the next call into Go, which costs more than one of them does.
// Invariant: a queued send is either followed by such a call, or is in a ring that Go is watching.
#include "provider.h"

// A message for a longer receive may wait for it, and should start to move while the program computes.
enum { LONGEST_RECEIVE = 4096 };

static bool can_queue(struct object *ep, uint64_t flags, const void *buffer, size_t size, fi_addr_t addr) {
  uint64_t plain = flags & FI_SEND ? WEFT_SEND_FLAGS | WEFT_SILENT | FI_REMOTE_CQ_DATA : FI_COMPLETION | FI_REMOTE_CQ_DATA;
  if (!ep->endpoint.enabled || flags & ~(plain | WEFT_KINDS | FI_MORE) || (size > 0 && !weft_is_sound(buffer, size)) || !weft_ready()) return false;
  bool known = addr < atomic_load_explicit(&ep->endpoint.av->valid_below, memory_order_relaxed);
  if (flags & FI_RECV) return size <= LONGEST_RECEIVE && (known || addr == FI_ADDR_UNSPEC);
  return size <= WEFT_QUEUED_SIZE && known && !__atomic_load_n(&ep->home->shared.posts->throttled, __ATOMIC_RELAXED);
}

bool weft_queue(struct object *ep, uint64_t flags, const void *buffer, size_t size, fi_addr_t addr, uint64_t tag, uint64_t ignore_or_data, void *context) {
  if (!can_queue(ep, flags, buffer, size, addr)) return false;
  if (!(flags & (ep->endpoint.selective | WEFT_SILENT))) flags |= FI_COMPLETION;
  __auto_type domain = &ep->home->shared;
  weft_expect_entries(ep);
  struct weft_ring *ring = flags & FI_SEND ? &domain->posts->sends : &domain->posts->receives;

  if (domain->threaded) pthread_mutex_lock(&domain->posting);
  uint32_t tail = ring->tail, used = tail - __atomic_load_n(&ring->head, __ATOMIC_ACQUIRE);
  void *place = flags & FI_SEND ? domain->posts->copies[tail % WEFT_SEND_BATCH] : size > 0 ? (void *)buffer : NULL;
  bool queued = flags & FI_SEND ? used < WEFT_SEND_BATCH && weft_copy(place, buffer, size) : used < WEFT_RING_SIZE;
  if (queued) {
    ring->entries[tail % WEFT_RING_SIZE] = (struct weft_queued){ep->handle, size, addr, tag, ignore_or_data, flags, (uintptr_t)context, place};
    __atomic_store_n(&ring->tail, tail + 1, __ATOMIC_RELEASE);
  }
  if (domain->threaded) pthread_mutex_unlock(&domain->posting);
  if (!queued || flags & FI_RECV) return queued;

  if (atomic_load_explicit(&domain->streaming_to, memory_order_relaxed) == addr && used + 1 < WEFT_SEND_BATCH) {
    atomic_thread_fence(memory_order_seq_cst); // Go stops watching, and then looks at the tail once more
    if (__atomic_load_n(&domain->posts->watched, __ATOMIC_RELAXED)) return true;
  }
  atomic_store_explicit(&domain->streaming_to, CORE(send_queued, ep->handle) > 0 ? addr : FI_ADDR_NOTAVAIL, memory_order_relaxed);
  return true;
}
