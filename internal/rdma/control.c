//go:build cgo && !noverbs

// Making, changing and destroying objects. Any of this may enter the kernel.

#include "shim.h"
#if WEFT_HAS_HEADERS
#include <fcntl.h>
#include <string.h>

#include "library.h"

enum { HOP_LIMIT = 64, ENDLESS_RNR_RETRY = 7, GRH_REQUIRED = 1 };

static int unblock(int fd) { return fcntl(fd, F_SETFL, O_NONBLOCK) ? errno : 0; }

static int open_context(const char *name, struct ibv_context **context) {
	struct ibv_device **list = weft_ibv.get_device_list(NULL);
	if (!list) return weft_errno();
	int err = ENODEV;
	for (struct ibv_device **device = list; *device; device++) {
		if (strcmp(weft_ibv.get_device_name(*device), name) == 0) {
			*context = weft_ibv.open_device(*device);
			err = *context ? 0 : weft_errno();
			break;
		}
	}
	weft_ibv.free_device_list(list);
	return err;
}

int weft_open(const char *name, struct weft_device *device, struct weft_limits *limits) {
	struct ibv_context *context = NULL;
	struct ibv_device_attr attr;
	int err = open_context(name, &context);
	if (err) return err;
	err = weft_ibv.query_device(context, &attr);
	if (!err) err = unblock(context->async_fd);
	if (!err && !(device->pd = weft_ibv.alloc_pd(context))) err = weft_errno();
	if (err) {
		weft_ibv.close_device(context);
		return err;
	}
	device->context = context;
	device->event_fd = context->async_fd;
	*limits = (struct weft_limits){
		.transport = context->device->transport_type,
		.ports = attr.phys_port_cnt,
		.reads_issued = attr.max_qp_init_rd_atom,
		.reads_served = attr.max_qp_rd_atom,
		.vendor = attr.vendor_id,
		.part = attr.vendor_part_id,
	};
	return 0;
}

int weft_close(struct weft_device *device) {
	int err = weft_ibv.dealloc_pd(device->pd);
	return weft_ibv.close_device(device->context) ? weft_errno() : err;
}

int weft_query_port(struct weft_device *device, uint8_t number, struct weft_port *port) {
	struct ibv_port_attr attr = {0}; // this entry point fills only the older fields
	int err = weft_ibv.query_port(device->context, number, &attr);
	bool ethernet = attr.link_layer == IBV_LINK_LAYER_ETHERNET;
	*port = (struct weft_port){
		.state = attr.state,
		.mtu = attr.active_mtu,
		.max_message = attr.max_msg_sz,
		.lid = attr.lid,
		.ethernet = ethernet,
		.needs_gid = ethernet || attr.flags & GRH_REQUIRED,
	};
	return err;
}

int weft_query_gids(struct weft_device *device, struct weft_gid *gids, size_t room) {
	return weft_ibv.query_gid_table(device->context, gids, room, 0, sizeof *gids);
}

int weft_next_event(struct weft_device *device, struct weft_event *event) {
	struct ibv_async_event raw;
	errno = 0;
	if (weft_ibv.get_async_event(device->context, &raw)) return weft_errno();
	switch (raw.event_type) {
	case IBV_EVENT_PORT_ACTIVE:
	case IBV_EVENT_PORT_ERR:
	case IBV_EVENT_LID_CHANGE:
	case IBV_EVENT_GID_CHANGE:
	case IBV_EVENT_PKEY_CHANGE:
		*event = (struct weft_event){WEFT_PORT_CHANGED};
		break;
	case IBV_EVENT_QP_LAST_WQE_REACHED:
		*event = (struct weft_event){WEFT_RECEIVES_DRAINED, raw.element.qp->qp_num};
		break;
	case IBV_EVENT_DEVICE_FATAL:
	case IBV_EVENT_CQ_ERR:
	case IBV_EVENT_SRQ_ERR:
		*event = (struct weft_event){WEFT_DEVICE_FAILED};
		break;
	default:
		*event = (struct weft_event){WEFT_OTHER_EVENT};
	}
	weft_ibv.ack_async_event(&raw); // until now, its object could not be destroyed
	return 0;
}

int weft_register(struct weft_device *device, uintptr_t addr, size_t len, uint64_t iova, unsigned access, struct weft_region *region) {
	struct ibv_mr *mr = weft_ibv.reg_mr_iova2(device->pd, (void *)addr, len, iova, access);
	if (!mr) return weft_errno();
	*region = (struct weft_region){mr, mr->lkey, mr->rkey};
	return 0;
}

int weft_deregister(struct weft_region *region) { return weft_ibv.dereg_mr(region->mr); }

static struct ibv_ah_attr address_of(const struct weft_route *route) {
	struct ibv_ah_attr attr = {.dlid = route->lid, .sl = route->service_level, .port_num = route->port, .is_global = route->global};
	if (route->global) {
		memcpy(attr.grh.dgid.raw, route->gid, sizeof route->gid);
		attr.grh.sgid_index = route->source_index;
		attr.grh.hop_limit = HOP_LIMIT;
		attr.grh.traffic_class = route->traffic_class;
	}
	return attr;
}

int weft_create_handle(struct weft_device *device, const struct weft_route *route, uintptr_t *handle) {
	struct ibv_ah_attr attr = address_of(route);
	*handle = (uintptr_t)weft_ibv.create_ah(device->pd, &attr);
	return *handle ? 0 : weft_errno();
}

int weft_destroy_handle(uintptr_t handle) { return weft_ibv.destroy_ah((struct ibv_ah *)handle); }

static int create_cq(struct weft_device *device, int completions, struct weft_queue *queue) {
	queue->cq = weft_ibv.create_cq(device->context, completions, NULL, queue->channel, 0);
	return queue->cq ? 0 : weft_errno();
}

static int create_cq_with_channel(struct weft_device *device, int completions, struct weft_queue *queue) {
	struct ibv_comp_channel *channel = queue->channel = weft_ibv.create_comp_channel(device->context);
	if (!channel) return weft_errno();
	queue->fd = channel->fd;
	int err = unblock(channel->fd);
	if (!err) err = create_cq(device, completions, queue);
	// Before rdma-core 38, libefa takes the channel, and refuses only this.
	return err ? err : ibv_req_notify_cq(queue->cq, 0);
}

int weft_create_queue(struct weft_device *device, int completions, int receives, struct weft_queue *queue) {
	struct ibv_srq_init_attr shared = {.attr = {.max_wr = receives, .max_sge = 1}};
	int err = create_cq_with_channel(device, completions, queue);
	if (err == EOPNOTSUPP) { // an EFA device without event queues
		weft_destroy_queue(queue);
		*queue = (struct weft_queue){.fd = -1};
		err = create_cq(device, completions, queue);
	}
	if (!err && receives && !(queue->srq = weft_ibv.create_srq(device->pd, &shared))) err = weft_errno();
	if (err) weft_destroy_queue(queue);
	return err;
}

int weft_resize_queue(void *cq, int completions) { return weft_ibv.resize_cq(cq, completions); }

int weft_destroy_queue(struct weft_queue *queue) {
	int srq = queue->srq ? weft_ibv.destroy_srq(queue->srq) : 0;
	int cq = queue->cq ? weft_ibv.destroy_cq(queue->cq) : 0;
	int channel = queue->channel ? weft_ibv.destroy_comp_channel(queue->channel) : 0;
	return srq ? srq : cq ? cq : channel;
}

int weft_create_qp(struct weft_device *device, struct weft_queue *queue, const struct weft_shape *shape, struct weft_qp *qp) {
	// No query gives the inline limit: a device just refuses too high a wish.
	for (uint32_t wish = shape->inline_size;; wish = wish > 32 ? wish / 2 : 0) {
		struct ibv_qp_init_attr attr = {
			.send_cq = queue->cq,
			.recv_cq = queue->cq,
			.srq = shape->receives ? NULL : queue->srq,
			.cap = {shape->sends, shape->receives, 1, shape->receives ? 1 : 0, wish},
			.qp_type = shape->datagram ? IBV_QPT_UD : IBV_QPT_RC,
		};
		struct ibv_qp *made = weft_ibv.create_qp(device->pd, &attr);
		if (made) {
			*qp = (struct weft_qp){made, made->qp_num, attr.cap.max_inline_data < wish ? attr.cap.max_inline_data : wish};
			return 0;
		}
		if (wish == 0) return weft_errno();
	}
}

int weft_destroy_qp(void *qp) { return weft_ibv.destroy_qp(qp); }

int weft_listen(void *qp, uint8_t port, uint16_t partition, uint32_t qkey) {
	struct ibv_qp_attr attr = {.port_num = port, .pkey_index = partition, .qkey = qkey};
	int err = weft_move(qp, &attr, IBV_QPS_RESET, 0);
	if (!err) err = weft_move(qp, &attr, IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY);
	if (!err) err = weft_move(qp, &attr, IBV_QPS_RTR, 0);
	if (!err) err = weft_move(qp, &attr, IBV_QPS_RTS, IBV_QP_SQ_PSN);
	return err;
}

int weft_connect(void *qp, const struct weft_link *link) {
	struct ibv_qp_attr attr = {
		.port_num = link->route.port,
		.pkey_index = link->partition,
		.qp_access_flags = link->access,
		.ah_attr = address_of(&link->route),
		.path_mtu = link->mtu,
		.dest_qp_num = link->remote_qp,
		.rq_psn = link->remote_psn,
		.sq_psn = link->local_psn,
		.max_dest_rd_atomic = link->reads_served,
		.max_rd_atomic = link->reads_issued,
		.min_rnr_timer = link->not_ready_delay,
		.timeout = link->ack_timeout,
		.retry_cnt = link->retries,
		.rnr_retry = ENDLESS_RNR_RETRY,
	};
	int err = weft_move(qp, &attr, IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
	if (!err) err = weft_move(qp, &attr, IBV_QPS_RTR, IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
		IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER);
	if (!err) err = weft_move(qp, &attr, IBV_QPS_RTS, IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC |
		IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_TIMEOUT);
	return err;
}

int weft_fail(void *qp) { return weft_move(qp, &(struct ibv_qp_attr){0}, IBV_QPS_ERR, 0); }
#endif
