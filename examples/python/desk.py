"""A desk: it sends each line of its input as an order, and prints the replies and the fills.

echo 'buy 100 ACME' | python3 desk.py desk-7
"""

import sys
import threading

import understudy
from understudy import Kind

END = b"end of day"  # The exchange replies to this once it has sent every fill.


def send_orders(stream: understudy.Stream) -> None:
    # Python could not exit while this thread was reading sys.stdin itself.
    with open(sys.stdin.fileno(), "rb", closefd=False) as lines:
        for order in filter(None, map(bytes.strip, lines)):
            try:
                stream.send(order)
            except understudy.NotSentError as error:
                print(f"desk: {error}", file=sys.stderr)
    stream.send(END)


def main(name: str | None) -> None:
    with understudy.dial(name, timeout=30) as client, client.open() as stream:
        # A send waits while the window is full, and room comes from receiving.
        threading.Thread(target=send_orders, args=(stream,), daemon=True).start()
        for result in stream:
            if result.kind in (Kind.REJECTED, Kind.UNKNOWN):
                print(f"order {result.seq} {result.kind.name.lower()}: ", end="")
            elif result.body == END:
                return
            print(result.body.decode(errors="replace"), flush=True)


if __name__ == "__main__":
    try:
        main(sys.argv[1] if len(sys.argv) > 1 else None)
    except understudy.Error as error:
        sys.exit(f"desk: {error}")
