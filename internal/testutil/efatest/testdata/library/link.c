// The link to the NIC process, and the end of a program that breaks a rule.

#include <limits.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "library.h"

int dial(const char *path) {
	struct sockaddr_un address = {.sun_family = AF_UNIX};
	snprintf(address.sun_path, sizeof address.sun_path, "%s", path);
	int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0), failed;
	if (fd < 0) return -1;
	while ((failed = connect(fd, (struct sockaddr *)&address, sizeof address)) && errno == EINTR) continue;
	if (failed) {
		close(fd);
		errno = ENOSYS; // as from a kernel without RDMA
		return -1;
	}
	// Where Yama rules, the NIC needs leave to reach this memory. Elsewhere this fails.
	struct ucred nic;
	if (!getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &nic, &(socklen_t){sizeof nic})) prctl(PR_SET_PTRACER, nic.pid);
	return fd;
}

static bool transmit(int socket, struct command command, int fd0, int fd1) {
	int fds[MAX_PASSED_FDS] = {fd0, fd1};
	size_t size = ((fd0 >= 0) + (fd1 >= 0)) * sizeof(int);
	_Alignas(struct cmsghdr) char rights[CMSG_SPACE(sizeof fds)] = {0};
	struct iovec body = {&command, sizeof command};
	struct msghdr message = {.msg_iov = &body, .msg_iovlen = 1};
	if (size) {
		message.msg_control = rights;
		message.msg_controllen = CMSG_SPACE(size);
		*CMSG_FIRSTHDR(&message) = (struct cmsghdr){.cmsg_len = CMSG_LEN(size), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
		memcpy(CMSG_DATA(CMSG_FIRSTHDR(&message)), fds, size);
	}
	return TEMP_FAILURE_RETRY(sendmsg(socket, &message, MSG_NOSIGNAL)) > 0;
}

// exchange returns an errno value. It passes the descriptors that are not negative.
int exchange(int socket, struct command command, struct reply *reply, int fd0, int fd1) {
	if (!transmit(socket, command, fd0, fd1) || TEMP_FAILURE_RETRY(recv(socket, reply, sizeof *reply, 0)) <= 0) return EIO;
	return reply->error;
}

int call_with(struct ibv_context *ibv, struct command command, struct reply *reply, int fd0, int fd1) {
	struct context *context = context_of(ibv);
	struct reply unread;
	lock(&context->calling);
	int error = exchange(context->socket, command, reply ? reply : &unread, fd0, fd1);
	unlock(&context->calling);
	return error;
}

int call(struct ibv_context *ibv, struct command command, struct reply *reply) { return call_with(ibv, command, reply, -1, -1); }

void ring_doorbell(struct qp *qp) {
	if (!atomic_exchange(&qp->rings->rung, true))
		transmit(context_of(qp->ex.qp_base.context)->socket, (struct command){.call = POST_SEND}, -1, -1);
}

// share makes zeroed memory that the NIC can map from fd.
void *share(size_t size, int *fd) {
	if ((*fd = memfd_create("efatest", MFD_CLOEXEC)) < 0) return NULL;
	void *memory = ftruncate(*fd, size) ? MAP_FAILED : mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, *fd, 0);
	if (memory != MAP_FAILED) return memory;
	close(*fd);
	return refuse(ENOMEM);
}

// The real library has spinlocks, which would hang where these complain.
void init_lock(pthread_mutex_t *mutex) { *mutex = (pthread_mutex_t)PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP; }

void lock(pthread_mutex_t *mutex) {
	if (pthread_mutex_lock(mutex)) violation("a batch was started inside another");
}

void unlock(pthread_mutex_t *mutex) {
	if (pthread_mutex_unlock(mutex)) violation("a batch was ended that this thread had not started");
}

void violation(const char *what) {
	char path[PATH_MAX];
	snprintf(path, sizeof path, "%s/violations", getenv("EFATEST_NETWORK"));
	FILE *record = fopen(path, "a");
	if (record) {
		fprintf(record, "%s\n", what);
		fclose(record);
	}
	fprintf(stderr, "efatest: %s\n", what);
	abort();
}
