"""libunderstudy as ctypes sees it. The structures mirror those of understudy.h."""

import ctypes
import functools
import os
import weakref
from ctypes import POINTER, c_bool, c_char, c_char_p, c_int, c_int64, c_size_t, c_uint64, c_void_p
from pathlib import Path

from . import _errors
from ._errors import Error, Why

OK, AGAIN, NOT_SENT, REJECTED, UNKNOWN, FAILED, MISUSE, FORKED = range(8)
FOREVER = -1


class LastError(ctypes.Structure):
    _fields_ = (("why", c_int), ("cause", c_int), ("message", c_char * 1024))


class Buffer(ctypes.Structure):
    _fields_ = (("data", c_void_p), ("size", c_size_t), ("capacity", c_size_t))

    def __init__(self) -> None:
        self._free = load().understudy_buffer_free  # At exit the module's names may be gone.

    def read(self) -> bytes:
        return ctypes.string_at(self.data, self.size)

    def __del__(self) -> None:
        if self.data:
            self._free(self)


class DialOptions(ctypes.Structure):
    _fields_ = (
        ("config", c_char_p),
        ("name", c_char_p),
        ("window", c_int),
        ("timeout_ms", c_int),
        ("background", c_bool),
        ("log", c_bool),
    )


class Request(ctypes.Structure):
    _fields_ = (
        ("body", c_char_p),
        ("size", c_size_t),
        ("key", c_char_p),
        ("deadline_ns", c_int64),
        ("fingerprint", c_uint64),
        ("once", c_bool),
    )


class StreamOptions(ctypes.Structure):
    _fields_ = (("name", c_char_p), ("timeout_ms", c_int), ("hand_over", c_bool), ("background", c_bool))


class Progress(ctypes.Structure):
    _fields_ = (
        ("id", c_char * 33),
        ("last_key", c_char * 256),
        ("next", c_uint64),
        ("unread", c_uint64),
        ("notes", c_size_t),
    )


# These arrays are unpacked whole, which is many times quicker than reading a field at a time.
RESULT_FORMAT = "iiQPN"  # These are the kind, cause, seq, body and size.
ENTRY_FORMAT = "iPPN"  # These are the kind, position, message and size.


class ListenOptions(ctypes.Structure):
    _fields_ = (
        ("config", c_char_p),
        ("state", c_char_p),
        ("pipelined", c_bool),
        ("notices", c_bool),
        ("background", c_bool),
        ("log", c_bool),
    )


class Delivery(ctypes.Structure):
    _fields_ = (
        ("id", c_uint64),
        ("seq", c_uint64),
        ("body", c_void_p),
        ("size", c_size_t),
        ("key", c_void_p),
        ("key_size", c_size_t),
        ("head", c_void_p),
        ("head_size", c_size_t),
        ("stream", c_char_p),
        ("terminal", c_char_p),
        ("scope", c_char_p),
        ("deadline_ns", c_int64),
        ("once", c_bool),
        ("redelivered", c_bool),
    )


class Answer(ctypes.Structure):
    _fields_ = (("id", c_uint64), ("kind", c_int), ("body", c_char_p), ("size", c_size_t))


class PeerInfo(ctypes.Structure):
    _fields_ = (
        ("id", c_char * 33),
        ("name", c_char * 256),
        ("terminal", c_char * 65),
        ("closed", c_bool),
        ("pushed", c_uint64),
    )


_HANDLE, _OUT, _BUFFER = c_uint64, POINTER(c_uint64), POINTER(Buffer)
_BATCH = (_HANDLE, c_void_p, c_size_t, POINTER(c_size_t), _BUFFER, c_int)
_PARAMETERS: dict[str, tuple[type, ...]] = {
    "buffer_free": (_BUFFER,),
    "close": (_HANDLE,),
    "wait": (_HANDLE, c_int),
    "dial": (POINTER(DialOptions), _OUT),
    "name": (_HANDLE, _BUFFER),
    "call_start": (_HANDLE, POINTER(Request), _OUT),
    "call_wait": (_HANDLE, _BUFFER, c_int),
    "call_cancel": (_HANDLE,),
    "open": (_HANDLE, POINTER(StreamOptions), _OUT),
    "get_progress": (_HANDLE, POINTER(Progress)),
    "get_note": (_HANDLE, c_size_t, _BUFFER),
    "send": (_HANDLE, c_void_p, c_size_t, _OUT, c_int),
    "recv": _BATCH,
    "ack": (_HANDLE,),
    "finish": (_HANDLE, c_char_p, c_size_t, c_int),
    "feed_open": (_HANDLE, c_char_p, _OUT),
    "feed_next": _BATCH,
    "fix_get": (c_char_p, c_size_t, c_int, POINTER(c_void_p), POINTER(c_size_t)),
    "poller_open": (_OUT, POINTER(c_int)),
    "watch": (_HANDLE, _HANDLE),
    "poll": (_HANDLE, _OUT, c_size_t, POINTER(c_size_t)),
    "listen": (POINTER(ListenOptions), _OUT),
    "take": _BATCH,
    "respond": (_HANDLE, POINTER(Answer), c_size_t),
    "peer_open": (_HANDLE, c_uint64, _OUT),
    "get_peer": (_HANDLE, POINTER(PeerInfo)),
    "push": (_HANDLE, c_char_p, c_size_t),
    "sync": (_HANDLE, c_int),
    "take_notice": (_HANDLE, POINTER(c_int), _OUT, c_int),
    "stop": (_HANDLE,),
}


@functools.cache
def load() -> ctypes.CDLL:
    """Loads the library at its first use, so that a program may import this package and then fork."""
    name = "libunderstudy.so.0"
    own = Path(__file__).with_name(name)
    try:
        library = ctypes.CDLL(os.fspath(own) if own.exists() else name)
    except OSError as error:
        raise Error(f"{error}: install the wheel, which has the library inside") from None
    for function, parameters in _PARAMETERS.items():
        getattr(library, "understudy_" + function).argtypes = parameters
    library.understudy_last_error.restype = POINTER(LastError)
    return library


_BY_STATUS = {NOT_SENT: _errors.NotSentError, UNKNOWN: _errors.UnknownOutcomeError}
_BY_WHY = {
    Why.TIMEOUT: _errors.TimedOutError,
    Why.CLOSED: _errors.ClosedError,
    Why.STREAM_LOST: _errors.StreamLostError,
}


def error_of(status: int) -> Error:
    """Returns the exception for a status that this thread has just had."""
    last = load().understudy_last_error().contents
    message, why = last.message.decode(errors="replace"), Why(last.why)
    if status == FORKED:
        return _errors.ForkError(
            "this process was forked from one that had used understudy, which works only there: "
            "use multiprocessing's 'spawn' or 'forkserver' method, or fork before the first dial"
        )
    if status == REJECTED:
        return _errors.RejectedError(message, why, _errors.CAUSES[last.cause])
    kind = _BY_STATUS.get(status) or _BY_WHY.get(why) or (_errors.UsageError if status == MISUSE else Error)
    return kind(message, why)


def check(status: int) -> bool:
    """Returns whether a function is done, or should be called again, and raises its error."""
    if status > AGAIN:
        raise error_of(status)
    return status == OK


class Handle:
    """Owns one of the library's handles, and closes it when collected or at exit."""

    def __init__(self, parent: "Handle | None" = None) -> None:
        self.out = c_uint64()  # The library writes here, so that not even Ctrl-C can lose the handle.
        self._parent = parent  # A client must not be collected before its streams.
        self._close = weakref.finalize(self, _close, load(), self.out, parent.out if parent else None)

    def close(self) -> None:
        if self._close() == FAILED:
            raise error_of(FAILED)

    @property
    def id(self) -> int:
        if not self.out.value:
            raise _errors.ClosedError("it is closed", Why.CLOSED)
        return self.out.value


def _close(library: ctypes.CDLL, handle: c_uint64, parent: c_uint64 | None) -> int:
    # A collection can come at any point, and a close that failed would replace the thread's last error.
    number, handle.value = handle.value, 0
    if not number or (parent is not None and not parent.value):
        return OK
    status: int = library.understudy_close(number)
    return status
