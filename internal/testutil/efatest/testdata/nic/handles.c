// Address handles.

#include <errno.h>
#include <stdlib.h>

#include "nic.h"

static struct device *device_at(const uint8_t gid[16]) {
	uint32_t index = gid[13] << 16 | gid[14] << 8 | gid[15];
	uint8_t expected[16];
	gid_of(index, expected);
	return memcmp(gid, expected, sizeof expected) ? NULL : table_get(&devices, index);
}

static uint16_t find(const struct client *client, uint32_t domain, const struct device *target) {
	for (uint32_t i = 0; i < client->handles.size; i++) {
		const struct handle *handle = client->handles.slots[i];
		if (handle && handle->target == target && handle->domain == domain) return i;
	}
	return NO_HANDLE;
}

uint16_t handle_for(const struct qp *qp, const struct device *target) { return find(qp->owner, qp->domain, target); }

int add_handle(struct client *client, const struct command *command, struct reply *reply) {
	struct device *target = device_at(command->gid);
	if (!target) return EINVAL;
	if ((reply->object = find(client, command->domain, target)) == NO_HANDLE) {
		struct handle *handle = allocate(sizeof *handle);
		*handle = (struct handle){.domain = command->domain, .target = target};
		reply->object = table_add(&client->handles, handle);
	}
	((struct handle *)client->handles.slots[reply->object])->references++;
	client->device->count.Handles++;
	return 0;
}

static bool in_use(struct client *client, uint32_t number) {
	struct qp *qp;
	struct work *work;
	LIST_FOREACH(qp, &client->qps, link) TAILQ_FOREACH(work, &qp->works, link)
		if (!work->result.received && work->request.handle == number) return true;
	return false;
}

int remove_handle(struct client *client, uint32_t number) {
	struct handle *handle = client->handles.slots[number];
	client->device->count.Handles--;
	if (--handle->references > 0) return 0;
	if (in_use(client, number)) violation(client, "an address handle was destroyed while posted work uses it");
	client->handles.slots[number] = NULL;
	free(handle);
	return 0;
}

void drop_handles(struct client *client) {
	for (uint32_t i = 0; i < client->handles.size; i++)
		while (client->handles.slots[i]) remove_handle(client, i);
	free(client->handles.slots);
}
