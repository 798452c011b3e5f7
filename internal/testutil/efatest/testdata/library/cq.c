// Making, arming and destroying completion queues.

#include <sys/mman.h>
#include <unistd.h>

#include "library.h"

struct ibv_cq *ibv_create_cq(struct ibv_context *context, int depth, void *cq_context, struct ibv_comp_channel *events, int vector) {
	if (events && since(context, NOTIFIES_SINCE) && !can(context, CAN_NOTIFY)) return refuse(EOPNOTSUPP);
	if (depth < 1 || depth > MAX_CQ_DEPTH || vector != 0 || (events && events->context != context)) return refuse(EINVAL);
	depth = power_of_two(depth);
	int fd;
	struct completion_ring *ring = share(completion_ring_size(depth), &fd);
	if (!ring) return NULL;
	ring->depth = depth;

	struct cq *cq = calloc(1, sizeof *cq);
	struct channel *channel = (struct channel *)events;
	struct reply reply;
	int error = call_with(context, (struct command){.call = CREATE_CQ, .cookie = (uintptr_t)cq}, &reply, fd, channel ? channel->signal : -1);
	close(fd);
	if (error) {
		munmap(ring, completion_ring_size(depth));
		free(cq);
		return refuse(error);
	}
	cq->ibv = (struct ibv_cq){.context = context, .channel = events, .cq_context = cq_context, .handle = reply.object, .cqe = depth};
	cq->ring = ring;
	init_lock(&cq->lock);
	if (channel) channel->users++;
	context_of(context)->objects++;
	return &cq->ibv;
}

int ibv_resize_cq(struct ibv_cq *cq, int depth) { return EOPNOTSUPP; }

int ibv_destroy_cq(struct ibv_cq *ibv) {
	struct cq *cq = (struct cq *)ibv;
	struct channel *channel = (struct channel *)ibv->channel;
	int error = cq->users ? EBUSY : call(ibv->context, (struct command){.call = DESTROY_CQ, .object = ibv->handle}, NULL);
	if (error) return error;
	if (cq->unacknowledged) violation("a completion queue was destroyed with events unacknowledged, which hangs");
	if (channel) {
		forget_events(channel, cq);
		channel->users--;
	}
	context_of(ibv->context)->objects--;
	munmap(cq->ring, completion_ring_size(cq->ring->depth));
	free(cq);
	return 0;
}

// The real doorbell carries a count of the events read. So arming is taken to do
// nothing until ibv_get_cq_event has fetched the last one.
int arm_cq(struct ibv_cq *cq, int solicited_only) {
	if (solicited_only || !since(cq->context, NOTIFIES_SINCE)) return EOPNOTSUPP;
	if (!cq->channel) violation("a completion queue was armed that has no channel, and so may have no doorbell");
	((struct cq *)cq)->ring->wanted_event = ((struct cq *)cq)->events_read + 1;
	return 0;
}
