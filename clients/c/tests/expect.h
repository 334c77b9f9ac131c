// What the C tests share. internal/test/clients builds them, and gives each a cluster.
#define _GNU_SOURCE
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <understudy.h>

enum { PATIENCE = 60000 };

#define EXPECT(condition)                                                                       \
	do {                                                                                        \
		if (!(condition)) {                                                                     \
			fprintf(stderr, "%s:%d: not so: %s\nlast error: %s\n", __FILE__, __LINE__, #condition, \
				understudy_last_error()->message);                                              \
			exit(1);                                                                            \
		}                                                                                       \
	} while (0)
#define GIVES(status, call) EXPECT((call) == UNDERSTUDY_##status)
#define OK(call) GIVES(OK, call)
#define FAILS(status, reason, call) \
	EXPECT((call) == UNDERSTUDY_##status && understudy_last_error()->why == UNDERSTUDY_WHY_##reason)
#define TEXT(text) (&(understudy_request){.body = (text), .size = strlen(text)})
#define SAME(a, b) EXPECT(strcmp((a), (b)) == 0)

static inline understudy_handle dial(int window) {
	understudy_handle client;
	OK(understudy_dial(&(understudy_dial_options){.name = "desk-7", .window = window, .timeout_ms = PATIENCE}, &client));
	return client;
}

// Waits until the poller gives the handle.
static inline void await_ready(understudy_handle poller, int fd, understudy_handle wanted) {
	for (understudy_handle ready = 0; ready != wanted;) {
		size_t count;
		EXPECT(poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, PATIENCE) != 0);
		OK(understudy_poll(poller, &ready, 1, &count));
	}
}
