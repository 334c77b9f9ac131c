"""The benchmark's terminal in Python. It is used as terminal.c is."""

import os
import statistics
import sys
import time
from pathlib import Path

import understudy

SIZE, WINDOW = 128, 4096
# No body is in flight twice, so a reply that is lost, repeated or out of order cannot match.
BODIES = [os.urandom(SIZE) for _ in range(2 * WINDOW)]
TWICE = BODIES * 2


class Terminal:
    def __init__(self, client, stream):
        self.client, self.stream = client, stream
        self.sent = self.received = 0

    def turn(self):
        """Fills the window, and takes the replies that have come."""
        start, count = self.sent % len(BODIES), WINDOW - (self.sent - self.received)
        self.stream.send_many(TWICE[start : start + count])
        self.sent += count
        replies = [result.body for result in self.stream.recv_many()]
        start = self.received % len(BODIES)
        if replies != TWICE[start : start + len(replies)]:
            sys.exit("a reply differs from its request")
        self.received += len(replies)

    def rate(self, seconds):
        before, began = self.received, time.perf_counter()
        while time.perf_counter() < began + seconds:
            self.turn()
        return (self.received - before) / (time.perf_counter() - began)

    def call(self, seconds):
        took, began = [], time.perf_counter()
        end = began + seconds
        while began < end:
            body = BODIES[len(took) % len(BODIES)]
            if self.client.call(body) != body:
                sys.exit("a reply differs from its request")
            ended = time.perf_counter()
            took.append(ended - began)
            began = ended
        return statistics.median(took) * 1e6

    def memory(self, requests):
        while self.received < requests:
            self.turn()
        return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE")


if __name__ == "__main__":
    mode, *periods = sys.argv[1:]
    with understudy.dial(timeout=30) as client:
        measure = getattr(Terminal(client, None if mode == "call" else client.open()), mode)
        print(*[measure(float(period)) for period in periods])
