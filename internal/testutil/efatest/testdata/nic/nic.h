// The NIC process is every device of every instance, and the network between them.
// It has one thread, and reaches the memory of programs as DMA would: whether or
// not they are running.
#pragma once

#include <infiniband/verbs.h>
#include <sys/queue.h>
#include <sys/types.h>

#include "../abi.h"

enum { MICROSECOND = 1000, MILLISECOND = 1000 * MICROSECOND, SECOND = 1000 * MILLISECOND };

extern struct settings {
	struct profile profile;
	uint64_t seed;
	int64_t timeout; // for a peer that does not answer
} settings;

// A table gives out the lowest free index, so numbers are reused promptly.
struct table {
	void **slots;
	uint32_t size;
};

// The fields are those of Counters in device.go.
#define COUNTERS(X) \
	X(Sends) X(Reads) X(Writes) X(Bytes) X(Receives) X(Reordered) X(NotReady) X(Dropped) X(Orphans) \
	X(Doorbells) X(Interrupts) X(Refused) X(Registrations) X(RegisteredBytes) X(Regions) X(Handles) X(QueuePairs) \
	X(ReusedNumbers) X(Departures) X(Garbled)

struct device {
	uint32_t index, part;
	struct table qps, regions;
	uint32_t qps_ever; // every lower number has been used
	LIST_HEAD(, client) clients;

	bool cut, blocked, removed;
	int64_t delay;
	int64_t rate, free_at; // bytes a second, or zero for no limit
	struct { enum status status; int count; } failure;
	struct { int skip, error; } refusals[CALLS]; // a negative skip refuses every call
	struct { uint32_t offset; int count; } garbling;

#define X(name) uint64_t name;
	struct { COUNTERS(X) uint64_t Errors[STATUSES]; } count;
#undef X
};

// A client is one open context of some program.
struct client {
	int socket, events;
	pid_t pid;
	struct device *device;
	struct table handles;
	LIST_HEAD(, cq) cqs;
	LIST_HEAD(, qp) qps;
	LIST_ENTRY(client) link;
};

struct region {
	struct client *owner;
	uint32_t domain, key, access;
	uint64_t addr, iova, length;
};

// Address handles for one GID in one domain are one handle.
struct handle {
	uint32_t domain, references;
	struct device *target;
	bool answered;
};

struct cq {
	uint32_t serial, events;
	struct client *owner;
	struct completion_ring *ring;
	int channel;
	uint64_t cookie;
	LIST_ENTRY(cq) link;
};

struct qp {
	uint32_t serial, number, domain, qkey, rnr_retry;
	enum ibv_qp_state state;
	struct client *owner;
	struct cq *send_cq, *receive_cq;
	struct work_rings *rings;
	uint32_t sends_taken, receives_taken, latest_arrival;
	TAILQ_HEAD(, work) works;
	LIST_ENTRY(qp) link;
};

enum stage { DEPARTING, ARRIVING, RETURNING, REPORTING };

// A work is a request on its way, or a completion not yet reported.
struct work {
	struct qp *qp; // NULL once flushed; a lone packet that has departed may still arrive
	TAILQ_ENTRY(work) link;
	enum stage stage;
	int64_t due, latency, silent_since;
	uint64_t turn; // breaks ties
	struct completion result;

	struct send_entry request;
	struct device *source, *target;
	uint32_t position, length, refusals, first_piece, pieces_moved;
	uint8_t *payload;
};

// table.c
void *allocate(size_t size);
uint32_t table_add(struct table *, void *item);
void *table_get(const struct table *, uint32_t index);

// schedule.c
extern int64_t now;
void read_clock(void);
uint32_t random_below(uint32_t limit);
int64_t jitter(void);
void schedule(struct work *, enum stage, int64_t delay);
int64_t run_schedule(void);

// control.c
extern struct table devices;
bool serve_control(void);
int list_instance(uint32_t instance, struct reply *);
void violation(struct client *, const char *format, ...) __attribute__((format(printf, 2, 3)));

// commands.c
bool serve_client(struct client *);
void drop_client(struct client *);
void remove_device(struct device *);

// memory.c
int add_region(struct client *, const struct command *, struct reply *);
int remove_region(struct client *, uint32_t key);
void drop_regions(struct client *);
bool locate(const struct qp *, struct range, uint32_t access, uint64_t *addr);
bool dma_read(struct client *, uint64_t addr, void *into, size_t length);
bool dma_write(struct client *, uint64_t addr, void *from, size_t length);

// handles.c
int add_handle(struct client *, const struct command *, struct reply *);
int remove_handle(struct client *, uint32_t number);
void drop_handles(struct client *);
uint16_t handle_for(const struct qp *, const struct device *);

// queues.c
int add_cq(struct client *, const struct command *, const int *fds, struct reply *);
int add_qp(struct client *, const struct command *, const int *fds, struct reply *);
struct cq *find_cq(struct client *, uint32_t serial);
struct qp *find_qp(struct client *, uint32_t serial);
int change_qp(struct qp *, const struct command *);
int remove_cq(struct cq *);
int remove_qp(struct qp *);
bool notify(int pipe, const void *event, size_t size);
struct work *new_work(struct qp *);
void take_sends(struct qp *);
void finish(struct work *);
void halt(struct qp *);

// requester.c
void advance(struct work *);

// responder.c
enum status respond(struct work *, bool *more);
