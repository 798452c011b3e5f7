// Completion queues and counters. A blocking call waits in Go for a millisecond at a time.
#define _GNU_SOURCE
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <time.h>

#include "provider.h"

static int64_t milliseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static int64_t deadline_for(int timeout) { return timeout < 0 ? INT64_MAX : milliseconds() + timeout + (timeout > 0); }

// With more ranks than cores, the one that this waits for may need its core. Otherwise a yield returns at once.
static void yield_if_idle(struct object *domain, bool idle) {
  enum { EMPTY_READS = 32 };
  unsigned reads = idle ? atomic_load_explicit(&domain->shared.empty_reads, memory_order_relaxed) + 1 : 0;
  atomic_store_explicit(&domain->shared.empty_reads, reads, memory_order_relaxed);
  if (idle && reads % EMPTY_READS == 0) sched_yield();
}

static ssize_t read_now(struct object *o, void *entries, size_t count) {
  atomic_store_explicit(&o->home->shared.streaming_to, FI_ADDR_NOTAVAIL, memory_order_relaxed);
  ssize_t n = CORE(cq_read, o->handle, entries, o->queue.entry_size, count);
  yield_if_idle(o->home, n == -FI_EAGAIN);
  atomic_store_explicit(&o->home->shared.emptied, n > 0 && (size_t)n < count ? o : NULL, memory_order_relaxed);
  return n;
}

// An MPI reads until it gets nothing, before it acts on what it has. That last read is spared the call into Go.
static ssize_t read_entries(struct fid_cq *cq, void *entries, size_t count) {
  struct object *o = object_of(cq);
  if (count == 0 || atomic_load_explicit(&o->home->shared.emptied, memory_order_relaxed) != o) return read_now(o, entries, count);
  weft_expect_entries(o);
  return -FI_EAGAIN;
}

static ssize_t wait_for_entries(struct fid_cq *cq, void *entries, size_t count, const void *condition, int timeout) {
  struct object *o = object_of(cq);
  unsigned signals = o->queue.signals;
  sigset_t blocked, mask;
  sigfillset(&blocked);
  sigdelset(&blocked, SIGSEGV);
  sigdelset(&blocked, SIGBUS);
  ssize_t n = read_now(o, entries, count);
  if (n != -FI_EAGAIN) return n;
  pthread_sigmask(SIG_BLOCK, &blocked, &mask);
  for (int64_t deadline = deadline_for(timeout);; CORE(wait, o->home->handle)) {
    n = read_now(o, entries, count);
    if (n != -FI_EAGAIN || atomic_exchange(&o->queue.signalled, false) || o->queue.signals != signals) break;
    // The thread's handlers run only within ppoll, which fails if one did.
    if (milliseconds() >= deadline || ppoll(NULL, 0, &(struct timespec){0}, &mask) < 0) break;
  }
  pthread_sigmask(SIG_SETMASK, &mask, NULL);
  return n;
}

static ssize_t without_sources(ssize_t count, fi_addr_t *sources) {
  for (ssize_t i = 0; i < count; i++) sources[i] = FI_ADDR_NOTAVAIL;
  return count;
}

static ssize_t read_from(struct fid_cq *cq, void *entries, size_t count, fi_addr_t *sources) {
  return without_sources(read_entries(cq, entries, count), sources);
}

static ssize_t wait_from(struct fid_cq *cq, void *entries, size_t count, fi_addr_t *sources, const void *condition, int timeout) {
  return without_sources(wait_for_entries(cq, entries, count, condition, timeout), sources);
}

// An error's data is Weft's sentence, in the caller's buffer if it gave one.
static ssize_t read_error(struct fid_cq *cq, struct fi_cq_err_entry *entry, uint64_t flags) {
  struct object *o = object_of(cq);
  char error[WEFT_ERROR_SIZE];
  ssize_t n = CORE(cq_read_error, o->handle, entry, error);
  if (n != 1) return n;
  if (FI_VERSION_LT(o->home->shared.api_version, FI_VERSION(1, 5)) || entry->err_data_size == 0 || !entry->err_data) { // the size came with 1.5
    entry->err_data = strcpy(o->queue.error, error);
  } else {
    snprintf(entry->err_data, entry->err_data_size, "%s", error);
    entry->err_data_size = strlen(entry->err_data) + 1;
  }
  return 1;
}

static int signal_waiter(struct fid_cq *cq) {
  atomic_store(&object_of(cq)->queue.signalled, true);
  object_of(cq)->queue.signals++;
  return 0;
}

static const char *error_text(struct fid_cq *cq, int code, const void *data, char *text, size_t size) {
  const char *sentence = data ? data : fi_strerror(code);
  if (!text || !size) return sentence;
  snprintf(text, size, "%s", sentence);
  return text;
}

int weft_cq_open(struct fid_domain *domain, struct fi_cq_attr *attr, struct fid_cq **cq, void *context) {
  static struct fi_ops_cq ops = {sizeof ops, read_entries, read_from, read_error, wait_for_entries, wait_from, signal_waiter, error_text};
  // Each format is the start of the next.
  static const size_t sizes[] = {
      [FI_CQ_FORMAT_CONTEXT] = sizeof(struct fi_cq_entry),
      [FI_CQ_FORMAT_MSG] = sizeof(struct fi_cq_msg_entry),
      [FI_CQ_FORMAT_DATA] = sizeof(struct fi_cq_data_entry),
      [FI_CQ_FORMAT_TAGGED] = sizeof(struct fi_cq_tagged_entry),
  };
  if (attr->format > FI_CQ_FORMAT_TAGGED || !weft_can_wait_by(attr->wait_obj) || attr->flags & ~FI_AFFINITY) return -FI_ENOSYS;
  struct object *o;
  int result = weft_open_object(domain, WEFT_CQ, (struct fid){FI_CLASS_CQ, context, &weft_object_ops}, &o);
  if (result) return result;
  if (attr->format == FI_CQ_FORMAT_UNSPEC) attr->format = FI_CQ_FORMAT_CONTEXT;
  o->queue.entry_size = sizes[attr->format];
  o->cq.ops = &ops;
  *cq = &o->cq;
  return 0;
}

static uint64_t read_count(struct fid_cntr *counter, bool errors) {
  uint64_t value = 0;
  weft_expect_entries(object_of(counter));
  CORE(counter_read, object_of(counter)->handle, errors, true, &value);
  return value;
}

static uint64_t successes(struct fid_cntr *c) { return read_count(c, false); }
static uint64_t failures(struct fid_cntr *c) { return read_count(c, true); }
static int add(struct fid_cntr *c, uint64_t n) { return CORE(counter_change, object_of(c)->handle, false, true, n); }
static int set(struct fid_cntr *c, uint64_t n) { return CORE(counter_change, object_of(c)->handle, false, false, n); }
static int add_failures(struct fid_cntr *c, uint64_t n) { return CORE(counter_change, object_of(c)->handle, true, true, n); }
static int set_failures(struct fid_cntr *c, uint64_t n) { return CORE(counter_change, object_of(c)->handle, true, false, n); }

static int wait_for_count(struct fid_cntr *counter, uint64_t threshold, int timeout) {
  uint64_t failed; // before any progress, which could add to it
  int result = CORE(counter_read, object_of(counter)->handle, true, false, &failed);
  for (int64_t deadline = deadline_for(timeout); !result; result = CORE(wait, object_of(counter)->home->handle)) {
    if (successes(counter) >= threshold) return 0;
    if (failures(counter) != failed) return -FI_EAVAIL;
    if (milliseconds() >= deadline) return -FI_ETIMEDOUT;
  }
  return result;
}

int weft_counter_open(struct fid_domain *domain, struct fi_cntr_attr *attr, struct fid_cntr **counter, void *context) {
  static struct fi_ops_cntr ops = {sizeof ops, successes, failures, add, set, wait_for_count, add_failures, set_failures};
  if (attr->events != FI_CNTR_EVENTS_COMP || !weft_can_wait_by(attr->wait_obj) || attr->flags) return -FI_ENOSYS;
  struct object *o;
  int result = weft_open_object(domain, WEFT_COUNTER, (struct fid){FI_CLASS_CNTR, context, &weft_object_ops}, &o);
  if (result) return result;
  o->counter.ops = &ops;
  *counter = &o->counter;
  return 0;
}
