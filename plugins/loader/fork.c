// A forked child has none of Go's threads, so it may not call Go. Invariant: what runs in it here is async-signal-safe.
#define _GNU_SOURCE
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <unistd.h>

#include "internal.h"

bool weft_is_fork;

bool weft_forked(void) { return weft_is_fork; }

// Copies of Weft's sockets would keep its peers from seeing the parent die. internal/sys/sock marks them.
static void close_sockets(void) {
  _Alignas(struct dirent64) char entries[4096];
  int directory = open("/proc/self/fd", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  for (ssize_t size; (size = getdents64(directory, entries, sizeof entries)) > 0;) {
    for (struct dirent64 *e = (void *)entries; (char *)e < entries + size; e = (void *)((char *)e + e->d_reclen)) {
      int fd = 0;
      for (char *digit = e->d_name; *digit; digit++) fd = 10 * fd + *digit - '0';
      if (fcntl(fd, F_GETSIG) == SIGSTOP) close(fd);
    }
  }
  close(directory);
}

static void start_child(void) {
  int saved = errno;
  weft_is_fork = true;
  close_sockets();
  errno = saved;
}

void weft_watch_forks(void) { pthread_atfork(NULL, NULL, start_child); }
