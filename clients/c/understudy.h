/* libunderstudy: terminals and upstreams of an Understudy gateway, for C and C++.
 *
 *     cc desk.c $(pkg-config --cflags --libs understudy)
 *
 * Handles. Each is a number that is checked and never reused, so a wrong or closed one
 * gives UNDERSTUDY_MISUSE. Free each with understudy_close.
 *
 * Memory. All of it is yours. The library copies what it is given before it returns,
 * and keeps no pointer. Bytes come back in an understudy_buffer that you pass in.
 *
 * Waiting. A timeout_ms is as poll(2)'s: 0 does not wait, and UNDERSTUDY_FOREVER has no
 * limit. Signals do not end a wait, but closing its handle from another thread does.
 *
 * Threads. Any thread may call any function, but no signal handler may. One thread at
 * a time may receive from a stream, wait for a call, or take a server's notices.
 *
 * Signals. The library's threads block your signals, so sigwait and signalfd work, though not
 * for SIGCHLD or SIGPROF. It uses SIGURG, which may on rare occasions interrupt a system call
 * of yours with EINTR. Handlers need SA_ONSTACK: understudy_dial and understudy_listen add that
 * to those that are installed by then, and you must set it on later ones.
 *
 * Fork. The library's threads start when it is loaded, and a child has none of them. There
 * every function gives UNDERSTUDY_FORKED until the child calls exec. Until then the child also
 * holds a server's port and journal, so no other server can take them.
 */
#ifndef UNDERSTUDY_H
#define UNDERSTUDY_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define UNDERSTUDY_FOREVER (-1)
#define UNDERSTUDY_MAX_BODY 1048576 /* A request, a reply or an event holds so many bytes at most. */

/* A client, stream, call, feed, server, peer or poller. Zero is never one. */
typedef uint64_t understudy_handle;

/* ---- Errors ---- */

typedef enum {
	UNDERSTUDY_OK,
	UNDERSTUDY_AGAIN,    /* The timeout passed. Nothing was lost: call again. */
	UNDERSTUDY_NOT_SENT, /* The request never left, and may be sent again. */
	UNDERSTUDY_REJECTED, /* It did not run. */
	UNDERSTUDY_UNKNOWN,  /* It may have run. Find out before you send it again. */
	UNDERSTUDY_FAILED,   /* Something failed that is no request, such as a dial. */
	UNDERSTUDY_MISUSE,   /* A handle or an argument is wrong. Nothing was done. */
	UNDERSTUDY_FORKED    /* This process is a fork. Nothing was done. */
} understudy_status;

/* What lies behind a status. */
typedef enum {
	UNDERSTUDY_WHY_OTHER,
	UNDERSTUDY_WHY_TIMEOUT,
	UNDERSTUDY_WHY_CLOSED, /* The handle is closed, its stream has ended, or its server has stopped. */
	UNDERSTUDY_WHY_TOO_LARGE,
	UNDERSTUDY_WHY_BUSY,        /* The upstream is at a limit, or a peer has too many events unread. */
	UNDERSTUDY_WHY_STREAM_LOST, /* The upstream no longer knows the stream. Open another. */
	UNDERSTUDY_WHY_UNSUPPORTED  /* This cluster or this stream cannot do it. */
} understudy_why;

/* Who rejected a request, or why. Later releases may add causes. */
typedef enum {
	UNDERSTUDY_CAUSE_UNSTATED,
	UNDERSTUDY_CAUSE_HANDLER,
	UNDERSTUDY_CAUSE_PROCESSOR,
	UNDERSTUDY_CAUSE_HALT,
	UNDERSTUDY_CAUSE_BLOCK,
	UNDERSTUDY_CAUSE_DEADLINE,
	UNDERSTUDY_CAUSE_KEY_REUSED,
	UNDERSTUDY_CAUSE_BUSY,
	UNDERSTUDY_CAUSE_JOURNAL_REPLACED,
	UNDERSTUDY_CAUSE_UNSUPPORTED,
	UNDERSTUDY_CAUSE_FENCED,
	UNDERSTUDY_CAUSE_EARLIER_REJECTED
} understudy_cause;

typedef struct {
	understudy_why why;
	understudy_cause cause; /* It is set with UNDERSTUDY_REJECTED. */
	char message[1024];
} understudy_error;

/* Describes this thread's last status other than OK and AGAIN. The library owns it, and
 * writes over it at the thread's next such status. */
const understudy_error *understudy_last_error(void);

/* ---- For every handle ---- */

/* Start with all zeros. A function that fills a buffer grows it as getline(3) does, and what
 * it returns points into it: valid until you use that buffer again or free it. Each string
 * and body in it is followed by a NUL, which its own size does not count. */
typedef struct {
	char *data;
	size_t size, capacity;
} understudy_buffer;

/* Frees a buffer's memory, and leaves it empty and ready for use. */
void understudy_buffer_free(understudy_buffer *buffer);

/* Frees a handle. Closing a client closes its streams and feeds, and ends its calls. Requests
 * in flight may or may not run. Closing a stream acknowledges nothing: see understudy_ack. */
understudy_status understudy_close(understudy_handle handle);

/* Waits for what a handle does in the background, and returns how that ended: an opening with
 * the option `background`, or an understudy_finish or understudy_sync that gave AGAIN. */
understudy_status understudy_wait(understudy_handle handle, int timeout_ms);

/* ---- Terminals ---- */

/* In this and the other options, zero is the default, and NULL stands for all zeros. */
typedef struct {
	const char *config; /* The cluster's file: by default $UNDERSTUDY_CONFIG, or else /etc/understudy/understudy.toml. */
	const char *name;   /* The terminal's name: by default that in its key, or else the host's. */
	int window;         /* Each stream has at most so many requests in flight: 4,096 by default. */
	int timeout_ms;     /* By default the cluster has three seconds to answer. */
	bool background;    /* Return at once. The handle works after understudy_wait, and must be closed even if that fails. */
	bool log;           /* Log to standard error. */
} understudy_dial_options;

/* Joins the cluster, and waits until a primary and the upstream answer. */
understudy_status understudy_dial(const understudy_dial_options *options, understudy_handle *client);

/* Puts the terminal's name in the buffer. */
understudy_status understudy_name(understudy_handle client, understudy_buffer *name);

typedef struct {
	const void *body;
	size_t size;
	const char *key;      /* Your own name for the request, of up to 255 bytes, or NULL. */
	int64_t deadline_ns;  /* It is rejected if it cannot start by this CLOCK_REALTIME. Zero is none. */
	uint64_t fingerprint; /* With once, it tells a repeat from another request. Zero is a hash of the body. */
	bool once;            /* The key is an idempotency key: a repeat gets the first outcome, and does not run. */
} understudy_request;

/* Sends a request and puts its reply in the buffer, or with REJECTED the exact reason. Calls run
 * in any order. If the timeout passes, the status is NOT_SENT or UNKNOWN, and never AGAIN. */
understudy_status understudy_call(understudy_handle client, const understudy_request *request,
	understudy_buffer *reply, int timeout_ms);

/* These are understudy_call in steps. The first never waits. The call's handle is freed once
 * understudy_call_wait gives anything but AGAIN or MISUSE, or by understudy_call_cancel, which
 * gives NOT_SENT or UNKNOWN. So does a wait that another thread cancels or closes. */
understudy_status understudy_call_start(understudy_handle client, const understudy_request *request, understudy_handle *call);
understudy_status understudy_call_wait(understudy_handle call, understudy_buffer *reply, int timeout_ms);
understudy_status understudy_call_cancel(understudy_handle call);

/* ---- Streams: requests in order, many at a time, and events ---- */

typedef struct {
	const char *name; /* Resume this name where its last holder left off. The upstream must have a journal. */
	int timeout_ms;   /* By default there is no limit. */
	bool hand_over;   /* A quorum takes the requests over, and each ends as ACCEPTED. */
	bool background;  /* It is as for understudy_dial. */
} understudy_stream_options;

understudy_status understudy_open(understudy_handle client, const understudy_stream_options *options, understudy_handle *stream);

/* Where a stream stood when it opened. */
typedef struct {
	char id[33];
	char last_key[256]; /* Request next-1 had this key. */
	uint64_t next;      /* Its first request has this number. All before it have outcomes. */
	uint64_t unread;    /* So many of those outcomes come first, since they were not acknowledged. */
	size_t notes;       /* Earlier holders of its name left so many notes. */
} understudy_progress;

understudy_status understudy_get_progress(understudy_handle stream, understudy_progress *progress);

/* Puts a note in the buffer. The oldest has index 0. */
understudy_status understudy_get_note(understudy_handle stream, size_t index, understudy_buffer *note);

/* Sends all of the requests, or with any other status than OK none. Unless first is NULL, it gets
 * the first one's number. It waits for room in the window, which comes only from receiving. */
understudy_status understudy_send(understudy_handle stream, const understudy_request *requests, size_t count,
	uint64_t *first, int timeout_ms);

typedef enum {
	UNDERSTUDY_RESULT_REPLIED,  /* The request ran; the body is the reply. */
	UNDERSTUDY_RESULT_REJECTED, /* It did not run; the body is the reason. */
	UNDERSTUDY_RESULT_UNKNOWN,  /* It may have run; the body is the reason. */
	UNDERSTUDY_RESULT_EVENT,    /* The upstream sent this unasked. */
	UNDERSTUDY_RESULT_ACCEPTED  /* A quorum holds the request. */
} understudy_kind;

typedef struct {
	understudy_kind kind;
	understudy_cause cause;
	uint64_t seq; /* It is the request's number, or zero for an event. */
	const char *body;
	size_t size;
} understudy_result;

/* Acknowledges the results before, waits for more, and returns as many as have come, in order.
 * If the stream is lost, each request in flight comes as unknown, and then the status is FAILED. */
understudy_status understudy_recv(understudy_handle stream, understudy_result *results, size_t capacity, size_t *count,
	understudy_buffer *buffer, int timeout_ms);

/* Acknowledges the results received so far. Until then they are kept for the next holder of the
 * stream's name. So deal with them before you acknowledge them or receive again. */
understudy_status understudy_ack(understudy_handle stream);

/* Frees a stream's name, once all its outcomes are received, and ends the stream; close its handle
 * afterwards. The note, of up to 64 bytes, is kept for the name's later holders. After any status
 * but NOT_SENT or MISUSE, a repeat only gives the first one's outcome, whatever its note. */
understudy_status understudy_finish(understudy_handle stream, const void *note, size_t size, int timeout_ms);

/* ---- The FIX feed ---- */

typedef enum {
	UNDERSTUDY_FEED_MESSAGE,
	UNDERSTUDY_FEED_GAP,     /* No node saw some messages, and the venue did not replay them. */
	UNDERSTUDY_FEED_END,     /* A period has ended. */
	UNDERSTUDY_FEED_CURRENT, /* You have caught up, for now. */
	UNDERSTUDY_FEED_OFFLINE  /* You have caught up, but the session is down, so the venue may have more. */
} understudy_entry_kind;

typedef struct {
	understudy_entry_kind kind;
	const char *position; /* Save it with your own state, and open the feed after it next time. */
	const char *message;
	size_t size;
} understudy_entry;

/* Reads the terminal's feed from after a position, or with NULL from the oldest that is kept. */
understudy_status understudy_feed_open(understudy_handle client, const char *after, understudy_handle *feed);

/* Waits for entries, through any failover. REJECTED means that the position cannot be served. */
understudy_status understudy_feed_next(understudy_handle feed, understudy_entry *entries, size_t capacity, size_t *count,
	understudy_buffer *buffer, int timeout_ms);

/* Finds a field of a FIX message. The value points into the message, or is NULL if there is none. */
understudy_status understudy_fix_get(const char *message, size_t size, int tag, const char **value, size_t *value_size);

/* ---- Your own event loop ---- */

/* Makes a poller. Its descriptor is readable while understudy_poll has handles to give. Wait on it
 * with poll, epoll or select, but do not read or close it. */
understudy_status understudy_poller_open(understudy_handle *poller, int *fd);

/* Has the poller give the handle: once now, and again whenever something that gave AGAIN may
 * succeed. So each time, call with a timeout of 0 until you get AGAIN. A handle has one poller. */
understudy_status understudy_watch(understudy_handle poller, understudy_handle handle);

/* Takes handles that are ready, perhaps none, and never waits. Some may have been closed since. */
understudy_status understudy_poll(understudy_handle poller, understudy_handle *ready, size_t capacity, size_t *count);

/* ---- Serving as the upstream ---- */

typedef struct {
	const char *config;
	const char *state; /* The journal's directory. With one, streams survive a restart, and may have names. */
	bool pipelined;    /* A stream's next request may be taken before its last is answered. */
	bool notices;      /* You will call understudy_take_notice. No request comes until the restored streams are taken. */
	bool background;   /* It is as for understudy_dial. */
	bool log;
} understudy_listen_options;

/* Serves at the file's upstream.address. */
understudy_status understudy_listen(const understudy_listen_options *options, understudy_handle *server);

typedef struct {
	uint64_t id;  /* Answer it by this. */
	uint64_t seq; /* It counts from 1 in each stream, or over all the streams of a name. */
	const char *body;
	size_t size;
	const char *key;
	size_t key_size;
	const char *head; /* It has the HTTP method, target and headers, if the request came through the proxy. */
	size_t head_size;
	const char *stream;   /* This is the stream's id. */
	const char *terminal; /* This is the terminal's name. */
	const char *scope;    /* The key is unique only within this. */
	int64_t deadline_ns;  /* It is on CLOCK_REALTIME, or zero. A request that is late is not delivered. */
	bool once;            /* The key is an idempotency key. */
	bool redelivered;     /* It may have run before a crash. Reject it only if you know that it did not. */
} understudy_delivery;

/* Waits for requests: each of a stream once, and in order. You must answer them all. Once the
 * server is stopping, the status is FAILED, for WHY_CLOSED. */
understudy_status understudy_take(understudy_handle server, understudy_delivery *deliveries, size_t capacity, size_t *count,
	understudy_buffer *buffer, int timeout_ms);

typedef struct {
	uint64_t id;
	understudy_kind kind; /* It is REPLIED, REJECTED (only if you did nothing) or UNKNOWN. */
	const void *body;     /* A reply that is too long reaches the terminal as unknown. */
	size_t size;
} understudy_answer;

/* Gives all of the answers, or with MISUSE none. They may come in any order, from any thread. */
understudy_status understudy_respond(understudy_handle server, const understudy_answer *answers, size_t count);

/* Makes a handle for the stream of a delivery that is not answered yet. It lasts until you close it. */
understudy_status understudy_peer_open(understudy_handle server, uint64_t delivery, understudy_handle *peer);

typedef struct {
	char id[33];
	char name[256]; /* The terminal resumed the stream under this name, if any. */
	char terminal[65];
	bool closed;     /* The stream has ended. If it has a name, it still takes events. */
	uint64_t pushed; /* It has taken so many events. After a restart, push the rest again. */
} understudy_peer_info;

understudy_status understudy_get_peer(understudy_handle peer, understudy_peer_info *info);

/* Sends an event, such as a fill. Calls, hand-overs and requests from the proxy take none. */
understudy_status understudy_push(understudy_handle peer, const void *body, size_t size);

/* Waits until the events pushed so far are in the journal, where they outlive a crash. */
understudy_status understudy_sync(understudy_handle peer, int timeout_ms);

typedef enum {
	UNDERSTUDY_NOTICE_RESTORED, /* The journal has brought the stream back. */
	UNDERSTUDY_NOTICE_CLOSED,   /* Its terminal has closed it, or lost its name to another. */
	UNDERSTUDY_NOTICE_EXPIRED   /* Its terminal has fallen silent. */
} understudy_notice;

/* Marks the last notice as dealt with, and waits for the next. You must close its peer. Once the
 * server has stopped and has none left, the status is FAILED, for WHY_CLOSED. If a named stream's
 * end is not dealt with before a close or a crash, it comes again after the restart. */
understudy_status understudy_take_notice(understudy_handle server, understudy_notice *notice, understudy_handle *peer, int timeout_ms);

/* Begins to stop, and leaves three seconds to answer what has been taken. understudy_close does the
 * same, but takes no more answers, waits, and gives FAILED if the journal had stopped the server. */
understudy_status understudy_stop(understudy_handle server);

#ifdef __cplusplus
}
#endif
#endif
