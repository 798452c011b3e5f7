// The provider leaves the program's threads, signals and children as they would be without it.
#include <dirent.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/wait.h>
#include <unistd.h>

#include "fabric.h"

static int count_threads(void) {
  int count = -2;
  for (DIR *tasks = opendir("/proc/self/task"); readdir(tasks);) count++;
  return count;
}

static pthread_t main_thread;
static atomic_int handled, elsewhere, stop;

// It needs far more stack than a goroutine has, or Go's own signal stack.
static void greedy_handler(int signal) {
  volatile char frame[256 << 10];
  for (size_t i = 0; i < sizeof frame; i += 64) frame[i] = -1;
  elsewhere += !pthread_equal(pthread_self(), main_thread);
  handled++;
}

static const int signals[] = {SIGUSR1, SIGUSR2, SIGCHLD, SIGPROF, SIGURG, SIGALRM, 34};
enum { SIGNALS = sizeof signals / sizeof *signals };

static void *raise_signals(void *unused) {
  sigset_t all;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, NULL);
  for (int i = 0; !stop; i++, usleep(200)) kill(getpid(), signals[i % SIGNALS]);
  return NULL;
}

static void exchange(void) {
  static unsigned char out[200000], in[sizeof out];
  fill(out, sizeof out, handled);
  CHECK(!fi_trecv(ep, in, sizeof in, NULL, self, 0, 0, NULL) && !fi_tsend(ep, out, sizeof out, NULL, self, 0, NULL));
  success(sends);
  CHECK(success(receives).len == sizeof in && !memcmp(in, out, sizeof in));
}

int main(void) {
  main_thread = pthread_self();
  signal(SIGUSR1, greedy_handler);
  struct sigaction before[NSIG], now;
  for (int s = 1; s < 32; s++) sigaction(s, NULL, &before[s]);

  int found = fi_getinfo(FI_VERSION(1, 9), NULL, NULL, 0, NULL, &info) == 0;
  if (!getenv("FI_PROVIDER")) {
    for (; found && info; info = info->next) CHECK(!strstr(info->fabric_attr->prov_name, "weft"));
    CHECK(count_threads() == 1);
    return puts("ok") < 0;
  }
  CHECK(found && count_threads() == 1);
  open_all(0);
  for (int s = 1; s < 32; s++) {
    sigaction(s, NULL, &now);
    CHECK(s == SIGSEGV || s == SIGBUS || s == SIGFPE || (now.sa_handler == before[s].sa_handler && !(now.sa_flags & SA_ONSTACK)));
  }

  for (int i = 1; i < SIGNALS; i++) sigaction(signals[i], &(struct sigaction){.sa_handler = greedy_handler, .sa_flags = i == 1 ? SA_ONSTACK : 0}, NULL);
  pthread_t raiser;
  pthread_create(&raiser, NULL, raise_signals, NULL);
  while (handled < 2000) exchange();
  stop = 1;
  pthread_join(raiser, NULL);
  CHECK(elsewhere == 0);

  sigset_t term;
  int taken, status;
  sigemptyset(&term);
  sigaddset(&term, SIGTERM);
  pthread_sigmask(SIG_BLOCK, &term, NULL);
  CHECK(!kill(getpid(), SIGTERM) && !usleep(10000) && !sigwait(&term, &taken));

  signal(SIGCHLD, SIG_DFL);
  if (fork() == 0) _exit(fi_tinject(ep, "", 0, self, 0) != -FI_EOPBADSTATE || fi_close(&ep->fid));
  CHECK(wait(&status) > 0 && status == 0);
  exchange();
  close_all();
  puts("ok");
}
