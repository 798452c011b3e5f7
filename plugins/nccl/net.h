// The layouts of NCCL's network interface, versions 8 to 12. What the plug-in never reads is left as void.
#ifndef WEFT_NCCL_NET_H
#define WEFT_NCCL_NET_H

#include "core.h"

enum { NET_HOST_MEMORY = 1, NET_LOG_INIT = 0x1, NET_LOG_NET = 0x10, NET_NO_ID = -1 };

// From version 9, a receive's request starts as this if the GPU polls its buffer. NCCL calls that an optional completion.
enum { NET_POLLED = 1 };

typedef void (*net_logger)(int level, unsigned long subsystems, const char *file, int line, const char *format, ...);

#define NET_IDENTITY           \
  const char *name, *pci_path; \
  uint64_t guid;               \
  int memory_kinds, global_registration

#define NET_LINK   \
  int speed, port; \
  float latency;   \
  int max_comms, max_receives, offload, offload_version

#define NET_PROPERTIES(most_merged)      \
  NET_IDENTITY;                          \
  int force_flush;                       \
  NET_LINK;                              \
  int merged_count, merged[most_merged]; \
  size_t max_p2p_size, max_collective_size

struct properties_v8 { NET_IDENTITY; NET_LINK; };
struct properties_v9 { NET_PROPERTIES(4); }; // and version 10's
struct properties_v11 { NET_PROPERTIES(4); int max_batch; };
struct properties_v12 { NET_PROPERTIES(8); int max_batch; int16_t rail, plane; };

// The entries whose parameters have changed, each named for the version that brought it.
typedef int init_v8(net_logger log);
typedef int init_v10(net_logger log, void *profiler);
typedef int init_v11(weft_ref *session, uint64_t communicator, void *config, net_logger log, void *profiler);
typedef int listen_v8(int device, void *handle, weft_ref *listener);
typedef int listen_v11(weft_ref session, int device, void *handle, weft_ref *listener);
typedef int connect_v8(int device, void *handle, weft_ref *comm, void *offload);
typedef int connect_v10(int device, void *config, void *handle, weft_ref *comm, void *offload);
typedef int connect_v11(weft_ref session, int device, void *handle, weft_ref *comm, void *offload);
typedef int send_v8(weft_ref comm, void *data, int size, int tag, weft_ref region, weft_ref *request);
typedef int send_v9(weft_ref comm, void *data, size_t size, int tag, weft_ref region, weft_ref *request);
typedef int send_v10(weft_ref comm, void *data, size_t size, int tag, weft_ref region, void *event, weft_ref *request);
typedef int receive_v8(weft_ref comm, int count, void **data, int *sizes, int *tags, weft_ref *regions, weft_ref *request);
typedef int receive_v9(weft_ref comm, int count, void **data, size_t *sizes, int *tags, weft_ref *regions, weft_ref *request);
typedef int receive_v10(weft_ref comm, int count, void **data, size_t *sizes, int *tags, weft_ref *regions, void **events, weft_ref *request);

#define NET_TABLE(init_type, properties_type, listen_type, connect_type, send_type, receive_type)       \
  const char *name;                                                                                     \
  init_type *init;                                                                                      \
  int (*devices)(int *count);                                                                           \
  int (*properties)(int device, struct properties_type *properties);                                    \
  listen_type *listen;                                                                                  \
  connect_type *connect;                                                                                \
  int (*accept)(weft_ref listener, weft_ref *comm, void *offload);                                      \
  int (*register_memory)(weft_ref comm, void *data, size_t size, int kind, weft_ref *region);           \
  void *register_dmabuf;                                                                                \
  int (*deregister)(weft_ref comm, weft_ref region);                                                    \
  send_type *send;                                                                                      \
  receive_type *receive;                                                                                \
  int (*flush)(weft_ref comm, int count, void **data, int *sizes, weft_ref *regions, weft_ref *request); \
  int (*test)(weft_ref request, int *done, int *size);                                                  \
  int (*close_send)(weft_ref comm);                                                                     \
  int (*close_receive)(weft_ref comm);                                                                  \
  int (*close_listener)(weft_ref listener);                                                             \
  void *offload_region, *receive_consumed

#define NET_TABLE_V11(properties_type)                                                    \
  NET_TABLE(init_v11, properties_type, listen_v11, connect_v11, send_v10, receive_v10);   \
  void *merge_devices;                                                                    \
  int (*finalize)(weft_ref session);                                                      \
  void *set_attributes

struct net_v8 { NET_TABLE(init_v8, properties_v8, listen_v8, connect_v8, send_v8, receive_v8); };
struct net_v9 { NET_TABLE(init_v8, properties_v9, listen_v8, connect_v8, send_v9, receive_v9); void *merge_devices; };
struct net_v10 { NET_TABLE(init_v10, properties_v9, listen_v8, connect_v10, send_v10, receive_v10); void *merge_devices; };
struct net_v11 { NET_TABLE_V11(properties_v11); };
struct net_v12 { NET_TABLE_V11(properties_v12); };

// The sizes of NCCL 2.30's own, on 64-bit Linux.
_Static_assert(sizeof(struct properties_v8) == 64 && sizeof(struct properties_v9) == 104, "properties");
_Static_assert(sizeof(struct properties_v11) == 112 && sizeof(struct properties_v12) == 128, "properties");
_Static_assert(sizeof(struct net_v8) == 152 && sizeof(struct net_v10) == 160 && sizeof(struct net_v12) == 176, "tables");

#endif
