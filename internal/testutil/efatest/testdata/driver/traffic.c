// Posting, and what completes.

#include "driver.h"

static int send_with_flags(unsigned flags) {
	start(&a, 0);
	a.ex->wr_flags = flags;
	ibv_wr_send(a.ex);
	return complete(&a);
}

SCENE(sending) {
	EXPECT(send_with_flags(0), EINVAL);
	EXPECT(send_with_flags(IBV_SEND_SIGNALED | IBV_SEND_FENCE), EINVAL);

	// The second request is unsignalled, and takes the first with it.
	start(&a, 1);
	ibv_wr_send(a.ex);
	ibv_wr_set_ud_addr(a.ex, a.ah, a.qpn, a.qkey);
	a.ex->wr_flags = 0;
	ibv_wr_send(a.ex);
	a.ex->wr_flags = IBV_SEND_SIGNALED;
	EXPECT(complete(&a), EINVAL);
	exchange();

	EXPECT(receive(&b, 0, span(&b, 0, 32)), 0);
	start(&a, 2);
	ibv_wr_send(a.ex);
	a.ex->wr_id = 3;
	ibv_wr_set_sge(a.ex, a.mr->lkey, (uintptr_t)memcpy(a.memory, "sample", 7), 7);
	EXPECT(complete(&a), 0);
	EXPECT(await(&a).wr_id, 2);
	EXPECT(await(&b).byte_len, 7);
	EXPECT(strcmp((char *)b.memory, "sample"), 0);

	for (int i = 0; i < DEPTH; i++) EXPECT(receive(&b, 0, span(&b, 0, 16)) || send_from(&a, 0, span(&a, 0, 16)), 0);
	for (int i = 0; i < DEPTH; i++) EXPECT(await(&b).byte_len, 16);
	EXPECT(send_from(&a, 0, span(&a, 0, 8)), ENOMEM);
	await(&a);
	EXPECT(send_from(&a, 0, span(&a, 0, 8)), 0);

	EXPECT(move(b.qp, IBV_QPS_ERR, (struct ibv_qp_attr){0}, 0), 0);
	EXPECT(send_from(&b, 0, span(&b, 0, 8)), EINVAL);
}

SCENE(receiving) {
	struct ibv_sge two[2] = {span(&b, 0, 8), span(&b, 8, 8)};
	struct ibv_recv_wr wr = {.sg_list = two, .num_sge = 2}, *bad;
	EXPECT(ibv_post_recv(b.qp, &wr, &bad), EINVAL);
	EXPECT(bad, &wr);
	for (int i = 0; i < DEPTH; i++) EXPECT(receive(&b, i, span(&b, 0, MESSAGE)), 0);
	EXPECT(receive(&b, 0, two[0]), ENOMEM);

	memset(a.memory, 'x', MESSAGE);
	EXPECT(send_from(&a, 0, span(&a, 0, MESSAGE)), 0);
	EXPECT(await(&b).byte_len, MESSAGE);
	EXPECT(memcmp(a.memory, b.memory, MEMORY), 0);

	EXPECT(move(b.qp, IBV_QPS_ERR, (struct ibv_qp_attr){0}, 0), 0);
	for (int i = 1; i < DEPTH; i++) await_error(&b, 1, IBV_WC_WR_FLUSH_ERR);
	EXPECT(receive(&b, 0, two[0]), EINVAL);
	EXPECT(move(b.qp, IBV_QPS_RESET, (struct ibv_qp_attr){0}, 0), 0);
	EXPECT(receive(&b, 0, two[0]), EINVAL);
}

static uint32_t send_to_long_receive(void) {
	EXPECT(receive(&b, 0, span(&b, 0, 65536)), 0);
	EXPECT(send_from(&a, 0, span(&a, 0, 8)), 0);
	return await(&a).vendor_err;
}

SCENE(long_receive_wraps) { EXPECT(send_to_long_receive(), 11); }

SCENE(long_receive_is_clamped) { EXPECT(send_to_long_receive(), 0); }

static void fails(int posted, uint32_t vendor_err, enum ibv_wc_status status) {
	EXPECT(posted, 0);
	await_error(&a, vendor_err, status);
}

SCENE(errors) {
	replace_qp(&a, QKEY, 2);
	struct ibv_sge small = span(&a, 0, 8);
	fails(send_from(&a, 0, span(&a, 0, MESSAGE + 1)), 6, IBV_WC_LOC_LEN_ERR);
	fails(send_from(&a, 0, span(&a, MEMORY - 1, 2)), 5, IBV_WC_LOC_PROT_ERR);
	fails(send_from(&a, 0, (struct ibv_sge){small.addr, 8, small.lkey + 1}), 5, IBV_WC_LOC_PROT_ERR);
	fails(send_from(&a, 0, small), 10, IBV_WC_RNR_RETRY_EXC_ERR);
	fails(receive(&b, 0, span(&b, 0, 7)) || send_from(&a, 0, small), 11, IBV_WC_REM_INV_REQ_ERR);
	await_error(&b, 6, IBV_WC_LOC_LEN_ERR);
	a.qpn++;
	fails(send_from(&a, 0, small), 9, IBV_WC_REM_INV_RD_REQ_ERR);
	a.qpn--;

	struct ibv_mr *closed = region(b.pd, b.memory, 8, IBV_ACCESS_LOCAL_WRITE), *fixed = region(a.pd, a.memory, 8, 0);
	fails(read_into(&a, small, closed->rkey, b.memory), 7, IBV_WC_REM_ACCESS_ERR);
	fails(read_into(&a, small, b.mr->rkey + 9, b.memory), 7, IBV_WC_REM_ACCESS_ERR);
	fails(read_into(&a, small, b.mr->rkey, b.memory + MEMORY - 7), 7, IBV_WC_REM_ACCESS_ERR);
	fails(read_into(&a, (struct ibv_sge){small.addr, 8, fixed->lkey}, b.mr->rkey, b.memory), 5, IBV_WC_LOC_PROT_ERR);
	fails(read_into(&a, span(&a, 0, a.limits.max_rdma_size + 1), b.mr->rkey, b.memory), 6, IBV_WC_LOC_LEN_ERR);
	EXPECT(ibv_destroy_ah(b.ah), 0);
	fails(read_into(&a, small, b.mr->rkey, b.memory), 14, IBV_WC_REM_OP_ERR);
	exchange();
}

SCENE(old_statuses) {
	fails(read_into(&a, span(&a, 0, 8), b.mr->rkey + 9, b.memory), 7, IBV_WC_GENERAL_ERR);
	EXPECT(ibv_destroy_ah(b.ah), 0);
	fails(read_into(&a, span(&a, 0, 8), b.mr->rkey, b.memory), 14, IBV_WC_GENERAL_ERR);
}

SCENE(rdma) {
	for (int i = 0; i < MEMORY; i++) b.memory[i] = i % 251;
	struct ibv_mr *moved = ibv_reg_mr_iova2(b.pd, b.memory, MEMORY, (uintptr_t)b.memory + (1L << 40), IBV_ACCESS_REMOTE_READ);
	EXPECT(read_into(&a, span(&a, 0, MEMORY - 1), moved->rkey, b.memory + (1L << 40)), 0);
	struct ibv_wc wc = await(&a);
	EXPECT(wc.status, IBV_WC_SUCCESS);
	EXPECT(wc.opcode, IBV_WC_SEND);
	EXPECT(wc.byte_len > MEMORY, true);
	EXPECT(memcmp(a.memory, b.memory, MEMORY - 1) == 0 && a.memory[MEMORY - 1] == 0, true);

	memset(a.memory, 'w', MEMORY);
	start(&a, 0);
	ibv_wr_rdma_write(a.ex, b.mr->rkey, (uintptr_t)b.memory);
	ibv_wr_set_sge(a.ex, a.mr->lkey, (uintptr_t)a.memory, MEMORY);
	EXPECT(complete(&a), 0);
	EXPECT(await(&a).opcode, IBV_WC_RDMA_WRITE);
	EXPECT(memcmp(a.memory, b.memory, MEMORY), 0);
}

SCENE(poison_and_leftovers) {
	EXPECT(send_from(&a, 0, span(&a, 0, MESSAGE + 1)), 0);
	struct ibv_wc wc = await(&a);
	EXPECT(wc.qp_num == a.qp->qp_num && wc.opcode != IBV_WC_SEND && wc.byte_len > MEMORY, true);

	uint32_t number = a.qp->qp_num;
	EXPECT(send_from(&a, 0, span(&a, 0, MESSAGE + 1)), 0);
	replace_qp(&a, QKEY, -1);
	EXPECT(a.qp->qp_num, number);
	EXPECT(ibv_poll_cq(a.cq, 1, &wc), -EINVAL);
	exchange();
}

// disorder says whether messages arrived, and their sends completed, out of order.
SCENE(disorder) {
	bool arrivals = false, completions = false;
	int copies[DEPTH] = {0};
	for (int i = 0; i < DEPTH; i++) EXPECT(receive(&b, i, span(&b, i, 1)), 0);
	start(&a, 0);
	for (int i = 0; i < DEPTH; i++) {
		a.ex->wr_id = a.memory[i] = i;
		ibv_wr_send(a.ex);
		ibv_wr_set_sge(a.ex, a.mr->lkey, (uintptr_t)a.memory + i, 1);
		ibv_wr_set_ud_addr(a.ex, a.ah, a.qpn, a.qkey);
	}
	EXPECT(ibv_wr_complete(a.ex), 0);
	for (uint64_t i = 0; i < DEPTH; i++) {
		uint64_t buffer = await(&b).wr_id;
		EXPECT(copies[b.memory[buffer]]++, 0);
		arrivals |= b.memory[buffer] != buffer;
		completions |= await(&a).wr_id != i;
	}
	exchange();
	fprintf(stderr, "arrivals %d completions %d", arrivals, completions);
}
