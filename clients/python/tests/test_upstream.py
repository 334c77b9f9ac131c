"""Tests the upstream, on a cluster that has none."""

import asyncio
import contextlib
import os
import queue
import signal
import subprocess
import sys
import tempfile
import threading
import time
import unittest
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import understudy
from understudy import Cause, Kind


def setUpModule():
    global state  # The nodes remember the journal, so all tests share one.
    directory = tempfile.TemporaryDirectory()
    unittest.addModuleCleanup(directory.cleanup)
    state = directory.name


@contextlib.contextmanager
def serving(handler, workers=1, **options):
    with understudy.listen(state=state, **options) as server, ThreadPoolExecutor(1) as pool:
        served = pool.submit(server.serve, handler, workers=workers)
        try:
            with understudy.dial("desk-7", timeout=60) as client:
                yield client
        finally:
            server.stop()
        served.result()


class Upstream(unittest.TestCase):
    def test_each_way_out_of_a_handler(self):
        def handle(request):
            if request.body == b"reject":
                raise understudy.Reject("no funds")
            if request.body == b"nested":
                raise understudy.RejectedError("a secret")  # The handler may have done something before this.
            if request.body == b"text":
                return "not bytes"
            return f"{request.terminal} {request.key} {request.once} {request.deadline is not None}".encode()

        with serving(handle) as client:
            self.assertEqual(client.call(b"", key="k", once=True, deadline=timedelta(hours=1)), b"desk-7 k True True")
            with self.assertRaisesRegex(understudy.RejectedError, "no funds"):
                client.call(b"reject")
            for body in (b"nested", b"text"):
                with self.assertLogs("understudy"), self.assertRaises(understudy.UnknownOutcomeError) as caught:
                    client.call(body)
                self.assertNotIn("secret", str(caught.exception))
            self.assertEqual(client.call(b""), b"desk-7  False False")

    def test_a_request_that_waits_past_its_deadline_does_not_run(self):
        def handle(request):
            time.sleep(0.2)
            return b""

        with serving(handle) as client, client.open() as first, client.open() as second:
            first.send(b"")
            first.send(b"", deadline=timedelta(seconds=0.1))
            second.send(b"")
            self.assertIs(first.recv().kind, Kind.REPLIED)
            self.assertIs(first.recv().cause, Cause.DEADLINE)

    def test_workers_serve_streams_in_parallel(self):
        meeting = threading.Barrier(3, timeout=60)
        with serving(lambda _: b"%d" % meeting.wait(), workers=3) as client, ThreadPoolExecutor(3) as pool:
            self.assertEqual(sorted(pool.map(client.call, [b""] * 3)), [b"0", b"1", b"2"])

    def test_events_outlive_a_restart(self):
        peers, closed, restored = queue.Queue(), queue.Queue(), {}

        def handle(request):
            peers.put(request.stream)
            return b""

        with serving(handle, on_close=lambda *news: closed.put(news)) as client:
            with client.resume("fills") as stream:
                stream.send(b"")
                stream.recv()
            peer = peers.get()
            while closed.get(timeout=60) != (peer, False):
                pass
            self.assertEqual((peer.id, peer.name, peer.closed), (stream.id, "fills", True))
            peer.push(b"first")
            peer.sync()
        with self.assertRaises(understudy.ClosedError):
            peer.push(b"too late")
        with (
            serving(handle, on_restore=lambda peer: restored.update({peer.name: peer})) as client,
            client.resume("fills") as stream,
        ):
            self.assertEqual(restored["fills"].pushed, 1)
            restored["fills"].push(b"second")
            self.assertEqual([stream.recv().body, stream.recv().body], [b"first", b"second"])

    def test_asyncio(self):
        async def main():
            released, closed = asyncio.Event(), asyncio.Queue()

            async def handle(request):
                if request.body == b"hold":
                    await released.wait()
                    request.stream.push(b"event")
                    await server.sync(request.stream)
                released.set()
                return request.body

            server = await understudy.aio.listen(state=state, on_close=lambda peer, _: closed.put(peer.id))
            served = asyncio.create_task(server.serve(handle))
            async with await understudy.aio.dial(timeout=60) as client:
                async with await client.open() as stream:
                    await stream.send(b"hold")
                    self.assertEqual(await client.call(b"release"), b"release")
                    self.assertEqual([(await stream.recv()).body for _ in range(2)], [b"event", b"hold"])
                while await closed.get() != stream.id:
                    pass
            served.cancel()
            with self.assertRaises(asyncio.CancelledError):
                await served

        asyncio.run(main(), debug=False)

    def test_notices_go_on_after_a_callback_is_cancelled(self):
        async def main():
            closed = asyncio.Queue()

            async def handle(_):
                return b""

            async def on_close(peer, _):
                closed.put_nowait(peer.id)
                timer = asyncio.create_task(asyncio.sleep(60))
                timer.cancel()
                await timer

            server = await understudy.aio.listen(state=state, on_close=on_close)
            served = asyncio.create_task(server.serve(handle))
            async with await understudy.aio.dial(timeout=60) as client:
                for _ in range(2):
                    async with await client.open() as stream:
                        await stream.send(b"")
                        await stream.recv()
                    while await asyncio.wait_for(closed.get(), 20) != stream.id:
                        pass
            server.stop()
            await served

        with self.assertLogs("understudy"):
            asyncio.run(main(), debug=False)

    def test_an_exit_from_a_callback_stops_the_server(self):
        def on_close(peer, _):
            if peer.terminal == "leaver":
                sys.exit()

        with (
            self.assertLogs("understudy"),
            ThreadPoolExecutor(1) as pool,
            understudy.listen(state=state, on_close=on_close) as server,
        ):
            served = pool.submit(server.serve, lambda _: b"")
            with understudy.dial("leaver", timeout=60) as client:
                with client.open() as stream:
                    stream.send(b"")
                    stream.recv()
                served.result(20)

    def test_a_notice_that_was_not_dealt_with_comes_again_after_a_restart(self):
        names, stuck, released = {"taken", "untaken"}, threading.Event(), threading.Event()
        peers = []

        def handle(request):
            peers.append(request.stream)
            return b""

        def on_close(peer, _):
            if peer.name in names:
                stuck.set()
                released.wait(60)

        def restart():
            heard = set()
            with serving(handle, on_close=lambda peer, _: heard.add(peer.name)) as client:
                client.call(b"")
            return heard & names

        with ThreadPoolExecutor(1) as pool, understudy.listen(state=state, on_close=on_close) as server:
            pool.submit(server.serve, handle, workers=2)
            with understudy.dial(timeout=60) as client:
                for name in names:
                    with client.resume(name) as stream:
                        stream.send(b"")
                        stream.recv()
                self.assertTrue(stuck.wait(60))
                while not all(peer.closed for peer in peers):
                    time.sleep(0.01)
            server.close()
            released.set()
        self.assertEqual(restart(), names)
        self.assertEqual(restart(), set())

    def test_a_finish_that_has_left_is_unknown_until_it_is_answered(self):
        async def main():
            with ThreadPoolExecutor(1) as pool, understudy.listen(state=state) as server:
                pool.submit(server.serve, lambda _: b"")
                with understudy.dial(timeout=60) as client:
                    async with await understudy.aio.dial(timeout=60) as aio_client:
                        stream, aio_stream = client.resume("unanswered"), await aio_client.resume("unanswered too")
                        server.close()
                        for _ in range(2):
                            with self.assertRaises(understudy.UnknownOutcomeError):
                                stream.finish(timeout=0.05)
                        # A signal's handler runs between two steps of the wait.
                        signal.signal(signal.SIGALRM, lambda *_: stream.close())
                        signal.setitimer(signal.ITIMER_REAL, 0.2)
                        with self.assertRaises(understudy.UnknownOutcomeError):
                            stream.finish()
                        asyncio.get_running_loop().call_later(0.05, aio_stream.close)
                        with self.assertRaises(understudy.UnknownOutcomeError):
                            await aio_stream.finish()

        asyncio.run(main(), debug=False)

    def test_a_log_that_nobody_reads_is_harmless(self):
        command = [sys.executable, "-c", f"import understudy; understudy.listen(state={state!r}, log=True).close()"]
        self.assertIn(b"opened the journal", subprocess.run(command, capture_output=True, timeout=60).stderr)
        reader, writer = os.pipe()
        self.addCleanup(os.close, writer)
        os.close(reader)
        self.assertEqual(subprocess.run(command, stderr=writer, timeout=60).returncode, 0)

    def test_bad_input(self):
        with self.assertRaisesRegex(TypeError, "aio"):
            understudy.serve(asyncio.sleep, state=state)
        with self.assertRaises(understudy.Error):
            understudy.serve(bytes, state=__file__)
