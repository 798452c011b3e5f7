// The loader brings Weft's Go library into a C program, and keeps each from harming the other.
#ifndef WEFT_LOADER_H
#define WEFT_LOADER_H

#include <signal.h>
#include <stdbool.h>

// weft_load returns the library for dlsym, or NULL with the reason in *why. It loads it once.
void *weft_load(const char **why);

// Every call into Go lies between these. If weft_enter fails, as in a forked child, make none.
bool weft_enter(sigset_t *saved);
void weft_leave(const sigset_t *saved);

// weft_forked reports whether this process is a fork of the one that loaded Go.
bool weft_forked(void);

#endif
