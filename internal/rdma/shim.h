// The calls that Go makes into libibverbs. No rdma-core type appears here, so the
// Go side compiles the same with and without its headers.
//
// Unless it says otherwise, a call returns zero or an errno value. No call keeps a
// pointer to its arguments.

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// Each struct has a twin in types.go, which documents it.
struct weft_limits { uint32_t transport, ports, reads_issued, reads_served, vendor, part; };
struct weft_efa { uint32_t sends, receives, max_rdma, abilities; };
struct weft_port { uint32_t state, mtu, max_message; uint16_t lid; bool ethernet, needs_gid; };
struct weft_gid { uint64_t value[2]; uint32_t index, port, type, interface; };
struct weft_route { uint8_t gid[16]; uint16_t lid; uint8_t port, source_index, traffic_class, service_level; bool global; };
struct weft_shape { uint32_t sends, receives, inline_size; bool datagram; };
struct weft_srd { uint32_t sends, receives, qkey; uint8_t not_ready_retries; bool reads; };
struct weft_link {
	uint32_t remote_qp, local_psn, remote_psn, mtu, access;
	uint16_t partition;
	uint8_t reads_issued, reads_served, ack_timeout, retries, not_ready_delay;
	struct weft_route route;
};
struct weft_work {
	uint64_t id, addr, remote_addr, handle;
	uint32_t op, len, local_key, remote_key, remote_qp, qkey, immediate;
};
struct weft_completion { uint64_t id; uint32_t qp, len, status, vendor, immediate; };
struct weft_event { uint32_t kind, qp; };

enum { WEFT_SEND, WEFT_SEND_INLINE, WEFT_SEND_UNSIGNALLED, WEFT_READ, WEFT_PROBE };
enum { WEFT_OTHER_EVENT, WEFT_PORT_CHANGED, WEFT_RECEIVES_DRAINED, WEFT_DEVICE_FAILED };

// The pointers in these are rdma-core's own objects.
struct weft_device { void *context, *pd; int event_fd; };
struct weft_queue { void *channel, *cq, *srq, *srd; int fd; };
struct weft_qp { void *qp; uint32_t number, max_inline; };
struct weft_region { void *mr; uint32_t local_key, remote_key; };

#if __has_include(<infiniband/verbs.h>) && __has_include(<infiniband/efadv.h>) && !defined(WEFT_NO_HEADERS)
#define WEFT_HAS_HEADERS 1
#define SHIM(declaration) declaration;
#else
// Go checks WEFT_HAS_HEADERS first, so these bodies only satisfy the linker.
#define WEFT_HAS_HEADERS 0
#define SHIM(declaration) static inline declaration { __builtin_trap(); }
#endif

// weft_load must succeed before any other call. It writes the reason if it fails.
SHIM(bool weft_load(char *reason, size_t size))

SHIM(int weft_open(const char *name, struct weft_device *device, struct weft_limits *limits))
SHIM(int weft_close(struct weft_device *device))
SHIM(int weft_query_port(struct weft_device *device, uint8_t number, struct weft_port *port))
// Returns a count, or a negated errno value.
SHIM(int weft_query_gids(struct weft_device *device, struct weft_gid *gids, size_t room))
SHIM(int weft_next_event(struct weft_device *device, struct weft_event *event))

SHIM(int weft_register(struct weft_device *device, uintptr_t addr, size_t len, uint64_t iova, unsigned access, struct weft_region *region))
SHIM(int weft_deregister(struct weft_region *region))
SHIM(int weft_create_handle(struct weft_device *device, const struct weft_route *route, uintptr_t *handle))
SHIM(int weft_destroy_handle(uintptr_t handle))

SHIM(int weft_create_queue(struct weft_device *device, int completions, int receives, struct weft_queue *queue))
SHIM(int weft_destroy_queue(struct weft_queue *queue))
SHIM(int weft_resize_queue(void *cq, int completions))
SHIM(int weft_arm(void *cq))
// Returns a count, or a negated errno value.
SHIM(int weft_poll(uintptr_t cq, uintptr_t srq, uintptr_t srd, const struct weft_work *receives, int count, struct weft_completion *into, int room))

SHIM(int weft_create_qp(struct weft_device *device, struct weft_queue *queue, const struct weft_shape *shape, struct weft_qp *qp))
SHIM(int weft_destroy_qp(void *qp))
SHIM(int weft_listen(void *qp, uint8_t port, uint16_t partition, uint32_t qkey))
SHIM(int weft_connect(void *qp, const struct weft_link *link))
SHIM(int weft_fail(void *qp))
SHIM(int weft_post(void *qp, const struct weft_work *work, int count))
SHIM(int weft_post_receives(void *qp, const struct weft_work *work, int count))

// weft_load_efa must succeed before the calls below. It writes the reason if it fails.
SHIM(bool weft_load_efa(char *reason, size_t size))

SHIM(int weft_query_efa(struct weft_device *device, struct weft_efa *efa))
// Sets the queue's srd, which weft_destroy_qp destroys, and gives its builder to post with.
SHIM(int weft_create_srd(struct weft_device *device, struct weft_queue *queue, const struct weft_srd *shape, struct weft_qp *builder))
SHIM(int weft_post_srd(void *builder, const struct weft_work *work, int count))
