"""Counting what a stream has lost."""

from collections.abc import Callable
from ctypes import byref
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from .. import _abi as base
from .._abi import lib
from .._handle import Handle
from ..batch import Batch
from ..notices import Gap, Notice, Reset
from ._abi import check, create, read_counts
from .protocol import Protocol, to_c


@dataclass(frozen=True)
class StreamCounts:
    """As nicd_stream_counts."""

    packets: int
    lost: int
    lost_in_nicd: int
    late: int
    repeated: int
    malformed: int
    ignored: int
    strays: int
    heartbeats: int
    restarts: int
    dropped: int
    uncounted_drops: int

    @property
    def lost_on_network(self) -> int:
        return self.lost - self.lost_in_nicd

    @staticmethod
    def _read(fill: Callable[[int], Any]) -> "StreamCounts":
        return StreamCounts(*read_counts(len(fields(StreamCounts)), fill))


class Tracker:
    def __init__(self, protocol: Protocol | str) -> None:
        pointer = create(lib.nicd_tracker_create, byref(to_c(protocol)))
        self._handle = Handle(pointer, lib.nicd_tracker_destroy, "tracker")

    def add(self, item: Batch | Notice) -> None:
        """Give it all that a reader's batches() yields."""
        if isinstance(item, Batch):
            item._lease.require()
            entries = item._entries
        elif isinstance(item, (Gap, Reset)):
            entries = np.zeros(1, base.ENTRY)
            entries["flags"] = base.GAP
            entries["nanoseconds"] = item.lost if isinstance(item, Gap) else 0
        else:
            return
        with self._handle.use() as tracker:
            check(lib.nicd_tracker_add(tracker, entries.ctypes.data, len(entries)))

    def counts(self) -> StreamCounts:
        with self._handle.use() as tracker:
            return StreamCounts._read(lambda to: lib.nicd_tracker_get_counts(tracker, to))
