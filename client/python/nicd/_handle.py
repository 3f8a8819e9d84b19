"""Owners of the C library's objects, safe under threads, signal handlers and cancellation."""

import asyncio
import os
import select
import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from ctypes import byref, c_void_p, sizeof

import numpy as np
from numpy.typing import NDArray

from . import _abi
from ._abi import lib
from .errors import ClosedError, UsageError, from_status

Bytes = NDArray[np.uint8]


def _free(destroy: Callable[[int], None], pointer: int, *descriptors: int) -> None:
    destroy(pointer)
    for descriptor in descriptors:
        os.close(descriptor)


class Handle:
    """A C object that one thread at a time may call, and that any thread may close.

    Waiting happens here rather than in the library, so that a close can end it.
    """

    def __init__(self, pointer: int, destroy: Callable[[int], None], kind: str = "reader") -> None:
        self.closed = False
        self._kind = kind
        self._pointer = pointer
        self._lock = threading.RLock()
        self._users = 0
        self._pid = os.getpid()
        self._closing, self._announce = os.pipe()
        self._destroy = weakref.finalize(self, _free, destroy, pointer, self._closing,
                                         self._announce)
        self._destroy.atexit = False  # A daemon thread may still be using it.

    @contextmanager
    def _kept_alive(self) -> Iterator[None]:
        if os.getpid() != self._pid:
            raise UsageError(f"a {self._kind} does not survive fork(); attach again in the child")
        with self._lock:
            self._users += 1
        try:
            if self.closed:
                raise ClosedError(f"the {self._kind} is closed")
            yield
        finally:
            with self._lock:
                self._users -= 1
                if self.closed and self._users == 0:
                    self._destroy()

    @contextmanager
    def use(self) -> Iterator[int]:
        with self._kept_alive(), self._lock:
            yield self._pointer

    @contextmanager
    def share(self) -> Iterator[int]:
        """For an object that has a lock of its own."""
        with self._kept_alive():
            yield self._pointer

    def close(self) -> None:
        if os.getpid() != self._pid:  # The pipe is the parent's too, and the lock may be stuck.
            self.closed = True
            return
        try:
            with self.use():  # The last user to leave destroys the object.
                self.closed = True
                os.write(self._announce, b"x")
        except ClosedError:
            pass

    def wait(self, fd: int, seconds: float | None) -> None:
        with self._kept_alive():
            poll = select.poll()
            poll.register(fd, select.POLLIN)
            poll.register(self._closing, select.POLLIN)
            poll.poll(None if seconds is None else min(seconds, 86400) * 1000)

    async def wait_async(self, fd: int) -> None:
        loop = asyncio.get_running_loop()
        ready = asyncio.Event()
        with self._kept_alive():
            try:
                loop.add_reader(fd, ready.set)
                loop.add_reader(self._closing, ready.set)
                await ready.wait()
            finally:
                loop.remove_reader(fd)
                loop.remove_reader(self._closing)


def check(reader: int, result: int) -> int:
    if result < 0:
        raise from_status(result, lib.nicd_last_error(reader))
    return result


class _PinnedRegion:
    """The base of every view of a region, which therefore stays mapped while one exists."""

    def __init__(self, reader: int, region: _abi.Region) -> None:
        pin = c_void_p()
        check(reader, lib.nicd_pin_regions(reader, byref(pin)))
        weakref.finalize(self, lib.nicd_unpin_regions, pin).atexit = False
        self.__array_interface__ = {
            "version": 3, "typestr": "|u1", "shape": (region.bytes,), "data": (region.base, True)}


def map_pools(reader: int) -> dict[tuple[int, int], Bytes]:
    """The regions that the CPU can read, by queue and region number."""
    info = _abi.Info(size=sizeof(_abi.Info))
    check(reader, lib.nicd_get_info(reader, byref(info)))
    pools: dict[tuple[int, int], Bytes] = {}
    for index in range(info.regions):
        region = _abi.Region(size=sizeof(_abi.Region))
        check(reader, lib.nicd_get_region(reader, index, byref(region)))
        if region.memory == _abi.MEMORY_HOST:
            pools[region.queue, region.region] = np.asarray(_PinnedRegion(reader, region))
    return pools
