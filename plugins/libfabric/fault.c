// A copy that survives a bad buffer. Invariant: any fault but its own goes on, untouched, to Go's handler.
#include <signal.h>
#include <ucontext.h>

#include "provider.h"

static struct sigaction go_segv, go_bus;
static __thread void **volatile recovery __attribute__((tls_model("initial-exec"))); // which a handler can read without allocating
static __thread const char *volatile source __attribute__((tls_model("initial-exec")));

static void on_fault(int signal, siginfo_t *info, void *context) {
  void **to = recovery;
  if (to && info->si_code > 0 && ((size_t)((char *)info->si_addr - source) < WEFT_QUEUED_SIZE || info->si_code == SI_KERNEL)) {
    recovery = NULL;
    pthread_sigmask(SIG_SETMASK, &((ucontext_t *)context)->uc_sigmask, NULL);
    __builtin_longjmp(to, 1);
  }
  (signal == SIGSEGV ? &go_segv : &go_bus)->sa_sigaction(signal, info, context);
}

static void stand_before(int signal, struct sigaction *theirs) {
  sigaction(signal, NULL, theirs);
  struct sigaction ours = *theirs;
  ours.sa_sigaction = on_fault;
  if (theirs->sa_flags & SA_SIGINFO) sigaction(signal, &ours, NULL);
}

void weft_catch_faults(void) {
  stand_before(SIGSEGV, &go_segv);
  stand_before(SIGBUS, &go_bus);
}

bool weft_copy(void *to, const void *from, size_t size) {
  void *place[5];
  if (size == 0) return true;
  if (__builtin_setjmp(place)) return false;
  source = from;
  recovery = place;
  atomic_signal_fence(memory_order_seq_cst);
  memcpy(to, from, size);
  atomic_signal_fence(memory_order_seq_cst);
  recovery = NULL;
  return true;
}
