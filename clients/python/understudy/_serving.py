"""An upstream's work in steps, for the blocking server and that for asyncio."""

import ctypes
import logging
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime, timezone

from . import _library, _steps
from ._errors import Reject, TimedOutError, Why
from ._library import Buffer, Handle, check, load
from ._values import Body, FilePath, Kind, end_of, from_text, to_bytes, to_path

RESTORED, CLOSED, EXPIRED = range(3)

logger = logging.getLogger("understudy")
NOTICE_FAILED = "on_restore or on_close failed"


class Peer:
    """A terminal's stream, as the upstream holds it. It may be kept, compared, and used from any thread."""

    def __init__(self, handle: Handle) -> None:
        self._handle = handle
        info = self._info()
        self.id: str = info.id.decode()
        """The stream's id, as the terminal sees it too."""
        self.name = from_text(info.name)
        """The name under which the terminal resumed the stream, or ""."""
        self.terminal = from_text(info.terminal)

    def _info(self) -> _library.PeerInfo:
        info = _library.PeerInfo()
        check(load().understudy_get_peer(self._handle.id, info))
        return info

    @property
    def closed(self) -> bool:
        """Whether the stream has ended. If it has a name, it still takes events."""
        return bool(self._info().closed)

    @property
    def pushed(self) -> int:
        """How many events the stream has taken. After a restart, push the rest again."""
        return int(self._info().pushed)

    def push(self, body: Body) -> None:
        """Sends an event, such as a fill, and never waits. Calls, hand-overs and proxy requests take none."""
        data = to_bytes(body)
        check(load().understudy_push(self._handle.id, data, len(data)))

    def sync(self, *, timeout: float | None = None) -> None:
        """Waits until the events pushed so far are in the journal. Under asyncio, use `aio.Server.sync`."""
        end = end_of(timeout)
        if not _steps.wait(_steps.background(self._start_sync()), end):
            raise TimedOutError("the journal took too long", Why.TIMEOUT)

    def _start_sync(self) -> Handle:
        check(load().understudy_sync(self._handle.id, 0))
        return self._handle

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Peer) and other.id == self.id

    def __hash__(self) -> int:
        return hash(self.id)

    def __repr__(self) -> str:
        return f"<Peer {self.id} of {self.terminal!r}>"


@dataclass(slots=True)
class Request:
    """What a handler is given."""

    body: bytes
    stream: Peer
    seq: int  # It counts from 1 in each stream, or over all the streams of a name.
    terminal: str
    key: str  # It is the caller's own, or empty.
    scope: str  # The key is unique only within this.
    head: bytes  # It has the HTTP method, target and headers, if the request came through the proxy.
    deadline: datetime | None  # A request that is late is not delivered.
    once: bool  # The key is an idempotency key.
    redelivered: bool  # It may have run before a crash. Reject it only if you know that it did not.


def start_listen(config: FilePath | None, state: FilePath | None, notices: bool, log: bool) -> Handle:
    options = _library.ListenOptions(to_path("config", config), to_path("state", state), False, notices, True, log)
    server = Handle()
    check(load().understudy_listen(options, server.out))
    return server


class Taker:
    """Takes one request at a time, so that each starts, and meets its deadline, only when its handler does."""

    def __init__(self, server: Handle) -> None:
        self._server = server
        self._delivery, self._count, self._buffer = _library.Delivery(), ctypes.c_size_t(), Buffer()
        self._address = ctypes.addressof(self._delivery)
        self._peers: weakref.WeakValueDictionary[bytes, Peer] = weakref.WeakValueDictionary()
        self._last: Peer | None = None  # It stays in the table, for the stream's next request.

    def attempt(self, ms: int) -> bool:
        return check(load().understudy_take(self._server.id, self._address, 1, self._count, self._buffer, ms))

    def taken(self) -> tuple[int, Request]:
        d = self._delivery
        peer = self._peers.get(d.stream)
        if peer is None:
            handle = Handle()
            check(load().understudy_peer_open(self._server.id, d.id, handle.out))
            peer = self._peers[d.stream] = Peer(handle)
        self._last = peer
        return d.id, Request(
            body=ctypes.string_at(d.body, d.size),
            stream=peer,
            seq=d.seq,
            terminal=peer.terminal,
            key=from_text(ctypes.string_at(d.key, d.key_size)) if d.key_size else "",
            scope=from_text(d.scope),
            head=ctypes.string_at(d.head, d.head_size) if d.head_size else b"",
            deadline=datetime.fromtimestamp(d.deadline_ns / 1e9, timezone.utc) if d.deadline_ns else None,
            once=d.once,
            redelivered=d.redelivered,
        )


@contextmanager
def answering(server: Handle, delivery: int) -> Iterator[list[Body]]:
    """Answers a delivery with what the block appends, or with what it raises."""
    replies: list[Body] = []
    kind, body = Kind.UNKNOWN, b"the handler was interrupted"
    try:
        yield replies
        body, kind = to_bytes(replies[0]), Kind.REPLIED
    except Reject as rejection:
        body, kind = str(rejection).encode(errors="replace"), Kind.REJECTED
    except Exception as error:
        # The exception's text may quote a secret, so the terminal is told only its type.
        body = f"the handler raised {type(error).__name__}".encode()
        logger.exception("the handler failed, so its request's outcome is unknown")
    finally:
        # It fails only if the server is closed, and then the terminal learns of it anyway.
        load().understudy_respond(server.out, _library.Answer(delivery, kind.value, body, len(body)), 1)


class Notices:
    """Takes the news of streams that were restored or have ended."""

    def __init__(self, server: Handle) -> None:
        self._server, self._kind, self._peer = server, ctypes.c_int(), Handle()

    def attempt(self, ms: int) -> bool:
        return check(load().understudy_take_notice(self._server.id, self._kind, self._peer.out, ms))

    def taken(self) -> tuple[int, Peer]:
        handle, self._peer = self._peer, Handle()
        return self._kind.value, Peer(handle)
