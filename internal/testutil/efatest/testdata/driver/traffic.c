// Posting, and what completes.

#include "driver.h"

static int post_classic(enum ibv_wr_opcode opcode, unsigned flags, int ranges, uint32_t length) {
	struct ibv_sge list[3] = {span(&a, 0, length), span(&a, 0, length), span(&a, 0, length)};
	struct ibv_send_wr wr = {.sg_list = list, .num_sge = ranges, .opcode = opcode, .send_flags = flags, .wr.ud = {a.ah, a.qpn, a.qkey}}, *bad;
	return ibv_post_send(a.qp, &wr, &bad);
}

SCENE(sending) {
	EXPECT(post_classic(IBV_WR_SEND, 0, 1, 8), EINVAL);
	EXPECT(post_classic(IBV_WR_SEND, IBV_SEND_SIGNALED | IBV_SEND_FENCE, 1, 8), EINVAL);
	EXPECT(post_classic(IBV_WR_SEND, IBV_SEND_SIGNALED, 3, 8), EINVAL);
	EXPECT(post_classic(IBV_WR_SEND, IBV_SEND_SIGNALED | IBV_SEND_INLINE, 3, 11), EINVAL);
	EXPECT(post_classic(IBV_WR_RDMA_READ, IBV_SEND_SIGNALED, 1, 8), EINVAL);
	if (has(EFADV_DEVICE_ATTR_CAPS_RDMA_READ)) {
		start(&a, 1);
		ibv_wr_rdma_read(a.ex, b.mr->rkey, (uintptr_t)b.memory);
		ibv_wr_set_inline_data(a.ex, a.memory, 8);
		EXPECT(complete(&a), EINVAL);
	}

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
	ibv_wr_set_inline_data(a.ex, "inline", 7);
	EXPECT(complete(&a), 0);
	EXPECT(await(&a).wr_id, 2);
	EXPECT(await(&b).byte_len, 7);
	EXPECT(strcmp((char *)b.memory, "inline"), 0);

	for (int i = 0; i < DEPTH; i++) EXPECT(receive(&b, 0, span(&b, 0, 16)) || post_classic(IBV_WR_SEND, IBV_SEND_SIGNALED, 2, 8), 0);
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
	EXPECT(receive(&b, 5, span(&b, 0, 0)), 0);
	start(&a, 0);
	ibv_wr_rdma_write_imm(a.ex, b.mr->rkey, (uintptr_t)b.memory, 42);
	ibv_wr_set_sge(a.ex, a.mr->lkey, (uintptr_t)a.memory, MEMORY);
	EXPECT(complete(&a), 0);
	EXPECT(await(&a).opcode, IBV_WC_RDMA_WRITE);
	wc = await(&b);
	EXPECT(wc.wr_id == 5 && wc.opcode == IBV_WC_RECV_RDMA_WITH_IMM && wc.imm_data == 42 && wc.byte_len == MEMORY, true);
	EXPECT(memcmp(a.memory, b.memory, MEMORY), 0);
}

SCENE(senders) {
	struct ibv_cq_init_attr_ex attr = {.cqe = DEPTH, .wc_flags = IBV_WC_EX_WITH_SLID | IBV_WC_EX_WITH_SRC_QP};
	struct efadv_cq_init_attr efa = {.wc_flags = EFADV_WC_EX_WITH_SGID};
	struct ibv_cq_ex *cq = efadv_create_cq(b.context, &attr, &efa, sizeof efa);
	replace_cq(&b, ibv_cq_ex_to_cq(cq));
	EXPECT(cq->read_byte_len, NULL);
	struct efadv_ah_attr handle;
	union ibv_gid got;
	struct ibv_gid_entry want;
	EXPECT(efadv_query_ah(b.ah, &handle, sizeof handle) || ibv_query_gid_table(a.context, &want, 1, 0) != 1, 0);
	for (int known = 1; known >= 0; known--) {
		if (!known) EXPECT(ibv_destroy_ah(b.ah), 0);
		EXPECT(receive(&b, 0, span(&b, 0, 8)) || send_from(&a, 0, span(&a, 0, 8)), 0);
		while (ibv_start_poll(cq, &(struct ibv_poll_cq_attr){0}) == ENOENT) usleep(100);
		EXPECT(ibv_wc_read_src_qp(cq), a.qp->qp_num);
		EXPECT(ibv_wc_read_slid(cq), known ? handle.ahn : 0xffff);
		EXPECT(efadv_wc_read_sgid(efadv_cq_from_ibv_cq_ex(cq), &got), known ? -ENOENT : 0);
		EXPECT(ibv_next_poll(cq), ENOENT);
		ibv_end_poll(cq);
	}
	EXPECT(memcmp(&got, &want.gid, sizeof got), 0);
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
