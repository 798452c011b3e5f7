// The loader brings Weft's Go library into a C program, and keeps each from harming the other.
#ifndef WEFT_LOADER_H
#define WEFT_LOADER_H

#include <fenv.h>
#include <signal.h>
#include <stdbool.h>

// weft_load returns the library for dlsym, or NULL with the reason in *why. It loads it once.
void *weft_load(const char **why);

// What a thread gives up while it is in Go.
struct weft_thread_state {
  sigset_t mask;
#ifdef __x86_64__
  unsigned floating_point; // Go uses only SSE, whose register is far cheaper to save than a fenv_t
#else
  fenv_t floating_point;
#endif
};

// Every call into Go lies between these. If weft_enter fails, as in a forked child, make none.
bool weft_enter(struct weft_thread_state *saved);
void weft_leave(const struct weft_thread_state *saved);

// weft_forked reports whether this process is a fork of the one that loaded Go.
bool weft_forked(void);

#endif
