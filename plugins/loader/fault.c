// Memory faults. Invariant: one in Go's code goes to Go, one in weft_copy's source fails that copy, and any other
// goes to the handler that the program had. Go would not pass on one from a handler that has interrupted it.
#define _GNU_SOURCE
#include <link.h>
#include <string.h>
#include <ucontext.h>

#include "internal.h"

#ifdef __x86_64__
#define PC(context) ((ucontext_t *)(context))->uc_mcontext.gregs[REG_RIP]
#else
#define PC(context) ((ucontext_t *)(context))->uc_mcontext.pc
#endif

static struct sigaction of_program[NSIG], of_go[NSIG];
static uintptr_t go_code, go_code_size;

static WEFT_THREAD_LOCAL volatile struct {
  void **recovery; // NULL unless a copy is under way
  const char *source;
  size_t size;
} copy;

static void abandon_copy(void) { __builtin_longjmp(copy.recovery, 1); }

static void on_fault(int signal, siginfo_t *info, void *context) {
  bool in_source = (size_t)((char *)info->si_addr - copy.source) < copy.size || info->si_code == SI_KERNEL; // which gives no address
  const struct sigaction *theirs = &of_program[signal];
  if (copy.recovery && signal != SIGFPE && info->si_code > 0 && in_source) {
    PC(context) = (uintptr_t)abandon_copy; // by way of the kernel, which restores the mask and the floating-point modes
  } else if ((uintptr_t)PC(context) - go_code < go_code_size || theirs->sa_handler == SIG_DFL || theirs->sa_handler == SIG_IGN) {
    of_go[signal].sa_sigaction(signal, info, context);
  } else if (theirs->sa_flags & SA_SIGINFO) {
    theirs->sa_sigaction(signal, info, context);
  } else {
    theirs->sa_handler(signal);
  }
}

static int find_go_code(struct dl_phdr_info *object, size_t size, void *unused) {
  for (const ElfW(Phdr) *segment = object->dlpi_phdr; segment < object->dlpi_phdr + object->dlpi_phnum; segment++) {
    uintptr_t start = object->dlpi_addr + segment->p_vaddr;
    if (segment->p_type == PT_LOAD && (uintptr_t)weft_reserve_stack - start < segment->p_memsz) go_code = start, go_code_size = segment->p_memsz;
  }
  return 0;
}

void weft_catch_fault(int signal, const struct sigaction *before_go) {
  dl_iterate_phdr(find_go_code, NULL);
  of_program[signal] = *before_go;
  sigaction(signal, NULL, &of_go[signal]);
  struct sigaction ours = of_go[signal];
  ours.sa_sigaction = on_fault;
  if (ours.sa_flags & SA_SIGINFO) sigaction(signal, &ours, NULL);
}

bool weft_copy(void *to, const void *from, size_t size) {
  void *place[5];
  if (size == 0) return true;
  if (__builtin_setjmp(place)) {
    copy.recovery = NULL;
    return false;
  }
  copy.source = from, copy.size = size, copy.recovery = place;
  __atomic_signal_fence(__ATOMIC_SEQ_CST);
  memcpy(to, from, size);
  __atomic_signal_fence(__ATOMIC_SEQ_CST);
  copy.recovery = NULL;
  return true;
}
