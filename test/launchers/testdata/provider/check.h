#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(condition)                                                        \
  do {                                                                          \
    if (!(condition)) {                                                         \
      fprintf(stderr, "%s:%d: %s is false\n", __FILE__, __LINE__, #condition); \
      exit(1);                                                                  \
    }                                                                           \
  } while (0)

static inline unsigned char byte_of(int seed, size_t i) { return seed * 131 + i * 7 + (i >> 8); }

static inline void fill(unsigned char *buf, size_t size, int seed) {
  for (size_t i = 0; i < size; i++) buf[i] = byte_of(seed, i);
}

static inline int holds(const unsigned char *buf, size_t size, int seed) {
  for (size_t i = 0; i < size; i++) {
    if (buf[i] != byte_of(seed, i)) return 0;
  }
  return 1;
}
