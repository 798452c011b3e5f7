// Protection domains, and the regions and address handles in them.

#include <sys/mman.h>
#include <unistd.h>

#include "library.h"

struct ibv_pd *ibv_alloc_pd(struct ibv_context *context) {
	int error = call(context, (struct command){.call = ALLOC_PD}, NULL);
	if (error) return refuse(error);
	struct pd *pd = malloc(sizeof *pd);
	*pd = (struct pd){.ibv = {context, ++context_of(context)->domains}};
	context_of(context)->objects++;
	return &pd->ibv;
}

int ibv_dealloc_pd(struct ibv_pd *pd) {
	if (((struct pd *)pd)->users) return EBUSY;
	context_of(pd->context)->objects--;
	free(pd);
	return 0;
}

// pinnable stands in for pinning, without the cost of touching every page: all must
// be mapped, and the first writable if the device may write.
static bool pinnable(uintptr_t addr, size_t length, bool writing) {
	uintptr_t start = addr - addr % getpagesize();
	if (msync((void *)start, addr + length - start, MS_ASYNC)) return false;
#ifdef MADV_POPULATE_WRITE
	if (writing && !madvise(NULL, 0, MADV_POPULATE_WRITE)) return !madvise((void *)start, 1, MADV_POPULATE_WRITE);
#endif
	return true;
}

static int check_region(struct ibv_context *context, uintptr_t addr, size_t length, uint64_t iova, unsigned access) {
	unsigned allowed = IBV_ACCESS_LOCAL_WRITE;
	if (can(context, CAN_READ)) allowed |= IBV_ACCESS_REMOTE_READ;
	if (can(context, CAN_WRITE)) allowed |= IBV_ACCESS_REMOTE_WRITE;
	if ((addr ^ iova) % getpagesize()) return EINVAL;
	if ((addr ^ iova) % (UINT64_C(2) << 30)) violation("a region's two addresses differ within a 2 GiB page, so mlx4 would move other bytes");
	if (access & (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC) && !(access & IBV_ACCESS_LOCAL_WRITE)) return EINVAL;
	if (access & ~allowed) return EOPNOTSUPP;
	if (length == 0 || length > MAX_REGION_SIZE) return EINVAL;
	return pinnable(addr, length, access & IBV_ACCESS_LOCAL_WRITE) ? 0 : EFAULT;
}

struct ibv_mr *ibv_reg_mr_iova2(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova, unsigned access) {
	struct reply reply;
	access &= ~IBV_ACCESS_OPTIONAL_RANGE;
	struct command command = {.call = REGISTER, .domain = pd->handle, .region = {(uintptr_t)addr, iova, length, access}};
	int error = check_region(pd->context, (uintptr_t)addr, length, iova, access);
	if (error || (error = call(pd->context, command, &reply))) return refuse(error);
	struct ibv_mr *mr = malloc(sizeof *mr);
	*mr = (struct ibv_mr){.context = pd->context, .pd = pd, .addr = addr, .length = length, .lkey = reply.object, .rkey = reply.object};
	((struct pd *)pd)->users++;
	return mr;
}

int ibv_dereg_mr(struct ibv_mr *mr) {
	int error = call(mr->context, (struct command){.call = DEREGISTER, .object = mr->lkey}, NULL);
	if (error) return error;
	((struct pd *)mr->pd)->users--;
	free(mr);
	return 0;
}

struct ibv_ah *ibv_create_ah(struct ibv_pd *pd, struct ibv_ah_attr *attr) {
	if (attr->port_num != 1 || !attr->is_global || attr->grh.sgid_index != 0) return refuse(EINVAL);
	struct command command = {.call = CREATE_AH, .domain = pd->handle};
	struct reply reply;
	memcpy(command.gid, attr->grh.dgid.raw, sizeof command.gid);
	int error = call(pd->context, command, &reply);
	if (error) return refuse(error);
	struct ah *ah = malloc(sizeof *ah);
	*ah = (struct ah){.ibv = {.context = pd->context, .pd = pd}, .number = reply.object};
	((struct pd *)pd)->users++;
	return &ah->ibv;
}

int ibv_destroy_ah(struct ibv_ah *ah) {
	int error = call(ah->context, (struct command){.call = DESTROY_AH, .object = ((struct ah *)ah)->number}, NULL);
	if (error) return error;
	((struct pd *)ah->pd)->users--;
	explicit_bzero(ah, sizeof(struct ah)); // so that posting with it is noticed
	free(ah);
	return 0;
}

// EFA has no shared receive queues.

struct ibv_srq *ibv_create_srq(struct ibv_pd *pd, struct ibv_srq_init_attr *attr) { return refuse(EOPNOTSUPP); }

int ibv_destroy_srq(struct ibv_srq *srq) { return EOPNOTSUPP; }
