"""Received packets: as columns, or one at a time."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _abi
from ._handle import Bytes, Handle, check
from .errors import ClosedError, LayoutError, ReleasedError
from .notices import Flag
from .spans import Spans, gather

_MORE = int(Flag.MORE)


class Lease:
    """Entries that are given back together."""

    def __init__(self, handle: Handle, entries: NDArray[np.void]) -> None:
        self.held = False
        self._released = False
        self._handle = handle
        self._entries = entries

    def release(self) -> None:
        with suppress(ClosedError), self._handle.use() as reader:
            if not self._released:
                self._released = True
                entries = self._entries
                check(reader, _abi.lib.nicd_release(reader, entries.ctypes.data, len(entries)))

    def indexes(self, entries: NDArray[np.void]) -> NDArray[np.uint64]:
        self.require()
        found = np.empty(len(entries), np.uint64)
        with self._handle.use() as reader:
            check(reader, _abi.lib.nicd_get_indexes(reader, entries.ctypes.data, len(entries),
                                                    found.ctypes.data))
        return found

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Keeps another thread from releasing or closing meanwhile."""
        self.require()
        with self._handle.use():
            yield

    def require(self) -> None:
        if self._released or self._handle.closed:
            raise ReleasedError("these packets were released, by a later receive or by close; "
                                "copy their bytes first, or call hold() on their batch")


@dataclass(frozen=True, eq=False)
class Udp:
    """A row for each packet of a batch. Where `valid` is false, the rest is 0."""

    valid: NDArray[np.bool_]  # A complete, unfragmented datagram.
    source_ports: NDArray[np.uint16]
    destination_ports: NDArray[np.uint16]
    lengths: NDArray[np.uint32]  # Of the payload, over all links.
    payloads: Spans


class Batch:
    """Consecutive packets of one queue, with no loss between them. Columns have a row for each.

    The bytes are valid until the reader's next receive, or after hold() until release().
    """

    def __init__(self, entries: NDArray[np.void], pools: Mapping[tuple[int, int], Bytes],
                 lease: Lease) -> None:
        self.queue = int(entries["queue"][0])
        self._entries = entries
        self._pools = pools
        self._lease = lease
        self._ends = np.flatnonzero((entries["flags"] & _MORE) == 0) + 1
        self._firsts = np.concatenate((np.zeros(1, np.intp), self._ends[:-1]))
        self._heads = entries if len(self._ends) == len(entries) else entries[self._firsts]

    def __len__(self) -> int:
        return len(self._firsts)

    def __iter__(self) -> Iterator["Packet"]:
        return (Packet(self, index) for index in range(len(self)))

    def __enter__(self) -> "Batch":
        return self

    def __exit__(self, *exception: object) -> None:
        self.release()

    def hold(self) -> "Batch":
        """Keeps the bytes, which count against the reader's quota, until release()."""
        self._lease.require()
        self._lease.held = True
        return self

    def release(self) -> None:
        """Gives the packets back. Any thread may call it, any number of times."""
        self._lease.release()

    @property
    def nanoseconds(self) -> NDArray[np.uint64]:
        return np.asarray(self._heads["nanoseconds"])

    @property
    def hashes(self) -> NDArray[np.uint32]:
        return np.asarray(self._heads["hash"])

    @property
    def rules(self) -> NDArray[np.uint32]:
        return np.asarray(self._heads["rule"])

    @property
    def flags(self) -> NDArray[np.uint16]:
        return np.asarray(self._heads["flags"])

    @cached_property
    def indexes(self) -> NDArray[np.uint64]:
        """In the queue: every reader sees the same, and a gap skips as many as it counts."""
        first = self._lease.indexes(self._entries[:1])[0]
        return np.arange(len(self), dtype=np.uint64) + np.uint64(first)

    @cached_property
    def lengths(self) -> NDArray[np.uint32]:
        """Of the frames, over all links."""
        return np.add.reduceat(self._entries["length"], self._firsts, dtype=np.uint32)

    @property
    def wire_lengths(self) -> NDArray[np.uint32]:
        """As `lengths`, but with what a capture file had cut off."""
        return np.asarray(np.maximum(self.lengths, self._heads["reason"]))

    @property
    def frames(self) -> Spans:
        heads = self._heads
        return self._spans(heads["data"], heads["length"], np.zeros(len(self), np.uint32),
                           self.lengths)

    @property
    def udp(self) -> Udp:
        found, valid = self._udp
        payloads = self._spans(found["data"], found["contiguous"], found["offset"], found["length"])
        return Udp(valid, found["source_port"], found["destination_port"], found["length"],
                   payloads)

    @cached_property
    def _udp(self) -> tuple[NDArray[np.void], NDArray[np.bool_]]:
        self._lease.require()
        found = np.empty(len(self), _abi.UDP)
        statuses = np.empty(len(self), np.int32)
        _abi.lib.nicd_python_find_udp(self._entries.ctypes.data, self._firsts.ctypes.data,
                                      len(self), found.ctypes.data, statuses.ctypes.data)
        found[statuses != 0] = 0
        return found, statuses == 0

    def _pool(self, region: int) -> Bytes:
        self._lease.require()
        if (pool := self._pools.get((self.queue, region))) is None:
            raise LayoutError("the bytes are in device memory, which the CPU cannot read")
        return pool

    def _spans(self, addresses: NDArray[Any], lengths: NDArray[Any], starts: NDArray[Any],
               whole_lengths: NDArray[Any]) -> Spans:
        """The first two describe each span's part in one link, and the rest all of it."""
        def join(rows: NDArray[np.intp]) -> Spans:
            with self._lease.reading():
                packets = self._entries.ctypes.data + self._firsts[rows] * self._entries.itemsize
                return gather(packets, starts[rows], whole_lengths[rows])

        rows = np.arange(len(self))
        regions = self._entries["region"]
        if (regions != regions[0]).any():
            return join(rows)
        pool = self._pool(int(regions[0]))
        offsets = np.where(lengths != 0, addresses.astype(np.int64) - pool.ctypes.data, 0)
        return Spans(pool, offsets, lengths.astype(np.int64), lengths == whole_lengths, join, rows)

    def _frame(self, index: int) -> memoryview:
        links = []
        for link in self._entries[self._firsts[index]:self._ends[index]]:
            pool = self._pool(int(link["region"]))
            offset = int(link["data"]) - pool.ctypes.data
            links.append(pool.data[offset:offset + int(link["length"])])
        return links[0] if len(links) == 1 else memoryview(b"".join(links))

    def _tail(self, index: int) -> "Batch":
        return Batch(self._entries[self._firsts[index]:], self._pools, self._lease)


class Packet:
    """One packet of `batch`. Its bytes last as long as the batch's; a chain's are copied."""

    __slots__ = ("batch", "index")

    def __init__(self, batch: Batch, index: int) -> None:
        self.batch = batch
        self.index = index

    def __len__(self) -> int:
        return int(self.batch.lengths[self.index])

    def __repr__(self) -> str:
        return f"<nicd.Packet of {len(self)} bytes on queue {self.batch.queue}>"

    @property
    def data(self) -> memoryview:
        """The Ethernet frame."""
        return self.batch._frame(self.index)

    @property
    def wire_length(self) -> int:
        """As len(), but with what a capture file had cut off."""
        return max(len(self), int(self.batch._heads["reason"][self.index]))

    @property
    def udp_payload(self) -> memoryview | None:
        """None unless this is a complete, unfragmented UDP datagram."""
        found, valid = self.batch._udp
        if not valid[self.index]:
            return None
        udp = found[self.index]
        return self.data[int(udp["offset"]):][:int(udp["length"])]

    @property
    def queue_index(self) -> int:
        """Its index in its queue. `index` is its row in the batch."""
        return int(self.batch.indexes[self.index])

    @property
    def flags(self) -> Flag:
        return Flag(int(self.batch.flags[self.index]))

    @property
    def nanoseconds(self) -> int | None:
        return self._if(Flag.TIME_VALID, self.batch.nanoseconds)

    @property
    def hash(self) -> int | None:
        return self._if(Flag.HASH_VALID, self.batch.hashes)

    @property
    def rule(self) -> int | None:
        return self._if(Flag.RULE_VALID, self.batch.rules)

    def _if(self, valid: Flag, column: NDArray[Any]) -> int | None:
        return int(column[self.index]) if valid in self.flags else None
