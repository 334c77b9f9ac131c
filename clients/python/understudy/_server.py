"""The upstream that blocks."""

import inspect
import math
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext, suppress

from . import _serving
from ._client import opened
from ._errors import ClosedError
from ._library import Handle, load
from ._serving import Peer, Request
from ._steps import wait
from ._values import Body, FilePath

Handler = Callable[[Request], Body]
OnRestore = Callable[[Peer], object]
OnClose = Callable[[Peer, bool], object]


def serve(
    handler: Handler,
    *,
    config: FilePath | None = None,
    state: FilePath | None = None,
    workers: int = 1,
    on_restore: OnRestore | None = None,
    on_close: OnClose | None = None,
    log: bool = False,
) -> None:
    """Is `listen`, and then `Server.serve` until Ctrl-C."""
    with listen(config=config, state=state, on_restore=on_restore, on_close=on_close, log=log) as server:
        server.serve(handler, workers=workers)


def listen(
    *,
    config: FilePath | None = None,
    state: FilePath | None = None,
    on_restore: OnRestore | None = None,
    on_close: OnClose | None = None,
    log: bool = False,
) -> "Server":
    """Becomes the cluster's upstream.

    With `state`, a directory for the journal, streams survive a restart and may have names. Before any
    request, `on_restore` gets each stream that the journal brings back. `on_close` gets each that ends,
    and whether its terminal fell silent. With `log`, the library logs to standard error.
    """
    notices = on_restore is not None or on_close is not None
    return Server(opened(_serving.start_listen(config, state, notices, log)), on_restore, on_close)


class Server:
    """An upstream, which answers once `serve` is called."""

    def __init__(self, handle: Handle, on_restore: OnRestore | None, on_close: OnClose | None) -> None:
        self._handle, self._on_restore, self._on_close = handle, on_restore, on_close

    def serve(self, handler: Handler, *, workers: int = 1) -> None:
        """Calls the handler for each request, once and in its stream's order, until `stop`. It then closes.

        The handler returns the reply, or raises Reject if it did nothing. Any other exception is logged,
        and makes the outcome unknown. This thread is the first of the workers, which serve streams in
        parallel. `on_restore` and `on_close` have a thread of their own, but never run beside a sole worker.
        """
        if not callable(handler) or inspect.iscoroutinefunction(handler):
            raise TypeError("the handler must be a plain function; for a coroutine, use understudy.aio.serve")
        if workers < 1:
            raise ValueError(f"workers must be at least 1, not {workers}")
        turn: AbstractContextManager[object] = threading.Lock() if workers == 1 else nullcontext()
        threads = [threading.Thread(target=self._work, args=(handler, turn), daemon=True) for _ in range(workers - 1)]
        if self._on_restore or self._on_close:
            threads.append(threading.Thread(target=self._notice, args=(turn,), daemon=True))
        for thread in threads:
            thread.start()
        try:
            self._work(handler, turn)
        finally:
            for thread in threads:
                thread.join()
            self.close()

    def _work(self, handler: Handler, turn: AbstractContextManager[object]) -> None:
        try:
            taker = _serving.Taker(self._handle)
            with suppress(ClosedError):
                while wait(taker.attempt, math.inf):
                    delivery, request = taker.taken()
                    with _serving.answering(self._handle, delivery) as replies, turn:
                        replies.append(handler(request))
        finally:
            self.stop()

    def _notice(self, turn: AbstractContextManager[object]) -> None:
        notices = _serving.Notices(self._handle)
        with suppress(ClosedError):
            while wait(notices.attempt, math.inf):
                kind, peer = notices.taken()
                try:
                    with turn:
                        if kind == _serving.RESTORED and self._on_restore:
                            self._on_restore(peer)
                        elif kind != _serving.RESTORED and self._on_close:
                            self._on_close(peer, kind == _serving.EXPIRED)
                except BaseException as error:
                    _serving.logger.exception(_serving.NOTICE_FAILED)
                    if not isinstance(error, Exception):
                        self.stop()  # The like of sys.exit stops the server, as it does in a handler.

    def stop(self) -> None:
        """Makes `serve` return, once its handlers have. Any thread or signal handler may call it."""
        load().understudy_stop(self._handle.out)  # It fails only if the server is closed.

    def close(self) -> None:
        """Stops, and waits. It raises the journal's error if that had stopped the server."""
        self._handle.close()

    def __enter__(self) -> "Server":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
