"""The stand-in's GPUs, streams and memory, which make a missing wait fail.

A GPU may put off a stream's work until somebody waits for that stream. So work counts as unfinished until then, and
meanwhile another stream may not read what it writes or write what it reads. A download that does not block really is
put off: its buffer holds poison until the wait.
"""

import contextlib
import threading
import weakref

import numpy as np

_state = threading.local()
_allocations = {}  # by the id of the NumPy array that owns the memory
_default_streams = {}
reused_too_early = []
"""Faults that are found as an array is freed, where nothing can be raised. The fixture asserts that there are none."""


class MissingWait(BaseException):
    """Not an Exception, which a Pipeline would turn into one frame's error."""


class Device:
    def __init__(self, index=None):
        self.id = getattr(_state, "current", 0) if index is None else index

    def __enter__(self):
        self._before, _state.current = Device().id, self.id
        return self

    def __exit__(self, *_):
        _state.current = self._before


class Stream:
    def __init__(self, non_blocking=False):
        self.device_id, self.non_blocking = Device().id, non_blocking
        self.waits, self.put_off = 0, []

    def __enter__(self):
        if self.device_id != Device().id:
            raise RuntimeError("The device that the stream is created on does not match with the current device")
        _entered().append(self)
        return self

    def __exit__(self, *_):
        _entered().pop()

    def synchronize(self):
        self.waits += 1
        while self.put_off:
            self.put_off.pop(0)()


def _entered():
    return vars(_state).setdefault("streams", [])


def get_current_stream():
    gpu = Device().id
    entered = [stream for stream in _entered() if stream.device_id == gpu]
    return entered[-1] if entered else _default_streams.setdefault(gpu, Stream())


@contextlib.contextmanager
def using_allocator(allocator=None):
    assert allocator is None
    _state.without_pool = True
    try:
        yield
    finally:
        _state.without_pool = False


class _Allocation:
    """For each stream that has read or written it, how many times that stream had been waited for by then."""

    def __init__(self):
        self.readers, self.writers = {}, {}
        self.pool = None if getattr(_state, "without_pool", False) else get_current_stream()

    def free(self, key):
        """CuPy's pool lends the memory to its own stream again at once. cudaFree waits for every stream."""
        del _allocations[key]
        if self.pool and _unfinished(self.readers | self.writers, besides=self.pool):
            reused_too_early.append("an array went back to its stream's pool while another stream had work on it")


def _unfinished(uses, besides):
    return any(stream is not besides and stream.waits == waits for stream, waits in list(uses.items()))


def _owner(memory):
    while isinstance(memory.base, np.ndarray):
        memory = memory.base
    return memory


def allocate(memory):
    """Note memory that the current stream has just made, unless it is a view of some that is known."""
    owner = _owner(memory)
    if id(owner) not in _allocations:
        _allocations[id(owner)] = allocation = _Allocation()
        weakref.finalize(owner, allocation.free, id(owner))
        write(memory)


def read(memory):
    allocation, stream = _allocations[id(_owner(memory))], get_current_stream()
    if _unfinished(allocation.writers, besides=stream):
        raise MissingWait("an array is read before the stream that writes it has been waited for")
    allocation.readers[stream] = stream.waits


def write(memory):
    read(memory)
    allocation, stream = _allocations[id(_owner(memory))], get_current_stream()
    if _unfinished(allocation.readers, besides=stream):
        raise MissingWait("an array is written before a stream that reads it has been waited for")
    allocation.writers[stream] = stream.waits
