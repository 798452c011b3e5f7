// The driver tries the stand-in's rules. It is built on the installed headers, and
// plays the one scene that its argument names.
#pragma once

#include <errno.h>
#include <infiniband/efadv.h>
#include <infiniband/verbs.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { QKEY = 7, DEPTH = 64, MEMORY = 1 << 20, MESSAGE = 8928, CAPS_WRITE = 8 };

#define EXPECT(got, want) expect((long)(got), (long)(want), #got, __FILE__, __LINE__)
#define REFUSED(constructor, error) EXPECT((constructor) ? 0 : errno, error)

#define SCENE(name) \
	static void name(void); \
	__attribute__((constructor)) static void offer_##name(void) { offer(#name, name); } \
	static void name(void)

// An end is a device with a queue pair and registered memory.
struct end {
	struct ibv_context *context;
	struct efadv_device_attr limits;
	struct ibv_pd *pd;
	struct ibv_cq *cq;
	struct ibv_qp *qp;
	struct ibv_qp_ex *ex;
	struct ibv_mr *mr;
	uint8_t *memory;

	// Where its requests go.
	struct ibv_ah *ah;
	uint32_t qpn, qkey;
};

// These are on the first two devices. Each is ready, and aimed at the other.
extern struct end a, b;

void offer(const char *name, void (*play)(void));
void expect(long got, long want, const char *what, const char *file, int line);
void pause_for_test(void);

bool has(uint32_t capability);
struct ibv_qp_init_attr_ex shape(const struct end *);
struct ibv_qp *create_qp(const struct end *, struct ibv_qp_init_attr_ex *);
int move(struct ibv_qp *, enum ibv_qp_state, struct ibv_qp_attr, int mask);
void make_ready(struct ibv_qp *, uint32_t qkey, int rnr_retry); // a negative count sets none
void replace_qp(struct end *, uint32_t qkey, int rnr_retry);
void replace_cq(struct end *, struct ibv_cq *);
struct ibv_ah *handle_to(const struct end *from, const struct end *to);
struct ibv_mr *region(struct ibv_pd *, void *addr, size_t length, unsigned access);
void close_end(struct end *);

struct ibv_sge span(const struct end *, size_t offset, uint32_t length);
int receive(struct end *, uint64_t id, struct ibv_sge);
void start(struct end *, uint64_t id);
int complete(struct end *);
int send_from(struct end *, uint64_t id, struct ibv_sge);
int read_into(struct end *, struct ibv_sge, uint32_t rkey, const void *remote);
struct ibv_wc await(struct end *);
void await_error(struct end *, uint32_t vendor_err, enum ibv_wc_status);
void exchange(void);
