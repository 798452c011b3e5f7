// Making, arming and destroying completion queues.

#include <sys/mman.h>
#include <unistd.h>

#include "library.h"

static int check_cq(struct ibv_context *context, const struct ibv_cq_init_attr_ex *attr) {
	if (attr->comp_mask || attr->wc_flags & ~IBV_WC_STANDARD_FLAGS) return EOPNOTSUPP;
	if (attr->channel && since(context, NOTIFIES_SINCE) && !can(context, CAN_NOTIFY)) return EOPNOTSUPP;
	if (attr->cqe < 1 || attr->cqe > MAX_CQ_DEPTH || attr->comp_vector >= (uint32_t)context->num_comp_vectors) return EINVAL;
	return attr->channel && attr->channel->context != context ? EINVAL : 0;
}

struct ibv_cq_ex *standin_create_cq(struct ibv_context *context, struct ibv_cq_init_attr_ex *attr, bool with_sgid) {
	int fd, error = check_cq(context, attr);
	if (error) return refuse(error);
	attr->cqe = power_of_two(attr->cqe);
	struct completion_ring *ring = share(completion_ring_size(attr->cqe), &fd);
	if (!ring) return NULL;
	ring->depth = attr->cqe;

	struct cq *cq = calloc(1, sizeof *cq);
	struct channel *channel = (struct channel *)attr->channel;
	struct reply reply;
	error = call_with(context, (struct command){.call = CREATE_CQ, .cookie = (uintptr_t)cq}, &reply, fd, channel ? channel->signal : -1);
	close(fd);
	if (error) {
		munmap(ring, completion_ring_size(attr->cqe));
		free(cq);
		return refuse(error);
	}
	cq->ibv = (struct ibv_cq){.context = context, .channel = attr->channel, .cq_context = attr->cq_context, .handle = reply.object, .cqe = attr->cqe};
	cq->ring = ring;
	init_lock(&cq->lock);
	offer_readers(cq, attr->wc_flags, with_sgid);
	if (channel) channel->users++;
	context_of(context)->objects++;
	return &cq->ex;
}

struct ibv_cq *ibv_create_cq(struct ibv_context *context, int depth, void *cq_context, struct ibv_comp_channel *channel, int vector) {
	struct ibv_cq_init_attr_ex attr = {.cqe = depth, .cq_context = cq_context, .channel = channel, .comp_vector = vector};
	return (struct ibv_cq *)standin_create_cq(context, &attr, false);
}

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
