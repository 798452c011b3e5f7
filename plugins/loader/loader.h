// The loader brings Weft's Go library into a C program, and keeps each from harming the other.
#ifndef WEFT_LOADER_H
#define WEFT_LOADER_H

#include <fenv.h>
#include <signal.h>
#include <stdbool.h>
#include <stddef.h>

// weft_load returns the library for dlsym, or NULL with the reason in *why. It loads it once.
void *weft_load(const char **why);

// What a thread gives up while it is in Go.
struct weft_thread_state {
#ifdef __x86_64__
  unsigned floating_point; // Go uses only SSE, whose register is far cheaper to save than a fenv_t
#else
  fenv_t floating_point;
  sigset_t mask;
#endif
};

// Every call into Go lies between these. If weft_enter fails, make none: it does in a forked child, and
// in a signal handler that has interrupted such a call.
bool weft_enter(struct weft_thread_state *saved);
void weft_leave(const struct weft_thread_state *saved);

// weft_ready reports whether this thread has called Go before, and weft_enter is sure to succeed.
bool weft_ready(void);

// weft_copy is memcpy for such a thread, and reports false if the source faults.
bool weft_copy(void *to, const void *from, size_t size);

// weft_forked reports whether this process is a fork of the one that loaded Go.
bool weft_forked(void);

#endif
