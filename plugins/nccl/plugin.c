// NCCL's network tables. Each older entry calls the newest, which checks its arguments and calls Go.
// Invariant: Go is loaded only by init, and is entered only through CORE.
#include <dlfcn.h>
#include <limits.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "../loader/loader.h"
#include "net.h"

#define DECLARE(name, parameters) int(*name) parameters;
static struct { WEFT_NCCL_CORE(DECLARE) } core;

static _Atomic(net_logger) logger;
static atomic_int speed;
static atomic_bool started, exiting;
static atomic_bool unmarked; // NCCL has been told not to say which receives are polled

static void say(int level, const char *text) {
  net_logger log = logger;
  // NCCL shows its own warnings whichever subsystems are chosen.
  if (log && !exiting) log(level, level == WEFT_WARN ? ~0ul : NET_LOG_INIT | NET_LOG_NET, "weft", 0, "NET/Weft: %s", text);
}

static int refuse(int result, const char *why) {
  say(WEFT_WARN, why);
  return result;
}

#define CORE(name, ...)                                                                                                  \
  ({                                                                                                                     \
    struct weft_thread_state saved;                                                                                      \
    if (!weft_enter(&saved)) return refuse(WEFT_INVALID_USAGE, "Weft cannot run in a forked child or a signal handler"); \
    int result = core.name(__VA_ARGS__);                                                                                 \
    weft_leave(&saved);                                                                                                  \
    result;                                                                                                              \
  })

static const char *load_failure;

static void load(void) {
  const char *why;
  void *library = weft_load(&why);
  if (!library) {
    load_failure = why;
    return;
  }
#define FIND(name, parameters) \
  if (!(core.name = dlsym(library, "weft_nccl_" #name))) load_failure = "libweft-core.so is from another build: install both files together";
  WEFT_NCCL_CORE(FIND)
}

static int net_init(weft_ref *session, uint64_t communicator, void *config, net_logger log, void *profiler) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  logger = log;
  pthread_once(&once, load);
  if (load_failure) return refuse(WEFT_SYSTEM_ERROR, load_failure);
  int sum; // Go's copy of the environment may be older than NCCL's reading of nccl.conf
  int result = CORE(init, say, getenv("NCCL_SOCKET_IFNAME"), session, &sum);
  if (result != WEFT_OK) return result;
  const char *marks = getenv("NCCL_NET_OPTIONAL_RECV_COMPLETION");
  unmarked = marks && strtoll(marks, NULL, 0) == 0;
  speed = sum;
  started = true;
  return WEFT_OK;
}

static int net_finalize(weft_ref session) { return CORE(finalize, session); }

static int say_goodbye(void) { return CORE(exit); }

// Many programs end without destroying their communicators. Their peers should not take that for a crash.
__attribute__((destructor)) static void at_exit(void) {
  exiting = true;
  if (started) say_goodbye();
}

static int net_devices(int *count) {
  *count = 1;
  return WEFT_OK;
}

static int check_device(int device) { return device == 0 ? WEFT_OK : refuse(WEFT_INVALID_ARGUMENT, "Weft has only device 0"); }

// test gives a size as an int, so NCCL is told to stay well below INT_MAX.
#define DEVICE .name = "weft", .memory_kinds = NET_HOST_MEMORY, .speed = speed, .max_comms = 65536, .max_receives = 1
#define DEVICE_V9 DEVICE, .merged_count = 1, .max_p2p_size = 1 << 30, .max_collective_size = 1 << 30
#define DESCRIBE(version, ...)                                                   \
  static int describe_##version(int device, struct properties_##version *into) { \
    *into = (struct properties_##version){__VA_ARGS__};                          \
    return check_device(device);                                                 \
  }
DESCRIBE(v8, DEVICE)
DESCRIBE(v9, DEVICE_V9)
DESCRIBE(v11, DEVICE_V9, .max_batch = 1)
DESCRIBE(v12, DEVICE_V9, .max_batch = 1, .rail = NET_NO_ID, .plane = NET_NO_ID)

static int net_listen(weft_ref session, int device, void *handle, weft_ref *listener) {
  return check_device(device) ?: CORE(listen, session, handle, listener);
}

static int net_connect(weft_ref session, int device, void *handle, weft_ref *comm, void *offload) {
  *comm = 0;
  return check_device(device) ?: CORE(connect, session, handle, comm);
}

static int net_accept(weft_ref listener, weft_ref *comm, void *offload) {
  *comm = 0;
  return CORE(accept, listener, comm);
}

// A region is only a number, by which deregistering finds the requests that still use its memory.
static int net_register(weft_ref comm, void *data, size_t size, int kind, weft_ref *region) {
  static _Atomic weft_ref last;
  if (kind != NET_HOST_MEMORY) return refuse(WEFT_INVALID_ARGUMENT, "Weft takes only host memory: set NCCL_NET_GDR_LEVEL=LOC");
  *region = ++last;
  return WEFT_OK;
}

static int net_deregister(weft_ref comm, weft_ref region) { return CORE(release, comm, region); }

// A comm knows its direction. Tags tell apart the buffers of one receive, which here has only one.
static int post(weft_ref comm, void *data, size_t size, bool polled, weft_ref region, weft_ref *request) {
  *request = 0;
  if (size > INT_MAX || (size && !data)) return refuse(WEFT_INVALID_ARGUMENT, "a buffer must have an address, and a size below 2 GiB");
  return CORE(post, comm, data, size, polled, region, request);
}

static int net_send(weft_ref comm, void *data, size_t size, int tag, weft_ref region, void *event, weft_ref *request) {
  return post(comm, data, size, false, region, request);
}

static int net_receive(weft_ref comm, int count, void **data, size_t *sizes, int *tags, weft_ref *regions, void **events, weft_ref *request) {
  if (count != 1) return refuse(WEFT_INVALID_ARGUMENT, "a receive must have one buffer, as maxRecvs says");
  return post(comm, *data, *sizes, *request == NET_POLLED || unmarked, regions ? *regions : 0, request);
}

// Host memory needs no flush, which no request says.
static int net_flush(weft_ref comm, int count, void **data, int *sizes, weft_ref *regions, weft_ref *request) {
  *request = 0;
  return WEFT_OK;
}

// The goodbye fails what a proxy thread still waits for. PyTorch would abort a process that was exiting well.
static int net_test(weft_ref request, int *done, int *size) {
  *done = 0;
  int result = CORE(test, request, done, size);
  return exiting ? WEFT_OK : result;
}

// After a connect or an accept has failed, NCCL closes the comm that it never got. An error would stop it from freeing the others.
static int net_close(weft_ref comm) { return comm ? CORE(close, comm) : WEFT_OK; }

static int net_close_listener(weft_ref listener) { return CORE(close_listener, listener); }

// Before version 11 nothing is finalized, so one session lasts as long as the process. NCCL serializes init.
static weft_ref only_session;

static int init_10(net_logger log, void *profiler) { return only_session ? WEFT_OK : net_init(&only_session, 0, NULL, log, NULL); }
static int init_8(net_logger log) { return init_10(log, NULL); }
static int listen_8(int device, void *handle, weft_ref *listener) { return net_listen(only_session, device, handle, listener); }
static int connect_8(int device, void *handle, weft_ref *comm, void *offload) { return net_connect(only_session, device, handle, comm, offload); }
static int connect_10(int device, void *config, void *handle, weft_ref *comm, void *offload) { return connect_8(device, handle, comm, offload); }

static int send_9(weft_ref comm, void *data, size_t size, int tag, weft_ref region, weft_ref *request) {
  return net_send(comm, data, size, tag, region, NULL, request);
}

static int send_8(weft_ref comm, void *data, int size, int tag, weft_ref region, weft_ref *request) {
  return send_9(comm, data, size, tag, region, request);
}

static int receive_9(weft_ref comm, int count, void **data, size_t *sizes, int *tags, weft_ref *regions, weft_ref *request) {
  return net_receive(comm, count, data, sizes, tags, regions, NULL, request);
}

static int receive_8(weft_ref comm, int count, void **data, int *sizes, int *tags, weft_ref *regions, weft_ref *request) {
  *request = NET_POLLED; // any of them may be
  return receive_9(comm, count, data, &(size_t){count == 1 ? *sizes : 0}, tags, regions, request);
}

#define EXPORT(version, init_, describe, listen_, connect_, send_, receive_, ...)                                      \
  __attribute__((visibility("default"))) const struct net_##version ncclNetPlugin_##version = {                        \
      .name = "weft", .init = init_, .devices = net_devices, .properties = describe, .listen = listen_,                \
      .connect = connect_, .accept = net_accept, .register_memory = net_register, .deregister = net_deregister,        \
      .send = send_, .receive = receive_, .flush = net_flush, .test = net_test, .close_send = net_close,               \
      .close_receive = net_close, .close_listener = net_close_listener, __VA_ARGS__}

EXPORT(v8, init_8, describe_v8, listen_8, connect_8, send_8, receive_8);
EXPORT(v9, init_8, describe_v9, listen_8, connect_8, send_9, receive_9);
EXPORT(v10, init_10, describe_v9, listen_8, connect_10, net_send, net_receive);
EXPORT(v11, net_init, describe_v11, net_listen, net_connect, net_send, net_receive, .finalize = net_finalize);
EXPORT(v12, net_init, describe_v12, net_listen, net_connect, net_send, net_receive, .finalize = net_finalize);
