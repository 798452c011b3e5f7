// Invariant: no handler of the program's runs on a stack of Go's, which is too small for it.
// Go's threads are born with signals blocked, and the program's block them while in Go.
#define _GNU_SOURCE
#include "loader.h"

#include <dlfcn.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>

enum {
  // Go would give a calling thread only 32 KiB, for the program's SA_ONSTACK handlers too.
  SIGNAL_STACK = 8 << 20,
  GUARD = 64 << 10,

  // Go's threads inherit this, so that its monitor takes less of a computing rank's core.
  TIMER_SLACK_NS = 4000000,
};

// Go dies if it cannot reserve about this much address space.
static const size_t go_reserves = (size_t)1200 << 20;

static void *library;
static char failure[PATH_MAX + 256];
static bool forked;
static sigset_t asynchronous;
static pthread_key_t signal_stack;
static __thread bool has_signal_stack;

// Go handles these, which is how a bad buffer becomes an error. It passes on the program's own.
static bool is_memory_fault(int signal) { return signal == SIGSEGV || signal == SIGBUS || signal == SIGFPE; }

static void note_fork(void) { forked = true; }

static void free_signal_stack(void *base) {
  stack_t now, none = {.ss_flags = SS_DISABLE};
  if (sigaltstack(NULL, &now) == 0 && now.ss_sp == (char *)base + GUARD) sigaltstack(&none, NULL);
  munmap(base, GUARD + SIGNAL_STACK);
}

static bool give_signal_stack(void) {
  stack_t stack;
  if (sigaltstack(NULL, &stack) == 0 && !(stack.ss_flags & SS_DISABLE)) return true;
  char *base = mmap(NULL, GUARD + SIGNAL_STACK, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (base == MAP_FAILED) return false;
  stack = (stack_t){.ss_sp = base + GUARD, .ss_size = SIGNAL_STACK};
  pthread_setspecific(signal_stack, base);
  return mprotect(base, GUARD, PROT_NONE) == 0 && sigaltstack(&stack, NULL) == 0;
}

// Go's own arithmetic would set off the floating-point traps of a program that has turned them on.
static void set_up_thread(struct weft_thread_state *saved) {
  pthread_sigmask(SIG_SETMASK, &asynchronous, &saved->mask); // a memory fault that is blocked kills the process
#ifdef __x86_64__
  enum { NO_TRAPS = 0x1f80, STATUS_FLAGS = 0x3f };
  saved->floating_point = __builtin_ia32_stmxcsr();
  if ((saved->floating_point & ~STATUS_FLAGS) != NO_TRAPS) __builtin_ia32_ldmxcsr(NO_TRAPS);
#else
  fegetenv(&saved->floating_point);
  fesetenv(FE_DFL_ENV);
#endif
}

// open_library undoes what Go does to the program's handlers as it loads.
static void open_library(const char *path) {
  struct sigaction before[NSIG];
  struct weft_thread_state saved;
  int slack = prctl(PR_GET_TIMERSLACK);
  for (int s = 1; s < NSIG; s++) sigaction(s, NULL, &before[s]);
  set_up_thread(&saved); // which Go's threads inherit
  prctl(PR_SET_TIMERSLACK, TIMER_SLACK_NS);

  library = dlopen(path, RTLD_NOW | RTLD_NODELETE);
  if (!library) snprintf(failure, sizeof failure, "cannot load Weft: %s", dlerror());

  prctl(PR_SET_TIMERSLACK, slack);
  for (int s = 1; s < NSIG; s++) {
    struct sigaction now;
    if (is_memory_fault(s) || sigaction(s, NULL, &now) != 0) continue;
    if (now.sa_handler != before[s].sa_handler || now.sa_flags != before[s].sa_flags) sigaction(s, &before[s], NULL);
  }
  weft_leave(&saved);
}

static void load(void) {
  void *room = mmap(NULL, go_reserves, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (room == MAP_FAILED) {
    snprintf(failure, sizeof failure, "Weft needs %zu MiB of address space: raise ulimit -v", go_reserves >> 20);
    return;
  }
  munmap(room, go_reserves);

  sigfillset(&asynchronous);
  for (int s = 1; s < NSIG; s++) {
    if (is_memory_fault(s) || s == SIGILL || s == SIGTRAP || s == SIGSYS) sigdelset(&asynchronous, s);
  }
  pthread_key_create(&signal_stack, free_signal_stack);
  pthread_atfork(NULL, NULL, note_fork);

  Dl_info self;
  char path[PATH_MAX];
  dladdr(&library, &self);
  const char *slash = strrchr(self.dli_fname, '/');
  snprintf(path, sizeof path, "%.*slibweft-core.so", slash ? (int)(slash + 1 - self.dli_fname) : 0, self.dli_fname);
  open_library(path);
}

void *weft_load(const char **why) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, load);
  *why = forked ? "Weft does not work in a forked child of a process that has used it: call exec first" : failure;
  return forked ? NULL : library;
}

bool weft_forked(void) { return forked; }

bool weft_enter(struct weft_thread_state *saved) {
  if (forked || !(has_signal_stack || (has_signal_stack = give_signal_stack()))) return false;
  set_up_thread(saved);
  return true;
}

void weft_leave(const struct weft_thread_state *saved) {
#ifdef __x86_64__
  if (__builtin_ia32_stmxcsr() != saved->floating_point) __builtin_ia32_ldmxcsr(saved->floating_point);
#else
  fesetenv(&saved->floating_point);
#endif
  pthread_sigmask(SIG_SETMASK, &saved->mask, NULL);
}
