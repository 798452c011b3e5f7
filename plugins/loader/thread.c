// The program's threads, as they call Go. Invariant: a handler that interrupts one there has as large a stack as a
// thread's, with a guard below it. So signals need not be blocked, which would cost two system calls for each call.
// They are on arm64, where Go writes below its stack pointer.
#define _GNU_SOURCE
#include <pthread.h>
#include <sys/mman.h>

#include "internal.h"

// Go would give a calling thread only 32 KiB, for the program's SA_ONSTACK handlers too.
enum { SIGNAL_STACK = 8 << 20, GUARD = 64 << 10 };

bool (*weft_reserve_stack)(void);

static pthread_key_t signal_stack;
static WEFT_THREAD_LOCAL volatile enum { UNPREPARED, OUTSIDE_GO, INSIDE_GO } state;

static void free_signal_stack(void *base) {
  stack_t now, none = {.ss_flags = SS_DISABLE};
  if (sigaltstack(NULL, &now) == 0 && now.ss_sp == (char *)base + GUARD) sigaltstack(&none, NULL);
  munmap(base, GUARD + SIGNAL_STACK);
  state = UNPREPARED; // a later destructor may call Go again
}

static void create_key(void) { pthread_key_create(&signal_stack, free_signal_stack); }

static bool give_signal_stack(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  stack_t stack;
  if (sigaltstack(NULL, &stack) == 0 && !(stack.ss_flags & SS_DISABLE)) return true;
  char *base = mmap(NULL, GUARD + SIGNAL_STACK, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (base == MAP_FAILED) return false;
  stack = (stack_t){.ss_sp = base + GUARD, .ss_size = SIGNAL_STACK};
  pthread_once(&once, create_key);
  pthread_setspecific(signal_stack, base);
  return mprotect(base, GUARD, PROT_NONE) == 0 && sigaltstack(&stack, NULL) == 0;
}

void weft_block_signals(sigset_t *saved) {
  sigset_t blocked;
  sigfillset(&blocked);
  for (int s = 1; s < NSIG; s++) {
    if (weft_is_memory_fault(s) || s == SIGILL || s == SIGTRAP || s == SIGSYS) sigdelset(&blocked, s);
  }
  pthread_sigmask(SIG_SETMASK, &blocked, saved);
}

static bool prepare_thread(void) {
  sigset_t mask;
  struct weft_thread_state saved;
  weft_block_signals(&mask);
  weft_suspend_traps(&saved);
  bool ready = give_signal_stack() && weft_reserve_stack();
  weft_resume_traps(&saved);
  if (ready) state = OUTSIDE_GO;
  sigdelset(&mask, SIGSEGV); // a memory fault that is blocked kills the process
  sigdelset(&mask, SIGBUS);
  pthread_sigmask(SIG_SETMASK, &mask, NULL);
  return ready;
}

bool weft_ready(void) { return state == OUTSIDE_GO && !weft_is_fork; }

bool weft_enter(struct weft_thread_state *saved) {
  if (weft_is_fork || (state != OUTSIDE_GO && (state == INSIDE_GO || !prepare_thread()))) return false;
#ifndef __x86_64__
  weft_block_signals(&saved->mask);
#endif
  state = INSIDE_GO;
  weft_suspend_traps(saved);
  return true;
}

void weft_leave(const struct weft_thread_state *saved) {
  weft_resume_traps(saved);
  state = OUTSIDE_GO;
#ifndef __x86_64__
  pthread_sigmask(SIG_SETMASK, &saved->mask, NULL);
#endif
}
