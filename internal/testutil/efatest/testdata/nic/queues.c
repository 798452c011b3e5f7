// Queue pairs and completion queues, as the device sees them.

#include <err.h>
#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "nic.h"

static uint32_t serials;

static void *map(int fd) {
	void *memory = mmap(NULL, lseek(fd, 0, SEEK_END), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (memory == MAP_FAILED) err(1, "mapping a ring");
	return memory;
}

int add_cq(struct client *client, const struct command *command, const int *fds, struct reply *reply) {
	struct cq *cq = allocate(sizeof *cq);
	*cq = (struct cq){.serial = ++serials, .owner = client, .ring = map(fds[0]), .channel = dup(fds[1]), .cookie = command->cookie};
	LIST_INSERT_HEAD(&client->cqs, cq, link);
	reply->object = cq->serial;
	return 0;
}

struct cq *find_cq(struct client *client, uint32_t serial) {
	struct cq *cq = LIST_FIRST(&client->cqs);
	while (cq->serial != serial) cq = LIST_NEXT(cq, link);
	return cq;
}

int remove_cq(struct cq *cq) {
	LIST_REMOVE(cq, link);
	munmap(cq->ring, completion_ring_size(cq->ring->depth));
	close(cq->channel);
	free(cq);
	return 0;
}

// notify fails if nobody listens.
bool notify(int pipe, const void *event, size_t size) { return write(pipe, event, size) > 0; }

static void report(struct qp *qp, struct completion result) {
	struct device *device = qp->owner->device;
	struct cq *cq = result.received ? qp->receive_cq : qp->send_cq;
	struct completion_ring *ring = cq->ring;
	if (device->removed || qp->state == IBV_QPS_RESET) return;
	if (ring->added - ring->polled == ring->depth) return violation(qp->owner, "a completion queue of %u entries overran", ring->depth);
	if (result.status) device->count.Errors[result.status]++;
	result.owner = qp->serial;
	ring->entries[ring->added % ring->depth] = result;
	ring->added++;
	if (ring->wanted_event != cq->events + 1) return;
	cq->events++;
	device->count.Interrupts++;
	notify(cq->channel, &cq->cookie, sizeof cq->cookie);
}

int add_qp(struct client *client, const struct command *command, const int *fds, struct reply *reply) {
	struct device *device = client->device;
	if (device->count.QueuePairs == MAX_QPS) return ENOMEM;
	struct qp *qp = allocate(sizeof *qp);
	*qp = (struct qp){
		.serial = ++serials, .number = table_add(&device->qps, qp), .domain = command->domain, .owner = client, .rings = map(fds[0]),
		.send_cq = find_cq(client, command->qp.send_cq), .receive_cq = find_cq(client, command->qp.receive_cq),
	};
	TAILQ_INIT(&qp->works);
	LIST_INSERT_HEAD(&client->qps, qp, link);
	device->count.QueuePairs++;
	if (qp->number < device->qps_ever) device->count.ReusedNumbers++;
	else device->qps_ever++;
	reply->object = qp->serial;
	reply->qpn = qp->number;
	return 0;
}

struct qp *find_qp(struct client *client, uint32_t serial) {
	struct qp *qp = LIST_FIRST(&client->qps);
	while (qp->serial != serial) qp = LIST_NEXT(qp, link);
	return qp;
}

struct work *new_work(struct qp *qp) {
	struct work *work = allocate(sizeof *work);
	work->qp = qp;
	TAILQ_INSERT_TAIL(&qp->works, work, link);
	return work;
}

// finish reports a work's result, after which it is no longer its queue pair's.
void finish(struct work *work) {
	report(work->qp, work->result);
	TAILQ_REMOVE(&work->qp->works, work, link);
	work->qp = NULL;
}

static void flush_works(struct qp *qp) {
	for (struct work *work; (work = TAILQ_FIRST(&qp->works)); finish(work))
		if (work->stage != REPORTING) work->result.status = FLUSHED;
}

static void flush_receives(struct qp *qp) {
	while (qp->receives_taken != qp->rings->receives_posted)
		report(qp, (struct completion){.id = receive_at(qp->rings, qp->receives_taken++)->id, .status = FLUSHED, .received = true});
}

void take_sends(struct qp *qp) {
	qp->rings->rung = false;
	while (qp->state != IBV_QPS_SQD && qp->sends_taken != qp->rings->sends_posted) {
		struct work *work = new_work(qp);
		work->request = *send_at(qp->rings, qp->sends_taken);
		work->latency = qp->owner->device->delay;
		work->position = ++qp->sends_taken;
		work->result = (struct completion){.id = work->request.id, .operation = work->request.operation};
		schedule(work, DEPARTING, jitter());
	}
	if (qp->state == IBV_QPS_ERR || qp->state == IBV_QPS_RESET) {
		flush_works(qp);
		flush_receives(qp);
	}
}

// halt moves a queue pair to the error state.
void halt(struct qp *qp) {
	qp->state = IBV_QPS_ERR;
	take_sends(qp);
}

int change_qp(struct qp *qp, const struct command *command) {
	enum ibv_qp_state state = command->change.state;
	if (qp->state == IBV_QPS_ERR && state != IBV_QPS_ERR && state != IBV_QPS_RESET) return EINVAL;
	qp->state = state;
	qp->qkey = command->change.qkey;
	qp->rnr_retry = command->change.rnr_retry;
	take_sends(qp);
	return 0;
}

// Work in flight leaves flushed completions behind, which no poll can then name.
int remove_qp(struct qp *qp) {
	struct device *device = qp->owner->device;
	flush_works(qp);
	device->qps.slots[qp->number] = NULL;
	device->count.QueuePairs--;
	LIST_REMOVE(qp, link);
	munmap(qp->rings, work_rings_size(qp->rings->send_depth, qp->rings->receive_depth));
	free(qp);
	return 0;
}
