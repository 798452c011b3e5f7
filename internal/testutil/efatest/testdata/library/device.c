// Finding, opening and describing devices.

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "library.h"

enum { AMAZON = 0x1d0f, LINK_UP = 5, WIDTH_4X = 2, SPEED_EDR = 32 };

// As in rdma-core, a device outlives the list that named it.
static struct device *intern(const char *socket, uint32_t index, int position) {
	static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
	static struct device *known;
	pthread_mutex_lock(&mutex);
	struct device *device = known;
	while (device && (device->index != index || strcmp(device->socket, socket))) device = device->next;
	if (!device) {
		device = malloc(sizeof *device);
		*device = (struct device){
			.ibv = {.node_type = IBV_NODE_UNSPECIFIED, .transport_type = IBV_TRANSPORT_UNSPECIFIED},
			.next = known, .index = index,
		};
		strcpy(device->socket, socket);
		snprintf(device->ibv.name, sizeof device->ibv.name, "efa_%d", position);
		snprintf(device->ibv.dev_name, sizeof device->ibv.dev_name, "uverbs%d", position);
		known = device;
	}
	pthread_mutex_unlock(&mutex);
	return device;
}

struct ibv_device **ibv_get_device_list(int *count) {
	const char *network = getenv("EFATEST_NETWORK"), *instance = getenv("EFATEST_INSTANCE");
	char path[sizeof((struct device *)0)->socket];
	struct reply reply;
	if (count) *count = 0;
	if (!network || !instance) return refuse(ENOSYS);
	snprintf(path, sizeof path, "%s/socket", network);
	int socket = dial(path);
	if (socket < 0) return NULL;
	int error = exchange(socket, (struct command){.call = LIST, .object = atoi(instance)}, &reply, -1, -1), found = 0;
	close(socket);
	if (error) return refuse(error);

	struct ibv_device **list = calloc(MAX_DEVICES + 1, sizeof *list);
	for (int i = 0; i < MAX_DEVICES; i++)
		if (reply.present >> i & 1) list[found++] = &intern(path, reply.first_device + i, i)->ibv;
	if (count) *count = found;
	return list;
}

void ibv_free_device_list(struct ibv_device **list) { free(list); }

const char *ibv_get_device_name(struct ibv_device *device) { return device->name; }

static int query_port(struct ibv_context *context, uint8_t number, struct ibv_port_attr *attr, size_t size) {
	int error = number == 1 ? call(context, (struct command){.call = QUERY_PORT}, NULL) : EINVAL;
	if (error) return error;
	struct ibv_port_attr port = {
		.state = IBV_PORT_ACTIVE, .phys_state = LINK_UP, .link_layer = IBV_LINK_LAYER_UNSPECIFIED,
		.max_mtu = IBV_MTU_4096, .active_mtu = IBV_MTU_4096, .max_msg_sz = MAX_MESSAGE,
		.gid_tbl_len = 1, .pkey_tbl_len = 1, .lmc = 1, .max_vl_num = 1, .active_width = WIDTH_4X, .active_speed = SPEED_EDR,
	};
	memcpy(attr, &port, size < sizeof port ? size : sizeof port);
	return 0;
}

int ibv_query_port(struct ibv_context *context, uint8_t number, struct _compat_ibv_port_attr *attr) {
	return query_port(context, number, (struct ibv_port_attr *)attr, offsetof(struct ibv_port_attr, port_cap_flags2));
}

struct ibv_context *ibv_open_device(struct ibv_device *ibv) {
	struct device *device = (struct device *)ibv;
	struct reply reply;
	int events[2];
	if (pipe2(events, O_CLOEXEC)) return NULL;
	int socket = dial(device->socket);
	int error = socket < 0 ? errno : exchange(socket, (struct command){.call = OPEN, .object = device->index}, &reply, events[1], -1);
	close(events[1]);
	if (error) {
		close(events[0]);
		close(socket);
		return refuse(error);
	}
	struct context *context = malloc(sizeof *context);
	*context = (struct context){
		.profile = reply.profile,
		.socket = socket,
		.verbs = {.sz = sizeof context->verbs, .query_port = query_port},
	};
	context->verbs.context = (struct ibv_context){
		.device = ibv, .cmd_fd = socket, .async_fd = events[0], .num_comp_vectors = 1, .abi_compat = __VERBS_ABI_IS_EXTENDED,
		.ops = {.poll_cq = poll_cq, .req_notify_cq = arm_cq, .post_recv = post_recv},
	};
	init_lock(&context->calling);
	init_lock(&context->listing);
	return &context->verbs.context;
}

int ibv_close_device(struct ibv_context *ibv) {
	struct context *context = context_of(ibv);
	if (context->objects) violation("a device was closed with objects left");
	if (context->unacknowledged) violation("a device was closed with an event unacknowledged");
	close(ibv->async_fd);
	close(context->socket);
	free(context);
	return 0;
}

int ibv_query_device(struct ibv_context *context, struct ibv_device_attr *attr) {
	struct reply reply = {0};
	int error = call(context, (struct command){.call = QUERY_DEVICE}, &reply);
	*attr = (struct ibv_device_attr){
		.fw_ver = "0.0.0.0", .vendor_id = AMAZON, .vendor_part_id = reply.part,
		.max_mr_size = MAX_REGION_SIZE, .page_size_cap = 0xfffff000, .max_mr = MAX_REGIONS, .max_pd = MAX_QPS,
		.max_qp = MAX_QPS, .max_qp_wr = MAX_SEND_DEPTH, .max_sge = MAX_SEND_SGE, .max_sge_rd = 1,
		.max_cq = 2 * MAX_QPS, .max_cqe = MAX_CQ_DEPTH, .max_ah = NO_HANDLE, .max_pkeys = 1, .phys_port_cnt = 1,
	};
	return error;
}

ssize_t _ibv_query_gid_table(struct ibv_context *context, struct ibv_gid_entry *entries, size_t room, uint32_t flags, size_t size) {
	if (!room || flags || size < sizeof *entries) return -EINVAL;
	*entries = (struct ibv_gid_entry){.port_num = 1, .gid_type = IBV_GID_TYPE_IB};
	gid_of(((struct device *)context->device)->index, entries->gid.raw);
	int error = call(context, (struct command){.call = QUERY_GID}, NULL);
	return error ? -error : 1;
}
