// Making, changing and destroying objects.

#include <dlfcn.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>

#include "driver.h"

SCENE(layouts_and_versions) {
	void *verbs = dlopen("libibverbs.so.1", RTLD_NOW), *efa = dlopen("libefa.so.1", RTLD_NOW);
	EXPECT(dlvsym(verbs, "ibv_alloc_pd", "IBVERBS_1.1"), ibv_alloc_pd);
	EXPECT(dlvsym(verbs, "ibv_alloc_pd", "IBVERBS_1.0"), NULL);
	EXPECT(dlvsym(verbs, "ibv_create_comp_channel", "IBVERBS_1.1"), NULL);
	EXPECT(dlvsym(efa, "efadv_query_device", "EFA_1.1"), efadv_query_device);
	EXPECT(verbs_get_ctx(a.context)->sz, sizeof(struct verbs_context));
	EXPECT(a.context->device->transport_type, IBV_TRANSPORT_UNSPECIFIED);

	struct ibv_port_attr port;
	EXPECT(ibv_query_port(a.context, 2, &port), EINVAL);
	EXPECT(ibv_query_port(a.context, 1, &port), 0);
	EXPECT(port.max_msg_sz, MESSAGE);
	EXPECT(port.active_mtu, IBV_MTU_4096);
	EXPECT(port.link_layer, IBV_LINK_LAYER_UNSPECIFIED);
	EXPECT(efadv_query_device(a.context, &a.limits, 8), EINVAL);
	exchange();
	close_end(&a);
	close_end(&b);
}

SCENE(describe) {
	bool channels = ibv_create_cq(a.context, 1, NULL, ibv_create_comp_channel(a.context), 0);
	EXPECT(channels || errno == EOPNOTSUPP, true);
	fprintf(stderr, "caps %u channels %d", a.limits.device_caps, channels);
}

#define SHAPE_REFUSED(change, error) \
	do { struct ibv_qp_init_attr_ex attr = shape(&a); attr.change; REFUSED(create_qp(&a, &attr), error); } while (0)

SCENE(creation) {
	REFUSED(ibv_create_qp(a.pd, &(struct ibv_qp_init_attr){.qp_type = IBV_QPT_RC}), EOPNOTSUPP);
	REFUSED(ibv_create_srq(a.pd, &(struct ibv_srq_init_attr){0}), EOPNOTSUPP);
	SHAPE_REFUSED(comp_mask |= IBV_QP_INIT_ATTR_CREATE_FLAGS, EOPNOTSUPP);
	SHAPE_REFUSED(send_ops_flags |= IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD, EOPNOTSUPP);
	if (!has(CAPS_WRITE)) SHAPE_REFUSED(send_ops_flags |= IBV_QP_EX_WITH_RDMA_WRITE, EOPNOTSUPP);
	if (!has(EFADV_DEVICE_ATTR_CAPS_RDMA_READ)) SHAPE_REFUSED(send_ops_flags |= IBV_QP_EX_WITH_RDMA_READ, EOPNOTSUPP);
	SHAPE_REFUSED(qp_type = IBV_QPT_RC, EINVAL);
	SHAPE_REFUSED(srq = &(struct ibv_srq){0}, EINVAL);
	SHAPE_REFUSED(comp_mask &= ~IBV_QP_INIT_ATTR_PD, EINVAL);
	SHAPE_REFUSED(recv_cq = NULL, EINVAL);
	SHAPE_REFUSED(cap.max_send_wr = a.limits.max_sq_wr + 1, EINVAL);
	SHAPE_REFUSED(cap.max_send_sge = a.limits.max_sq_sge + 1, EINVAL);
	SHAPE_REFUSED(cap.max_recv_sge = a.limits.max_rq_sge + 1, EINVAL);
	SHAPE_REFUSED(cap.max_inline_data = a.limits.inline_buf_size + 1, EINVAL);
	SHAPE_REFUSED(cap = ((struct ibv_qp_cap){1, a.limits.max_rq_wr / 2 + 1, 1, 2, 0}), EINVAL);

	struct ibv_qp_init_attr_ex attr = shape(&a);
	uint8_t reserved[16] __attribute__((aligned(8))) = {[15] = 1};
	REFUSED(efadv_create_qp_ex(a.context, &attr, (void *)reserved, sizeof reserved), EINVAL);
	attr.cap = (struct ibv_qp_cap){100, 5, 1, 3, 0};
	attr.send_ops_flags = IBV_QP_EX_WITH_SEND;
	struct ibv_qp_ex *ex = ibv_qp_to_qp_ex(create_qp(&a, &attr));
	EXPECT(attr.cap.max_send_wr, 128);
	EXPECT(attr.cap.max_recv_wr, 16 / 3);
	EXPECT(ex->wr_send && !ex->wr_rdma_read && !ex->wr_rdma_write, true);
	attr.comp_mask = IBV_QP_INIT_ATTR_PD;
	EXPECT(ibv_qp_to_qp_ex(create_qp(&a, &attr)), NULL);
}

SCENE(transitions) {
	const int place = IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY;
	struct ibv_qp_attr attr = {.port_num = 1, .qkey = QKEY};
	EXPECT(move(a.qp, IBV_QPS_RESET, attr, 0), 0);
	EXPECT(move(a.qp, IBV_QPS_ERR, attr, 0), EINVAL);
	EXPECT(move(a.qp, IBV_QPS_RTR, attr, 0), EINVAL);
	EXPECT(move(a.qp, IBV_QPS_INIT, attr, place & ~IBV_QP_QKEY), EINVAL);
	EXPECT(move(a.qp, IBV_QPS_INIT, attr, place | IBV_QP_ACCESS_FLAGS), EOPNOTSUPP);
	EXPECT(move(a.qp, IBV_QPS_INIT, (struct ibv_qp_attr){.port_num = 2}, place), EINVAL);
	EXPECT(move(a.qp, IBV_QPS_INIT, (struct ibv_qp_attr){.port_num = 1, .pkey_index = 1}, place), EOPNOTSUPP);
	EXPECT(move(a.qp, IBV_QPS_INIT, attr, place), 0);
	EXPECT(move(a.qp, IBV_QPS_RTR, attr, IBV_QP_PATH_MTU), EOPNOTSUPP);
	EXPECT(move(a.qp, IBV_QPS_RTR, attr, IBV_QP_RNR_RETRY), EINVAL);
	EXPECT(move(a.qp, IBV_QPS_RTR, attr, 0), 0);
	EXPECT(move(a.qp, IBV_QPS_RTS, attr, 0), EINVAL);
	bool limits_rnr = has(EFADV_DEVICE_ATTR_CAPS_RNR_RETRY);
	EXPECT(move(a.qp, IBV_QPS_RTS, attr, IBV_QP_SQ_PSN | IBV_QP_RNR_RETRY), limits_rnr ? 0 : EINVAL);
	if (!limits_rnr) EXPECT(move(a.qp, IBV_QPS_RTS, attr, IBV_QP_SQ_PSN), 0);
	EXPECT(move(a.qp, IBV_QPS_RTS, attr, IBV_QP_RNR_RETRY), EINVAL);
	exchange();
}

static int try_region(void *addr, size_t length, uint64_t shift, unsigned access) {
	return ibv_reg_mr_iova2(a.pd, addr, length, (uintptr_t)addr + shift, access) ? 0 : errno;
}

SCENE(registration) {
	char *page = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	EXPECT(try_region(page, 1, 0, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_RELAXED_ORDERING), 0);
	EXPECT(try_region(page, 1, 0, IBV_ACCESS_REMOTE_READ), has(EFADV_DEVICE_ATTR_CAPS_RDMA_READ) ? 0 : EOPNOTSUPP);
	EXPECT(try_region(page, 1, 0, IBV_ACCESS_REMOTE_WRITE), EINVAL);
	// The kernel decides this, so an old library hides nothing.
	struct ibv_device_attr device;
	EXPECT(ibv_query_device(a.context, &device), 0);
	EXPECT(try_region(page, 1, 0, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE), device.vendor_part_id >= 0xefa2 ? 0 : EOPNOTSUPP);
	EXPECT(try_region(page, 1, 0, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_ATOMIC), EOPNOTSUPP);
	EXPECT(try_region(page, 1, 0, IBV_ACCESS_ZERO_BASED), EOPNOTSUPP);
	EXPECT(try_region(page, 0, 0, 0), EINVAL);
	EXPECT(try_region(page, 1, 1, 0), EINVAL);
	munmap(page, 4096);
	EXPECT(try_region(page, 1, 0, 0), EFAULT);
}

SCENE(address_handles) {
	REFUSED(ibv_create_ah(a.pd, &(struct ibv_ah_attr){.port_num = 1, .is_global = 1, .grh.dgid.raw = {0xfe, 0x80}}), EINVAL);
	REFUSED(ibv_create_ah(a.pd, &(struct ibv_ah_attr){.port_num = 1}), EINVAL);
	EXPECT(ibv_destroy_ah(handle_to(&a, &b)), 0); // it shares its number with a.ah
	exchange();
}

static bool readable(int fd) { return poll(&(struct pollfd){fd, POLLIN, 0}, 1, 0); }

SCENE(channels_and_users) {
	struct ibv_comp_channel *channel = ibv_create_comp_channel(a.context);
	struct ibv_cq *fired;
	void *context;
	replace_cq(&a, ibv_create_cq(a.context, DEPTH, &a, channel, 0));
	EXPECT(ibv_destroy_cq(a.cq), EBUSY);
	EXPECT(ibv_destroy_comp_channel(channel), EBUSY);
	EXPECT(ibv_dealloc_pd(a.pd), EBUSY);
	EXPECT(ibv_req_notify_cq(a.cq, 1), EOPNOTSUPP);

	exchange();
	EXPECT(readable(channel->fd), false);
	EXPECT(ibv_req_notify_cq(a.cq, 0), 0);
	exchange();
	exchange();
	EXPECT(ibv_req_notify_cq(a.cq, 0), 0); // too soon to count
	exchange();
	EXPECT(ibv_get_cq_event(channel, &fired, &context), 0);
	EXPECT(fired == a.cq && context == &a, true);
	ibv_ack_cq_events(fired, 1);
	fcntl(channel->fd, F_SETFL, O_NONBLOCK);
	EXPECT(ibv_get_cq_event(channel, &fired, &context) ? errno : 0, EAGAIN);

	// An event that was never read goes with its queue.
	EXPECT(ibv_req_notify_cq(a.cq, 0), 0);
	exchange();
	replace_cq(&a, ibv_create_cq(a.context, DEPTH, NULL, NULL, 0));
	EXPECT(readable(channel->fd), false);
	EXPECT(ibv_destroy_comp_channel(channel), 0);
}
