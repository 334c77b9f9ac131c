"""A terminal's work in steps that wait no longer than they are told.

An attempt takes milliseconds, and returns whether it is done. The blocking classes repeat
it in short waits, between which Python runs its signal handlers. Those for asyncio make it
with no wait, whenever the poller says so.
"""

import ctypes
import os
import struct
import threading
import time
import weakref
from array import array
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import accumulate

from . import _library
from ._errors import (
    CAUSES,
    ClosedError,
    Error,
    FeedOfflineError,
    NotSentError,
    RejectedError,
    TimedOutError,
    UnknownOutcomeError,
    UsageError,
    Why,
)
from ._library import AGAIN, ENTRY_FORMAT, MISUSE, OK, RESULT_FORMAT, Buffer, Handle, check, error_of, load
from ._values import (
    Body,
    Deadline,
    Entry,
    EntryKind,
    FilePath,
    Kind,
    Progress,
    Result,
    from_text,
    to_bytes,
    to_deadline,
    to_int,
    to_limit,
    to_path,
    to_text,
)

Attempt = Callable[[int], bool]

BATCH = 1024  # One step receives so many results at most.
_SLICE_MS = 50  # Ctrl-C takes so long at most.
_KINDS = tuple(Kind)
_CURRENT, _OFFLINE = 3, 4  # These kinds of entry say that a feed has caught up.


def wait(attempt: Attempt, end: float) -> bool:
    """Repeats an attempt until it is done or the monotonic clock reaches the end, and returns which."""
    while True:
        left = (end - time.monotonic()) * 1000
        if left <= _SLICE_MS:
            return attempt(int(left) + 1 if left > 0 else 0)
        if attempt(_SLICE_MS):
            return True


def background(handle: Handle) -> Attempt:
    """Returns the attempt that waits for what a handle does in the background."""
    return lambda ms: check(load().understudy_wait(handle.id, ms))


def start_dial(name: str | None, config: FilePath | None, window: int, timeout: float | None, log: bool) -> Handle:
    text = None if name is None else to_text("name", name)
    options = _library.DialOptions(to_path("config", config), text, to_int("window", window), to_limit(timeout))
    options.background, options.log = True, log
    client = Handle()
    check(load().understudy_dial(options, client.out))
    return client


def start_open(client: Handle, name: bytes | None, hand_over: bool, timeout: float | None) -> Handle:
    stream = Handle(client)
    options = _library.StreamOptions(name, to_limit(timeout), hand_over, True)
    check(load().understudy_open(client.id, options, stream.out))
    return stream


class Call:
    """The memory of one call at a time."""

    def __init__(self) -> None:
        self._library = load()
        self._request = _library.Request()
        self._reply = Buffer()
        self.handle = ctypes.c_uint64()

    def start(
        self, client: int, body: Body, key: str | None, once: bool, deadline: Deadline | None, fingerprint: int
    ) -> None:
        request, data = self._request, to_bytes(body)
        request.body, request.size, request.once = data, len(data), once
        request.key = None if key is None else to_text("key", key)
        request.deadline_ns = 0 if deadline is None else to_deadline(deadline)
        request.fingerprint = fingerprint and to_int("fingerprint", fingerprint, 2**64 - 1)
        check(self._library.understudy_call_start(client, request, self.handle))

    def attempt(self, ms: int) -> bool:
        status = self._library.understudy_call_wait(self.handle, self._reply, ms)
        if status == AGAIN:
            return False
        self.handle.value = 0
        if status == OK:
            return True
        error = error_of(status)
        if isinstance(error, RejectedError):
            error.args = ("rejected: " + self.reply().decode(errors="replace"),)  # The library's may be cut short.
        raise error

    def reply(self) -> bytes:
        return self._reply.read()

    def time_out(self) -> Error:
        """Gives the call up, and returns the error that says whether it had left."""
        error = error_of(self.cancel())
        return type(error)(str(error).partition(":")[0] + ": timed out", Why.TIMEOUT)

    def cancel(self) -> int:
        number, self.handle.value = self.handle.value, 0
        return int(self._library.understudy_call_cancel(number)) if number else MISUSE


class ClientBase:
    """What the two kinds of client share."""

    def __init__(self, handle: Handle) -> None:
        self._handle = handle
        self._idle: list[Call] = []
        name = Buffer()
        check(load().understudy_name(handle.id, name))
        self.name = from_text(name.read())
        """The name by which handlers, settings and metrics know this terminal."""

    def _take_call(self) -> Call:
        try:
            return self._idle.pop()
        except IndexError:
            return Call()

    def _put_call(self, call: Call) -> None:
        call.cancel()
        self._idle.append(call)


class Batch:
    """Requests as an array of understudy_request, built by columns so that no Python runs for each."""

    _WORDS = ctypes.sizeof(_library.Request) // 8

    def __init__(
        self,
        stream: Handle,
        bodies: Iterable[Body],
        keys: Iterable[str] | None,
        once: bool,
        deadline: Deadline | None,
        fingerprint: int = 0,
    ) -> None:
        items = list(bodies)
        if set(map(type, items)) - {bytes}:
            items = list(map(to_bytes, items))
        self._stream, self._count, self.first = stream, len(items), ctypes.c_uint64()
        row = (0, 0, 0, to_deadline(deadline), to_int("fingerprint", fingerprint, 2**64 - 1), bool(once))
        self._table = array("Q", row) * len(items)
        self._kept: list[bytes] = []
        sizes = array("Q", map(len, items))
        self._point(0, b"".join(items), sizes)
        self._table[1 :: self._WORDS] = sizes
        if isinstance(keys, str):
            raise TypeError("keys must have a key for each body, and cannot be one str")
        if keys is not None:
            texts = [to_text("a key", key) + b"\0" for key in keys]
            if len(texts) != len(items):
                raise ValueError(f"there are {len(items)} bodies, but {len(texts)} keys")
            self._point(2, b"".join(texts), map(len, texts))

    def _point(self, column: int, joined: bytes, sizes: Iterable[int]) -> None:
        self._kept.append(joined)
        start = ctypes.c_void_p.from_buffer(ctypes.c_char_p(joined)).value
        self._table[column :: self._WORDS] = array("Q", accumulate(sizes, initial=start))[:-1]

    def attempt(self, ms: int) -> bool:
        table = self._table.buffer_info()[0]
        return check(load().understudy_send(self._stream.id, table, self._count, self.first, ms))

    def result(self, sent: bool) -> int:
        if not sent:
            raise NotSentError("not sent: the window stayed full; room comes from receiving", Why.TIMEOUT)
        return self.first.value


class Rows:
    """The memory into which the library puts results or entries."""

    def __init__(self, handle: Handle, receive: Callable[..., int], row_format: str) -> None:
        self._handle, self._receive, self._row = handle, receive, struct.Struct(row_format)
        self._rows = ctypes.create_string_buffer(BATCH * self._row.size)
        self._buffer = Buffer()
        self._lock = threading.Lock()
        self.count = ctypes.c_size_t()  # So many rows have come, and are not unpacked yet.

    def fetch(self, most: int, ms: int, unpack: Callable[[Iterable[tuple[int, ...]], bytes, int], None]) -> bool:
        """Passes the next rows to unpack, with the bytes that they point into and the address of those."""
        if self._lock.locked():
            raise UsageError("another thread is receiving")
        with self._lock:
            # Ctrl-C may have come just as the library returned, and left rows here.
            if not self.count.value and not check(
                self._receive(self._handle.id, self._rows, most, self.count, self._buffer, ms)
            ):
                return False
            rows = self._row.iter_unpack(memoryview(self._rows)[: self.count.value * self._row.size])
            unpack(rows, self._buffer.read(), self._buffer.data)
            return True

    def forget(self) -> None:
        """Drops the rows, and the lock, whose holder a fork has left behind."""
        self.count.value, self._lock = 0, threading.Lock()


_readers: "weakref.WeakSet[StreamBase | FeedBase]" = weakref.WeakSet()


def _forget_read_ahead() -> None:
    """Leaves to the parent what it had read ahead, so that a child's receive reaches the library and is refused."""
    for reader in _readers:
        reader._ready.clear()
        reader._rows.forget()


os.register_at_fork(after_in_child=_forget_read_ahead)


class StreamBase:
    """What the two kinds of stream share."""

    def __init__(self, handle: Handle, named: bool) -> None:
        self._handle = handle
        self._rows = Rows(handle, load().understudy_recv, RESULT_FORMAT)
        self._ready: deque[Result] = deque()
        _readers.add(self)
        # Acknowledging covers all that the library has given, so a name's results are not read ahead.
        self._ahead = 1 if named else BATCH
        progress, note, notes = _library.Progress(), Buffer(), []
        check(load().understudy_get_progress(handle.id, progress))
        for index in range(progress.notes):
            check(load().understudy_get_note(handle.id, index, note))
            notes.append(note.read())
        self.id: str = progress.id.decode()
        """The stream's id, as the upstream sees it too."""
        self.progress = Progress(progress.next, progress.unread, from_text(progress.last_key), tuple(notes))
        """Where the stream stood when it opened."""

    def ack(self) -> None:
        """Acknowledges the results received so far, as the next receive would."""
        if not self._holds_unseen():
            check(load().understudy_ack(self._handle.id))

    def close(self) -> None:
        """Ends the stream, and acknowledges nothing. Requests in flight may or may not run."""
        self._handle.close()

    def _holds_unseen(self) -> bool:
        """Returns whether the library has given results that the program has not had, and so must not acknowledge."""
        return bool(self._ready or self._rows.count.value)

    def _leave(self, clean: bool) -> None:
        if clean and not self._holds_unseen():
            load().understudy_ack(self._handle.out)  # It fails only if the stream is closed or in use.
        self.close()

    def _fill(self, most: int) -> Attempt:
        return lambda ms: bool(self._ready) or self._rows.fetch(most, ms, self._unpack)

    def _unpack(self, rows: Iterable[tuple[int, ...]], data: bytes, base: int) -> None:
        new, kinds, causes = tuple.__new__, _KINDS, CAUSES
        results = [
            new(Result, (kinds[kind], seq, data[body - base : body - base + size], causes[cause]))
            for kind, cause, seq, body, size in rows
        ]
        self._rows.count.value = 0
        self._ready.extend(results)

    def _take_all(self) -> list[Result]:
        results = list(self._ready)
        self._ready.clear()
        return results

    @contextmanager
    def _finishing(self, note: Body) -> Iterator[Attempt]:
        """Starts to free the name, and gives the attempt that waits for that. It then closes the stream."""
        if self._holds_unseen():
            raise NotSentError("not sent: a stream can finish only once all its outcomes have been received")
        data = to_bytes(note)
        check(load().understudy_finish(self._handle.id, data, len(data), 0))
        try:
            yield background(self._handle)
        except ClosedError:
            raise UnknownOutcomeError("outcome unknown: closed", Why.CLOSED) from None
        self.close()


def received(done: bool) -> None:
    if not done:
        raise TimedOutError("nothing came in time", Why.TIMEOUT)


class FeedBase:
    """What the two kinds of feed share."""

    def __init__(self, client: Handle, after: str, follow: bool) -> None:
        self._handle = Handle(client)
        check(load().understudy_feed_open(client.id, to_text("after", after), self._handle.out))
        self._rows = Rows(self._handle, load().understudy_feed_next, ENTRY_FORMAT)
        self._ready: deque[tuple[int, str, bytes]] = deque()
        _readers.add(self)
        self._follow = follow
        self.position = after
        """Where the feed stands. It moves past others' messages too, so a quiet feed should save this."""

    def close(self) -> None:
        """Stops reading."""
        self._handle.close()

    def _attempt(self, ms: int) -> bool:
        while True:
            while self._follow and self._ready and self._ready[0][0] >= _CURRENT:
                self.position = self._ready.popleft()[1]
            if self._ready:
                return True
            # Only the library may say that there is nothing, since the poller has already told of what it holds.
            if not self._rows.fetch(BATCH, ms, self._unpack):
                return False
            ms = 0

    def _unpack(self, rows: Iterable[tuple[int, ...]], data: bytes, base: int) -> None:
        entries = [
            (kind, data[position - base : message - base - 1].decode(), data[message - base : message - base + size])
            for kind, position, message, size in rows
        ]
        self._rows.count.value = 0
        self._ready.extend(entries)

    def _take(self) -> Entry | None:
        kind, self.position, message = self._ready.popleft()
        if kind < _CURRENT:
            return Entry(EntryKind(kind), self.position, message)
        self._ready.clear()
        self.close()
        if kind == _OFFLINE:
            raise FeedOfflineError("the FIX session is down, so the venue may have further reports")
        return None
