//go:build cgo && !noverbs

// What only EFA has: its abilities, and scalable reliable datagrams (SRD).

#include "shim.h"
#if WEFT_HAS_HEADERS
#include "library.h"

enum { ONLY_PORT = 1 };

int weft_query_efa(struct weft_device *device, struct weft_efa *efa) {
	struct efadv_device_attr attr = {0};
	int err = weft_efadv.query_device(device->context, &attr, sizeof attr);
	*efa = (struct weft_efa){attr.max_sq_wr, attr.max_rq_wr, attr.max_rdma_size, attr.device_caps};
	return err;
}

static int make_ready(struct ibv_qp *qp, const struct weft_srd *shape) {
	struct ibv_qp_attr attr = {.port_num = ONLY_PORT, .qkey = shape->qkey, .rnr_retry = shape->not_ready_retries};
	int err = weft_move(qp, &attr, IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY);
	if (!err) err = weft_move(qp, &attr, IBV_QPS_RTR, 0);
	if (!err) err = weft_move(qp, &attr, IBV_QPS_RTS, IBV_QP_SQ_PSN | (shape->not_ready_retries ? IBV_QP_RNR_RETRY : 0));
	return err;
}

int weft_create_srd(struct weft_device *device, struct weft_queue *queue, const struct weft_srd *shape, struct weft_qp *builder) {
	struct efadv_qp_init_attr driver = {.driver_qp_type = EFADV_QP_DRIVER_TYPE_SRD};
	struct ibv_qp_init_attr_ex attr = {
		.send_cq = queue->cq,
		.recv_cq = queue->cq,
		.cap = {.max_send_wr = shape->sends, .max_recv_wr = shape->receives, .max_send_sge = 1, .max_recv_sge = 1},
		.qp_type = IBV_QPT_DRIVER,
		.comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
		.pd = device->pd,
		.send_ops_flags = IBV_QP_EX_WITH_SEND | (shape->reads ? IBV_QP_EX_WITH_RDMA_READ : 0),
	};
	struct ibv_qp *qp = weft_efadv.create_qp_ex(device->context, &attr, &driver, sizeof driver);
	if (!qp) return weft_errno();
	*builder = (struct weft_qp){.qp = weft_ibv.qp_to_qp_ex(qp), .number = qp->qp_num};
	int err = builder->qp ? make_ready(qp, shape) : EOPNOTSUPP;
	if (err) weft_ibv.destroy_qp(qp);
	else queue->srd = qp;
	return err;
}

// The library holds a spin lock from start to complete, so they share one call.
int weft_post_srd(void *builder, const struct weft_work *work, int count) {
	struct ibv_qp_ex *qp = builder;
	ibv_wr_start(qp);
	for (const struct weft_work *end = work + count; work < end; work++) {
		qp->wr_id = work->id;
		qp->wr_flags = IBV_SEND_SIGNALED; // the device takes no other kind
		if (work->op == WEFT_READ) ibv_wr_rdma_read(qp, work->remote_key, work->remote_addr);
		else ibv_wr_send(qp);
		ibv_wr_set_sge(qp, work->local_key, work->addr, work->len);
		ibv_wr_set_ud_addr(qp, (struct ibv_ah *)(uintptr_t)work->handle, work->remote_qp, work->qkey);
	}
	return ibv_wr_complete(qp);
}
#endif
