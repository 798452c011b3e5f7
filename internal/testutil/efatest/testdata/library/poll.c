// Polling, by either interface. Fields that mean nothing hold poison.

#include "library.h"

enum { POISON = 0x5a5a5a5a };

static enum ibv_wc_status status_of(struct ibv_context *context, enum status status) {
	switch (status) {
	case OK: return IBV_WC_SUCCESS;
	case FLUSHED: return IBV_WC_WR_FLUSH_ERR;
	case QP_FAULT: case UNSUPPORTED: case BAD_AH: return IBV_WC_LOC_QP_OP_ERR;
	case BAD_LKEY: return IBV_WC_LOC_PROT_ERR;
	case TOO_LONG: return IBV_WC_LOC_LEN_ERR;
	case BAD_RKEY: return since(context, BAD_RKEY_SINCE) ? IBV_WC_REM_ACCESS_ERR : IBV_WC_GENERAL_ERR;
	case ABORTED: return IBV_WC_REM_ABORT_ERR;
	case BAD_QPN: return IBV_WC_REM_INV_RD_REQ_ERR;
	case NOT_READY: return IBV_WC_RNR_RETRY_EXC_ERR;
	case RECEIVE_TOO_SHORT: return IBV_WC_REM_INV_REQ_ERR;
	case BAD_REPLY: return IBV_WC_BAD_RESP_ERR;
	case UNRESPONSIVE: return IBV_WC_RESP_TIMEOUT_ERR;
	case UNKNOWN_PEER: return since(context, UNKNOWN_PEER_SINCE) ? IBV_WC_REM_OP_ERR : IBV_WC_GENERAL_ERR;
	case UNREACHABLE: return since(context, UNREACHABLE_SINCE) ? IBV_WC_RESP_TIMEOUT_ERR : IBV_WC_GENERAL_ERR;
	case FEATURE_MISMATCH: return since(context, FEATURE_MISMATCH_SINCE) ? IBV_WC_REM_INV_REQ_ERR : IBV_WC_GENERAL_ERR;
	default: return IBV_WC_GENERAL_ERR;
	}
}

static struct ibv_wc describe(const struct cq *cq) {
	const struct completion *done = &cq->current;
	struct ibv_wc wc;
	memset(&wc, POISON, sizeof wc);
	wc.wr_id = done->id;
	wc.status = status_of(cq->ibv.context, done->status);
	wc.vendor_err = done->status;
	wc.qp_num = cq->current_qp->ex.qp_base.qp_num;
	if (done->status != OK) return wc;

	wc.wc_flags = done->has_immediate ? IBV_WC_WITH_IMM : 0;
	if (!done->received) {
		wc.opcode = done->operation == WRITE ? IBV_WC_RDMA_WRITE : IBV_WC_SEND;
		return wc;
	}
	wc.opcode = done->operation == WRITE ? IBV_WC_RECV_RDMA_WITH_IMM : IBV_WC_RECV;
	wc.byte_len = done->length;
	wc.src_qp = done->sender_qpn;
	wc.slid = done->sender_handle;
	wc.sl = 0;
	if (done->has_immediate) wc.imm_data = done->immediate;
	return wc;
}

// leave frees the current completion's slot in its queue pair.
static void leave(struct cq *cq) {
	if (cq->current_qp && cq->current.received) cq->current_qp->receives_polled++;
	else if (cq->current_qp) cq->current_qp->sends_polled++;
	cq->current_qp = NULL;
}

// step consumes a completion even if its queue pair is gone.
static int step(struct cq *cq) {
	struct completion_ring *ring = cq->ring;
	leave(cq);
	if (ring->polled == ring->added) return ENOENT;
	cq->current = ring->entries[ring->polled % ring->depth];
	ring->polled++;
	return (cq->current_qp = qp_by_serial(cq->ibv.context, cq->current.owner)) ? 0 : EINVAL;
}

// As in the real library, an error is lost if a completion came before it.
int poll_cq(struct ibv_cq *ibv, int room, struct ibv_wc *into) {
	struct cq *cq = (struct cq *)ibv;
	int count = 0, error = 0;
	lock(&cq->lock);
	while (count < room && !(error = step(cq))) into[count++] = describe(cq);
	leave(cq);
	unlock(&cq->lock);
	return count > 0 || error == ENOENT ? count : -error;
}

static int next_poll(struct ibv_cq_ex *ex) {
	struct cq *cq = (struct cq *)ex;
	int error = step(cq);
	if (error) return error;
	ex->wr_id = cq->current.id;
	ex->status = status_of(ex->context, cq->current.status);
	return 0;
}

static void end_poll(struct ibv_cq_ex *ex) {
	leave((struct cq *)ex);
	unlock(&((struct cq *)ex)->lock);
}

static int start_poll(struct ibv_cq_ex *ex, struct ibv_poll_cq_attr *attr) {
	if (attr->comp_mask) return EINVAL;
	lock(&((struct cq *)ex)->lock);
	int error = next_poll(ex);
	if (error) end_poll(ex);
	return error;
}

static struct ibv_wc current(struct ibv_cq_ex *ex) {
	if (!((struct cq *)ex)->current_qp) violation("a completion was read outside a poll");
	return describe((struct cq *)ex);
}

static uint32_t read_src_qp(struct ibv_cq_ex *ex) { return current(ex).src_qp; }
static uint32_t read_slid(struct ibv_cq_ex *ex) { return current(ex).slid; }

static int read_sgid(struct efadv_cq *efadv, union ibv_gid *gid) {
	struct cq *cq = CONTAINER(efadv, struct cq, efadv);
	if (current(&cq->ex).slid != UNKNOWN_SENDER) return -ENOENT;
	memcpy(gid->raw, cq->current.sender_gid, sizeof gid->raw);
	return 0;
}

// Readers that were not asked for, or are not modelled, stay NULL.
void offer_readers(struct cq *cq, uint64_t fields, bool with_sgid) {
	struct ibv_cq_ex *ex = &cq->ex;
	ex->start_poll = start_poll;
	ex->next_poll = next_poll;
	ex->end_poll = end_poll;
	if (fields & IBV_WC_EX_WITH_SRC_QP) ex->read_src_qp = read_src_qp;
	if (fields & IBV_WC_EX_WITH_SLID) ex->read_slid = read_slid;
	if (with_sgid) cq->efadv.wc_read_sgid = read_sgid;
}
