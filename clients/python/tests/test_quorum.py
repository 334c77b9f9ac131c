"""Tests what only a quorum does."""

import unittest

import understudy


class Quorum(unittest.TestCase):
    def test_a_hand_over_is_accepted_and_then_runs(self):
        with understudy.dial(timeout=60) as client:
            with client.hand_over() as stream:
                stream.send(b"release handed-over")
                self.assertEqual(stream.recv()[:3], (understudy.Kind.ACCEPTED, 1, b""))
            self.assertEqual(client.call(b"hold handed-over"), b"hold handed-over")
            with self.assertRaises(understudy.Error) as caught:
                client.resume("name")
            self.assertIs(caught.exception.why, understudy.Why.UNSUPPORTED)
