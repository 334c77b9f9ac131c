"""Tests the FIX feed, on a cluster whose upstream is a venue."""

import asyncio
import time
import unittest

import understudy
from understudy import fix_get


def order(name):
    return b"35=D|11=%s|55=ACME|54=1|38=100|40=1" % name


def names(entries):
    """Returns the orders that the entries acknowledge. The venue fills them too, in its own time."""
    return (fix_get(e.message, 11) for e in entries if fix_get(e.message, 150) == b"0")


class Feed(unittest.TestCase):
    def test_a_feed_goes_on_from_its_position(self):
        with understudy.dial("blocking", timeout=60) as client:
            self.assertEqual(fix_get(client.call(order(b"o1")), 11), b"o1")
            client.call(order(b"o2"))
            feed = client.feed(follow=False)
            entries = list(feed)
            self.assertEqual(list(names(entries)), [b"o1", b"o2"])
            self.assertEqual(list(names(client.feed(entries[0].position, follow=False))), [b"o2"])
            with client.feed(feed.position) as following:
                with self.assertRaises(TimeoutError):
                    while True:
                        following.recv(timeout=0.1)
                client.call(order(b"o3"))
                self.assertEqual(next(names(following)), b"o3")
            with self.assertRaises(understudy.RejectedError):
                next(client.feed("nowhere"))

    def test_asyncio(self):
        async def trade():
            async with await understudy.aio.dial("async", timeout=60) as client, client.feed() as feed:
                entry, _ = await asyncio.gather(anext(feed), client.call(order(b"a1")))
                return list(names([entry] + [e async for e in client.feed(follow=False)]))

        self.assertEqual(asyncio.run(trade()), [b"a1", b"a1"])

    def test_an_entry_is_found_behind_the_news_that_the_feed_had_caught_up(self):
        with understudy.dial("behind", timeout=60) as client:
            client.call(order(b"b1"))
            with client.feed() as feed:
                time.sleep(0.5)  # The first receive reads ahead to where the feed has caught up.
                for _ in client.feed(follow=False):
                    feed.recv()
                client.call(order(b"b2"))
                time.sleep(1)
                self.assertIsNotNone(feed.recv(timeout=0))

    def test_fields(self):
        self.assertEqual([fix_get(b"35=8\x0158=a|b\x01", tag) for tag in (35, 58, 11)], [b"8", b"a|b", None])
