// What the target's device does with a request, with no help from its program.

#include "nic.h"

// RDMA moves a piece at a time, from a seeded start, so it can be seen half done.
enum { PIECE = 128 << 10 };

// take_receive starts the completion of the oldest posted receive.
static struct completion *take_receive(struct qp *target, const struct work *work, struct receive_entry *receive) {
	if (target->receives_taken == target->rings->receives_posted) return NULL;
	*receive = *receive_at(target->rings, target->receives_taken++);
	target->owner->device->count.Receives++;
	struct work *notice = new_work(target);
	notice->result = (struct completion){
		.id = receive->id, .received = true, .operation = work->request.operation, .length = work->length,
		.has_immediate = work->request.has_immediate, .immediate = work->request.immediate,
		.sender_handle = handle_for(target, work->source), .sender_qpn = work->source_qpn,
	};
	gid_of(work->source->index, notice->result.sender_gid);
	schedule(notice, REPORTING, jitter());
	return &notice->result;
}

static enum status fill(struct qp *target, struct range into, const struct work *work) {
	uint64_t addr;
	if (!locate(target, into, IBV_ACCESS_LOCAL_WRITE, &addr)) return BAD_LKEY;
	if (!dma_write(target->owner, addr, work->payload, work->length < into.length ? work->length : into.length)) return FLUSHED;
	return work->length > into.length ? TOO_LONG : OK;
}

static enum status accept_send(struct qp *target, const struct work *work) {
	struct receive_entry receive;
	struct completion *result = take_receive(target, work, &receive);
	if (!result) return NOT_READY;
	switch (result->status = fill(target, receive.local, work)) {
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
	if (!locate(work->qp, work->request.local[0], 0, &here)) return BAD_LKEY;
	struct client *requester = work->qp->owner, *responder = target->owner;
	bool moved = reading
		? dma_read(responder, there + offset, buffer, length) && dma_write(requester, here + offset, buffer, length)
		: dma_read(requester, here + offset, buffer, length) && dma_write(responder, there + offset, buffer, length);
	return moved ? OK : BAD_QPN;
}

static enum status serve_rdma(struct qp *target, struct work *work, bool *more) {
	if (handle_for(target, work->source) == UNKNOWN_SENDER) return UNKNOWN_PEER;
	uint32_t pieces = work->length ? (work->length - 1) / PIECE + 1 : 1;
	if (work->pieces_moved == 0) work->first_piece = random_below(pieces);
	if (work->pieces_moved < pieces) {
		enum status status = move_piece(target, work, (work->first_piece + work->pieces_moved++) % pieces * PIECE);
		if (status || (*more = work->pieces_moved < pieces)) return status;
	}
	struct receive_entry unused;
	return !work->request.has_immediate || take_receive(target, work, &unused) ? OK : NOT_READY;
}

// A qkey that an earlier queue pair of this number had is only late news.
static enum status refuse_key(struct qp *target, struct work *work) {
	if (work->qp && !ever_had_key(target, work->request.qkey))
		violation(work->qp->owner, "qkey %#x was never that of queue pair %u", work->request.qkey, target->number);
	work->target->count.StaleKeys++;
	return settings.silent_stale_keys && work->request.operation == SEND ? OK : BAD_QPN;
}

// respond sets more if the request needs another turn.
enum status respond(struct work *work, bool *more) {
	struct qp *target = table_get(&work->target->qps, work->request.qpn);
	if (!target || target->state < IBV_QPS_RTR || target->state == IBV_QPS_ERR) return BAD_QPN;
	if (target->qkey != work->request.qkey) return refuse_key(target, work);
	return work->request.operation == SEND ? accept_send(target, work) : serve_rdma(target, work, more);
}
