"""What the library returns, and the checks of what it is given."""

import ctypes
import math
import operator
import os
import time
from datetime import datetime, timedelta
from enum import Enum
from typing import NamedTuple

from ._errors import Cause, RejectedError, UnknownOutcomeError
from ._library import FOREVER, check, load

Body = bytes | bytearray | memoryview
Deadline = datetime | timedelta
FilePath = str | os.PathLike[str]

_MOST_INT32, _MOST_INT64 = 2**31 - 1, 2**63 - 1


class Kind(Enum):
    """What a result is."""

    REPLIED = 0  # The request ran; the body is the reply.
    REJECTED = 1  # It did not run; the body is the reason.
    UNKNOWN = 2  # It may have run; the body is the reason.
    EVENT = 3  # The upstream sent this unasked.
    ACCEPTED = 4  # A quorum holds the request.


class Result(NamedTuple):
    """A request's outcome, or an event."""

    kind: Kind
    seq: int  # It is the request's number, or zero for an event.
    body: bytes
    cause: Cause  # It is set if the request was rejected.

    def check(self) -> bytes:
        """Returns the body, or raises what `call` would for a rejected or unknown outcome."""
        if self.kind is Kind.REJECTED:
            raise RejectedError("rejected: " + self.body.decode(errors="replace"), cause=self.cause)
        if self.kind is Kind.UNKNOWN:
            raise UnknownOutcomeError("outcome unknown: " + self.body.decode(errors="replace"))
        return self.body


class Progress(NamedTuple):
    """Where a stream stood when it opened."""

    next: int  # Its first request has this number. All before it have outcomes.
    unread: int  # So many of those outcomes come first, since they were not acknowledged.
    last_key: str  # The request before had this key.
    notes: tuple[bytes, ...]  # Earlier holders of the name left these with `finish`.


class EntryKind(Enum):
    """What an entry of a FIX feed is."""

    MESSAGE = 0
    GAP = 1  # No node saw some messages, and the venue did not replay them.
    END = 2  # A period has ended.


class Entry(NamedTuple):
    """One item of a FIX feed."""

    kind: EntryKind
    position: str  # Save it with your own state, and read after it next time.
    message: bytes


def fix_get(message: Body, tag: int) -> bytes | None:
    """Returns the value of a FIX message's first field with the tag, or None."""
    data, value, size = to_bytes(message), ctypes.c_void_p(), ctypes.c_size_t()
    check(load().understudy_fix_get(data, len(data), to_int("tag", tag), value, size))
    return None if value.value is None else ctypes.string_at(value, size.value)


def to_bytes(body: Body) -> bytes:
    if type(body) is bytes:
        return body
    try:
        return memoryview(body).tobytes()
    except TypeError:
        raise TypeError(f"a body must be bytes, not {type(body).__name__}") from None


def to_text(what: str, text: str) -> bytes:
    if not isinstance(text, str):
        raise TypeError(f"{what} must be str, not {type(text).__name__}")
    if "\0" in text:
        raise ValueError(f"{what} must not hold a NUL")
    return text.encode(errors="surrogateescape")


def from_text(text: bytes) -> str:
    return text.decode(errors="surrogateescape")


def to_path(what: str, path: FilePath | None) -> bytes | None:
    return None if path is None else to_text(what, os.fsdecode(path))


def to_int(what: str, number: int, most: int = _MOST_INT32) -> int:
    """Checks a range, since ctypes would cut the number short in silence."""
    if not 0 <= operator.index(number) <= most:
        raise ValueError(f"{what} is out of range: {number}")
    return number


def to_deadline(deadline: Deadline | None) -> int:
    if deadline is None:
        return 0
    if isinstance(deadline, timedelta):
        nanoseconds = time.time_ns() + round(deadline.total_seconds() * 1e9)
    elif isinstance(deadline, datetime):
        nanoseconds = round(deadline.timestamp() * 1e9)
    else:
        raise TypeError(f"a deadline must be a datetime or a timedelta, not {type(deadline).__name__}")
    return min(max(nanoseconds, 1), _MOST_INT64)


def end_of(timeout: float | None) -> float:
    """Returns the monotonic time at which a wait ends."""
    if timeout is None:
        return math.inf
    if not timeout >= 0:
        raise ValueError(f"a timeout must be zero or more seconds, or None, not {timeout}")
    return time.monotonic() + timeout


def to_limit(timeout: float | None) -> int:
    """Returns the milliseconds for an option in which zero would mean the default."""
    left = (end_of(timeout) - time.monotonic()) * 1000
    return FOREVER if left > _MOST_INT32 else max(math.ceil(left), 1)
