"""The upstream for asyncio."""

import asyncio
import inspect
import math
from collections.abc import Awaitable, Callable
from contextlib import suppress

from .. import _serving, _steps
from .._errors import ClosedError
from .._library import Handle, load
from .._server import OnClose, OnRestore
from .._serving import Peer, Request
from .._values import Body, FilePath
from ._poller import Poller, poller_for

Handler = Callable[[Request], Awaitable[Body]]

_GRACE = 3.0  # A server that stops takes answers for so many seconds.


async def serve(
    handler: Handler,
    *,
    config: FilePath | None = None,
    state: FilePath | None = None,
    on_restore: OnRestore | None = None,
    on_close: OnClose | None = None,
    log: bool = False,
) -> None:
    """Is `listen`, and then `Server.serve` until it is cancelled."""
    async with await listen(config=config, state=state, on_restore=on_restore, on_close=on_close, log=log) as server:
        await server.serve(handler)


async def listen(
    *,
    config: FilePath | None = None,
    state: FilePath | None = None,
    on_restore: OnRestore | None = None,
    on_close: OnClose | None = None,
    log: bool = False,
) -> "Server":
    """Becomes the cluster's upstream, as `understudy.listen` does. The two callbacks may be coroutines."""
    handle = _serving.start_listen(config, state, on_restore is not None or on_close is not None, log)
    return Server(handle, await poller_for(handle), on_restore, on_close)


class Server:
    """An upstream, as `understudy.Server`."""

    def __init__(self, handle: Handle, poller: Poller, on_restore: OnRestore | None, on_close: OnClose | None) -> None:
        self._handle, self._poller, self._on_restore, self._on_close = handle, poller, on_restore, on_close

    async def serve(self, handler: Handler) -> None:
        """Runs the handler as a task, for one request of each stream at a time, until `stop`. It then closes.

        Handlers that are still running three seconds after a stop or a cancellation are cancelled.
        """
        tasks: set[asyncio.Task[None]] = set()
        if self._on_restore or self._on_close:
            tasks.add(asyncio.create_task(self._notice()))
        taker = _serving.Taker(self._handle)
        try:
            with suppress(ClosedError):
                while await self._poller.wait(self._handle.id, taker.attempt, math.inf):
                    task = asyncio.create_task(self._answer(handler, *taker.taken()))
                    tasks.add(task)
                    task.add_done_callback(tasks.discard)
                    await asyncio.sleep(0)  # The handler starts before the next request is taken.
        finally:
            self.stop()
            if tasks:
                _, late = await asyncio.wait(tasks, timeout=_GRACE)
                for task in late:
                    task.cancel()
                await asyncio.gather(*late, return_exceptions=True)
            await self.close()

    async def _answer(self, handler: Handler, delivery: int, request: Request) -> None:
        with _serving.answering(self._handle, delivery) as replies:
            replies.append(await handler(request))

    async def _notice(self) -> None:
        notices = _serving.Notices(self._handle)
        try:
            with suppress(ClosedError):
                while await self._poller.wait(self._handle.id, notices.attempt, math.inf):
                    # In a task of its own, a callback's cancellation can be told from that of this task.
                    told = asyncio.create_task(self._tell(*notices.taken()))
                    (error,) = await asyncio.gather(told, return_exceptions=True)
                    if error is not None:
                        _serving.logger.error(_serving.NOTICE_FAILED, exc_info=error)
        finally:
            self.stop()  # Requests must not be served with nobody to hear that their streams end.

    async def _tell(self, kind: int, peer: Peer) -> None:
        outcome = None
        if kind == _serving.RESTORED and self._on_restore:
            outcome = self._on_restore(peer)
        elif kind != _serving.RESTORED and self._on_close:
            outcome = self._on_close(peer, kind == _serving.EXPIRED)
        if inspect.isawaitable(outcome):
            await outcome

    async def sync(self, peer: Peer) -> None:
        """Waits until the events pushed to the peer so far are in the journal."""
        handle = peer._start_sync()
        self._poller.watch(handle.id)
        await self._poller.wait(handle.id, _steps.background(handle), math.inf)

    def stop(self) -> None:
        """Makes `serve` return, once its handlers have."""
        load().understudy_stop(self._handle.out)  # It fails only if the server is closed.

    async def close(self) -> None:
        """Stops, and waits. It raises the journal's error if that had stopped the server."""
        await self._poller.close_with(self._handle)

    async def __aenter__(self) -> "Server":
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()
