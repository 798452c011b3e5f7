// What the library and the NIC process share. Commands cross a socket, as system
// calls would. Work and completions cross rings in shared memory, each with one
// writer and no lock, so a program may be stopped or killed at any instruction.
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

// The device's limits.
enum {
	MAX_MESSAGE = 8928,
	MAX_INLINE = 32,
	MAX_SEND_SGE = 2,
	MAX_RECV_SGE = 3,
	MIN_SEND_DEPTH = 32,
	MAX_SEND_DEPTH = 4096,
	MAX_RECV_DEPTH = 32768,
	MAX_CQ_DEPTH = 1 << 20,
	MAX_QPS = 2048, // more than hardware has, so that one device can hold a large job
	MAX_REGIONS = 1 << 18,
	MAX_DEVICES = 32, // of one instance
	ENDLESS_RNR_RETRY = 7,
	NO_HANDLE = 0xffff,
	FIRST_PART = 0xefa0,
};

#define MAX_REGION_SIZE (UINT64_C(96) << 30)

// All but the last are efadv's bits.
enum capability { CAN_READ = 1, CAN_LIMIT_RNR = 2, CAN_WRITE = 8, CAN_NOTIFY = 1 << 16 };

struct profile {
	uint32_t capabilities, max_rdma;
	uint32_t release; // of rdma-core
};

// A status is a completion's vendor_err.
enum status {
	OK, FLUSHED, QP_FAULT, UNSUPPORTED, BAD_AH, BAD_LKEY, TOO_LONG, BAD_RKEY, ABORTED, BAD_QPN,
	NOT_READY, RECEIVE_TOO_SHORT, BAD_REPLY, UNRESPONSIVE, UNKNOWN_PEER, UNREACHABLE,
	FEATURE_MISMATCH = 18, STATUSES,
};

enum operation { SEND, READ, WRITE };

struct range {
	uint64_t addr;
	uint32_t length, key;
};

struct send_entry {
	uint64_t id;
	enum operation operation;
	bool addressed;
	uint16_t handle, qpn;
	uint32_t qkey;
	struct range local, remote;
};

struct receive_entry {
	uint64_t id;
	struct range local;
};

struct completion {
	uint64_t id;
	uint32_t owner; // the queue pair's serial, since its number is reused
	enum status status;
	enum operation operation;
	bool received;
	uint32_t length;
};

// The send entries follow this, and then the receive entries.
struct work_rings {
	_Atomic uint32_t sends_posted, receives_posted;
	_Atomic bool rung; // a doorbell is on its way, so another is needless
	_Atomic int refusal; // an errno for the next post of sends
	uint32_t send_depth, receive_depth;
	struct send_entry sends[];
};

static inline size_t work_rings_size(uint32_t sends, uint32_t receives) {
	return sizeof(struct work_rings) + sends * sizeof(struct send_entry) + receives * sizeof(struct receive_entry);
}

static inline struct send_entry *send_at(struct work_rings *rings, uint32_t index) {
	return &rings->sends[index % rings->send_depth];
}

static inline struct receive_entry *receive_at(struct work_rings *rings, uint32_t index) {
	return (struct receive_entry *)&rings->sends[rings->send_depth] + index % rings->receive_depth;
}

struct completion_ring {
	_Atomic uint32_t added, polled;
	_Atomic uint32_t wanted_event; // counts from 1
	uint32_t depth;
	struct completion entries[];
};

static inline size_t completion_ring_size(uint32_t depth) {
	return sizeof(struct completion_ring) + depth * sizeof(struct completion);
}

// The order is that of the Calls in device.go.
enum call {
	LIST, OPEN, QUERY_DEVICE, QUERY_PORT, QUERY_GID, ALLOC_PD, REGISTER, DEREGISTER, CREATE_AH, DESTROY_AH,
	CREATE_CHANNEL, CREATE_CQ, DESTROY_CQ, CREATE_QP, MODIFY_QP, DESTROY_QP, POST_SEND, CALLS,
};

// A command is answered by a reply, except for POST_SEND, which is the doorbell.
struct command {
	enum call call;
	uint32_t object; // an instance, a device, a key, a handle's number or a serial
	uint32_t domain;
	union {
		struct { uint64_t addr, iova, length; uint32_t access; } region;
		struct { uint32_t send_cq, receive_cq; } qp;
		struct { uint32_t state, qkey, rnr_retry; } change;
		uint8_t gid[16];
		uint64_t cookie; // names a completion queue in its events
	};
};

struct reply {
	int error;
	uint32_t object, qpn, part;
	uint32_t first_device, present; // a bit for each device of the instance
	struct profile profile;
};

enum { MAX_PASSED_FDS = 2 };

// This cookie on a completion channel is no queue's.
enum { DEVICE_REMOVED = 0 };

// A GID is link-local, and ends in its device's index.
static inline void gid_of(uint32_t device, uint8_t gid[16]) {
	memcpy(gid, (uint8_t[16]){0xfe, 0x80, [8] = 0x0e, 0xfa, 0, 0xff, 0xfe, device >> 16, device >> 8, device}, 16);
}
