// Polling. Fields that mean nothing hold poison.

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

static struct ibv_wc describe(const struct ibv_qp *qp, struct completion done) {
	struct ibv_wc wc;
	memset(&wc, POISON, sizeof wc);
	wc.wr_id = done.id;
	wc.status = status_of(qp->context, done.status);
	wc.vendor_err = done.status;
	wc.qp_num = qp->qp_num;
	if (done.status != OK) return wc;

	wc.wc_flags = 0;
	wc.opcode = done.received ? IBV_WC_RECV : done.operation == WRITE ? IBV_WC_RDMA_WRITE : IBV_WC_SEND;
	if (done.received) wc.byte_len = done.length;
	return wc;
}

// take consumes a completion even if its queue pair is gone.
static int take(struct cq *cq, struct ibv_wc *into) {
	struct completion_ring *ring = cq->ring;
	if (ring->polled == ring->added) return ENOENT;
	struct completion done = ring->entries[ring->polled % ring->depth];
	ring->polled++;
	struct qp *qp = qp_by_serial(cq->ibv.context, done.owner);
	if (!qp) return EINVAL;
	*into = describe(&qp->ex.qp_base, done);
	if (done.received) qp->receives_polled++;
	else qp->sends_polled++;
	return 0;
}

// As in the real library, an error is lost if a completion came before it.
int poll_cq(struct ibv_cq *ibv, int room, struct ibv_wc *into) {
	struct cq *cq = (struct cq *)ibv;
	int count = 0, error = 0;
	lock(&cq->lock);
	while (count < room && !(error = take(cq, &into[count]))) count++;
	unlock(&cq->lock);
	return count > 0 || error == ENOENT ? count : -error;
}
