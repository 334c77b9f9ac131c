"""Tests the terminal. internal/test/clients runs each module here, with a cluster and its upstream."""

import pickle
import threading
import unittest
from array import array
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta
from unittest import mock

import understudy
from understudy import Cause, Kind, Why


class Base(unittest.TestCase):
    def setUp(self):
        self.client = understudy.dial("desk-7", window=64, timeout=60)
        self.addCleanup(self.client.close)

    def fails(self, kind, function, *args, **options):
        with self.assertRaises(kind) as caught:
            function(*args, **options)
        return caught.exception


class Calls(Base):
    def test_bodies_come_back_whole(self):
        for body in (b"", b"a\0b", bytearray(b"x"), memoryview(array("i", [1, 2])), b"y" * 2**20):
            self.assertEqual(self.client.call(body), bytes(body))

    def test_errors_tell_what_became_of_the_request(self):
        reason = "no funds " * 500
        error = self.fails(understudy.RejectedError, self.client.call, f"reject {reason}".encode())
        error = pickle.loads(pickle.dumps(error))
        self.assertEqual((error.cause, error.reason), (Cause.HANDLER, reason))
        self.assertIn("broken", str(self.fails(understudy.UnknownOutcomeError, self.client.call, b"fail broken")))
        self.assertIs(self.fails(understudy.NotSentError, self.client.call, bytes(2**20 + 1)).why, Why.TOO_LARGE)
        error = self.fails(understudy.UnknownOutcomeError, self.client.call, b"hold errors", timeout=0.01)
        self.assertIs(error.why, Why.TIMEOUT)
        self.assertEqual(self.client.call(b"release errors"), b"release errors")

    def test_options_reach_the_handler(self):
        for deadline in (timedelta(hours=1), datetime.now() + timedelta(hours=1), timedelta.max):
            self.assertEqual(self.client.call(b"describe", key="é", deadline=deadline), "desk-7 é false true".encode())
        self.assertEqual(self.client.call(b"describe"), b"desk-7  false false")
        error = self.fails(understudy.RejectedError, self.client.call, b"x", deadline=timedelta(seconds=-1))
        self.assertIs(error.cause, Cause.DEADLINE)

    def test_an_idempotency_key_runs_once(self):
        first = self.client.call(b"count", key="k", once=True, fingerprint=7)
        self.assertEqual(self.client.call(b"count again", key="k", once=True, fingerprint=7), first)
        error = self.fails(understudy.RejectedError, self.client.call, b"other", key="k", once=True)
        self.assertIs(error.cause, Cause.KEY_REUSED)
        self.fails(understudy.NotSentError, self.client.call, b"count", once=True)

    def test_bad_input_sends_nothing(self):
        before = int(self.client.call(b"count"))
        stream = self.client.open()
        for send in (self.client.call, stream.send):
            self.fails(TypeError, send, "count")
            self.fails(TypeError, send, 5)
            self.fails(TypeError, send, b"count", key=b"k")
            self.fails(ValueError, send, b"count", key="k\0")
            self.fails(TypeError, send, b"count", deadline=0.5)
            self.fails(ValueError, send, b"count", timeout=-1)
            self.fails(ValueError, send, b"count", fingerprint=-1)
        self.fails(TypeError, stream.send_many, b"count")
        self.fails(TypeError, stream.send_many, [b"count"], keys="k")
        self.fails(ValueError, stream.send_many, [b"count"], keys=[])
        self.fails(understudy.NotSentError, stream.send_many, [b"count"] * 65)
        self.assertEqual(stream.send(b"count"), 1)
        self.assertEqual(int(stream.recv().body), before + 1)

    def test_a_dial_says_what_is_wrong(self):
        self.assertIn("absent.toml", str(self.fails(understudy.Error, understudy.dial, config="absent.toml")))
        self.assertIn("window", str(self.fails(understudy.Error, understudy.dial, window=99999)))
        self.fails(ValueError, understudy.dial, window=2**32 + 1)
        self.assertIs(self.fails(understudy.Error, self.client.hand_over).why, Why.UNSUPPORTED)

    def test_threads_wait_side_by_side(self):
        with ThreadPoolExecutor(8) as pool:
            held = pool.submit(self.client.call, b"hold threads")
            bodies = [b"%d" % i for i in range(500)]
            self.assertEqual(list(pool.map(self.client.call, bodies)), bodies)
            self.client.call(b"release threads")
            self.assertEqual(held.result(), b"hold threads")

    def test_closing_ends_what_waits(self):
        stream = self.client.open()
        self.client.call(b"")  # The next call has a stream that is open, and so leaves at once.
        with ThreadPoolExecutor(1) as pool:
            results = pool.submit(list, stream)
            threading.Timer(0.2, self.client.close).start()
            self.fails((understudy.UnknownOutcomeError, understudy.ClosedError), self.client.call, b"hold closing")
            self.assertEqual(results.result(), [])
        self.fails(understudy.ClosedError, self.client.call, b"x")
        self.fails(understudy.ClosedError, stream.send, b"x")
        stream.close()


class Streams(Base):
    def test_outcomes_and_events_come_in_order(self):
        with self.client.open() as stream:
            self.assertEqual(stream.send_many([b"buy 1", bytearray(b"reject no"), b"fail oh", b""]), 1)
            results = [stream.recv() for _ in range(5)]
            self.fails(TimeoutError, stream.recv, timeout=0.01)
        self.assertEqual(
            [r[:3] for r in results],
            [
                (Kind.EVENT, 0, b"filled buy 1"),
                (Kind.REPLIED, 1, b"accepted buy 1"),
                (Kind.REJECTED, 2, b"no"),
                (Kind.UNKNOWN, 3, b"oh"),
                (Kind.REPLIED, 4, b""),
            ],
        )
        self.assertEqual(results[1].check(), b"accepted buy 1")
        self.assertIs(self.fails(understudy.RejectedError, results[2].check).cause, Cause.HANDLER)
        self.fails(understudy.UnknownOutcomeError, results[3].check)

    def test_a_batch_has_a_key_for_each(self):
        with self.client.open() as stream:
            stream.send_many([b"describe"] * 2, keys=["one", "three"], once=True, deadline=timedelta(hours=1))
            self.assertEqual(stream.recv().body, b"desk-7 one true true")
            self.assertEqual(stream.recv().body, b"desk-7 three true true")

    def test_a_full_window_holds_a_send_back(self):
        with self.client.open() as stream:
            stream.send_many([b"x"] * 64)
            for timeout in (0, 0.01):
                self.assertIs(self.fails(understudy.NotSentError, stream.send, b"y", timeout=timeout).why, Why.TIMEOUT)
            self.assertEqual(stream.recv_many()[0].seq, 1)
            self.assertEqual(stream.send(b"y", timeout=0), 65)

    def test_a_name_keeps_what_was_not_dealt_with(self):
        with self.assertRaises(ZeroDivisionError), self.client.resume("book") as stream:
            stream.send_many([b"a", b"b", b"c", b"d"])
            stream.send(b"release book", key="last")
            self.client.call(b"hold book")  # All have run, so their outcomes could be read ahead.
            for result in stream:
                if result.body == b"b":
                    raise ZeroDivisionError
        with self.client.resume("book") as stream:
            self.assertEqual(stream.progress, (6, 4, "last", ()))
            self.assertEqual(stream.recv().body, b"b")
        with self.client.resume("book") as stream:
            self.assertEqual([stream.recv().body for _ in range(stream.progress.unread)], [b"c", b"d", b"release book"])
            stream.finish(b"note")
        with self.client.resume("book") as stream:
            self.assertEqual(stream.progress, (1, 0, "", (b"note",)))

    def test_a_finish_waits_for_an_outcome_that_ctrl_c_has_held_back(self):
        with self.client.resume("interrupted") as stream:
            stream.send(b"a")
            with mock.patch.object(stream, "_unpack", side_effect=KeyboardInterrupt):
                self.fails(KeyboardInterrupt, stream.recv)
            self.fails(understudy.NotSentError, stream.finish)
            self.assertEqual(stream.recv().body, b"a")
            stream.finish()

    def test_a_stream_that_loses_its_name_says_so(self):
        with self.client.resume("contested") as first, self.client.resume("contested"):
            self.fails(understudy.StreamLostError, list, first)
