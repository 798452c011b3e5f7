// What the plug-in's C and its Go share. A weft_ref names a Go object, and is zero for none.
#ifndef WEFT_NCCL_CORE_H
#define WEFT_NCCL_CORE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { WEFT_NCCL_HANDLE_SIZE = 128, WEFT_NCCL_MAX_REQUESTS = 32 };

// These have NCCL's values.
enum weft_result { WEFT_OK = 0, WEFT_SYSTEM_ERROR = 2, WEFT_INVALID_ARGUMENT = 4, WEFT_INVALID_USAGE = 5, WEFT_REMOTE_ERROR = 6 };
enum weft_level { WEFT_WARN = 2, WEFT_INFO = 3 };

// NCCL keeps one as a pointer, which it never follows.
typedef uintptr_t weft_ref;

// Any thread may call it.
typedef void (*weft_logger)(int level, const char *text);

// Each returns a weft_result, and has logged the cause of an error.
#define WEFT_NCCL_CORE(X)                                                                            \
  X(init, (weft_logger log, const char *interfaces, weft_ref *session, int *speed))                  \
  X(finalize, (weft_ref session))                                                                    \
  X(exit, (void))                                                                                    \
  X(listen, (weft_ref session, void *handle, weft_ref *listener))                                    \
  X(connect, (weft_ref session, void *handle, weft_ref *comm))                                       \
  X(accept, (weft_ref listener, weft_ref *comm))                                                     \
  X(close_listener, (weft_ref listener))                                                             \
  X(post, (weft_ref comm, void *data, size_t size, bool polled, weft_ref region, weft_ref *request)) \
  X(test, (weft_ref request, int *done, int *size))                                                  \
  X(release, (weft_ref comm, weft_ref region))                                                       \
  X(close, (weft_ref comm))

#endif
