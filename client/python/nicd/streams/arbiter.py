"""One feed from several lines."""

from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack
from ctypes import byref, c_void_p, sizeof
from dataclasses import dataclass, fields

import numpy as np
from numpy.typing import NDArray

from .._abi import INTERRUPTED, lib
from .._handle import Handle
from ..reader import _within
from ..spans import Spans, gather
from . import _abi
from ._abi import check, create, read_counts
from ._sources import Flows, Sources, timeout_ns, waits
from .protocol import Protocol, to_c
from .tracker import StreamCounts


@dataclass(frozen=True, eq=False)
class Messages:
    """A row for each packet that was handed on, in order. The payloads are a copy."""

    is_data: NDArray[np.bool_]  # False for a packet outside the sequence.
    numbers: NDArray[np.uint64]
    parts: NDArray[np.uint32]
    counts: NDArray[np.uint32]
    skips: NDArray[np.uint32]  # Leading messages that were given before.
    lines: NDArray[np.uint32]
    nanoseconds: NDArray[np.uint64]
    payloads: Spans  # Without the protocol's header.

    def __len__(self) -> int:
        return len(self.numbers)


@dataclass(frozen=True)
class SequenceGap:
    number: int  # The first that is missing.
    part: int
    lost: int
    lost_in_nicd: int


@dataclass(frozen=True)
class Restart:
    session: int
    number: int


@dataclass(frozen=True)
class SessionEnd:
    session: int


@dataclass(frozen=True)
class ArbiterCounts:
    """As nicd_arbiter_counts."""

    packets: int
    messages: int
    gaps: int
    lost: int
    lost_in_nicd: int
    late: int
    restarts: int
    held_bytes: int


@dataclass(frozen=True)
class LineCounts:
    """As nicd_race_counts, with what a tracker of the line would count."""

    wins: int
    losses: int
    leads: int
    lead_ns: int
    longest_lead_ns: int
    stream: StreamCounts


Event = Messages | SequenceGap | Restart | SessionEnd


class Arbiter:
    """Merges flows, or new Readers, which it closes. One thread at a time may receive."""

    def __init__(self, lines: Flows, protocol: Protocol | str, *, timeout: float | None = 0.05,
                 hold_bytes: int = 0, lines_reorder: bool = False) -> None:
        c = to_c(protocol)
        options = _abi.ArbiterOptions(
            sizeof(_abi.ArbiterOptions), _abi.LINES_REORDER * lines_reorder, timeout_ns(timeout),
            _within("hold_bytes", hold_bytes, 0, 2**64 - 1))
        self.ended = False
        self._finished = False
        self._scratch = np.empty(1024, _abi.EVENT)
        self._pending: deque[Event] = deque()
        self._sources = Sources(lines)
        with ExitStack() as on_failure, self._sources.use() as readers:
            on_failure.callback(self._sources.close)
            pointer = create(lib.nicd_arbiter_create, byref(c), byref(options),
                             (c_void_p * len(readers))(*readers), len(readers))
            on_failure.pop_all()
        self._handle = Handle(pointer, lib.nicd_arbiter_destroy, "arbiter")

    def __enter__(self) -> "Arbiter":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __iter__(self) -> Iterator[Event]:
        """Until the lines end. It then raises StreamError if one was cut short."""
        while (event := self.receive()) is not None:
            yield event
        if not self._finished:
            self._sources.check_ends()

    def close(self) -> None:
        self._handle.close()
        self._sources.close()

    def finish(self) -> None:
        """Stops reading. What is held still comes, with its gaps."""
        with self._handle.use() as arbiter:
            self._finished = True
            check(lib.nicd_arbiter_finish(arbiter))

    def receive(self, timeout: float | None = None) -> Event | None:
        """None after the time-out, or at the end."""
        for wait in waits(timeout):
            if not self._pending:
                self._fetch(wait)
            if self._pending or self.ended:
                break
        return self._pending.popleft() if self._pending else None

    def counts(self) -> ArbiterCounts:
        with self._handle.use() as arbiter:
            return ArbiterCounts(*read_counts(
                len(fields(ArbiterCounts)), lambda to: lib.nicd_arbiter_get_counts(arbiter, to)))

    def line(self, index: int) -> LineCounts:
        _within("the line", index, 0, len(self._sources.readers) - 1)
        with self._handle.use() as arbiter:
            wins, losses, leads, lead_ns, longest = read_counts(
                5, lambda to: lib.nicd_arbiter_get_line(arbiter, index, to, None))
            return LineCounts(wins, losses, leads, lead_ns, longest, StreamCounts._read(
                lambda to: lib.nicd_arbiter_get_line(arbiter, index, None, to)))

    def _fetch(self, wait: int) -> None:
        with self._handle.use() as arbiter, self._sources.use():
            count = lib.nicd_arbiter_receive(arbiter, self._scratch.ctypes.data,
                                             len(self._scratch), wait)
            if count == INTERRUPTED or check(count) == 0:
                return
            events = self._scratch[:count]
            notice = events["kind"] >= _abi.GAP
            cuts = (np.flatnonzero(notice[1:] | notice[:-1]) + 1).tolist()
            for start, end in zip([0, *cuts], [*cuts, count]):
                self.ended = bool(events[start]["kind"] == _abi.END)
                if not self.ended:
                    self._pending.append(_notice(events[start]) if notice[start]
                                         else _messages(events[start:end]))


def _messages(events: NDArray[np.void]) -> Messages:
    packets = events["packet"].copy()
    times = np.empty(len(events), np.uint64)
    lib.nicd_python_get_times(packets.ctypes.data, len(packets), times.ctypes.data)
    return Messages(events["kind"] == _abi.DATA, events["number"].copy(), events["part"].copy(),
                    events["count"].copy(), events["skip"].copy(), events["line"].copy(), times,
                    gather(packets, events["frame_offset"], events["length"]))


def _notice(event: np.void) -> Event:
    number, session = int(event["number"]), int(event["session"])
    if event["kind"] == _abi.GAP:
        return SequenceGap(number, int(event["part"]), int(event["lost"]),
                           int(event["lost_in_nicd"]))
    return Restart(session, number) if event["kind"] == _abi.RESTART else SessionEnd(session)
