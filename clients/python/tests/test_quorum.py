"""Tests a terminal of a quorum."""

import unittest

import understudy


class Quorum(unittest.TestCase):
    def test_a_hand_over_is_accepted_and_then_runs(self):
        with understudy.dial(timeout=60) as client:
            with client.hand_over() as stream:
                stream.send(b"release handed-over")
                self.assertEqual(stream.recv()[:3], (understudy.Kind.ACCEPTED, 1, b""))
            self.assertEqual(client.call(b"hold handed-over"), b"hold handed-over")

    def test_a_name_goes_on_where_it_stood(self):
        with understudy.dial(timeout=60) as client:
            for number in (1, 2):
                with client.resume("name") as stream:
                    self.assertEqual(stream.send(b"x"), number)
                    while stream.recv().seq < number:
                        pass
