// Loading Go. Invariant: its threads are born with signals blocked, so no handler of the program's runs on one.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#include "internal.h"

// Go's threads inherit this, so that its monitor takes less of a computing rank's core.
enum { TIMER_SLACK_NS = 4000000 };

// Go dies if it cannot reserve address space: 1,200 MiB at once, and more for its heap and for each thread's stack and malloc arena.
static const size_t go_reserves = (size_t)2560 << 20;

static void *library;
static char failure[PATH_MAX + 256];

// open_library undoes what Go does to the program's handlers as it loads.
static void open_library(const char *path) {
  struct sigaction before[NSIG];
  struct weft_thread_state saved;
  sigset_t mask;
  int slack = prctl(PR_GET_TIMERSLACK);
  for (int s = 1; s < NSIG; s++) sigaction(s, NULL, &before[s]);
  weft_block_signals(&mask);
  weft_suspend_traps(&saved);
  prctl(PR_SET_TIMERSLACK, TIMER_SLACK_NS);

  library = dlopen(path, RTLD_NOW | RTLD_NODELETE);
  if (!library || !(weft_reserve_stack = dlsym(library, "weft_reserve_stack"))) {
    snprintf(failure, sizeof failure, "cannot load Weft: %s", dlerror());
    library = NULL;
  }

  prctl(PR_SET_TIMERSLACK, slack);
  for (int s = 1; s < NSIG; s++) {
    struct sigaction now;
    if (weft_is_memory_fault(s) && library) weft_catch_fault(s, &before[s]);
    if (weft_is_memory_fault(s) || sigaction(s, NULL, &now) != 0) continue;
    if (now.sa_handler != before[s].sa_handler || now.sa_flags != before[s].sa_flags) sigaction(s, &before[s], NULL);
  }
  weft_resume_traps(&saved);
  pthread_sigmask(SIG_SETMASK, &mask, NULL);
}

static void load(void) {
  void *room = mmap(NULL, go_reserves, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (room == MAP_FAILED) {
    snprintf(failure, sizeof failure, "Weft needs %zu MiB of address space, beside the program's own: raise ulimit -v", go_reserves >> 20);
    return;
  }
  munmap(room, go_reserves);
  weft_watch_forks();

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
  *why = weft_is_fork ? "Weft does not work in a forked child of a process that has used it: call exec first" : failure;
  return weft_is_fork ? NULL : library;
}
