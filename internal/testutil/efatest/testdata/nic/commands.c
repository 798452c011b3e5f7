// The kernel's side: commands from programs, and cleaning up after one that has gone.

#include <errno.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "nic.h"

static int open_device(struct client *client, struct device *device, const int *fds) {
	client->device = device;
	client->events = dup(fds[0]);
	LIST_INSERT_HEAD(&device->clients, client, link);
	return 0;
}

static bool destroys(enum call call) {
	return call == DEREGISTER || call == DESTROY_AH || call == DESTROY_CQ || call == DESTROY_QP;
}

static int refusal(struct device *device, enum call call) {
	if (device->removed && !destroys(call)) return EIO;
	int error = device->refusals[call].error, *skip = &device->refusals[call].skip;
	if (!error) return 0;
	if (*skip > 0) return --*skip, 0;
	if (*skip == 0) device->refusals[call].error = 0;
	device->count.Refused++;
	return error;
}

static int execute(struct client *client, const struct command *command, const int *fds, struct reply *reply) {
	if (command->call == LIST) return list_instance(command->object, reply);
	struct device *device = command->call == OPEN ? table_get(&devices, command->object) : client->device;
	int error = refusal(device, command->call);
	if (error) return error;

	switch (command->call) {
	case OPEN: return open_device(client, device, fds);
	case QUERY_DEVICE: return reply->part = device->part, 0;
	case REGISTER: return add_region(client, command, reply);
	case DEREGISTER: return remove_region(client, command->object);
	case CREATE_AH: return add_handle(client, command, reply);
	case DESTROY_AH: return remove_handle(client, command->object);
	case CREATE_CQ: return add_cq(client, command, fds, reply);
	case DESTROY_CQ: return remove_cq(find_cq(client, command->object));
	case CREATE_QP: return add_qp(client, command, fds, reply);
	case MODIFY_QP: return change_qp(find_qp(client, command->object), command);
	case DESTROY_QP: return remove_qp(find_qp(client, command->object));
	default: return 0; // the library does the rest, and asks only whether it may
	}
}

// serve_client serves one command, and returns false if the program has gone.
bool serve_client(struct client *client) {
	struct command command;
	int fds[MAX_PASSED_FDS] = {-1, -1};
	_Alignas(struct cmsghdr) char rights[CMSG_SPACE(sizeof fds)];
	struct iovec body = {&command, sizeof command};
	struct msghdr message = {.msg_iov = &body, .msg_iovlen = 1, .msg_control = rights, .msg_controllen = sizeof rights};
	ssize_t size = recvmsg(client->socket, &message, 0);
	if (size <= 0) return size < 0 && errno == EAGAIN;
	struct cmsghdr *passed = CMSG_FIRSTHDR(&message);
	if (passed) memcpy(fds, CMSG_DATA(passed), passed->cmsg_len - CMSG_LEN(0));

	// Whatever was posted before a command is in flight when it runs.
	struct qp *qp;
	LIST_FOREACH(qp, &client->qps, link) take_sends(qp);
	if (command.call == POST_SEND) {
		client->device->count.Doorbells++;
		return true;
	}
	struct reply reply = {.profile = settings.profile};
	reply.error = execute(client, &command, fds, &reply);
	for (int i = 0; i < MAX_PASSED_FDS && fds[i] >= 0; i++) close(fds[i]);
	return send(client->socket, &reply, sizeof reply, 0) > 0;
}

void drop_client(struct client *client) {
	if (client->device) {
		while (!LIST_EMPTY(&client->qps)) remove_qp(LIST_FIRST(&client->qps));
		while (!LIST_EMPTY(&client->cqs)) remove_cq(LIST_FIRST(&client->cqs));
		drop_regions(client);
		drop_handles(client);
		LIST_REMOVE(client, link);
	}
	close(client->events);
	close(client->socket);
	free(client);
}

// remove_device is a hot unplug: one last event, and then no completion ever again.
void remove_device(struct device *device) {
	const enum ibv_event_type event = IBV_EVENT_DEVICE_FATAL;
	const uint64_t cookie = DEVICE_REMOVED;
	struct client *client;
	struct qp *qp;
	struct cq *cq;
	device->removed = true;
	LIST_FOREACH(client, &device->clients, link) {
		LIST_FOREACH(qp, &client->qps, link) halt(qp);
		notify(client->events, &event, sizeof event);
		LIST_FOREACH(cq, &client->cqs, link) notify(cq->channel, &cookie, sizeof cookie);
		close(client->events);
		client->events = -1;
	}
}
