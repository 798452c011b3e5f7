// The stand-in for libibverbs and libefa: all that rdma-core and the kernel check
// before the device hears of it. Each object begins with the one that programs see.
#pragma once

#include <errno.h>
#include <infiniband/efadv.h>
#include <infiniband/verbs.h>
#include <stdlib.h>
#include <sys/queue.h>

#include "../abi.h"

// This is a macro over the function that this library defines.
#undef ibv_query_port

#define CONTAINER(pointer, type, member) ((type *)((char *)(pointer) - offsetof(type, member)))

// Releases of rdma-core that changed what programs see.
enum {
	NOTIFIES_SINCE = 38,
	WRITES_SINCE = 46,
	BAD_RKEY_SINCE = 52,
	UNKNOWN_PEER_SINCE = 52,
	UNREACHABLE_SINCE = 55,
	CLAMPS_RECEIVES_SINCE = 57,
	FEATURE_MISMATCH_SINCE = 62,
	CURRENT = 65,
};

struct device {
	struct ibv_device ibv;
	struct device *next;
	uint32_t index;
	char socket[108];
};

struct context {
	struct profile profile;
	int socket;
	pthread_mutex_t calling; // one command awaits its reply at a time
	pthread_mutex_t listing; // guards qps
	LIST_HEAD(, qp) qps;
	_Atomic int objects, unacknowledged;
	_Atomic uint32_t domains;
	struct verbs_context verbs;
};

struct pd {
	struct ibv_pd ibv;
	_Atomic int users;
};

struct ah {
	struct ibv_ah ibv;
	uint16_t number;
};

struct channel {
	struct ibv_comp_channel ibv;
	int signal; // the other end of the pipe
	_Atomic int users;
};

struct cq {
	struct ibv_cq ibv;
	pthread_mutex_t lock;
	struct completion_ring *ring;
	_Atomic int users, unacknowledged;
	_Atomic uint32_t events_read;
};

struct qp {
	struct ibv_qp_ex ex;
	LIST_ENTRY(qp) link;
	struct work_rings *rings;
	struct ibv_qp_cap cap;
	bool extended, signals_all;
	uint32_t qkey, rnr_retry;
	pthread_mutex_t sending, receiving;
	_Atomic uint32_t sends_polled, receives_polled;
	uint32_t building; // how many requests the open batch has
	int batch_error;
};

static inline struct context *context_of(struct ibv_context *ibv) { return CONTAINER(ibv, struct context, verbs.context); }
static inline bool can(struct ibv_context *ibv, enum capability what) { return context_of(ibv)->profile.capabilities & what; }
static inline bool since(struct ibv_context *ibv, uint32_t release) { return context_of(ibv)->profile.release >= release; }

// refuse is how a constructor fails.
static inline void *refuse(int error) {
	errno = error;
	return NULL;
}

static inline uint32_t power_of_two(uint32_t least) {
	uint32_t n = 1;
	while (n < least) n *= 2;
	return n;
}

// link.c
int dial(const char *path);
int exchange(int socket, struct command, struct reply *, int fd0, int fd1);
int call_with(struct ibv_context *, struct command, struct reply *, int fd0, int fd1);
int call(struct ibv_context *, struct command, struct reply *);
void ring_doorbell(struct qp *);
void *share(size_t size, int *fd);
void init_lock(pthread_mutex_t *);
void lock(pthread_mutex_t *);
void unlock(pthread_mutex_t *);
_Noreturn void violation(const char *what);

// events.c
void forget_events(struct channel *, struct cq *);

// cq.c
int arm_cq(struct ibv_cq *, int solicited_only);

// poll.c
int poll_cq(struct ibv_cq *, int room, struct ibv_wc *);

// qp.c
struct ibv_qp *standin_create_qp(struct ibv_context *, struct ibv_qp_init_attr_ex *);
struct qp *qp_by_serial(struct ibv_context *, uint32_t serial);

// state.c
void check_qkey(uint32_t);

// post.c
int post_recv(struct ibv_qp *, struct ibv_recv_wr *, struct ibv_recv_wr **bad);
void offer_builders(struct qp *, uint64_t operations);
