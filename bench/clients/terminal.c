// The benchmark's terminal in C. It checks every reply, and prints a figure for each of two periods.
//
//     terminal rate SECONDS SECONDS        requests a second, on one stream
//     terminal call SECONDS SECONDS        the median round trip, in microseconds
//     terminal memory REQUESTS REQUESTS    resident bytes once so many have been answered in all
#define _POSIX_C_SOURCE 200809L
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <understudy.h>
#include <unistd.h>

enum { SIZE = 128, WINDOW = 4096, BATCH = 1024, MOST_CALLS = 1 << 22 };

static understudy_handle client, stream;
static understudy_buffer buffer;
static char bodies[WINDOW][SIZE];
static uint64_t sent, received;

static void require(bool ok, const char *otherwise) {
	if (!ok) {
		fprintf(stderr, "%s\n", otherwise);
		exit(1);
	}
}

static void check(understudy_status status) { require(status == UNDERSTUDY_OK, understudy_last_error()->message); }

static double now(void) {
	struct timespec t;
	clock_gettime(CLOCK_MONOTONIC, &t);
	return t.tv_sec + t.tv_nsec / 1e9;
}

static understudy_request next_request(void) {
	char *body = bodies[sent % WINDOW];
	memcpy(body, &sent, sizeof sent);
	sent++;
	return (understudy_request){.body = body, .size = SIZE};
}

static void check_reply(const char *body, size_t size) {
	require(size == SIZE && memcmp(body, bodies[received % WINDOW], SIZE) == 0, "a reply differs from its request");
	received++;
}

// Fills the window, and takes the replies that have come.
static void turn(void) {
	static understudy_request requests[WINDOW];
	static understudy_result results[BATCH];
	size_t count = 0;
	while (sent - received < WINDOW) {
		requests[count++] = next_request();
	}
	check(understudy_send(stream, requests, count, NULL, UNDERSTUDY_FOREVER));
	check(understudy_recv(stream, results, BATCH, &count, &buffer, UNDERSTUDY_FOREVER));
	for (size_t i = 0; i < count; i++) {
		check_reply(results[i].body, results[i].size);
	}
}

static double rate(double seconds) {
	uint64_t before = received;
	double began = now();
	while (now() < began + seconds) {
		turn();
	}
	return (received - before) / (now() - began);
}

static int compare(const void *a, const void *b) { return (*(float *)a > *(float *)b) - (*(float *)a < *(float *)b); }

static double round_trip(double seconds) {
	static float took[MOST_CALLS];
	size_t count = 0;
	for (double began = now(), end = began + seconds; began < end && count < MOST_CALLS; count++) {
		understudy_request request = next_request();
		check(understudy_call(client, &request, &buffer, UNDERSTUDY_FOREVER));
		check_reply(buffer.data, buffer.size);
		double ended = now();
		took[count] = (ended - began) * 1e6;
		began = ended;
	}
	qsort(took, count, sizeof *took, compare);
	return took[count / 2];
}

static double resident_after(double requests) {
	while (received < requests) {
		turn();
	}
	long pages;
	FILE *file = fopen("/proc/self/statm", "r");
	require(file && fscanf(file, "%*d %ld", &pages) == 1, "cannot read /proc/self/statm");
	fclose(file);
	return (double)pages * sysconf(_SC_PAGESIZE);
}

int main(int argc, char **argv) {
	require(argc == 4, "usage: terminal rate|call|memory FIRST SECOND");
	double (*measure)(double) = !strcmp(argv[1], "rate") ? rate : !strcmp(argv[1], "call") ? round_trip : resident_after;
	check(understudy_dial(&(understudy_dial_options){.timeout_ms = 30000}, &client));
	if (measure != round_trip) {
		check(understudy_open(client, NULL, &stream));
	}
	double first = measure(atof(argv[2]));
	printf("%f %f\n", first, measure(atof(argv[3])));
	check(understudy_close(client));
}
