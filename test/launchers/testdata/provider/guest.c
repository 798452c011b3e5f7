// The provider leaves the program's threads, signals and children as they would be without it.
#include <dirent.h>
#include <fenv.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/time.h>

#include "fabric.h"

extern char **environ;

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

static const int signals[] = {SIGUSR1, SIGUSR2, SIGCHLD, SIGPROF, SIGURG, SIGALRM, SIGSTKFLT, 34};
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

static void settings_made_by_the_program(void) {
  setenv("WEFT_PEER_TIMEOUT", "nonsense", 1);
  CHECK(freopen("/dev/null", "w", stderr));
  CHECK(!fi_getinfo(FI_VERSION(1, 9), NULL, NULL, 0, NULL, &info) && !fi_fabric(info->fabric_attr, &fabric, NULL));
  CHECK(!fi_domain(fabric, info, &domain, NULL) && fi_endpoint(domain, info, &ep, NULL) == -FI_ENODEV);
}

// Solvers are often built to trap, as by gfortran's -ffpe-trap.
static void floating_point_traps(void) {
#ifdef __x86_64__
  const unsigned all_trap = 0;
  __builtin_ia32_ldmxcsr(all_trap);
  open_all(0);
  for (int i = 0; i < 50000; i++) CHECK(!fi_trecv(ep, NULL, 0, NULL, self, 1, 0, NULL)); // so that Go collects garbage
  exchange();
  close_all();
  CHECK(__builtin_ia32_stmxcsr() == all_trap);
#endif
}

static void bad_buffer_with_signals_blocked(void) {
  sigset_t all;
  sigfillset(&all);
  sigdelset(&all, SIGALRM);
  pthread_sigmask(SIG_BLOCK, &all, NULL);
  open_all(0);
  CHECK(fi_tinject(ep, mmap(NULL, 8, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 8, self, 0) == -FI_EFAULT);
}

static void *inject_bad_buffer(void *unused) {
  sigset_t all;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, NULL);
  fesetround(FE_UPWARD);
  for (int i = 0; i < 2; i++) CHECK(fi_tinject(ep, mmap(NULL, 8, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 8, self, 0) == -FI_EFAULT);
  CHECK(fegetround() == FE_UPWARD);
  return NULL;
}

static void bad_buffer_on_a_new_thread(void) {
  open_all(0);
  pthread_t thread;
  CHECK(!pthread_create(&thread, NULL, inject_bad_buffer, NULL) && !pthread_join(thread, NULL));
}

static void signal_ends_a_blocking_read(void) {
  open_all(0);
  timer_t timer;
  struct fi_cq_tagged_entry none;
  sigaction(SIGUSR1, &(struct sigaction){.sa_handler = greedy_handler}, NULL);
  CHECK(!timer_create(CLOCK_MONOTONIC, &(struct sigevent){.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGUSR1}, &timer));
  CHECK(!timer_settime(timer, 0, &(struct itimerspec){{0, 20000000}, {0, 20000000}}, NULL));
  CHECK(fi_cq_sread(receives, &none, 1, NULL, -1) == -FI_EAGAIN && handled);
}

static void use_weft(int signal) {
  size_t size = 56;
  if (fi_getname(&ep->fid, (char[56]){0}, &size) == -FI_EOPBADSTATE) handled++;
}

static void every_millisecond(void (*handler)(int)) {
  sigaction(SIGALRM, &(struct sigaction){.sa_handler = handler}, NULL);
  CHECK(!setitimer(ITIMER_REAL, &(struct itimerval){{0, 1000}, {0, 1000}}, NULL));
}

static void handler_that_interrupts_weft_cannot_use_it(void) {
  open_all(0);
  every_millisecond(use_weft);
  for (struct fi_cq_tagged_entry none; handled < 100;) CHECK(fi_cq_read(receives, &none, 1) == -FI_EAGAIN);
}

static char *lazy_page;

static void map_lazily(int signal) { mprotect(lazy_page, 1, PROT_READ | PROT_WRITE); }

static void touch_lazy_page(int signal) {
  mprotect(lazy_page, 1, PROT_NONE);
  *(volatile char *)lazy_page = 1;
  handled++;
}

static void handler_whose_fault_is_the_programs(void) {
  lazy_page = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  sigaction(SIGSEGV, &(struct sigaction){.sa_handler = map_lazily}, NULL);
  open_all(0);
  every_millisecond(touch_lazy_page);
  for (struct fi_cq_tagged_entry none; handled < 200;) CHECK(fi_cq_read(receives, &none, 1) == -FI_EAGAIN);
}

static int recurse(int depth) {
  volatile char frame[1024] = {depth};
  return depth ? recurse(depth - 1) + frame[0] : 0;
}

static void overflow_if_off_the_threads_stack(int signal) {
  if (labs((char *)&signal - (char *)environ) > 16 << 20) recurse(8 << 10), _exit(0);
}

// It must meet a guard, as on any thread, before it can overwrite Go's heap.
static void handler_that_overflows_its_stack(void) {
  int status;
  if (fork() == 0) {
    signal(SIGSEGV, SIG_DFL); // a library of libfabric's has a handler that writes a file
    open_all(0);
    CHECK(freopen("/dev/null", "w", stderr));
    every_millisecond(overflow_if_off_the_threads_stack);
    for (struct fi_cq_tagged_entry none;;) fi_cq_read(receives, &none, 1);
  }
  CHECK(wait(&status) > 0 && status != 0);
}

int main(void) {
  if (getenv("WEFT_PROVIDER")) { // the other runs are those in which Weft must not load
    ALONE(settings_made_by_the_program);
    ALONE(floating_point_traps);
    ALONE(bad_buffer_with_signals_blocked);
    ALONE(bad_buffer_on_a_new_thread);
    ALONE(handler_whose_fault_is_the_programs);
#ifdef __x86_64__ // elsewhere, no handler interrupts Weft
    ALONE(handler_that_interrupts_weft_cannot_use_it);
    ALONE(handler_that_overflows_its_stack);
#endif
    ALONE(signal_ends_a_blocking_read);
    CHECK(!failed_cases);
  }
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
