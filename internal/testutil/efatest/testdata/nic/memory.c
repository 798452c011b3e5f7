// Registered memory, and DMA.

#include <err.h>
#include <errno.h>
#include <stdlib.h>
#include <sys/uio.h>

#include "nic.h"

// A key has 24 bits: an index, and a few that change with each registration.
enum { GENERATIONS = 16, KEY_STEP = 1 << 20 };

static uint32_t index_of(uint32_t key) { return key % KEY_STEP - 1; }

int add_region(struct client *client, const struct command *command, struct reply *reply) {
	struct device *device = client->device;
	if (device->count.Regions == MAX_REGIONS) return ENOMEM;
	struct region *region = allocate(sizeof *region);
	reply->object = table_add(&device->regions, region) + 1 + device->count.Registrations++ % GENERATIONS * KEY_STEP;
	*region = (struct region){
		.owner = client, .domain = command->domain, .key = reply->object, .access = command->region.access,
		.addr = command->region.addr, .iova = command->region.iova, .length = command->region.length,
	};
	device->count.Regions++;
	device->count.RegisteredBytes += region->length;
	return 0;
}

static void free_region(struct region *region) {
	struct device *device = region->owner->device;
	device->regions.slots[index_of(region->key)] = NULL;
	device->count.Regions--;
	device->count.RegisteredBytes -= region->length;
	free(region);
}

static bool uses_key(struct qp *qp, uint32_t key) {
	struct work *work;
	TAILQ_FOREACH(work, &qp->works, link)
		if (work->request.local.key == key) return true;
	if (qp->state == IBV_QPS_ERR) return false;
	for (uint32_t i = qp->receives_taken; i != qp->rings->receives_posted; i++)
		if (receive_at(qp->rings, i)->local.key == key) return true;
	return false;
}

// Only local use counts. Withdrawing a key from peers is how remote access is fenced.
int remove_region(struct client *client, uint32_t key) {
	struct qp *qp;
	LIST_FOREACH(qp, &client->qps, link)
		if (uses_key(qp, key)) violation(client, "a region was deregistered while posted work uses it");
	free_region(table_get(&client->device->regions, index_of(key)));
	return 0;
}

void drop_regions(struct client *client) {
	for (uint32_t i = 0; i < client->device->regions.size; i++) {
		struct region *region = client->device->regions.slots[i];
		if (region && region->owner == client) free_region(region);
	}
}

// locate checks a range against its key, and finds it in the memory of qp's program.
bool locate(const struct qp *qp, struct range range, uint32_t access, uint64_t *addr) {
	const struct region *region = table_get(&qp->owner->device->regions, index_of(range.key));
	if (!region || region->key != range.key || region->owner != qp->owner || region->domain != qp->domain) return false;
	uint64_t offset = range.addr - region->iova;
	*addr = region->addr + offset;
	return (region->access & access) == access && offset <= region->length && range.length <= region->length - offset;
}

// moved is false for a program that has died, whose hang-up is about to be seen.
static bool moved(struct client *client, ssize_t result, size_t length) {
	if (result == (ssize_t)length) return true;
	if (result >= 0 || errno == EFAULT) violation(client, "memory was unmapped or protected while it was registered");
	else if (errno != ESRCH) err(1, "cannot reach the memory of process %d", client->pid);
	return false;
}

bool dma_read(struct client *client, uint64_t addr, void *into, size_t length) {
	struct iovec here = {into, length}, there = {(void *)addr, length};
	return moved(client, process_vm_readv(client->pid, &here, 1, &there, 1, 0), length);
}

bool dma_write(struct client *client, uint64_t addr, void *from, size_t length) {
	struct iovec here = {from, length}, there = {(void *)addr, length};
	return moved(client, process_vm_writev(client->pid, &here, 1, &there, 1, 0), length);
}
