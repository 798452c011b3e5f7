// What the loader's files share.
#ifndef WEFT_LOADER_INTERNAL_H
#define WEFT_LOADER_INTERNAL_H

#include <signal.h>

#include "loader.h"

// A signal handler can read such a variable, since it is never allocated on first use.
#define WEFT_THREAD_LOCAL __thread __attribute__((tls_model("initial-exec")))

// weft_catch_fault puts the loader's handler ahead of the one that Go has installed.
void weft_catch_fault(int signal, const struct sigaction *before_go);

extern bool weft_is_fork;
void weft_watch_forks(void);

// weft_reserve_stack is Go's. It enlarges the stack on which the calling thread runs Go.
extern bool (*weft_reserve_stack)(void);

// weft_block_signals leaves only those that an instruction raises, and saves the mask.
void weft_block_signals(sigset_t *saved);

// Go handles these, which is how a bad buffer becomes an error. It passes on the program's own.
static inline bool weft_is_memory_fault(int signal) { return signal == SIGSEGV || signal == SIGBUS || signal == SIGFPE; }

// Go's own arithmetic would set off the floating-point traps of a program that has turned them on.
static inline void weft_suspend_traps(struct weft_thread_state *saved) {
#ifdef __x86_64__
  enum { NO_TRAPS = 0x1f80, STATUS_FLAGS = 0x3f };
  saved->floating_point = __builtin_ia32_stmxcsr();
  if ((saved->floating_point & ~STATUS_FLAGS) != NO_TRAPS) __builtin_ia32_ldmxcsr(NO_TRAPS);
#else
  fegetenv(&saved->floating_point);
  fesetenv(FE_DFL_ENV);
#endif
}

static inline void weft_resume_traps(const struct weft_thread_state *saved) {
#ifdef __x86_64__
  if (__builtin_ia32_stmxcsr() != saved->floating_point) __builtin_ia32_ldmxcsr(saved->floating_point);
#else
  fesetenv(&saved->floating_point);
#endif
}

#endif
