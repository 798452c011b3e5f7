// Setting scenes up, and what they have in common.

#include "driver.h"

struct end a, b;

static struct { const char *name; void (*play)(void); } scenes[64];
static int scene_count;

void offer(const char *name, void (*play)(void)) {
	scenes[scene_count].name = name;
	scenes[scene_count++].play = play;
}

void expect(long got, long want, const char *what, const char *file, int line) {
	if (got == want) return;
	fprintf(stderr, "%s:%d: %s is %ld, not %ld\n", file, line, what, got, want);
	exit(1);
}

// pause_for_test lets the test inject a fault or read counters.
void pause_for_test(void) {
	EXPECT(write(STDOUT_FILENO, "\n", 1), 1);
	EXPECT(getchar(), '\n');
}

bool has(uint32_t capability) { return a.limits.device_caps & capability; }

struct ibv_qp_init_attr_ex shape(const struct end *end) {
	uint64_t operations = IBV_QP_EX_WITH_SEND;
	if (has(EFADV_DEVICE_ATTR_CAPS_RDMA_READ)) operations |= IBV_QP_EX_WITH_RDMA_READ;
	if (has(CAPS_WRITE)) operations |= IBV_QP_EX_WITH_RDMA_WRITE;
	return (struct ibv_qp_init_attr_ex){
		.send_cq = end->cq, .recv_cq = end->cq, .cap = {DEPTH, DEPTH, 2, 1, 32}, .qp_type = IBV_QPT_DRIVER,
		.comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS, .pd = end->pd, .send_ops_flags = operations,
	};
}

struct ibv_qp *create_qp(const struct end *end, struct ibv_qp_init_attr_ex *attr) {
	struct efadv_qp_init_attr efa = {.driver_qp_type = EFADV_QP_DRIVER_TYPE_SRD};
	return efadv_create_qp_ex(end->context, attr, &efa, sizeof efa);
}

int move(struct ibv_qp *qp, enum ibv_qp_state state, struct ibv_qp_attr attr, int mask) {
	attr.qp_state = state;
	return ibv_modify_qp(qp, &attr, IBV_QP_STATE | mask);
}

void make_ready(struct ibv_qp *qp, uint32_t qkey, int rnr_retry) {
	struct ibv_qp_attr attr = {.port_num = 1, .qkey = qkey, .rnr_retry = rnr_retry};
	EXPECT(move(qp, IBV_QPS_INIT, attr, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY), 0);
	EXPECT(move(qp, IBV_QPS_RTR, attr, 0), 0);
	EXPECT(move(qp, IBV_QPS_RTS, attr, IBV_QP_SQ_PSN | (rnr_retry < 0 ? 0 : IBV_QP_RNR_RETRY)), 0);
}

void replace_qp(struct end *end, uint32_t qkey, int rnr_retry) {
	struct ibv_qp_init_attr_ex attr = shape(end);
	if (end->qp) EXPECT(ibv_destroy_qp(end->qp), 0);
	EXPECT(!(end->qp = create_qp(end, &attr)), false);
	end->ex = ibv_qp_to_qp_ex(end->qp);
	make_ready(end->qp, qkey, rnr_retry);
}

void replace_cq(struct end *end, struct ibv_cq *cq) {
	struct ibv_cq *old = end->cq;
	EXPECT(!(end->cq = cq), false);
	replace_qp(end, QKEY, -1);
	if (old) EXPECT(ibv_destroy_cq(old), 0);
}

struct ibv_ah *handle_to(const struct end *from, const struct end *to) {
	struct ibv_gid_entry entry;
	EXPECT(ibv_query_gid_table(to->context, &entry, 1, 0), 1);
	return ibv_create_ah(from->pd, &(struct ibv_ah_attr){.port_num = 1, .is_global = 1, .grh.dgid = entry.gid});
}

struct ibv_mr *region(struct ibv_pd *pd, void *addr, size_t length, unsigned access) {
	return ibv_reg_mr_iova2(pd, addr, length, (uintptr_t)addr, access);
}

static void open_end(struct end *end, struct ibv_device *device) {
	EXPECT(!(end->context = ibv_open_device(device)), false);
	EXPECT(efadv_query_device(end->context, &end->limits, sizeof end->limits), 0);
	end->pd = ibv_alloc_pd(end->context);
	end->memory = calloc(1, MEMORY);
	unsigned access = IBV_ACCESS_LOCAL_WRITE;
	if (has(EFADV_DEVICE_ATTR_CAPS_RDMA_READ)) access |= IBV_ACCESS_REMOTE_READ;
	if (has(CAPS_WRITE)) access |= IBV_ACCESS_REMOTE_WRITE;
	EXPECT(!(end->mr = region(end->pd, end->memory, MEMORY, access)), false);
	replace_cq(end, ibv_create_cq(end->context, 2 * DEPTH, NULL, NULL, 0));
}

static void aim(struct end *from, const struct end *to) {
	from->ah = handle_to(from, to);
	from->qpn = to->qp->qp_num;
	from->qkey = QKEY;
}

void close_end(struct end *end) {
	EXPECT(ibv_destroy_qp(end->qp), 0);
	EXPECT(ibv_destroy_cq(end->cq), 0);
	EXPECT(ibv_destroy_ah(end->ah), 0);
	EXPECT(ibv_dereg_mr(end->mr), 0);
	EXPECT(ibv_dealloc_pd(end->pd), 0);
	EXPECT(ibv_close_device(end->context), 0);
}

struct ibv_sge span(const struct end *end, size_t offset, uint32_t length) {
	return (struct ibv_sge){(uintptr_t)end->memory + offset, length, end->mr->lkey};
}

int receive(struct end *end, uint64_t id, struct ibv_sge sge) {
	struct ibv_recv_wr wr = {.wr_id = id, .sg_list = &sge, .num_sge = 1}, *bad;
	return ibv_post_recv(end->qp, &wr, &bad);
}

void start(struct end *end, uint64_t id) {
	ibv_wr_start(end->ex);
	end->ex->wr_id = id;
	end->ex->wr_flags = IBV_SEND_SIGNALED;
}

int complete(struct end *end) {
	ibv_wr_set_ud_addr(end->ex, end->ah, end->qpn, end->qkey);
	return ibv_wr_complete(end->ex);
}

int send_from(struct end *end, uint64_t id, struct ibv_sge sge) {
	start(end, id);
	ibv_wr_send(end->ex);
	ibv_wr_set_sge(end->ex, sge.lkey, sge.addr, sge.length);
	return complete(end);
}

int read_into(struct end *end, struct ibv_sge sge, uint32_t rkey, const void *remote) {
	start(end, 0);
	ibv_wr_rdma_read(end->ex, rkey, (uintptr_t)remote);
	ibv_wr_set_sge(end->ex, sge.lkey, sge.addr, sge.length);
	return complete(end);
}

struct ibv_wc await(struct end *end) {
	struct ibv_wc wc;
	int count;
	while (!(count = ibv_poll_cq(end->cq, 1, &wc))) usleep(100);
	EXPECT(count, 1);
	return wc;
}

void await_error(struct end *end, uint32_t vendor_err, enum ibv_wc_status status) {
	struct ibv_wc wc = await(end);
	EXPECT(wc.vendor_err, vendor_err);
	EXPECT(wc.status, status);
}

// exchange shows that a still reaches b, and that nothing else was pending.
void exchange(void) {
	EXPECT(receive(&b, 98, span(&b, 0, 8)), 0);
	EXPECT(send_from(&a, 99, span(&a, 0, 8)), 0);
	struct ibv_wc sent = await(&a);
	EXPECT(sent.wr_id, 99);
	EXPECT(sent.status, IBV_WC_SUCCESS);
	EXPECT(await(&b).wr_id, 98);
}

int main(int argc, char **argv) {
	alarm(60);
	int count;
	struct ibv_device **list = ibv_get_device_list(&count);
	EXPECT(argc == 2 && count >= 2, true);
	open_end(&a, list[0]);
	open_end(&b, list[1]);
	ibv_free_device_list(list);
	aim(&a, &b);
	aim(&b, &a);
	for (int i = 0; i < scene_count; i++) {
		if (strcmp(scenes[i].name, argv[1])) continue;
		scenes[i].play();
		return 0;
	}
	fprintf(stderr, "there is no scene %s\n", argv[1]);
	return 2;
}
