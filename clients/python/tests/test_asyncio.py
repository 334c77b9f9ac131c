"""Tests the terminal for asyncio."""

import asyncio
import os
import unittest

import understudy
from understudy import Why


def threads():
    return len(os.listdir("/proc/self/task"))


class Terminal(unittest.IsolatedAsyncioTestCase):
    async def asyncSetUp(self):
        asyncio.get_running_loop().slow_callback_duration = 60
        self.client = await understudy.aio.dial("desk-7", window=8, timeout=60)
        self.addAsyncCleanup(self.client.close)

    async def test_calls_wait_with_no_thread_each(self):
        before = threads()
        held = [asyncio.create_task(self.client.call(b"hold many")) for _ in range(200)]
        self.assertEqual(await self.client.call(b"hello"), b"hello")
        self.assertLess(threads(), before + 20 + os.cpu_count())
        await self.client.call(b"release many")
        self.assertEqual(await asyncio.gather(*held), [b"hold many"] * 200)

    async def test_errors(self):
        with self.assertRaises(understudy.RejectedError):
            await self.client.call(b"reject no")
        with self.assertRaises(understudy.UnknownOutcomeError) as caught:
            await self.client.call(b"hold errors", timeout=0.01)
        self.assertIs(caught.exception.why, Why.TIMEOUT)
        with self.assertRaisesRegex(understudy.Error, "absent"):
            await understudy.aio.dial(config="absent.toml")
        with self.assertRaises(understudy.UsageError):
            await asyncio.to_thread(asyncio.run, self.client.call(b"from another loop"))

    async def test_a_sender_and_a_receiver_share_a_stream(self):
        bodies = [b"%d" % i for i in range(500)]
        async with await self.client.open() as stream:

            async def send():
                for body in bodies:
                    await stream.send(body)

            async def receive():
                return [(await anext(stream)).body for _ in bodies]

            self.assertEqual(await asyncio.gather(send(), receive()), [None, bodies])

    async def test_a_cancelled_receive_loses_nothing(self):
        async with await self.client.resume("cancelled") as stream:
            await stream.send_many([b"hold cancelled"])
            with self.assertRaises(asyncio.TimeoutError):
                await asyncio.wait_for(stream.recv(), 0.01)
            with self.assertRaises(understudy.TimedOutError):
                await stream.recv(timeout=0.01)
            await self.client.call(b"release cancelled")
            self.assertEqual([r.body for r in await stream.recv_many()], [b"hold cancelled"])
            await stream.finish()

    async def test_a_finish_from_another_loop_does_nothing(self):
        async with await self.client.resume("other loop") as stream:
            with self.assertRaises(understudy.UsageError):
                await asyncio.to_thread(asyncio.run, stream.finish())
            await stream.send(b"still open")
            self.assertEqual((await stream.recv()).body, b"still open")

    async def test_closing_ends_what_waits(self):
        stream = await self.client.open()

        async def read():
            return [result async for result in stream]

        await self.client.call(b"hello")  # The next call has a stream that is open, and so leaves at once.
        reader, call = asyncio.create_task(read()), asyncio.create_task(self.client.call(b"hold closing"))
        await asyncio.sleep(0.01)
        await self.client.close()
        self.assertEqual(await reader, [])
        with self.assertRaises(understudy.UnknownOutcomeError):
            await call
        with self.assertRaises(understudy.ClosedError):
            await self.client.call(b"hello")
