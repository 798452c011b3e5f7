// Posting. Requests are built in their ring, and the NIC sees none until the batch
// is complete.

#include "library.h"

enum { KEY_BITS = 0xffffff };

static struct send_entry *newest(struct qp *qp) {
	if (!qp->building) violation("a request was given data or an address before it was begun");
	return send_at(qp->rings, qp->rings->sends_posted + qp->building - 1);
}

static int check_send(struct qp *qp, unsigned flags) {
	enum ibv_qp_state state = qp->ex.qp_base.state;
	if (state != IBV_QPS_RTS && state != IBV_QPS_SQD) return EINVAL;
	if (!(flags & IBV_SEND_SIGNALED) && !qp->signals_all) return EINVAL;
	if (flags & ~IBV_SEND_SIGNALED) return EINVAL;
	if (qp->rings->sends_posted + qp->building - qp->sends_polled == qp->cap.max_send_wr) return ENOMEM;
	return qp->rings->refusal ? atomic_exchange(&qp->rings->refusal, 0) : 0;
}

// build reads the id and the flags now, so setting them afterwards is too late.
static void build(struct ibv_qp_ex *ex, struct send_entry request) {
	struct qp *qp = (struct qp *)ex;
	if (qp->batch_error || (qp->batch_error = check_send(qp, ex->wr_flags))) return;
	request.id = ex->wr_id;
	qp->building++;
	*newest(qp) = request;
}

static void wr_send(struct ibv_qp_ex *ex) { build(ex, (struct send_entry){.operation = SEND}); }

static void wr_read(struct ibv_qp_ex *ex, uint32_t key, uint64_t addr) {
	build(ex, (struct send_entry){.operation = READ, .remote = {.addr = addr, .key = key}});
}

static void wr_write(struct ibv_qp_ex *ex, uint32_t key, uint64_t addr) {
	build(ex, (struct send_entry){.operation = WRITE, .remote = {.addr = addr, .key = key}});
}

static void set_sge(struct ibv_qp_ex *ex, uint32_t key, uint64_t addr, uint32_t length) {
	struct qp *qp = (struct qp *)ex;
	if (qp->batch_error) return;
	if (newest(qp)->operation == SEND && qp->cap.max_send_sge == 0) qp->batch_error = EINVAL;
	newest(qp)->local = (struct range){addr, length, key & KEY_BITS};
}

static void set_address(struct ibv_qp_ex *ex, struct ibv_ah *ah, uint32_t qpn, uint32_t qkey) {
	struct qp *qp = (struct qp *)ex;
	if (qp->batch_error || !ah) return;
	if (ah->pd != ex->qp_base.pd) violation("a request names an address handle that is destroyed, or of another domain");
	check_qkey(qkey);
	struct send_entry *request = newest(qp);
	request->addressed = true;
	request->handle = ((struct ah *)ah)->number;
	request->qpn = qpn;
	request->qkey = qkey;
}

static void wr_start(struct ibv_qp_ex *ex) {
	struct qp *qp = (struct qp *)ex;
	lock(&qp->sending);
	qp->batch_error = 0;
}

static void publish(struct qp *qp) {
	for (uint32_t i = 0; i < qp->building; i++)
		if (!send_at(qp->rings, qp->rings->sends_posted + i)->addressed) violation("a request has no address");
	qp->rings->sends_posted += qp->building;
	if (qp->building) ring_doorbell(qp);
}

static int wr_complete(struct ibv_qp_ex *ex) {
	struct qp *qp = (struct qp *)ex;
	int error = qp->batch_error;
	if (!error) publish(qp);
	qp->building = 0;
	unlock(&qp->sending);
	return error;
}

// Builders that were not asked for, or are not modelled, stay NULL.
void offer_builders(struct qp *qp, uint64_t operations) {
	struct ibv_qp_ex *ex = &qp->ex;
	ex->wr_start = wr_start;
	ex->wr_complete = wr_complete;
	ex->wr_set_ud_addr = set_address;
	ex->wr_set_sge = set_sge;
	if (operations & IBV_QP_EX_WITH_SEND) ex->wr_send = wr_send;
	if (operations & IBV_QP_EX_WITH_RDMA_READ) ex->wr_rdma_read = wr_read;
	if (operations & IBV_QP_EX_WITH_RDMA_WRITE) ex->wr_rdma_write = wr_write;
}

static int post_one_receive(struct qp *qp, const struct ibv_recv_wr *wr) {
	struct ibv_qp *ibv = &qp->ex.qp_base;
	if (ibv->state == IBV_QPS_RESET || ibv->state == IBV_QPS_ERR || (uint32_t)wr->num_sge > qp->cap.max_recv_sge) return EINVAL;
	if (qp->rings->receives_posted - qp->receives_polled == qp->cap.max_recv_wr) return ENOMEM;
	if (wr->num_sge != 1) violation("a receive has no buffer, or several");

	struct range local = {wr->sg_list->addr, wr->sg_list->length, wr->sg_list->lkey & KEY_BITS};
	if (local.length > UINT16_MAX) local.length = since(ibv->context, CLAMPS_RECEIVES_SINCE) ? UINT16_MAX : (uint16_t)local.length;
	*receive_at(qp->rings, qp->rings->receives_posted) = (struct receive_entry){wr->wr_id, local};
	qp->rings->receives_posted++;
	return 0;
}

int post_recv(struct ibv_qp *ibv, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad) {
	struct qp *qp = (struct qp *)ibv;
	int error = 0;
	lock(&qp->receiving);
	while (wr && !(error = post_one_receive(qp, wr))) wr = wr->next;
	unlock(&qp->receiving);
	if (error) *bad = wr;
	return error;
}
