// Asynchronous events and completion channels. Each is a pipe that the NIC writes to.

#include <fcntl.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "library.h"

static int read_event(int fd, void *event, size_t size) {
	ssize_t got = read(fd, event, size);
	if (got == 0) errno = EIO; // the device was removed
	return got > 0 ? 0 : -1;
}

int ibv_get_async_event(struct ibv_context *context, struct ibv_async_event *event) {
	if (read_event(context->async_fd, &event->event_type, sizeof event->event_type)) return -1;
	// The only event names no object, so this field is free to trace its acknowledgement.
	event->element.cq = (struct ibv_cq *)context;
	context_of(context)->unacknowledged++;
	return 0;
}

void ibv_ack_async_event(struct ibv_async_event *event) { context_of((struct ibv_context *)event->element.cq)->unacknowledged--; }

// Any device gives a channel. It is the completion queue that may refuse one.
struct ibv_comp_channel *ibv_create_comp_channel(struct ibv_context *context) {
	int ends[2], error = call(context, (struct command){.call = CREATE_CHANNEL}, NULL);
	if (error) return refuse(error);
	if (pipe2(ends, O_CLOEXEC)) return NULL;
	fcntl(ends[1], F_SETFL, O_NONBLOCK); // the NIC never waits
	struct channel *channel = malloc(sizeof *channel);
	*channel = (struct channel){.ibv = {.context = context, .fd = ends[0]}, .signal = ends[1]};
	context_of(context)->objects++;
	return &channel->ibv;
}

int ibv_destroy_comp_channel(struct ibv_comp_channel *ibv) {
	struct channel *channel = (struct channel *)ibv;
	if (channel->users) return EBUSY;
	context_of(ibv->context)->objects--;
	close(ibv->fd);
	close(channel->signal);
	free(channel);
	return 0;
}

int ibv_get_cq_event(struct ibv_comp_channel *channel, struct ibv_cq **fired, void **cq_context) {
	uint64_t cookie;
	if (read_event(channel->fd, &cookie, sizeof cookie)) return -1;
	if (cookie == DEVICE_REMOVED) return errno = EIO, -1;
	struct cq *cq = (struct cq *)cookie;
	cq->unacknowledged++;
	cq->events_read++;
	*fired = &cq->ibv;
	*cq_context = cq->ibv.cq_context;
	return 0;
}

void ibv_ack_cq_events(struct ibv_cq *cq, unsigned count) { ((struct cq *)cq)->unacknowledged -= count; }

// forget_events drops the unread events of a queue that has been destroyed.
void forget_events(struct channel *channel, struct cq *cq) {
	int bytes = 0;
	ioctl(channel->ibv.fd, FIONREAD, &bytes);
	for (uint64_t cookie; bytes > 0 && !read_event(channel->ibv.fd, &cookie, sizeof cookie); bytes -= sizeof cookie)
		if (cookie != (uint64_t)cq && write(channel->signal, &cookie, sizeof cookie) < 0) return;
}
