"""The exceptions, and what they carry."""

from enum import Enum


class Why(Enum):
    """What lies behind an error."""

    OTHER = 0
    TIMEOUT = 1
    CLOSED = 2
    TOO_LARGE = 3
    BUSY = 4
    STREAM_LOST = 5
    UNSUPPORTED = 6


class Cause(Enum):
    """Who rejected a request, or why."""

    UNSTATED = 0
    HANDLER = 1
    PROCESSOR = 2
    HALT = 3
    BLOCK = 4
    DEADLINE = 5
    KEY_REUSED = 6
    BUSY = 7
    JOURNAL_REPLACED = 8
    UNSUPPORTED = 9
    FENCED = 10
    EARLIER_REJECTED = 11


# A cause is a byte on the wire, and a later release may send one that has no name here.
CAUSES = (*Cause, *[Cause.UNSTATED] * (256 - len(Cause)))


class Error(Exception):
    """The base of this package's errors."""

    def __init__(self, message: str, why: Why = Why.OTHER) -> None:
        super().__init__(message)
        self.why = why


class NotSentError(Error):
    """The request never left, and may be sent again."""


class RejectedError(Error):
    """The request did not run, or the stream's name was refused."""

    def __init__(self, message: str, why: Why = Why.OTHER, cause: Cause = Cause.UNSTATED) -> None:
        super().__init__(message, why)
        self.cause = cause

    @property
    def reason(self) -> str:
        """What the handler, the Processor or the gateway said."""
        return str(self).removeprefix("rejected: ")


class UnknownOutcomeError(Error):
    """The request may have run. Find out before you send it again."""


class TimedOutError(Error, TimeoutError):
    """A wait has ended that concerned no one request. Nothing was lost."""


class ClosedError(Error):
    """The client, stream, feed or server is closed. Nothing was done."""


class StreamLostError(Error):
    """The upstream no longer knows the stream. Open another."""


class FeedOfflineError(Error):
    """The feed has nothing more, but the venue may: the FIX session is down."""


class UsageError(Error):
    """The program has asked for something that cannot be done. Nothing was done."""


class ForkError(Error):
    """This process is a fork of one that had used the package."""


class Reject(Exception):
    """Raised by a handler to say that it did nothing for the request, and why."""
