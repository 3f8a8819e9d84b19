"""Attaching to a flow, and receiving from it."""

import asyncio
import os
import threading
import time
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import contextmanager
from ctypes import byref, c_uint64, c_void_p, sizeof
from dataclasses import fields

import numpy as np

from . import _abi
from ._abi import lib
from ._handle import Handle, check, map_pools
from .batch import Batch, Lease, Packet
from .errors import StreamError, UsageError, from_status
from .notices import Counters, End, EndReason, Gap, GapReason, Notice, Reset, Totals


def _within(name: str, value: int, least: int, most: int) -> int:
    """ctypes would wrap a number that does not fit."""
    if not least <= value <= most:
        raise UsageError(f"{name} is {value}, but must be from {least} to {most}")
    return value


def _c_string(text: str | os.PathLike[str]) -> bytes:
    if b"\0" in (encoded := os.fsencode(text)):
        raise UsageError(f"{text!r} contains a NUL")
    return encoded


def _is_last(item: object) -> bool:
    if isinstance(item, End) and not item.clean:
        raise StreamError(f"the flow was cut short: {item.message}")
    return isinstance(item, End)


class Reader:
    """Reads one flow. One thread or task at a time may receive; any may close or release."""

    def __init__(self, flow: str, *, run_dir: str | os.PathLike[str] = "",
                 queue: int | None = None, quota_bytes: int = 0, ring_entries: int = 0,
                 reconnect: bool = True, batch_entries: int = 1024, name: str = "",
                 resume: bool = False) -> None:
        self._scratch = np.empty(
            _within("batch_entries", batch_entries, _abi.MAX_LINKS, 1 << 20), _abi.ENTRY)
        flags = (0 if queue is None else _abi.ONE_QUEUE) | (0 if reconnect else _abi.NO_RECONNECT)
        options = _abi.Options(
            size=sizeof(_abi.Options), flags=flags | (_abi.RESUME if resume else 0),
            run_dir=_c_string(run_dir), name=_c_string(name),
            queue=_within("queue", queue or 0, 0, 2**32 - 1),
            quota_bytes=_within("quota_bytes", quota_bytes, 0, 2**64 - 1),
            ring_entries=_within("ring_entries", ring_entries, 0, 2**32 - 1))
        pointer, failure = c_void_p(), _abi.Failure()
        lib.nicd_attach(_c_string(flow), byref(options), byref(pointer), byref(failure))
        if pointer.value is None:
            raise from_status(failure.code, failure.message)
        self._handle = Handle(pointer.value, lib.nicd_detach)
        self._fd = check(pointer.value, lib.nicd_fd(pointer))
        self._pools = map_pools(pointer.value)
        info = _abi.Info(size=sizeof(_abi.Info))
        check(pointer.value, lib.nicd_get_info(pointer, byref(info)))
        self.resumed = bool(info.resumed_queues)  # Whether `resume` found a place.
        # Whether a clear checksum flag means a wrong checksum, and not an unchecked one.
        self.verifies_checksums = bool(info.flags & _abi.VERIFIES_CHECKSUMS)
        self._receiving = threading.Lock()
        self._pending: deque[Batch | Notice] = deque()
        self._current: Batch | None = None
        self._unread: deque[Packet] = deque()  # Of _current, so that a `break` loses none.

    def __enter__(self) -> "Reader":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Releases everything. A receive that is waiting raises ClosedError.

        A named reader's place is at the first batch that was not released before this.
        """
        self._handle.close()
        self._pools = {}

    def subscribe(self, *matches: str) -> None:
        """On an on-demand flow, to each "GROUP:PORT" or to none. They are live on return."""
        self._change_subscriptions(lib.nicd_subscribe, matches)

    def unsubscribe(self, *matches: str) -> None:
        """Packets that have been fetched but not yet returned still come."""
        self._change_subscriptions(lib.nicd_unsubscribe, matches)

    def _change_subscriptions(self, call: Callable[[int, bytes], int],
                              matches: tuple[str, ...]) -> None:
        with self._handle.use() as reader:
            try:
                check(reader, call(reader, _c_string(",".join(matches))))
            finally:
                lib.nicd_arm(reader)  # As in `counters`.

    def totals(self) -> Totals:
        totals = _abi.Totals(size=sizeof(_abi.Totals))
        with self._handle.use() as reader:
            check(reader, lib.nicd_get_totals(reader, byref(totals)))
        return Totals(totals.delivered, totals.lost, totals.resets)

    def counters(self, queue: int | None = None) -> Counters:
        """Asks the daemon, about one of the reader's queues or all of them."""
        counters = _abi.Counters(size=sizeof(_abi.Counters))
        wanted = _abi.ALL_QUEUES if queue is None else _within("queue", queue, 0, 2**31)
        with self._handle.use() as reader:
            check(reader, lib.nicd_get_counters(reader, wanted, byref(counters)))
            lib.nicd_arm(reader)  # Asking may have taken the wake-up of a receive that is waiting.
        return Counters(*(getattr(counters, field.name) for field in fields(Counters)))

    def skip(self) -> int:
        """Discards all that waits to be received. Returns the number of packets, lost ones too."""
        skipped = c_uint64()
        with self._sole_receiver(), self._handle.use() as reader:
            check(reader, lib.nicd_skip(reader, byref(skipped)))
            count = skipped.value + len(self._unread)
            self._unread.clear()
            while self._pending and isinstance(item := self._pending[0], (Batch, Gap)):
                self._pending.popleft()
                count += item.lost if isinstance(item, Gap) else len(item)
                if isinstance(item, Batch):
                    item.release()
            return count

    def receive(self, timeout: float | None = None) -> Batch | Notice | None:
        """Releases the last batch unless it is held. None if nothing came in `timeout` seconds."""
        deadline = None if timeout is None else time.monotonic() + timeout
        with self._sole_receiver():
            while (item := self._take()) is None:
                left = None if deadline is None else deadline - time.monotonic()
                if left is not None and left <= 0:
                    break
                if not self._arm():
                    self._handle.wait(self._fd, left)
            return item

    async def receive_async(self) -> Batch | Notice:
        """As receive. Cancelling it, as asyncio.timeout does, loses nothing."""
        with self._sole_receiver():
            await asyncio.sleep(0)  # A busy flow must not starve other tasks.
            while (item := self._take()) is None:
                if not self._arm():
                    await self._handle.wait_async(self._fd)
            return item

    def batches(self) -> Iterator[Batch | Notice]:
        """Stops after End, and then raises StreamError if that was not clean."""
        while (item := self.receive()) is not None:
            yield item
            if _is_last(item):
                return

    async def batches_async(self) -> AsyncIterator[Batch | Notice]:
        while True:
            yield (item := await self.receive_async())
            if _is_last(item):
                return

    def __iter__(self) -> Iterator[Packet | Notice]:
        for item in self.batches():
            yield from self._unpack(item)

    async def __aiter__(self) -> AsyncIterator[Packet | Notice]:
        async for item in self.batches_async():
            for each in self._unpack(item):
                yield each

    def _unpack(self, item: Batch | Notice) -> Iterator[Packet | Notice]:
        if not isinstance(item, Batch):
            yield item
            return
        self._unread.extend(item)
        while self._unread and not self._handle.closed:
            yield self._unread.popleft()

    @contextmanager
    def _sole_receiver(self) -> Iterator[None]:
        if not self._receiving.acquire(blocking=False):
            raise UsageError("another thread or task is receiving; give each its own Reader")
        try:
            yield
        finally:
            self._receiving.release()

    def _arm(self) -> bool:
        with self._handle.use() as reader:
            return check(reader, lib.nicd_arm(reader)) != 0

    def _take(self) -> Batch | Notice | None:
        with self._handle.use() as reader:
            if self._unread:
                first = self._unread[0]
                self._unread.clear()
                return first.batch._tail(first.index)
            if self._current is not None and not self._current._lease.held:
                self._current.release()
            if not self._pending:
                self._fetch(reader)
            item = self._pending.popleft() if self._pending else None
            self._current = item if isinstance(item, Batch) else None
            return item

    def _fetch(self, reader: int) -> None:
        """Receives once, and splits the entries at each notice and change of queue."""
        count = check(reader, lib.nicd_receive(reader, self._scratch.ctypes.data,
                                               len(self._scratch)))
        if count == 0:
            return
        # As bytes, because NumPy copies records a field at a time.
        entries = self._scratch[:count].view(np.uint8).copy().view(_abi.ENTRY)
        entries.flags.writeable = False  # The library trusts the pointers in them.
        notice, queue = (entries["flags"] & _abi.NOTICE) != 0, entries["queue"]
        cuts = (np.flatnonzero(notice[1:] | notice[:-1] | (queue[1:] != queue[:-1])) + 1).tolist()
        for start, end in zip([0, *cuts], [*cuts, count]):
            run = entries[start:end]
            self._pending.append(self._notice(reader, run[0]) if notice[start]
                                 else Batch(run, self._pools, Lease(self._handle, run)))

    def _notice(self, reader: int, entry: np.void) -> Notice:
        flags, code = int(entry["flags"]), int(entry["reason"])
        if flags & _abi.GAP:
            return Gap(int(entry["nanoseconds"]), GapReason(code), int(entry["queue"]))
        if flags & _abi.RESET:
            self._pools = map_pools(reader)
            return Reset()
        message = lib.nicd_last_error(reader)
        return End(EndReason(code), message.decode(errors="replace"))
