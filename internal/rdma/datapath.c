//go:build cgo && !noverbs

// Posting and polling, a batch at a time.

#include "shim.h"
#if WEFT_HAS_HEADERS
#include <endian.h>

#include "library.h"

// CHAIN is how many requests are built on the stack at once.
enum { CHAIN = 32 };

static int chain_length(int left) { return left < CHAIN ? left : CHAIN; }

static struct ibv_sge range_of(const struct weft_work *work) {
	return (struct ibv_sge){.addr = work->addr, .length = work->len, .lkey = work->local_key};
}

static const unsigned flags_for[] = {
	[WEFT_SEND] = IBV_SEND_SIGNALED,
	[WEFT_SEND_INLINE] = IBV_SEND_SIGNALED | IBV_SEND_INLINE,
	[WEFT_SEND_UNSIGNALLED] = IBV_SEND_INLINE,
	[WEFT_READ] = IBV_SEND_SIGNALED,
	[WEFT_PROBE] = IBV_SEND_SIGNALED,
};

static struct ibv_send_wr request_for(const struct weft_work *work, struct ibv_sge *range) {
	struct ibv_send_wr request = {
		.wr_id = work->id,
		.sg_list = range,
		.num_sge = work->len > 0, // some devices take a length of zero as 2 GiB
		.opcode = IBV_WR_SEND,
		.send_flags = flags_for[work->op],
	};
	if (work->op == WEFT_READ || work->op == WEFT_PROBE) {
		request.opcode = work->op == WEFT_READ ? IBV_WR_RDMA_READ : IBV_WR_RDMA_WRITE;
		request.wr.rdma.remote_addr = work->remote_addr;
		request.wr.rdma.rkey = work->remote_key;
	} else if (work->immediate) {
		request.opcode = IBV_WR_SEND_WITH_IMM;
		request.imm_data = htobe32(work->immediate);
	} else if (work->handle) {
		request.wr.ud.ah = (struct ibv_ah *)(uintptr_t)work->handle;
		request.wr.ud.remote_qpn = work->remote_qp;
		request.wr.ud.remote_qkey = work->qkey;
	}
	return request;
}

int weft_post(void *qp, const struct weft_work *work, int count) {
	struct ibv_send_wr requests[CHAIN], *refused;
	struct ibv_sge ranges[CHAIN];
	int err = 0;
	for (; count > 0 && !err; work += CHAIN, count -= CHAIN) {
		for (int i = 0; i < chain_length(count); i++) {
			ranges[i] = range_of(&work[i]);
			requests[i] = request_for(&work[i], &ranges[i]);
			if (i > 0) requests[i - 1].next = &requests[i];
		}
		err = ibv_post_send(qp, requests, &refused);
	}
	return err;
}

// post_receives posts to srq if there is one, and otherwise to qp.
static int post_receives(struct ibv_qp *qp, struct ibv_srq *srq, const struct weft_work *work, int count) {
	struct ibv_recv_wr requests[CHAIN], *refused;
	struct ibv_sge ranges[CHAIN];
	int err = 0;
	for (; count > 0 && !err; work += CHAIN, count -= CHAIN) {
		for (int i = 0; i < chain_length(count); i++) {
			ranges[i] = range_of(&work[i]);
			requests[i] = (struct ibv_recv_wr){.wr_id = work[i].id, .sg_list = &ranges[i], .num_sge = 1};
			if (i > 0) requests[i - 1].next = &requests[i];
		}
		err = srq ? ibv_post_srq_recv(srq, requests, &refused) : ibv_post_recv(qp, requests, &refused);
	}
	return err;
}

int weft_post_receives(void *qp, const struct weft_work *work, int count) {
	return post_receives(qp, NULL, work, count);
}

// The handles are integers, since cgo would check three pointers on every poll.
int weft_poll(uintptr_t cq, uintptr_t srq, uintptr_t srd, const struct weft_work *receives, int count, struct weft_completion *into, int room) {
	int err = post_receives((struct ibv_qp *)srd, (struct ibv_srq *)srq, receives, count);
	if (err) return err > 0 ? -err : err;

	struct ibv_wc done[CHAIN];
	int total = 0, n = CHAIN;
	for (; n == CHAIN && total < room; total += n) {
		if ((n = ibv_poll_cq((struct ibv_cq *)cq, chain_length(room - total), done)) < 0) return -EIO;
		for (int i = 0; i < n; i++) {
			uint32_t immediate = !done[i].status && done[i].wc_flags & IBV_WC_WITH_IMM ? be32toh(done[i].imm_data) : 0;
			into[total + i] = (struct weft_completion){done[i].wr_id, done[i].qp_num, done[i].byte_len, done[i].status, done[i].vendor_err, immediate};
		}
	}
	return total;
}

int weft_arm(void *queue) {
	struct ibv_cq *cq = queue, *fired;
	void *context;
	errno = 0;
	while (weft_ibv.get_cq_event(cq->channel, &fired, &context) == 0) weft_ibv.ack_cq_events(fired, 1);
	return errno == EAGAIN ? ibv_req_notify_cq(cq, 0) : weft_errno();
}
#endif
