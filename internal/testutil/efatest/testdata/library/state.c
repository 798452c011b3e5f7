// A queue pair's changes of state.

#include "library.h"

enum {
	PLACE = IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY,
	KEYS = IBV_QP_PKEY_INDEX | IBV_QP_QKEY,
	RUNNING = IBV_QP_CUR_STATE | IBV_QP_QKEY,
	KNOWN = IBV_QP_STATE | PLACE | RUNNING | IBV_QP_EN_SQD_ASYNC_NOTIFY | IBV_QP_SQ_PSN | IBV_QP_RNR_RETRY,
};

static const struct move {
	enum ibv_qp_state from, to;
	int required, optional;
} moves[] = {
	{IBV_QPS_RESET, IBV_QPS_INIT, PLACE, 0},
	{IBV_QPS_INIT, IBV_QPS_INIT, 0, PLACE},
	{IBV_QPS_INIT, IBV_QPS_RTR, 0, KEYS},
	{IBV_QPS_RTR, IBV_QPS_RTS, IBV_QP_SQ_PSN, RUNNING | IBV_QP_RNR_RETRY},
	{IBV_QPS_RTS, IBV_QPS_RTS, 0, RUNNING},
	{IBV_QPS_RTS, IBV_QPS_SQD, 0, IBV_QP_EN_SQD_ASYNC_NOTIFY},
	{IBV_QPS_SQD, IBV_QPS_SQD, 0, KEYS},
	{IBV_QPS_SQD, IBV_QPS_RTS, 0, RUNNING},
};

static bool allowed(enum ibv_qp_state from, enum ibv_qp_state to, int attributes) {
	if (to == IBV_QPS_RESET || (to == IBV_QPS_ERR && from != IBV_QPS_RESET)) return attributes == 0;
	for (const struct move *move = moves; move < moves + sizeof moves / sizeof *moves; move++)
		if (move->from == from && move->to == to) return (attributes & ~move->optional) == move->required;
	return false;
}

static int check_change(struct ibv_qp *qp, const struct ibv_qp_attr *attr, int mask, enum ibv_qp_state to) {
	if (mask & IBV_QP_PORT && attr->port_num != 1) return EINVAL; // the kernel's core looks before the driver
	if (mask & ~KNOWN) return EOPNOTSUPP;
	if (mask & IBV_QP_CUR_STATE && attr->cur_qp_state != qp->state) return EINVAL;
	if (!allowed(qp->state, to, mask & ~IBV_QP_STATE)) return EINVAL;
	if (mask & IBV_QP_PKEY_INDEX && attr->pkey_index != 0) return EOPNOTSUPP;
	if (mask & IBV_QP_RNR_RETRY && !can(qp->context, CAN_LIMIT_RNR)) return EINVAL; // from the device
	if (mask & IBV_QP_RNR_RETRY && attr->rnr_retry > ENDLESS_RNR_RETRY) return EINVAL;
	if (mask & IBV_QP_QKEY) check_qkey(attr->qkey);
	return 0;
}

void check_qkey(uint32_t qkey) {
	if (qkey >> 31) violation("a qkey is privileged");
}

int ibv_modify_qp(struct ibv_qp *ibv, struct ibv_qp_attr *attr, int mask) {
	struct qp *qp = (struct qp *)ibv;
	struct command command = {.call = MODIFY_QP, .object = ibv->handle, .change = {ibv->state, qp->qkey, qp->rnr_retry}};
	if (mask & IBV_QP_STATE) command.change.state = attr->qp_state;
	if (mask & IBV_QP_QKEY) command.change.qkey = attr->qkey;
	if (mask & IBV_QP_RNR_RETRY) command.change.rnr_retry = attr->rnr_retry;
	int error = check_change(ibv, attr, mask, command.change.state);
	if (error || (error = call(ibv->context, command, NULL))) return error;
	ibv->state = command.change.state;
	qp->qkey = command.change.qkey;
	qp->rnr_retry = command.change.rnr_retry;
	if (ibv->state == IBV_QPS_RESET) {
		qp->sends_polled = qp->rings->sends_posted;
		qp->receives_polled = qp->rings->receives_posted;
		qp->rnr_retry = ENDLESS_RNR_RETRY;
	}
	return 0;
}
