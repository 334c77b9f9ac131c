"""Terminals and upstreams of an Understudy gateway.

    with understudy.dial(name="desk-7") as client:
        reply = client.call(b"buy 100")

    understudy.serve(lambda request: b"done")

Every request runs at most once, and a failover shows only as delay. A wait releases the
GIL and obeys Ctrl-C. Timeouts are in seconds. `understudy.aio` has the same for asyncio.
"""

from . import aio
from ._client import Client, Feed, Stream, dial
from ._errors import (
    Cause,
    ClosedError,
    Error,
    FeedOfflineError,
    ForkError,
    NotSentError,
    Reject,
    RejectedError,
    StreamLostError,
    TimedOutError,
    UnknownOutcomeError,
    UsageError,
    Why,
)
from ._server import Server, listen, serve
from ._serving import Peer, Request
from ._values import Entry, EntryKind, Kind, Progress, Result, fix_get

__all__ = [
    "Cause",
    "Client",
    "ClosedError",
    "Entry",
    "EntryKind",
    "Error",
    "Feed",
    "FeedOfflineError",
    "ForkError",
    "Kind",
    "NotSentError",
    "Peer",
    "Progress",
    "Reject",
    "RejectedError",
    "Request",
    "Result",
    "Server",
    "Stream",
    "StreamLostError",
    "TimedOutError",
    "UnknownOutcomeError",
    "UsageError",
    "Why",
    "aio",
    "dial",
    "fix_get",
    "listen",
    "serve",
]

# A traceback should show the name by which to catch an error.
for _error in (Error, *Error.__subclasses__(), Reject):
    _error.__module__ = __name__
