"""Terminals and upstreams for asyncio. They wait on one descriptor, with no thread for a call.

    async with await understudy.aio.dial(name="desk-7") as client:
        reply = await client.call(b"buy 100")

Each is like its namesake in `understudy`, and belongs to the event loop that made it.
"""

from ._client import Client, Feed, Stream, dial
from ._server import Server, listen, serve

__all__ = ["Client", "Feed", "Server", "Stream", "dial", "listen", "serve"]
