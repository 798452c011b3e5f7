// The entry points of libibverbs and libefa, found at run time. Calling one by its own name,
// or through an inline function of verbs.h that does, would make the program need
// the library to start. The data path's inline functions are safe: they only jump
// through tables in the objects.

#include <errno.h>
#include <infiniband/efadv.h>
#include <infiniband/verbs.h>

// Most of these also exist at version 1.0, with other struct layouts.
#define WEFT_CLASSIC_CALLS(X) \
	X(get_device_list, "1.1") X(free_device_list, "1.1") X(get_device_name, "1.1") \
	X(open_device, "1.1") X(close_device, "1.1") X(query_device, "1.1") \
	X(get_async_event, "1.1") X(ack_async_event, "1.1") \
	X(alloc_pd, "1.1") X(dealloc_pd, "1.1") X(dereg_mr, "1.1") \
	X(create_ah, "1.1") X(destroy_ah, "1.1") \
	X(create_comp_channel, "1.0") X(destroy_comp_channel, "1.0") \
	X(create_cq, "1.1") X(resize_cq, "1.1") X(destroy_cq, "1.1") \
	X(get_cq_event, "1.1") X(ack_cq_events, "1.1") \
	X(create_srq, "1.1") X(destroy_srq, "1.1") \
	X(create_qp, "1.1") X(modify_qp, "1.1") X(destroy_qp, "1.1") X(qp_to_qp_ex, "1.6")

struct weft_library {
#define X(name, version) __typeof__(ibv_##name) *name;
	WEFT_CLASSIC_CALLS(X)
#undef X
	// Spelt out, since headers hide these behind macros or are too old to have them.
	int (*query_port)(struct ibv_context *, uint8_t, struct ibv_port_attr *);
	struct ibv_mr *(*reg_mr_iova2)(struct ibv_pd *, void *, size_t, uint64_t, unsigned);
	ssize_t (*query_gid_table)(struct ibv_context *, struct weft_gid *, size_t, uint32_t, size_t);
};

struct weft_efa_library {
	__typeof__(efadv_query_device) *query_device;
	__typeof__(efadv_create_qp_ex) *create_qp_ex;
};

extern struct weft_library weft_ibv;
extern struct weft_efa_library weft_efadv;

// weft_errno is why a call just failed. Some drivers forget to say.
static inline int weft_errno(void) { return errno ? errno : EIO; }

static inline int weft_move(struct ibv_qp *qp, struct ibv_qp_attr *attr, enum ibv_qp_state state, int mask) {
	attr->qp_state = state;
	return weft_ibv.modify_qp(qp, attr, IBV_QP_STATE | mask);
}
