// Loading the plug-in, and calling each version of its table.
#include <dlfcn.h>
#include <stdarg.h>

#include "driver.h"

const struct net_v8 *net;
bool polled;

#define V(n) ((const struct net_v##n *)(const void *)net)

static void log_line(int level, unsigned long subsystems, const char *file, int line, const char *format, ...) {
  char text[4096];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(text, sizeof text, format, arguments);
  va_end(arguments);
  CHECK(file && (subsystems & NET_LOG_NET) && (level == WEFT_WARN || level == WEFT_INFO));
  printf("%s %s\n", level == WEFT_WARN ? "WARN" : "INFO", text);
}

// NCCL unloads a plug-in with its last communicator, and loads it again for the next.
void load_plugin(void) {
  static void *library;
  char symbol[32];
  if (library) CHECK(dlclose(library) == 0);
  snprintf(symbol, sizeof symbol, "ncclNetPlugin_v%d", version);
  CHECK((library = dlopen(plugin, RTLD_NOW | RTLD_LOCAL)) && (net = dlsym(library, symbol)));
  CHECK(strcmp(net->name, "weft") == 0 && !net->register_dmabuf);
}

int net_init(weft_ref *session) {
  static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; // NCCL has one too
  int traffic_class = -1;
  *session = 0;
  pthread_mutex_lock(&lock);
  int result = version < 10 ? net->init(log_line) : version == 10 ? V(10)->init(log_line, NULL) : V(11)->init(session, 1, &traffic_class, log_line, NULL);
  pthread_mutex_unlock(&lock);
  return result;
}

void net_finalize(weft_ref session) {
  if (version >= 11) OK(V(11)->finalize(session));
}

// NCCL does not clear what it passes. What follows it must stay as it was.
#define DESCRIBED(table, layout, more)                                                                           \
  ({                                                                                                             \
    struct { struct properties_v##layout p; long after; } filled;                                                \
    memset(&filled, 0xff, sizeof filled);                                                                        \
    OK(V(table)->properties(0, &filled.p));                                                                      \
    struct properties_v##layout p = filled.p;                                                                    \
    CHECK(filled.after == -1 && strcmp(p.name, "weft") == 0 && !p.pci_path && p.memory_kinds == NET_HOST_MEMORY); \
    CHECK(p.max_receives == 1 && p.max_comms > 0 && p.offload == 0 && p.latency == 0 && (more));                 \
    p.speed;                                                                                                     \
  })
#define SINCE_V9 p.merged_count == 1 && p.merged[0] == 0 && !p.force_flush && p.max_p2p_size == 1 << 30 && p.max_collective_size == 1 << 30

int net_speed(void) {
  int count;
  OK(net->devices(&count));
  CHECK(count == 1);
  switch (version) {
    case 8: return DESCRIBED(8, 8, true);
    case 9: return DESCRIBED(9, 9, SINCE_V9);
    case 10: return DESCRIBED(10, 9, SINCE_V9);
    case 11: return DESCRIBED(11, 11, SINCE_V9 && p.max_batch == 1);
    default: return DESCRIBED(12, 12, SINCE_V9 && p.max_batch == 1 && p.rail == -1 && p.plane == -1);
  }
}

int net_listen(weft_ref session, void *handle, weft_ref *listener) {
  return version < 11 ? net->listen(0, handle, listener) : V(11)->listen(session, 0, handle, listener);
}

int net_connect(weft_ref session, void *handle, weft_ref *comm) {
  if (version < 10) return net->connect(0, handle, comm, NULL);
  return version == 10 ? V(10)->connect(0, &(int){-1}, handle, comm, NULL) : V(11)->connect(session, 0, handle, comm, NULL);
}

int net_send(weft_ref comm, void *data, size_t size, weft_ref region, weft_ref *request) {
  if (version == 8) return net->send(comm, data, size, rank, region, request);
  return version == 9 ? V(9)->send(comm, data, size, rank, region, request) : V(10)->send(comm, data, size, rank, region, NULL, request);
}

int net_receive(weft_ref comm, void *data, size_t size, weft_ref region, weft_ref *request) {
  int tag = !rank;
  if (version == 8) return net->receive(comm, 1, &data, &(int){size}, &tag, &region, request);
  *request = polled ? NET_POLLED : 0;
  if (version == 9) return V(9)->receive(comm, 1, &data, &size, &tag, &region, request);
  return V(10)->receive(comm, 1, &data, &size, &tag, &region, NULL, request);
}
