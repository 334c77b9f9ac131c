// A desk: it sends each line of its input as an order, and prints the replies and the fills.
// One thread does it all, with poll(2). examples/python/exchange.py is an upstream for it.
//
//     c++ -o desk desk.cpp $(pkg-config --cflags --libs understudy)
//     echo 'buy 100 ACME' | ./desk desk-7
#include <poll.h>
#include <understudy.h>
#include <unistd.h>

#include <cstdlib>
#include <deque>
#include <iostream>
#include <string>

// Returns whether a function is done, or should be called again later.
static bool check(understudy_status status) {
	if (status != UNDERSTUDY_OK && status != UNDERSTUDY_AGAIN) {
		std::cerr << "desk: " << understudy_last_error()->message << '\n';
		std::exit(1);
	}
	return status == UNDERSTUDY_OK;
}

struct Desk {
	understudy_handle stream = 0;
	understudy_buffer buffer{};
	std::string line;               // It has not ended yet.
	std::deque<std::string> orders; // They wait for room in the window.
	bool input_open = true;
	long awaited = 0; // Each order brings a reply, and then a fill unless it failed.

	void read_input() {
		char bytes[4096];
		ssize_t size = read(STDIN_FILENO, bytes, sizeof bytes);
		input_open = size > 0;
		for (char c : input_open ? std::string(bytes, size) : "\n") {
			if (c != '\n' && c != '\r') {
				line += c;
			} else if (!line.empty()) {
				orders.push_back(line);
				line.clear();
			}
		}
	}

	void send() {
		for (; !orders.empty(); orders.pop_front()) {
			understudy_request order{};
			order.body = orders.front().data();
			order.size = orders.front().size();
			if (!check(understudy_send(stream, &order, 1, nullptr, 0))) {
				return;
			}
			awaited += 2;
		}
	}

	void receive() {
		understudy_result results[256];
		size_t count;
		while (check(understudy_recv(stream, results, 256, &count, &buffer, 0))) {
			for (size_t i = 0; i < count; i++) {
				const understudy_result &r = results[i];
				bool failed = r.kind == UNDERSTUDY_RESULT_REJECTED || r.kind == UNDERSTUDY_RESULT_UNKNOWN;
				if (failed) {
					std::cout << "order " << r.seq << (r.kind == UNDERSTUDY_RESULT_REJECTED ? " rejected: " : " unknown: ");
				}
				std::cout.write(r.body, r.size) << '\n';
				awaited -= failed ? 2 : 1;
			}
			std::cout.flush();
		}
	}
};

int main(int argc, char **argv) {
	understudy_dial_options options{};
	options.name = argc > 1 ? argv[1] : nullptr;
	options.timeout_ms = 30000;
	understudy_handle client, poller;
	int fd;
	Desk desk;
	check(understudy_dial(&options, &client));
	check(understudy_open(client, nullptr, &desk.stream));
	check(understudy_poller_open(&poller, &fd));
	check(understudy_watch(poller, desk.stream));

	while (desk.input_open || !desk.orders.empty() || desk.awaited > 0) {
		bool wants_input = desk.input_open && desk.orders.empty();
		pollfd waits[] = {{fd, POLLIN, 0}, {wants_input ? STDIN_FILENO : -1, POLLIN, 0}};
		poll(waits, 2, -1);
		if (waits[1].revents) {
			desk.read_input();
		}
		understudy_handle ready; // It can only be the stream.
		size_t count;
		check(understudy_poll(poller, &ready, 1, &count));
		desk.receive();
		desk.send();
	}

	understudy_buffer_free(&desk.buffer);
	understudy_close(poller);
	understudy_close(client);
}
