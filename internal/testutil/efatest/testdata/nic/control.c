// The test's side: a line of input injects a fault or asks a question, and a line of
// JSON answers it.

#include <err.h>
#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>

#include "nic.h"

struct instance {
	uint32_t first_device, count;
};

struct table devices;
static struct table instances;

static void add_instance(uint32_t count) {
	struct instance *instance = allocate(sizeof *instance);
	*instance = (struct instance){devices.size, count};
	while (count--) {
		struct device *device = allocate(sizeof *device);
		device->index = table_add(&devices, device);
		device->part = FIRST_PART + !!(settings.profile.capabilities & CAN_READ) + !!(settings.profile.capabilities & CAN_WRITE);
	}
	table_add(&instances, instance);
}

int list_instance(uint32_t index, struct reply *reply) {
	struct instance *instance = table_get(&instances, index);
	if (!instance) return ENOSYS;
	reply->first_device = instance->first_device;
	for (uint32_t i = 0; i < instance->count; i++) {
		struct device *device = table_get(&devices, instance->first_device + i);
		reply->present |= (uint32_t)!device->removed << i;
	}
	return 0;
}

static void print_counters(const struct device *device) {
#define X(name) printf("\"" #name "\":%" PRIu64 ",", device->count.name);
	COUNTERS(X)
	printf("\"Errors\":[");
	for (int i = 0; i < STATUSES; i++) printf("%" PRIu64 "%c", device->count.Errors[i], i + 1 < STATUSES ? ',' : ']');
}

static void refuse(struct device *device, enum call call, int skip, int error) {
	if (call != POST_SEND) {
		device->refusals[call].skip = skip;
		device->refusals[call].error = error;
		return;
	}
	struct client *client;
	struct qp *qp;
	LIST_FOREACH(client, &device->clients, link) LIST_FOREACH(qp, &client->qps, link) qp->rings->refusal = error;
}

static void fault_queue_pairs(struct device *device) {
	struct client *client;
	struct qp *qp;
	LIST_FOREACH(client, &device->clients, link) LIST_FOREACH(qp, &client->qps, link) halt(qp);
}

static void order(const char *verb, struct device *device, int64_t a, int64_t b, int64_t c) {
	if (!device) errx(1, "%s: no such device", verb);
	else if (!strcmp(verb, "cut")) device->cut = a;
	else if (!strcmp(verb, "block")) device->blocked = a;
	else if (!strcmp(verb, "part")) device->part = a;
	else if (!strcmp(verb, "delay")) device->delay = a;
	else if (!strcmp(verb, "throttle")) device->rate = a;
	else if (!strcmp(verb, "fail")) device->failure.status = a, device->failure.count = b;
	else if (!strcmp(verb, "garble")) device->garbling.offset = a, device->garbling.count = b;
	else if (!strcmp(verb, "refuse")) refuse(device, a, b, c);
	else if (!strcmp(verb, "halt")) fault_queue_pairs(device);
	else if (!strcmp(verb, "remove")) remove_device(device);
	else if (!strcmp(verb, "count")) print_counters(device);
	else errx(1, "unknown order %s", verb);
}

// serve_control relies on the test to wait for each answer, so that no second line
// hides in stdio's buffer.
bool serve_control(void) {
	char line[128], verb[16] = "";
	int64_t subject = 0, a = 0, b = 0, c = 0;
	if (!fgets(line, sizeof line, stdin)) return false;
	sscanf(line, "%15s %" SCNd64 " %" SCNd64 " %" SCNd64 " %" SCNd64, verb, &subject, &a, &b, &c);
	printf("{");
	if (!strcmp(verb, "add")) add_instance(subject);
	else order(verb, table_get(&devices, subject), a, b, c);
	printf("}\n");
	return fflush(stdout) == 0;
}

// violation records a broken rule for the test, and ends the program that broke it.
void violation(struct client *client, const char *format, ...) {
	char text[256];
	va_list args;
	va_start(args, format);
	vsnprintf(text, sizeof text, format, args);
	va_end(args);
	FILE *record = fopen("violations", "a");
	if (!record) err(1, "violations");
	fprintf(record, "%s\n", text);
	fclose(record);
	fprintf(stderr, "efatest: process %d: %s\n", client->pid, text);
	kill(client->pid, SIGABRT);
}
