// A request's life: it departs, arrives, is acknowledged and is reported, with a
// seeded delay before each step. The network may lose it, or its acknowledgement.

#include <stdlib.h>

#include "nic.h"

enum {
	RETRANSMIT_DELAY = 10 * MILLISECOND,
	FIRST_RNR_DELAY = 100 * MICROSECOND,
	MAX_RNR_DOUBLINGS = 8,
};

static void discard(struct work *work) {
	free(work->payload);
	free(work);
}

static void conclude(struct work *work, enum status status) {
	work->result.status = status;
	schedule(work, REPORTING, jitter());
}

static struct handle *handle_of(const struct work *work) { return table_get(&work->qp->owner->handles, work->request.handle); }

// gather checks the request's buffer. It reads what fits one packet, which then needs
// nothing more of its program.
static enum status gather(struct work *work) {
	const struct send_entry *request = &work->request;
	struct device *source = work->source;
	uint64_t addr;
	if (!locate(work->qp, request->local, request->operation == READ ? IBV_ACCESS_LOCAL_WRITE : 0, &addr)) return BAD_LKEY;
	work->length = request->local.length;
	if (work->length > (request->operation == SEND ? MAX_MESSAGE : settings.profile.max_rdma)) return TOO_LONG;
	if (source->failure.count > 0) {
		source->failure.count--;
		return source->failure.status;
	}
	if (request->operation == READ || work->length > MAX_MESSAGE) return OK;
	work->payload = allocate(work->length);
	return dma_read(work->qp->owner, addr, work->payload, work->length) ? OK : BAD_LKEY;
}

static void garble(struct work *work) {
	struct device *source = work->source;
	if (source->garbling.count == 0 || work->request.operation != SEND || source->garbling.offset >= work->length) return;
	work->payload[source->garbling.offset] ^= 0xff;
	source->garbling.count--;
	source->count.Garbled++;
}

static int64_t wait_for_wire(struct device *device, int64_t length) {
	if (!device->rate) return 0;
	device->free_at = (device->free_at > now ? device->free_at : now) + length * SECOND / device->rate;
	return device->free_at - now;
}

static void depart(struct work *work) {
	struct device *source = work->source = work->qp->owner->device;
	struct handle *handle = handle_of(work);
	enum status status = handle && handle->domain == work->qp->domain ? gather(work) : BAD_AH;
	if (status) return conclude(work, status);
	garble(work);
	source->count.Departures++;
	work->target = handle->target;
	schedule(work, ARRIVING, wait_for_wire(source, work->length) + work->latency + jitter());
}

static bool down(const struct device *device) { return device->cut || device->removed; }

// crosses is false if the network lost the packet. It is then sent again, until the
// device gives up.
static bool crosses(struct work *work) {
	struct device *source = work->source, *target = work->target;
	if (!down(source) && !down(target) && (source == target || !(source->blocked || target->blocked))) {
		work->silent_since = 0;
		return true;
	}
	source->count.Dropped++;
	if (!work->silent_since) work->silent_since = now;
	if (!work->qp) discard(work);
	else if (now - work->silent_since < settings.timeout) schedule(work, work->stage, RETRANSMIT_DELAY + jitter());
	else conclude(work, handle_of(work) && handle_of(work)->answered ? UNRESPONSIVE : UNREACHABLE);
	return false;
}

static void count_arrival(struct work *work) {
	struct device *source = work->source;
	source->count.Sends += work->request.operation == SEND;
	source->count.Reads += work->request.operation == READ;
	source->count.Writes += work->request.operation == WRITE;
	source->count.Bytes += work->length;
	if (!work->qp) source->count.Orphans++;
	else if ((int32_t)(work->position - work->qp->latest_arrival) < 0) source->count.Reordered++;
	else work->qp->latest_arrival = work->position;
}

static bool retries(struct work *work) {
	return work->qp->rnr_retry == ENDLESS_RNR_RETRY || work->refusals < work->qp->rnr_retry;
}

static void arrive(struct work *work) {
	bool more = false;
	enum status status = work->result.status = respond(work, &more);
	if (!status && !more) count_arrival(work);
	if (status == NOT_READY) work->source->count.NotReady++;

	if (!work->qp) {
		discard(work);
	} else if (status == NOT_READY && retries(work)) {
		uint32_t doublings = work->refusals < MAX_RNR_DOUBLINGS ? work->refusals : MAX_RNR_DOUBLINGS;
		work->refusals++;
		schedule(work, ARRIVING, (FIRST_RNR_DELAY << doublings) + jitter());
	} else {
		schedule(work, more ? ARRIVING : RETURNING, jitter());
	}
}

static void acknowledge(struct work *work) {
	if (handle_of(work)) handle_of(work)->answered = true;
	conclude(work, work->result.status);
}

void advance(struct work *work) {
	bool on_the_wire = work->stage == ARRIVING && work->payload && !work->refusals && !work->silent_since;
	if (!work->qp && !on_the_wire) return discard(work);
	switch (work->stage) {
	case DEPARTING:
		depart(work);
		break;
	case ARRIVING:
		if (crosses(work)) arrive(work);
		break;
	case RETURNING:
		if (crosses(work)) acknowledge(work);
		break;
	case REPORTING:
		finish(work);
		discard(work);
	}
}
