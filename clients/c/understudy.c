//go:build linux

// This file is the part of the library that must run outside Go. Each public function
// checks for a fork here, since Go's runtime cannot be entered after one.

#define _GNU_SOURCE
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>

#include "_cgo_export.h"

static _Thread_local understudy_error last_error;
static bool forked;
static sigset_t host_mask;

const understudy_error *understudy_last_error(void) { return &last_error; }

static void on_fork(void) { forked = true; }

static understudy_status refuse_fork(void) {
	last_error = (understudy_error){.message =
		"the library was loaded before this process forked, and works only in the parent: "
		"start the child with exec, or fork before the library is loaded"};
	return UNDERSTUDY_FORKED;
}

// Go's runtime starts from a constructor that runs between the next two, and its threads keep
// the signal mask of that moment. With all blocked, the host's signals reach only the host.
__attribute__((constructor(101))) static void before_runtime(void) {
	sigset_t all;
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &host_mask);
}

__attribute__((constructor)) static void after_runtime(void) {
	pthread_sigmask(SIG_SETMASK, &host_mask, NULL);
	pthread_atfork(NULL, NULL, on_fork);
}

// A thread in the library is on a goroutine's small stack, which a signal handler would overrun.
static void move_handlers_off_stack(void) {
	for (int number = 1; number < NSIG; number++) {
		struct sigaction action;
		if (sigaction(number, NULL, &action) != 0 || action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN) {
			continue;
		}
		if (!(action.sa_flags & SA_ONSTACK)) {
			action.sa_flags |= SA_ONSTACK;
			sigaction(number, &action, NULL);
		}
	}
}

void understudy_buffer_free(understudy_buffer *buffer) {
	if (buffer != NULL) {
		free(buffer->data);
		*buffer = (understudy_buffer){0};
	}
}

// Go knows no const, so its pointers to const are cast.
#define ENTER(call) (forked ? refuse_fork() : (call))

understudy_status understudy_close(understudy_handle handle) {
	return ENTER(goClose(handle));
}

understudy_status understudy_wait(understudy_handle handle, int timeout_ms) {
	return ENTER(goWait(handle, timeout_ms));
}

understudy_status understudy_dial(const understudy_dial_options *options, understudy_handle *client) {
	move_handlers_off_stack();
	return ENTER(goDial((void *)options, client));
}

understudy_status understudy_name(understudy_handle client, understudy_buffer *name) {
	return ENTER(goName(client, name));
}

understudy_status understudy_call(understudy_handle client, const understudy_request *request,
	understudy_buffer *reply, int timeout_ms) {
	return ENTER(goCall(client, (void *)request, reply, timeout_ms));
}

understudy_status understudy_call_start(understudy_handle client, const understudy_request *request, understudy_handle *call) {
	return ENTER(goCallStart(client, (void *)request, call));
}

understudy_status understudy_call_wait(understudy_handle call, understudy_buffer *reply, int timeout_ms) {
	return ENTER(goCallWait(call, reply, timeout_ms));
}

understudy_status understudy_call_cancel(understudy_handle call) {
	return ENTER(goCallCancel(call));
}

understudy_status understudy_open(understudy_handle client, const understudy_stream_options *options, understudy_handle *stream) {
	return ENTER(goOpen(client, (void *)options, stream));
}

understudy_status understudy_get_progress(understudy_handle stream, understudy_progress *progress) {
	return ENTER(goGetProgress(stream, progress));
}

understudy_status understudy_get_note(understudy_handle stream, size_t index, understudy_buffer *note) {
	return ENTER(goGetNote(stream, index, note));
}

understudy_status understudy_send(understudy_handle stream, const understudy_request *requests, size_t count,
	uint64_t *first, int timeout_ms) {
	return ENTER(goSend(stream, (void *)requests, count, first, timeout_ms));
}

understudy_status understudy_recv(understudy_handle stream, understudy_result *results, size_t capacity, size_t *count,
	understudy_buffer *buffer, int timeout_ms) {
	return ENTER(goRecv(stream, results, capacity, count, buffer, timeout_ms));
}

understudy_status understudy_ack(understudy_handle stream) {
	return ENTER(goAck(stream));
}

understudy_status understudy_finish(understudy_handle stream, const void *note, size_t size, int timeout_ms) {
	return ENTER(goFinish(stream, (void *)note, size, timeout_ms));
}

understudy_status understudy_feed_open(understudy_handle client, const char *after, understudy_handle *feed) {
	return ENTER(goFeedOpen(client, (void *)after, feed));
}

understudy_status understudy_feed_next(understudy_handle feed, understudy_entry *entries, size_t capacity, size_t *count,
	understudy_buffer *buffer, int timeout_ms) {
	return ENTER(goFeedNext(feed, entries, capacity, count, buffer, timeout_ms));
}

understudy_status understudy_fix_get(const char *message, size_t size, int tag, const char **value, size_t *value_size) {
	return ENTER(goFixGet((void *)message, size, tag, (void *)value, value_size));
}

understudy_status understudy_poller_open(understudy_handle *poller, int *fd) {
	return ENTER(goPollerOpen(poller, fd));
}

understudy_status understudy_watch(understudy_handle poller, understudy_handle handle) {
	return ENTER(goWatch(poller, handle));
}

understudy_status understudy_poll(understudy_handle poller, understudy_handle *ready, size_t capacity, size_t *count) {
	return ENTER(goPoll(poller, ready, capacity, count));
}

understudy_status understudy_listen(const understudy_listen_options *options, understudy_handle *server) {
	move_handlers_off_stack();
	return ENTER(goListen((void *)options, server));
}

understudy_status understudy_take(understudy_handle server, understudy_delivery *deliveries, size_t capacity, size_t *count,
	understudy_buffer *buffer, int timeout_ms) {
	return ENTER(goTake(server, deliveries, capacity, count, buffer, timeout_ms));
}

understudy_status understudy_respond(understudy_handle server, const understudy_answer *answers, size_t count) {
	return ENTER(goRespond(server, (void *)answers, count));
}

understudy_status understudy_peer_open(understudy_handle server, uint64_t delivery, understudy_handle *peer) {
	return ENTER(goPeerOpen(server, delivery, peer));
}

understudy_status understudy_get_peer(understudy_handle peer, understudy_peer_info *info) {
	return ENTER(goGetPeer(peer, info));
}

understudy_status understudy_push(understudy_handle peer, const void *body, size_t size) {
	return ENTER(goPush(peer, (void *)body, size));
}

understudy_status understudy_sync(understudy_handle peer, int timeout_ms) {
	return ENTER(goSync(peer, timeout_ms));
}

understudy_status understudy_take_notice(understudy_handle server, understudy_notice *notice, understudy_handle *peer, int timeout_ms) {
	return ENTER(goTakeNotice(server, notice, peer, timeout_ms));
}

understudy_status understudy_stop(understudy_handle server) {
	return ENTER(goStop(server));
}
