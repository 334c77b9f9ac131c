// Tests an upstream, with a terminal in the same thread.
#include "expect.h"

static understudy_buffer buffer;

int main(void) {
	understudy_handle server, other, poller, stream, peer, closed;
	understudy_delivery taken[3];
	size_t count, total = 0;
	int fd;
	OK(understudy_listen(&(understudy_listen_options){.pipelined = true, .notices = true}, &server));
	GIVES(FAILED, understudy_listen(&(understudy_listen_options){.config = "absent.toml"}, &other));
	OK(understudy_poller_open(&poller, &fd));
	OK(understudy_watch(poller, server));
	GIVES(AGAIN, understudy_take(server, taken, 3, &count, &buffer, 10));

	understudy_handle client = dial(0);
	OK(understudy_open(client, NULL, &stream));
	understudy_request requests[] = {{.body = "a", .size = 1, .key = "key"}, *TEXT("b"), *TEXT("c")};
	OK(understudy_send(stream, requests, 3, NULL, PATIENCE));
	uint64_t ids[3];
	while (total < 3) {
		await_ready(poller, fd, server);
		while (understudy_take(server, taken, 3, &count, &buffer, 0) == UNDERSTUDY_OK) {
			for (size_t i = 0; i < count; i++, total++) {
				EXPECT(taken[i].seq == total + 1 && taken[i].size == 1);
				SAME(taken[i].body, requests[total].body);
				SAME(taken[i].key, total == 0 ? "key" : "");
				SAME(taken[i].terminal, "desk-7");
				ids[total] = taken[i].id;
			}
		}
	}

	OK(understudy_peer_open(server, ids[0], &peer));
	understudy_answer answers[] = {
		{ids[2], UNDERSTUDY_RESULT_UNKNOWN, "lost", 4},
		{ids[1], UNDERSTUDY_RESULT_REJECTED, "no", 2},
		{ids[0], UNDERSTUDY_RESULT_REPLIED, "yes", 3},
	};
	GIVES(MISUSE, understudy_respond(server, (understudy_answer[]){answers[0], answers[0]}, 2));
	GIVES(MISUSE, understudy_respond(server, &(understudy_answer){.id = ids[0], .kind = UNDERSTUDY_RESULT_EVENT}, 1));
	OK(understudy_respond(server, answers, 3));
	GIVES(MISUSE, understudy_respond(server, answers, 1));
	GIVES(MISUSE, understudy_peer_open(server, ids[0], &other));
	understudy_result result;
	for (int i = 2; i >= 0; i--) {
		OK(understudy_recv(stream, &result, 1, &count, &buffer, PATIENCE));
		EXPECT(result.kind == answers[i].kind);
		SAME(result.body, answers[i].body);
	}
	OK(understudy_push(peer, "fill", 4));
	FAILS(FAILED, UNSUPPORTED, understudy_sync(peer, PATIENCE));
	OK(understudy_recv(stream, &result, 1, &count, &buffer, PATIENCE));
	EXPECT(result.kind == UNDERSTUDY_RESULT_EVENT);

	understudy_progress progress;
	understudy_peer_info info;
	understudy_notice notice;
	OK(understudy_get_progress(stream, &progress));
	OK(understudy_close(stream));
	while (understudy_take_notice(server, &notice, &closed, 0) == UNDERSTUDY_AGAIN) {
		await_ready(poller, fd, server);
	}
	OK(understudy_get_peer(closed, &info));
	EXPECT(notice == UNDERSTUDY_NOTICE_CLOSED && info.closed && info.pushed == 1);
	SAME(info.id, progress.id);
	FAILS(FAILED, CLOSED, understudy_push(peer, "late", 4));

	OK(understudy_close(client));
	OK(understudy_stop(server));
	FAILS(FAILED, CLOSED, understudy_take(server, taken, 3, &count, &buffer, PATIENCE));
	FAILS(FAILED, CLOSED, understudy_take_notice(server, &notice, &other, PATIENCE));
	OK(understudy_close(server));
	FAILS(FAILED, CLOSED, understudy_push(peer, "late", 4));
	OK(understudy_close(peer));
	OK(understudy_close(closed));
	OK(understudy_close(poller));
	understudy_buffer_free(&buffer);
}
