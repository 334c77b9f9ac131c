// Tests a terminal, against the upstream in internal/test/clients/exchange_linux_test.go.
#include "expect.h"

#include <pthread.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/wait.h>
#include <unistd.h>

static understudy_handle client;
static understudy_buffer buffer;

static understudy_result next(understudy_handle stream) {
	understudy_result result;
	size_t count;
	OK(understudy_recv(stream, &result, 1, &count, &buffer, PATIENCE));
	EXPECT(count == 1);
	return result;
}

static void test_outcomes(void) {
	OK(understudy_call(client, TEXT("hello"), &buffer, PATIENCE));
	EXPECT(buffer.size == 5);
	SAME(buffer.data, "hello");
	GIVES(REJECTED, understudy_call(client, TEXT("reject no funds"), &buffer, PATIENCE));
	EXPECT(understudy_last_error()->cause == UNDERSTUDY_CAUSE_HANDLER);
	SAME(buffer.data, "no funds");
	GIVES(UNKNOWN, understudy_call(client, TEXT("fail broken"), &buffer, PATIENCE));
	FAILS(NOT_SENT, TIMEOUT, understudy_call(client, TEXT("hello"), &buffer, 0));
	FAILS(UNKNOWN, TIMEOUT, understudy_call(client, TEXT("hold outcomes"), &buffer, 500));
	OK(understudy_call(client, TEXT("release outcomes"), &buffer, PATIENCE));
	GIVES(REJECTED, understudy_call(client, &(understudy_request){.deadline_ns = 1}, &buffer, PATIENCE));
	EXPECT(understudy_last_error()->cause == UNDERSTUDY_CAUSE_DEADLINE);
}

// A reply may fit the buffer with room for its NUL, without that room, or not at all.
static void test_sizes(void) {
	char *body = malloc(UNDERSTUDY_MAX_BODY + 1);
	memset(body, 'x', UNDERSTUDY_MAX_BODY + 1);
	size_t sizes[] = {0, 255, 256, 511, 513, UNDERSTUDY_MAX_BODY, 1};
	understudy_buffer_free(&buffer);
	for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++) {
		OK(understudy_call(client, &(understudy_request){.body = body, .size = sizes[i]}, &buffer, PATIENCE));
		EXPECT(buffer.size == sizes[i] && memcmp(buffer.data, body, sizes[i]) == 0 && buffer.data[sizes[i]] == 0);
	}
	understudy_request large = {.body = body, .size = UNDERSTUDY_MAX_BODY + 1};
	FAILS(NOT_SENT, TOO_LARGE, understudy_call(client, &large, &buffer, PATIENCE));
	free(body);
}

static void test_misuse(void) {
	understudy_handle stream, other;
	understudy_result result;
	size_t count;
	OK(understudy_open(client, NULL, &stream));
	GIVES(MISUSE, understudy_close(0));
	GIVES(MISUSE, understudy_close(UINT64_MAX));
	GIVES(MISUSE, understudy_call(stream, TEXT("x"), &buffer, 0));
	GIVES(MISUSE, understudy_ack(client));
	GIVES(MISUSE, understudy_watch(client, stream));
	GIVES(MISUSE, understudy_dial(NULL, NULL));
	GIVES(MISUSE, understudy_call(client, NULL, &buffer, 0));
	GIVES(MISUSE, understudy_call(client, TEXT("x"), NULL, 0));
	GIVES(MISUSE, understudy_call(client, TEXT("x"), &(understudy_buffer){.capacity = 9}, 0));
	GIVES(MISUSE, understudy_call(client, &(understudy_request){.size = 1}, &buffer, 0));
	GIVES(MISUSE, understudy_send(stream, &(understudy_request){.body = "x", .size = SIZE_MAX}, 1, NULL, 0));
	GIVES(MISUSE, understudy_send(stream, NULL, 1, NULL, 0));
	FAILS(NOT_SENT, TOO_LARGE, understudy_send(stream, TEXT("x"), SIZE_MAX, NULL, 0));
	GIVES(MISUSE, understudy_recv(stream, &result, 0, &count, &buffer, 0));
	GIVES(MISUSE, understudy_get_note(stream, 0, &buffer));
	GIVES(NOT_SENT, understudy_finish(stream, NULL, 0, PATIENCE));
	OK(understudy_close(stream));
	FAILS(MISUSE, CLOSED, understudy_close(stream));
	FAILS(MISUSE, CLOSED, understudy_send(stream, TEXT("x"), 1, NULL, 0));

	FAILS(FAILED, UNSUPPORTED, understudy_open(client, &(understudy_stream_options){.hand_over = true}, &other));
	GIVES(FAILED, understudy_dial(&(understudy_dial_options){.config = "absent.toml"}, &other));
	EXPECT(other == 0 && strstr(understudy_last_error()->message, "absent.toml"));
	OK(understudy_dial(&(understudy_dial_options){.config = "absent.toml", .background = true}, &other));
	GIVES(MISUSE, understudy_open(other, NULL, &stream));
	GIVES(FAILED, understudy_wait(other, PATIENCE));
	GIVES(MISUSE, understudy_open(other, NULL, &stream));
	OK(understudy_close(other));
}

static void test_only_what_is_acknowledged_is_forgotten(void) {
	understudy_stream_options named = {.name = "book"};
	understudy_handle own = dial(0), stream;
	understudy_progress progress;
	OK(understudy_open(own, &named, &stream));
	OK(understudy_send(stream, (understudy_request[]){*TEXT("a"), {.body = "b", .size = 1, .key = "k"}}, 2, NULL, PATIENCE));
	SAME(next(stream).body, "a");
	SAME(next(stream).body, "b");
	OK(understudy_close(own));
	FAILS(MISUSE, CLOSED, understudy_close(stream));

	OK(understudy_open(client, &named, &stream));
	OK(understudy_get_progress(stream, &progress));
	EXPECT(progress.next == 3 && progress.unread == 1);
	SAME(progress.last_key, "k");
	EXPECT(next(stream).seq == 2);
	OK(understudy_ack(stream));
	OK(understudy_finish(stream, "done", 4, PATIENCE));
	OK(understudy_close(stream));

	OK(understudy_open(client, &named, &stream));
	OK(understudy_get_note(stream, 0, &buffer));
	SAME(buffer.data, "done");
	OK(understudy_close(stream));
}

static understudy_status finish_in_steps(understudy_handle stream) {
	understudy_status status;
	while ((status = understudy_finish(stream, NULL, 0, 0)) == UNDERSTUDY_AGAIN) {
		usleep(100);
	}
	return status;
}

static void test_a_finish_may_be_called_again(void) {
	understudy_handle stream;
	OK(understudy_open(client, &(understudy_stream_options){.name = "again"}, &stream));
	OK(understudy_send(stream, TEXT("a"), 1, NULL, PATIENCE));
	GIVES(NOT_SENT, finish_in_steps(stream));
	SAME(next(stream).body, "a");
	OK(finish_in_steps(stream));
	OK(finish_in_steps(stream));
	OK(understudy_close(stream));
}

// The window is small, so that only the descriptor's word keeps this going.
static void test_epoll(void) {
	enum { REQUESTS = 1000 };
	understudy_handle own = dial(4), poller, stream, ready[4];
	int fd, epoll = epoll_create1(0), sent = 0, received = 0;
	size_t count;
	OK(understudy_poller_open(&poller, &fd));
	struct epoll_event event = {.events = EPOLLIN | EPOLLET};
	EXPECT(epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &event) == 0);
	OK(understudy_open(own, &(understudy_stream_options){.background = true}, &stream));
	OK(understudy_watch(poller, stream));
	while (received < REQUESTS) {
		EXPECT(epoll_wait(epoll, &event, 1, PATIENCE) != 0);
		OK(understudy_poll(poller, ready, 4, &count));
		if (count == 0 || understudy_wait(stream, 0) == UNDERSTUDY_AGAIN) {
			continue;
		}
		EXPECT(count == 1 && ready[0] == stream);
		while (sent < REQUESTS && understudy_send(stream, &(understudy_request){.body = &sent, .size = sizeof sent}, 1, NULL, 0) == UNDERSTUDY_OK) {
			sent++;
		}
		understudy_result result;
		while (understudy_recv(stream, &result, 1, &count, &buffer, 0) == UNDERSTUDY_OK) {
			EXPECT(result.size == sizeof received && memcmp(result.body, &received, sizeof received) == 0);
			received++;
		}
	}

	understudy_handle held, release;
	OK(understudy_call_start(own, TEXT("hold epoll"), &held));
	OK(understudy_watch(poller, held));
	await_ready(poller, fd, held);
	GIVES(AGAIN, understudy_call_wait(held, &buffer, 20));
	OK(understudy_call_start(own, TEXT("release epoll"), &release));
	while (understudy_call_wait(held, &buffer, 0) == UNDERSTUDY_AGAIN) {
		await_ready(poller, fd, held);
	}
	SAME(buffer.data, "hold epoll");
	FAILS(MISUSE, CLOSED, understudy_call_wait(held, &buffer, 0));
	GIVES(UNKNOWN, understudy_call_cancel(release));
	OK(understudy_close(own));
	OK(understudy_poll(poller, ready, 4, &count));
	EXPECT(poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, 0) == 0);
	OK(understudy_close(poller));
	close(epoll);
}

static void *call_often(void *name) {
	understudy_buffer reply = {0};
	for (int i = 0; i < 200; i++) {
		OK(understudy_call(client, TEXT(name), &reply, PATIENCE));
		SAME(reply.data, name);
	}
	understudy_buffer_free(&reply);
	return NULL;
}

static void *receive_until_closed(void *stream) {
	understudy_result result;
	understudy_buffer own = {0};
	size_t count;
	do {
		EXPECT(understudy_recv(*(understudy_handle *)stream, &result, 1, &count, &own, UNDERSTUDY_FOREVER) != UNDERSTUDY_OK);
	} while (understudy_last_error()->why != UNDERSTUDY_WHY_CLOSED);
	return NULL;
}

static void test_threads(void) {
	pthread_t threads[5];
	char *names[] = {"a", "b", "c", "d"};
	understudy_handle stream;
	OK(understudy_open(client, NULL, &stream));
	pthread_create(&threads[4], NULL, receive_until_closed, &stream);
	for (int i = 0; i < 4; i++) {
		pthread_create(&threads[i], NULL, call_often, names[i]);
	}
	while (understudy_ack(stream) != UNDERSTUDY_MISUSE) {
		usleep(1000);
	}
	OK(understudy_close(stream));
	for (int i = 0; i < 5; i++) {
		pthread_join(threads[i], NULL);
	}
}

typedef struct {
	understudy_handle call;
	int timeout_ms;
} waiting;

static void *wait_until_given_up(void *argument) {
	waiting *w = argument;
	understudy_buffer own = {0};
	FAILS(UNKNOWN, CLOSED, understudy_call_wait(w->call, &own, w->timeout_ms));
	understudy_buffer_free(&own);
	return NULL;
}

static void test_giving_a_call_up_ends_its_wait(void) {
	for (int i = 0; i < 4; i++) {
		waiting w = {.timeout_ms = i < 2 ? UNDERSTUDY_FOREVER : PATIENCE};
		pthread_t thread;
		OK(understudy_call(client, TEXT("hello"), &buffer, PATIENCE)); // The next call finds a stream open, and leaves at once.
		OK(understudy_call_start(client, TEXT("hold given-up"), &w.call));
		pthread_create(&thread, NULL, wait_until_given_up, &w);
		do {
			usleep(10000);
		} while (understudy_call_wait(w.call, &buffer, 0) != UNDERSTUDY_MISUSE);
		if (i % 2) {
			OK(understudy_close(w.call));
		} else {
			GIVES(UNKNOWN, understudy_call_cancel(w.call));
		}
		FAILS(MISUSE, CLOSED, understudy_close(w.call));
		pthread_join(thread, NULL);
	}
	OK(understudy_call(client, TEXT("release given-up"), &buffer, PATIENCE));
}

static void ignore(int number) { (void)number; }

static void test_signals(void) {
	// If one of the library's threads took this signal, the process would die.
	sigset_t set;
	sigemptyset(&set);
	sigaddset(&set, SIGTERM);
	sigset_t before;
	pthread_sigmask(SIG_BLOCK, &set, &before);
	EXPECT(!sigismember(&before, SIGINT));
	kill(getpid(), SIGTERM);
	OK(understudy_call(client, TEXT("hello"), &buffer, PATIENCE));
	int number;
	EXPECT(sigwait(&set, &number) == 0 && number == SIGTERM);

	struct sigaction action;
	signal(SIGUSR1, ignore);
	OK(understudy_close(dial(0)));
	sigaction(SIGUSR1, NULL, &action);
	EXPECT(action.sa_handler == ignore && action.sa_flags & SA_ONSTACK);
}

static void test_fork(void) {
	pid_t child = fork();
	if (child == 0) {
		understudy_handle other;
		GIVES(FORKED, understudy_call(client, TEXT("hello"), &buffer, PATIENCE));
		GIVES(FORKED, understudy_dial(NULL, &other));
		GIVES(FORKED, understudy_close(client));
		_exit(0);
	}
	int status;
	EXPECT(waitpid(child, &status, 0) == child && status == 0);
	OK(understudy_call(client, TEXT("hello"), &buffer, PATIENCE));
}

int main(void) {
	client = dial(0);
	test_outcomes();
	test_sizes();
	test_misuse();
	test_only_what_is_acknowledged_is_forgotten();
	test_a_finish_may_be_called_again();
	test_epoll();
	test_threads();
	test_giving_a_call_up_ends_its_wait();
	test_signals();
	test_fork();
	understudy_buffer_free(&buffer);
	OK(understudy_close(client));
}
