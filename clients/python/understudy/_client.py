"""The terminal that blocks."""

import math
from collections.abc import Iterable

from . import _steps
from ._errors import ClosedError, UnknownOutcomeError, Why
from ._library import Handle
from ._steps import BATCH, Batch, received, wait
from ._values import Body, Deadline, Entry, FilePath, Result, end_of, to_text


def dial(
    name: str | None = None,
    *,
    config: FilePath | None = None,
    window: int = 4096,
    timeout: float | None = 3.0,
    log: bool = False,
) -> "Client":
    """Joins the cluster, and waits until a primary and the upstream answer.

    The name is by default that in the terminal's key, or else the host's. The cluster's file is by
    default $UNDERSTUDY_CONFIG, or else /etc/understudy/understudy.toml. Each stream has at most
    `window` requests in flight. With `log`, the library logs to standard error.
    """
    return Client(opened(_steps.start_dial(name, config, window, timeout, log)))


def opened(handle: Handle) -> Handle:
    try:
        wait(_steps.background(handle), math.inf)
    except BaseException:
        handle.close()
        raise
    return handle


class Client(_steps.ClientBase):
    """One terminal. Any thread may use it."""

    def call(
        self,
        body: Body,
        *,
        key: str | None = None,
        once: bool = False,
        deadline: Deadline | None = None,
        fingerprint: int = 0,
        timeout: float | None = None,
    ) -> bytes:
        """Sends a request, and returns its reply. Calls run in any order.

        The key is your own name for the request. With `once` it is an idempotency key: a repeat, known
        by a hash of the body or by your fingerprint, gets the first outcome and does not run. A request
        that cannot start by its deadline is rejected. A timeout only ends the wait, as Ctrl-C does.

        Raises NotSentError, RejectedError or UnknownOutcomeError.
        """
        end, call = end_of(timeout), self._take_call()
        try:
            call.start(self._handle.id, body, key, once, deadline, fingerprint)
            if not wait(call.attempt, end):
                raise call.time_out()
            return call.reply()
        finally:
            self._put_call(call)

    def open(self, *, timeout: float | None = None) -> "Stream":
        """Starts a stream."""
        return Stream(opened(_steps.start_open(self._handle, None, False, timeout)), named=False)

    def resume(self, name: str, *, timeout: float | None = None) -> "Stream":
        """Opens the stream of that name where its last holder left off: see its `progress`.

        The upstream must have a journal.
        """
        return Stream(opened(_steps.start_open(self._handle, to_text("name", name), False, timeout)), named=True)

    def hand_over(self, *, timeout: float | None = None) -> "Stream":
        """Starts a stream whose requests outlive this program. Each ends as accepted once a quorum holds it."""
        return Stream(opened(_steps.start_open(self._handle, None, True, timeout)), named=False)

    def feed(self, after: str = "", *, follow: bool = True) -> "Feed":
        """Reads the terminal's FIX feed from after a position. Unless it follows, it ends once it has caught up."""
        return Feed(self._handle, after, follow)

    def close(self) -> None:
        """Closes every stream and leaves the cluster. Requests in flight may or may not run."""
        self._handle.close()

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Stream(_steps.StreamBase):
    """Requests that run in order, many at a time. Iterate for their outcomes, and for events.

    Any thread may send while one receives. A result is acknowledged when you ask for the next, call
    `ack`, or leave `with` without an exception. Until then it is kept for the name's next holder.
    """

    def send(
        self,
        body: Body,
        *,
        key: str | None = None,
        once: bool = False,
        deadline: Deadline | None = None,
        fingerprint: int = 0,
        timeout: float | None = None,
    ) -> int:
        """Sends a request, with the options of `Client.call`, and returns its number.

        It waits for room in the window, which comes only from receiving. Raises NotSentError.
        """
        batch = Batch(self._handle, (body,), None if key is None else (key,), once, deadline, fingerprint)
        return batch.result(wait(batch.attempt, end_of(timeout)))

    def send_many(
        self,
        bodies: Iterable[Body],
        *,
        keys: Iterable[str] | None = None,
        once: bool = False,
        deadline: Deadline | None = None,
        timeout: float | None = None,
    ) -> int:
        """Is `send` for up to a window of requests, all or none. It returns the first one's number."""
        batch = Batch(self._handle, bodies, keys, once, deadline)
        return batch.result(wait(batch.attempt, end_of(timeout)))

    def recv(self, *, timeout: float | None = None) -> Result:
        """Returns the next outcome or event, or raises TimedOutError.

        If the stream is lost, each request in flight comes as unknown, and then StreamLostError.
        """
        if not self._ready:
            received(wait(self._fill(self._ahead), end_of(timeout)))
        return self._ready.popleft()

    def recv_many(self, *, timeout: float | None = None) -> list[Result]:
        """Is `recv` for as many results as have come."""
        received(wait(self._fill(BATCH), end_of(timeout)))
        return self._take_all()

    def finish(self, note: Body = b"", *, timeout: float | None = None) -> None:
        """Frees the stream's name, once all its outcomes are received. Later holders find the note."""
        end = end_of(timeout)
        with self._finishing(note) as attempt:
            if not wait(attempt, end):
                raise UnknownOutcomeError("outcome unknown: timed out", Why.TIMEOUT)

    def __iter__(self) -> "Stream":
        return self

    def __next__(self) -> Result:
        try:
            return self.recv()
        except ClosedError:
            raise StopIteration from None

    def __enter__(self) -> "Stream":
        return self

    def __exit__(self, error: type[BaseException] | None, *_: object) -> None:
        self._leave(clean=error is None)


class Feed(_steps.FeedBase):
    """Every message of the FIX venue that is for this terminal. Iterate for them, on one thread."""

    def recv(self, *, timeout: float | None = None) -> Entry | None:
        """Returns the next entry, or raises TimedOutError.

        A feed that does not follow closes once it has caught up, with None or FeedOfflineError.
        """
        received(wait(self._attempt, end_of(timeout)))
        return self._take()

    def __iter__(self) -> "Feed":
        return self

    def __next__(self) -> Entry:
        try:
            entry = self.recv()
        except ClosedError:
            entry = None
        if entry is None:
            raise StopIteration
        return entry

    def __enter__(self) -> "Feed":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
