"""The library's poller, in an event loop."""

import asyncio
import ctypes
import math
import time

from .._errors import ClosedError, UsageError, Why
from .._library import Handle, check, load
from .._steps import BATCH, Attempt, background


class Poller:
    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._handle, self._fd = Handle(), ctypes.c_int()
        self._ready, self._count = (ctypes.c_uint64 * BATCH)(), ctypes.c_size_t()
        self._waiters: dict[int, list[asyncio.Future[None]]] = {}
        check(load().understudy_poller_open(self._handle.out, self._fd))
        self._loop.add_reader(self._fd.value, self._on_readable)

    def check_loop(self) -> None:
        if asyncio.get_running_loop() is not self._loop:
            raise UsageError("it belongs to the event loop that made it, and this is another")

    def watch(self, handle: int) -> None:
        check(load().understudy_watch(self._handle.id, handle))

    async def wait(self, handle: int, attempt: Attempt, end: float) -> bool:
        """Makes the attempt whenever a watched handle is ready, until it is done or the end, and returns which."""
        self.check_loop()
        while not attempt(0):
            left = end - time.monotonic()
            if left <= 0:
                return False
            if not self._handle.out.value:
                raise ClosedError("it is closed", Why.CLOSED)
            await self._sleep(handle, left)
        return True

    async def opened(self, handle: Handle) -> Handle:
        try:
            self.watch(handle.id)
            await self.wait(handle.id, background(handle), math.inf)
        except BaseException:
            await asyncio.to_thread(handle.close)
            raise
        return handle

    async def _sleep(self, handle: int, seconds: float) -> None:
        woken = self._loop.create_future()
        waiters = self._waiters.setdefault(handle, [])
        waiters.append(woken)
        timer = self._loop.call_later(seconds, _wake, [woken]) if seconds < math.inf else None
        try:
            await woken
        finally:
            if timer:
                timer.cancel()
            waiters.remove(woken)
            if not waiters:
                del self._waiters[handle]

    def _on_readable(self) -> None:
        check(load().understudy_poll(self._handle.id, self._ready, BATCH, self._count))
        for handle in self._ready[: self._count.value]:
            _wake(self._waiters.get(handle, []))

    async def close_with(self, owner: Handle) -> None:
        """Closes the client or the server, which may take a moment, and then the poller."""
        try:
            await asyncio.shield(asyncio.to_thread(owner.close))
        finally:
            self.close()

    def close(self) -> None:
        if self._handle.out.value:
            self._loop.remove_reader(self._fd.value)
            self._handle.close()
        for waiters in self._waiters.values():
            _wake(waiters)


def _wake(waiters: list[asyncio.Future[None]]) -> None:
    for waiter in waiters:
        if not waiter.done():
            waiter.set_result(None)


async def poller_for(handle: Handle) -> Poller:
    """Waits for a client or a server to open, with a new poller."""
    poller = Poller()
    try:
        await poller.opened(handle)
    except BaseException:
        poller.close()
        raise
    return poller
