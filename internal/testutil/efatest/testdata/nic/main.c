// The NIC's event loop. It runs in the network's directory until its input ends.
//
//	nic CAPABILITIES MAX_RDMA RELEASE SEED TIMEOUT_NS

#include <err.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/timerfd.h>
#include <sys/un.h>
#include <unistd.h>

#include "nic.h"

enum { EVENTS = 256 };

struct settings settings;

static int epoll, listener, timer, control = STDIN_FILENO;

static int must(int result, const char *what) {
	if (result < 0) err(1, "%s", what);
	return result;
}

static void watch(int fd, void *source, uint32_t flags) {
	must(epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &(struct epoll_event){EPOLLIN | flags, {source}}), "epoll_ctl");
}

static void set_up(void) {
	struct rlimit files;
	must(getrlimit(RLIMIT_NOFILE, &files), "getrlimit");
	files.rlim_cur = files.rlim_max;
	must(setrlimit(RLIMIT_NOFILE, &files), "setrlimit");
	signal(SIGPIPE, SIG_IGN);

	struct sockaddr_un address = {AF_UNIX, "socket"};
	listener = must(socket(AF_UNIX, SOCK_SEQPACKET, 0), "socket");
	must(bind(listener, (struct sockaddr *)&address, sizeof address), "bind");
	must(listen(listener, SOMAXCONN), "listen");
	timer = must(timerfd_create(CLOCK_MONOTONIC, 0), "timerfd_create");
	epoll = must(epoll_create1(0), "epoll_create1");
	watch(listener, &listener, 0);
	watch(control, &control, 0);
	watch(timer, &timer, EPOLLET);
}

static void admit(void) {
	struct client *client = allocate(sizeof *client);
	struct ucred peer;
	client->socket = must(accept4(listener, NULL, NULL, SOCK_NONBLOCK), "accept");
	must(getsockopt(client->socket, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}), "SO_PEERCRED");
	client->pid = peer.pid;
	client->events = -1;
	watch(client->socket, client, 0);
}

static int await(struct epoll_event *events, int64_t sleep) {
	static int64_t alarm;
	if (sleep > 0 && alarm != now + sleep) {
		alarm = now + sleep;
		struct itimerspec when = {.it_value = {alarm / SECOND, alarm % SECOND}};
		must(timerfd_settime(timer, TFD_TIMER_ABSTIME, &when, NULL), "timerfd_settime");
	}
	int ready = epoll_wait(epoll, events, EVENTS, sleep ? -1 : 0);
	read_clock();
	return ready;
}

int main(int argc, char **argv) {
	if (argc != 6) errx(2, "package efatest starts this program");
	settings = (struct settings){
		.profile = {atoi(argv[1]), atoi(argv[2]), atoi(argv[3])},
		.seed = strtoull(argv[4], NULL, 10),
		.timeout = atoll(argv[5]),
	};
	set_up();
	for (;;) {
		struct epoll_event events[EVENTS];
		bool asked = false;
		for (int i = 0, ready = await(events, run_schedule()); i < ready; i++) {
			void *source = events[i].data.ptr;
			if (source == &control) asked = true;
			else if (source == &listener) admit();
			else if (source != &timer && !serve_client(source)) drop_client(source);
		}
		// Last, so that a test sees the effect of whatever came before its question.
		if (asked && !serve_control()) return 0;
	}
}
