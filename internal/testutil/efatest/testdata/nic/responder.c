// What the target's device does with a request, with no help from its program.

#include "nic.h"

// RDMA moves a piece at a time, from a seeded start, so it can be seen half done.
enum { PIECE = 128 << 10 };

static enum status fill(struct qp *target, struct range into, const struct work *work) {
	uint64_t addr;
	if (!locate(target, into, IBV_ACCESS_LOCAL_WRITE, &addr)) return BAD_LKEY;
	if (!dma_write(target->owner, addr, work->payload, work->length < into.length ? work->length : into.length)) return FLUSHED;
	return work->length > into.length ? TOO_LONG : OK;
}

// accept_send uses the oldest posted receive.
static enum status accept_send(struct qp *target, const struct work *work) {
	if (target->receives_taken == target->rings->receives_posted) return NOT_READY;
	struct receive_entry receive = *receive_at(target->rings, target->receives_taken++);
	target->owner->device->count.Receives++;
	struct work *notice = new_work(target);
	notice->result = (struct completion){.id = receive.id, .received = true, .length = work->length, .status = fill(target, receive.local, work)};
	schedule(notice, REPORTING, jitter());
	switch (notice->result.status) {
	case OK: return OK;
	case TOO_LONG: return RECEIVE_TOO_SHORT;
	case FLUSHED: return BAD_QPN; // its program has just died
	default: return BAD_REPLY;
	}
}

static enum status move_piece(struct qp *target, struct work *work, uint32_t offset) {
	static uint8_t buffer[PIECE];
	uint32_t length = work->length - offset < PIECE ? work->length - offset : PIECE;
	bool reading = work->request.operation == READ;
	struct range remote = work->request.remote;
	uint64_t here, there;
	remote.length = work->length;
	if (!locate(target, remote, reading ? IBV_ACCESS_REMOTE_READ : IBV_ACCESS_REMOTE_WRITE, &there)) return BAD_RKEY;
	if (work->payload) return dma_write(target->owner, there, work->payload, length) ? OK : BAD_QPN;
	if (!locate(work->qp, work->request.local, 0, &here)) return BAD_LKEY;
	struct client *requester = work->qp->owner, *responder = target->owner;
	bool moved = reading
		? dma_read(responder, there + offset, buffer, length) && dma_write(requester, here + offset, buffer, length)
		: dma_read(requester, here + offset, buffer, length) && dma_write(responder, there + offset, buffer, length);
	return moved ? OK : BAD_QPN;
}

static enum status serve_rdma(struct qp *target, struct work *work, bool *more) {
	if (handle_for(target, work->source) == NO_HANDLE) return UNKNOWN_PEER;
	if ((work->source->part == FIRST_PART) != (work->target->part == FIRST_PART)) return FEATURE_MISMATCH;
	uint32_t pieces = work->length ? (work->length - 1) / PIECE + 1 : 1;
	if (work->pieces_moved == 0) work->first_piece = random_below(pieces);
	enum status status = move_piece(target, work, (work->first_piece + work->pieces_moved++) % pieces * PIECE);
	*more = !status && work->pieces_moved < pieces;
	return status;
}

// respond sets more if the request needs another turn.
enum status respond(struct work *work, bool *more) {
	struct qp *target = table_get(&work->target->qps, work->request.qpn);
	if (!target || target->state < IBV_QPS_RTR || target->state == IBV_QPS_ERR) return BAD_QPN;
	if (target->qkey != work->request.qkey) {
		if (work->qp) violation(work->qp->owner, "qkey %#x is not that of queue pair %u", work->request.qkey, target->number);
		return BAD_QPN;
	}
	return work->request.operation == SEND ? accept_send(target, work) : serve_rdma(target, work, more);
}
