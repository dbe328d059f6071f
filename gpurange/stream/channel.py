"""Python objects to and from another process. Images go through shared memory, and the rest through a socket."""

import copyreg
import io
import itertools
import mmap
import os
import pickle
from collections.abc import Sequence
from multiprocessing.connection import Connection
from typing import Any

import numpy as np

from gpurange.recognition.detection import Detection, as_it_stands
from gpurange_kernels.runtime import memory
from gpurange_kernels.runtime.language import Array

_LARGE_ARRAY = 1 << 15  # bytes


class Channel:
    """One end. The two ends must take turns to send, since both write to the same memory.

    `known` lists objects of which each end has its own copy, in the same order. They are sent as their index, and so
    arrive as the other end's copy.
    """

    def __init__(self, connection: Connection, shared_file: int) -> None:
        self._connection = connection
        # A file object refuses to be used once closed, when its descriptor may already be that of another file.
        self._shared_file = io.FileIO(shared_file, "r+")
        self._mapped: Array = np.empty(0, np.uint8)
        self._known: list[Any] = []
        self._index_of: dict[int, int] = {}

    def know(self, objects: Sequence[Any]) -> None:
        """Add to the objects that are known for all later messages."""
        self._index_of |= _indices(objects, len(self._known))
        self._known += objects

    def send(self, message: Any, known: Sequence[Any] = ()) -> None:
        """`known` holds for this message alone. Raises ConnectionError if the other process has ended."""
        stream, large = io.BytesIO(), list[Array]()

        def stays_in_stream(buffer: pickle.PickleBuffer) -> bool:
            if is_large := buffer.raw().nbytes >= _LARGE_ARRAY:
                large.append(np.asarray(buffer.raw()))
            return not is_large

        pickler = _Pickler(stream, protocol=5, buffer_callback=stays_in_stream)
        pickler.index_of = self._index_of | _indices(known, len(self._known))
        pickler.dump(message)
        sizes = [array.nbytes for array in large]
        for array, place in zip(large, self._places(sizes), strict=True):
            place[:] = array
        self._connection.send((sizes, stream.getvalue()))

    def receive(self, known: Sequence[Any] = ()) -> Any:
        """Raises EOFError if the other process has ended."""
        try:
            sizes, pickled = self._connection.recv()
        except OSError as error:  # it ended in the middle of a message
            raise EOFError from error
        unpickler = _Unpickler(io.BytesIO(pickled), buffers=map(memory.copy, self._places(sizes)))
        unpickler.known = [*self._known, *known]
        return unpickler.load()

    def close(self) -> None:
        self._connection.close()
        self._shared_file.close()
        self._mapped = np.empty(0, np.uint8)

    def _places(self, sizes: list[int]) -> list[Array]:
        """Consecutive stretches of the shared memory, which grows as needed."""
        if (total := sum(sizes)) > len(self._mapped):
            os.posix_fallocate(self._shared_file.fileno(), 0, total)
            self._mapped = np.frombuffer(mmap.mmap(self._shared_file.fileno(), total), np.uint8)
        return [self._mapped[start:end] for start, end in itertools.pairwise([0, *itertools.accumulate(sizes)])]


class _Pickler(pickle.Pickler):
    index_of: dict[int, int]
    dispatch_table = copyreg.dispatch_table | {Detection: as_it_stands}  # both ends know the library

    def persistent_id(self, value: Any) -> int | None:
        return self.index_of.get(id(value))


class _Unpickler(pickle.Unpickler):
    known: list[Any]

    def persistent_load(self, index: int) -> Any:
        return self.known[index]


def instances_in(root: Any, *, known: Sequence[Any]) -> list[Any]:
    """The objects of gpurange's own classes that would be sent with `root`, such as a library's rules and meshes."""
    found = []

    class Lister(_Pickler):
        def reducer_override(self, value: Any) -> Any:
            if type(value).__module__.startswith("gpurange"):
                found.append(value)
            return NotImplemented

    lister = Lister(io.BytesIO(), protocol=5, buffer_callback=lambda _: False)
    lister.index_of = _indices(known, 0)
    lister.dump(root)
    return found


def _indices(objects: Sequence[Any], first: int) -> dict[int, int]:
    return {id(value): index for index, value in enumerate(objects, first)}
