// The stand-in for libefa: the calls that only EFA has. A caller passes the size of
// its structs, which grow from one release to the next.

#include "../library/library.h"

// Where fields end, in bytes, since the installed header may have other names for them.
enum { QP_TYPE_END = 12, QP_RESERVED = 15, QP_ATTR_END = 16 };
enum { INLINE_END = 22, WIDE_INLINE_END = 24, CAPS_END = 28, RDMA_END = 32 };

static bool zero_from(const void *attr, size_t start, size_t end) {
	for (size_t i = start; i < end; i++)
		if (((const char *)attr)[i]) return false;
	return true;
}

int efadv_query_device(struct ibv_context *context, struct efadv_device_attr *attr, uint32_t size) {
	if (size < (since(context, CURRENT) ? WIDE_INLINE_END : INLINE_END)) return EINVAL;
	struct profile *profile = &context_of(context)->profile;
	uint32_t shown = CAN_LIMIT_RNR;
	if (size >= RDMA_END) shown |= CAN_READ | (since(context, WRITES_SINCE) ? CAN_WRITE : 0);
	memset(attr, 0, size);
	attr->max_sq_wr = MAX_SEND_DEPTH;
	attr->max_rq_wr = MAX_RECV_DEPTH;
	attr->max_sq_sge = MAX_SEND_SGE;
	attr->max_rq_sge = MAX_RECV_SGE;
	attr->inline_buf_size = MAX_INLINE;
	if (since(context, CURRENT)) (&attr->inline_buf_size)[1] = MAX_INLINE; // inline_buf_size_ex
	if (size >= CAPS_END) attr->device_caps = profile->capabilities & shown;
	if (size >= RDMA_END) attr->max_rdma_size = profile->max_rdma;
	return 0;
}

struct ibv_qp *efadv_create_qp_ex(struct ibv_context *context, struct ibv_qp_init_attr_ex *attr, struct efadv_qp_init_attr *efa, uint32_t size) {
	if (attr->qp_type != IBV_QPT_DRIVER || size < QP_TYPE_END || efa->comp_mask) return refuse(EINVAL);
	// Later releases gave most of the reserved bytes to options, which no profile has.
	if (!zero_from(efa, QP_TYPE_END, size)) {
		bool option = since(context, CURRENT) && (size < QP_ATTR_END || zero_from(efa, QP_RESERVED, QP_ATTR_END));
		return refuse(option ? EOPNOTSUPP : EINVAL);
	}
	return efa->driver_qp_type == EFADV_QP_DRIVER_TYPE_SRD ? standin_create_qp(context, attr) : refuse(EOPNOTSUPP);
}
