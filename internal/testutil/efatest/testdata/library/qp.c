// Making and destroying queue pairs.

#include <sys/mman.h>
#include <unistd.h>

#include "library.h"

static int check_kind(struct ibv_context *context, const struct ibv_qp_init_attr_ex *attr) {
	uint64_t operations = IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_SEND_WITH_IMM;
	if (can(context, CAN_READ)) operations |= IBV_QP_EX_WITH_RDMA_READ;
	if (can(context, CAN_WRITE) && since(context, WRITES_SINCE)) operations |= IBV_QP_EX_WITH_RDMA_WRITE | IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM;
	if (attr->comp_mask & ~(IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS)) return EOPNOTSUPP;
	if (!(attr->comp_mask & IBV_QP_INIT_ATTR_PD) || !attr->pd) return EINVAL;
	if (attr->comp_mask & IBV_QP_INIT_ATTR_SEND_OPS_FLAGS && attr->send_ops_flags & ~operations) return EOPNOTSUPP;
	if (!attr->send_cq || !attr->recv_cq || attr->srq) return EINVAL;
	return attr->pd->context == context && attr->send_cq->context == context && attr->recv_cq->context == context ? 0 : EINVAL;
}

static int check_sizes(const struct ibv_qp_cap *cap) {
	if (cap->max_recv_sge == 0) violation("max_recv_sge is 0, which the real library divides by");
	bool fits = cap->max_send_sge <= MAX_SEND_SGE && cap->max_recv_sge <= MAX_RECV_SGE && cap->max_inline_data <= MAX_INLINE &&
		cap->max_send_wr <= MAX_SEND_DEPTH && cap->max_recv_wr <= MAX_RECV_DEPTH / cap->max_recv_sge;
	return fits ? 0 : EINVAL;
}

static void count_users(struct ibv_qp *qp, int change) {
	((struct pd *)qp->pd)->users += change;
	((struct cq *)qp->send_cq)->users += change;
	((struct cq *)qp->recv_cq)->users += change;
}

struct ibv_qp *standin_create_qp(struct ibv_context *ibv, struct ibv_qp_init_attr_ex *attr) {
	struct ibv_qp_cap *cap = &attr->cap;
	int fd, error = check_kind(ibv, attr);
	if (error || (error = check_sizes(cap))) return refuse(error);
	cap->max_send_wr = power_of_two(cap->max_send_wr > MIN_SEND_DEPTH ? cap->max_send_wr : MIN_SEND_DEPTH);
	uint32_t descriptors = power_of_two(cap->max_recv_wr * cap->max_recv_sge);
	cap->max_recv_wr = descriptors / cap->max_recv_sge;

	size_t size = work_rings_size(cap->max_send_wr, descriptors);
	struct work_rings *rings = share(size, &fd);
	if (!rings) return NULL;
	rings->send_depth = cap->max_send_wr;
	rings->receive_depth = descriptors;
	struct reply reply;
	struct command command = {.call = CREATE_QP, .domain = attr->pd->handle, .qp = {attr->send_cq->handle, attr->recv_cq->handle}};
	error = call_with(ibv, command, &reply, fd, -1);
	close(fd);
	if (error) {
		munmap(rings, size);
		return refuse(error);
	}

	struct qp *qp = malloc(sizeof *qp);
	*qp = (struct qp){
		.ex.qp_base = {
			.context = ibv, .qp_context = attr->qp_context, .pd = attr->pd, .send_cq = attr->send_cq, .recv_cq = attr->recv_cq,
			.handle = reply.object, .qp_num = reply.qpn, .state = IBV_QPS_RESET, .qp_type = attr->qp_type,
		},
		.rings = rings, .cap = *cap, .signals_all = attr->sq_sig_all, .rnr_retry = ENDLESS_RNR_RETRY,
		.extended = attr->comp_mask & IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
	};
	init_lock(&qp->sending);
	init_lock(&qp->receiving);
	if (qp->extended) offer_builders(qp, attr->send_ops_flags);
	count_users(&qp->ex.qp_base, 1);
	struct context *context = context_of(ibv);
	lock(&context->listing);
	LIST_INSERT_HEAD(&context->qps, qp, link);
	unlock(&context->listing);
	return &qp->ex.qp_base;
}

// The real device also has plain datagrams, which nothing here uses or models.
struct ibv_qp *ibv_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *attr) {
	if (attr->qp_type == IBV_QPT_UD) violation("the stand-in has no UD queue pairs");
	return refuse(EOPNOTSUPP);
}

struct ibv_qp_ex *ibv_qp_to_qp_ex(struct ibv_qp *ibv) {
	struct qp *qp = (struct qp *)ibv;
	return qp->extended ? &qp->ex : NULL;
}

struct qp *qp_by_serial(struct ibv_context *ibv, uint32_t serial) {
	struct context *context = context_of(ibv);
	lock(&context->listing);
	struct qp *qp = LIST_FIRST(&context->qps);
	while (qp && qp->ex.qp_base.handle != serial) qp = LIST_NEXT(qp, link);
	unlock(&context->listing);
	return qp;
}

static void await_poller(struct ibv_cq *cq) {
	lock(&((struct cq *)cq)->lock);
	unlock(&((struct cq *)cq)->lock);
}

int ibv_destroy_qp(struct ibv_qp *ibv) {
	struct qp *qp = (struct qp *)ibv;
	struct context *context = context_of(ibv->context);
	int error = call(ibv->context, (struct command){.call = DESTROY_QP, .object = ibv->handle}, NULL);
	if (error) return error;
	lock(&context->listing);
	LIST_REMOVE(qp, link);
	unlock(&context->listing);
	await_poller(ibv->send_cq);
	await_poller(ibv->recv_cq);
	count_users(ibv, -1);
	munmap(qp->rings, work_rings_size(qp->rings->send_depth, qp->rings->receive_depth));
	free(qp);
	return 0;
}
