// Scenes in which the test acts, and those that must abort.

#include <sys/mman.h>

#include "driver.h"

// outcomes prints what becomes of one send after each pause, until its input ends.
SCENE(outcomes) {
	while (write(STDOUT_FILENO, "\n", 1) == 1 && getchar() == '\n') {
		EXPECT(receive(&b, 0, span(&b, 0, 8)) || send_from(&a, 0, span(&a, 0, 8)), 0);
		struct ibv_wc wc = await(&a);
		fprintf(stderr, "%u/%d ", wc.vendor_err, wc.status);
	}
}

// The device reads a buffer only after the post has returned.
SCENE(late_touch) {
	EXPECT(move(a.qp, IBV_QPS_SQD, (struct ibv_qp_attr){0}, 0), 0);
	EXPECT(receive(&b, 0, span(&b, 0, 1)) || send_from(&a, 0, span(&a, 0, 1)), 0);
	a.memory[0] = 'r';
	EXPECT(move(a.qp, IBV_QPS_RTS, (struct ibv_qp_attr){0}, 0), 0);
	await(&b);
	EXPECT(b.memory[0], 'r');
}

SCENE(removal) {
	struct ibv_async_event event;
	pause_for_test();
	EXPECT(ibv_get_async_event(a.context, &event), 0);
	EXPECT(event.event_type, IBV_EVENT_DEVICE_FATAL);
	ibv_ack_async_event(&event);
	EXPECT(ibv_get_async_event(a.context, &event) ? errno : 0, EIO);
	REFUSED(ibv_alloc_pd(a.context), EIO);
	close_end(&a);
}

// victim is stopped and then killed, while witness, which starts second, looks on.
SCENE(victim) {
	memcpy(b.memory + 64, "served", 7);
	EXPECT(receive(&b, 0, span(&b, 0, 8)), 0);
	fprintf(stderr, "%u %u %p", b.qp->qp_num, b.mr->rkey, b.memory + 64);
	pause_for_test();
}

SCENE(witness) {
	uint32_t rkey;
	void *remote;
	EXPECT(sscanf(getenv("VICTIM"), "%u %u %p", &a.qpn, &rkey, &remote), 3);
	replace_qp(&a, QKEY, 1);
	EXPECT(read_into(&a, span(&a, 0, 7), rkey, remote), 0);
	await_error(&a, 0, IBV_WC_SUCCESS);
	EXPECT(strcmp((char *)a.memory, "served"), 0);
	for (int status = 0; status <= 10; status += 10) {
		EXPECT(send_from(&a, 0, span(&a, 0, 8)), 0);
		EXPECT(await(&a).vendor_err, status);
	}
	pause_for_test();
	EXPECT(send_from(&a, 0, span(&a, 0, 8)), 0);
	EXPECT(await(&a).vendor_err, 9);
	replace_qp(&b, QKEY, -1);
	EXPECT(b.qp->qp_num, a.qpn);
}

// A send or a write that is on the wire outlives its queue pair.
SCENE(orphan) {
	pause_for_test();
	EXPECT(receive(&b, 0, span(&b, 0, 8)) || send_from(&a, 0, span(&a, 0, 8)), 0);
	a.memory[0] = 'w';
	start(&a, 0);
	ibv_wr_rdma_write(a.ex, b.mr->rkey, (uintptr_t)b.memory + 8);
	ibv_wr_set_sge(a.ex, a.mr->lkey, (uintptr_t)a.memory, 1);
	EXPECT(complete(&a), 0);
	pause_for_test();
	replace_qp(&a, QKEY, -1);
	EXPECT(await(&b).byte_len, 8);
	while (*(volatile uint8_t *)&b.memory[8] != 'w') usleep(100);
}

static void send_and_wait(void) {
	send_from(&a, 0, span(&a, 0, 8));
	pause();
}

SCENE(wrong_qkey) {
	a.qkey++;
	send_and_wait();
}

SCENE(privileged_qkey) { replace_qp(&a, 0x80000001, -1); }

SCENE(no_address) {
	start(&a, 0);
	ibv_wr_send(a.ex);
	ibv_wr_complete(a.ex);
}

SCENE(overrun) {
	replace_cq(&b, ibv_create_cq(b.context, 1, NULL, NULL, 0));
	EXPECT(receive(&b, 0, span(&b, 0, 8)) || receive(&b, 0, span(&b, 0, 8)) || send_from(&a, 0, span(&a, 0, 8)), 0);
	send_and_wait();
}

// With no receive posted, these sends stay in flight.
SCENE(handle_in_use) {
	send_from(&a, 0, span(&a, 0, 8));
	ibv_destroy_ah(a.ah);
}

SCENE(region_in_use_by_send) {
	send_from(&a, 0, span(&a, 0, 8));
	ibv_dereg_mr(a.mr);
}

SCENE(region_in_use_by_receive) {
	receive(&b, 0, span(&b, 0, 8));
	ibv_dereg_mr(b.mr);
}

SCENE(region_unmapped) {
	a.memory = mmap(NULL, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	a.mr = region(a.pd, a.memory, 4096, 0);
	munmap(a.memory, 4096);
	send_and_wait();
}

SCENE(unacknowledged) {
	struct ibv_comp_channel *channel = ibv_create_comp_channel(a.context);
	replace_cq(&a, ibv_create_cq(a.context, DEPTH, NULL, channel, 0));
	ibv_req_notify_cq(a.cq, 0);
	exchange();
	ibv_get_cq_event(channel, &(struct ibv_cq *){0}, &(void *){0});
	close_end(&a);
}

SCENE(leak) { ibv_close_device(a.context); }
