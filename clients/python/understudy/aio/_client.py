"""The terminal for asyncio."""

import asyncio
from collections.abc import Iterable

from .. import _steps
from .._errors import ClosedError, UnknownOutcomeError, Why
from .._library import Handle
from .._steps import BATCH, Attempt, Batch, received
from .._values import Body, Deadline, Entry, FilePath, Result, end_of, to_text
from ._poller import Poller, poller_for


async def dial(
    name: str | None = None,
    *,
    config: FilePath | None = None,
    window: int = 4096,
    timeout: float | None = 3.0,
    log: bool = False,
) -> "Client":
    """Joins the cluster, as `understudy.dial` does."""
    handle = _steps.start_dial(name, config, window, timeout, log)
    return Client(handle, await poller_for(handle))


class Client(_steps.ClientBase):
    """One terminal, as `understudy.Client`."""

    def __init__(self, handle: Handle, poller: Poller) -> None:
        super().__init__(handle)
        self._poller = poller

    async def call(
        self,
        body: Body,
        *,
        key: str | None = None,
        once: bool = False,
        deadline: Deadline | None = None,
        fingerprint: int = 0,
        timeout: float | None = None,
    ) -> bytes:
        """Sends a request, and returns its reply. If it is cancelled, the request may still run."""
        self._poller.check_loop()
        end, call = end_of(timeout), self._take_call()
        try:
            call.start(self._handle.id, body, key, once, deadline, fingerprint)
            self._poller.watch(call.handle.value)
            if not await self._poller.wait(call.handle.value, call.attempt, end):
                raise call.time_out()
            return call.reply()
        except ClosedError:
            if call.handle.value:
                raise UnknownOutcomeError("outcome unknown: closed", Why.CLOSED) from None
            raise
        finally:
            self._put_call(call)

    async def open(self, *, timeout: float | None = None) -> "Stream":
        """Starts a stream."""
        return await self._open(None, False, timeout)

    async def resume(self, name: str, *, timeout: float | None = None) -> "Stream":
        """Opens the stream of that name where its last holder left off."""
        return await self._open(to_text("name", name), False, timeout)

    async def hand_over(self, *, timeout: float | None = None) -> "Stream":
        """Starts a stream whose requests a quorum takes over."""
        return await self._open(None, True, timeout)

    async def _open(self, name: bytes | None, hand_over: bool, timeout: float | None) -> "Stream":
        self._poller.check_loop()
        handle = await self._poller.opened(_steps.start_open(self._handle, name, hand_over, timeout))
        return Stream(handle, name is not None, self._poller)

    def feed(self, after: str = "", *, follow: bool = True) -> "Feed":
        """Reads the terminal's FIX feed from after a position."""
        return Feed(self._handle, after, follow, self._poller)

    async def close(self) -> None:
        """Closes every stream and leaves the cluster."""
        await self._poller.close_with(self._handle)

    async def __aenter__(self) -> "Client":
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()


async def _receive(poller: Poller, handle: Handle, attempt: Attempt, timeout: float | None) -> None:
    end = end_of(timeout)
    await asyncio.sleep(0)  # Results that never run dry must not starve the other tasks.
    received(await poller.wait(handle.id, attempt, end))


class Stream(_steps.StreamBase):
    """Requests in order, as `understudy.Stream`. A send or a receive that is cancelled has done nothing."""

    def __init__(self, handle: Handle, named: bool, poller: Poller) -> None:
        super().__init__(handle, named)
        self._poller = poller

    async def send(
        self,
        body: Body,
        *,
        key: str | None = None,
        once: bool = False,
        deadline: Deadline | None = None,
        fingerprint: int = 0,
        timeout: float | None = None,
    ) -> int:
        """Sends a request, and returns its number."""
        batch = Batch(self._handle, (body,), None if key is None else (key,), once, deadline, fingerprint)
        return batch.result(await self._poller.wait(self._handle.id, batch.attempt, end_of(timeout)))

    async def send_many(
        self,
        bodies: Iterable[Body],
        *,
        keys: Iterable[str] | None = None,
        once: bool = False,
        deadline: Deadline | None = None,
        timeout: float | None = None,
    ) -> int:
        """Sends up to a window of requests, all or none, and returns the first one's number."""
        batch = Batch(self._handle, bodies, keys, once, deadline)
        return batch.result(await self._poller.wait(self._handle.id, batch.attempt, end_of(timeout)))

    async def recv(self, *, timeout: float | None = None) -> Result:
        """Returns the next outcome or event."""
        if not self._ready:
            await _receive(self._poller, self._handle, self._fill(self._ahead), timeout)
        return self._ready.popleft()

    async def recv_many(self, *, timeout: float | None = None) -> list[Result]:
        """Returns as many results as have come."""
        await _receive(self._poller, self._handle, self._fill(BATCH), timeout)
        return self._take_all()

    async def finish(self, note: Body = b"", *, timeout: float | None = None) -> None:
        """Frees the stream's name, once all its outcomes are received."""
        self._poller.check_loop()
        end = end_of(timeout)
        with self._finishing(note) as attempt:
            if not await self._poller.wait(self._handle.id, attempt, end):
                raise UnknownOutcomeError("outcome unknown: timed out", Why.TIMEOUT)

    def __aiter__(self) -> "Stream":
        return self

    async def __anext__(self) -> Result:
        try:
            return await self.recv()
        except ClosedError:
            raise StopAsyncIteration from None

    async def __aenter__(self) -> "Stream":
        return self

    async def __aexit__(self, error: type[BaseException] | None, *_: object) -> None:
        self._leave(clean=error is None)


class Feed(_steps.FeedBase):
    """The terminal's messages from the FIX venue, as `understudy.Feed`."""

    def __init__(self, client: Handle, after: str, follow: bool, poller: Poller) -> None:
        super().__init__(client, after, follow)
        self._poller = poller
        poller.watch(self._handle.id)

    async def recv(self, *, timeout: float | None = None) -> Entry | None:
        """Returns the next entry, or None once a feed that does not follow has caught up."""
        await _receive(self._poller, self._handle, self._attempt, timeout)
        return self._take()

    def __aiter__(self) -> "Feed":
        return self

    async def __anext__(self) -> Entry:
        try:
            entry = await self.recv()
        except ClosedError:
            entry = None
        if entry is None:
            raise StopAsyncIteration
        return entry

    async def __aenter__(self) -> "Feed":
        return self

    async def __aexit__(self, *_: object) -> None:
        self.close()
