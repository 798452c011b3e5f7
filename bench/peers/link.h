// What harness.c measures. Each of the other C files implements it.
#pragma once
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>

enum { WINDOW = 64 };

// Ends the process if a system call failed.
#define CHECK(ok)  \
  do {             \
    if (!(ok)) {   \
      perror(#ok); \
      exit(1);     \
    }              \
  } while (0)

// Runs once, before the process forks. No message will be longer than size.
void link_prepare(size_t size);

// Runs on each side. The channel is a socket to the other one.
void link_open(int sender, int channel);

// At most WINDOW sends and WINDOW receives are posted between drains.
void post_send(void *buf, size_t size);
void post_recv(void *buf, size_t size);

// Returns when everything posted is complete.
void drain(void);

void link_close(void);
