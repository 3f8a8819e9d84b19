"""Payloads in their places, as NumPy arrays."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from ctypes import byref, sizeof
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._abi import INTERRUPTED, lib
from .._handle import Handle
from ..errors import ClosedError, UsageError
from ..reader import _within
from . import _abi
from ._abi import check, create
from ._sources import Flows, Sources, timeout_ns, waits
from .protocol import Protocol, to_c
from .tracker import StreamCounts

_Memory = tuple[NDArray[Any], NDArray[np.bool_], NDArray[np.uint32]]


class Chunk:
    """`present` and `lengths` have a row for each number, and a column for each part if it has any.

    The arrays are reused after the next receive, or after hold() once release() is called.
    """

    def __init__(self, handle: Handle, c: _abi.Chunk, memory: _Memory) -> None:
        self.data, self.present, self.lengths = memory
        self.index: int = c.index
        self.number: int = c.number
        self.session: int = c.session
        self.lost_before: int = c.lost_before
        self.begin: int = c.begin
        self.end: int = c.end
        self.missing: int = c.missing
        self.restarted = bool(c.flags & _abi.CHUNK_RESTART)
        self._handle = handle
        self._unreleased = [c]
        self._held = False

    def __enter__(self) -> "Chunk":
        return self

    def __exit__(self, *exception: object) -> None:
        self.release()

    def hold(self) -> "Chunk":
        self._held = True
        return self

    def release(self) -> None:
        """Any thread may call it, any number of times."""
        with suppress(ClosedError, IndexError), self._handle.share() as assembler:
            check(lib.nicd_assembler_supply(assembler, byref(self._unreleased.pop())))


class Assembler:
    """Fills chunks from flows, or from new Readers, which it closes."""

    def __init__(self, flows: Flows, protocol: Protocol | str, *, slot_bytes: int, numbers: int = 1,
                 window: int = 4, timeout: float | None = 1.0,
                 memory: Sequence[NDArray[Any]] | None = None) -> None:
        c = to_c(protocol)
        options = _abi.AssemblerOptions(
            sizeof(_abi.AssemblerOptions), _within("slot_bytes", slot_bytes, 1, 2**32 - 1),
            _within("numbers", numbers, 1, 1 << 24), _within("window", window, 1, 1024),
            timeout_ns(timeout))
        pointer = create(lib.nicd_assembler_create, byref(c), byref(options))
        self._handle = Handle(pointer, lib.nicd_assembler_destroy, "assembler")
        self._last = threading.local()
        self._ended: set[int | None] = set()

        slots = (numbers, c.parts) if c.parts else (numbers,)
        if memory is None:
            memory = [np.zeros((*slots, slot_bytes), np.uint8) for _ in range(window + 2)]
        _require_chunks(memory, window, prod(slots) * slot_bytes)
        self._memory = [(data, np.zeros(slots, np.bool_), np.zeros(slots, np.uint32))
                        for data in memory]
        for index, arrays in enumerate(self._memory):
            chunk = _abi.Chunk(*(array.ctypes.data for array in arrays), index)
            check(lib.nicd_assembler_supply(pointer, byref(chunk)))

        self._sources = Sources(flows)
        with ExitStack() as on_failure, self._sources.use() as readers:
            on_failure.callback(self.close)
            for reader in readers:
                check(lib.nicd_assembler_attach(pointer, reader))
            on_failure.pop_all()

    def __enter__(self) -> "Assembler":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __iter__(self) -> Iterator[Chunk]:
        return self.chunks()

    def close(self) -> None:
        """A receive that is waiting raises ClosedError. The arrays stay valid."""
        self._handle.close()
        self._sources.close()

    @property
    def ended(self) -> bool:
        return None in self._ended or len(self._ended) == len(self._sources.readers)

    def chunks(self, source: int | None = None) -> Iterator[Chunk]:
        """Until the flows end. With `source`, only that one is read, so each can have a thread."""
        while (chunk := self.receive(source=source)) is not None:
            yield chunk
        self._sources.check_ends(source)

    def receive(self, timeout: float | None = None, *, source: int | None = None) -> Chunk | None:
        """Releases this thread's last chunk unless it is held. None at the time-out or the end."""
        if source is not None:
            _within("source", source, 0, len(self._sources.readers) - 1)
        self._release_last()
        c = _abi.Chunk()
        for wait in waits(timeout):
            with self._handle.share() as assembler, self._sources.use(source):
                result = lib.nicd_assembler_receive(
                    assembler, _abi.ALL_SOURCES if source is None else source, byref(c), wait)
            if result != INTERRUPTED and check(result) == _abi.CHUNK:
                return self._lend(c)
            if result == _abi.NO_MORE_CHUNKS:
                self._ended.add(source)
                break
        return None

    def flush(self) -> Iterator[Chunk]:
        """The chunks that are open, as they stand."""
        with self._handle.share() as assembler:
            check(lib.nicd_assembler_flush(assembler))
        return self._take_all()

    def _take_all(self) -> Iterator[Chunk]:
        with self._handle.share() as assembler:
            while True:
                self._release_last()
                if check(lib.nicd_assembler_take(assembler, byref(c := _abi.Chunk()))) == 0:
                    return
                yield self._lend(c)

    def counts(self) -> StreamCounts:
        with self._handle.share() as assembler:
            return StreamCounts._read(lambda to: lib.nicd_assembler_get_counts(assembler, to))

    def _lend(self, c: _abi.Chunk) -> Chunk:
        self._last.chunk = chunk = Chunk(self._handle, c, self._memory[c.user])
        return chunk

    def _release_last(self) -> None:
        last = getattr(self._last, "chunk", None)
        if last is not None and not last._held:
            last.release()


def _require_chunks(memory: Sequence[NDArray[Any]], window: int, chunk_bytes: int) -> None:
    if len(memory) < window:
        raise UsageError(f"a window of {window} needs at least that many arrays in `memory`")
    for array in memory:
        if not (isinstance(array, np.ndarray) and array.nbytes == chunk_bytes
                and array.flags.c_contiguous and array.flags.writeable
                and not array.dtype.hasobject):
            raise UsageError(f"each array in `memory` must be writable, contiguous, and of "
                             f"{chunk_bytes} bytes")
