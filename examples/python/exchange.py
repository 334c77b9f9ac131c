"""An upstream for the desks: it accepts each order, and fills it at once.

python3 exchange.py
"""

import contextlib
import sys

import understudy


def handle(request: understudy.Request) -> bytes:
    if request.body == b"end of day":
        return request.body
    if not request.body.startswith((b"buy ", b"sell ")):
        raise understudy.Reject("an order starts with buy or sell")
    try:
        request.stream.push(b"filled " + request.body)  # It leaves at once, so the desk sees it before the reply.
    except understudy.Error as error:
        if error.why is not understudy.Why.UNSUPPORTED:  # A call has no stream on which a fill could follow.
            raise
    return b"accepted " + request.body


if __name__ == "__main__":
    try:
        with contextlib.suppress(KeyboardInterrupt):
            understudy.serve(handle)
    except understudy.Error as error:
        sys.exit(f"exchange: {error}")
