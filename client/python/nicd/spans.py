"""Many runs of bytes in one pool."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from ._abi import lib
from .errors import LayoutError


@dataclass(frozen=True, eq=False)
class Spans:
    """Span i is `pool[offsets[i]:][:lengths[i]]`.

    Where `whole[i]` is false the packet is a chain, and the span is only the part in one link.
    view(), rows() and joined() give all of it.
    """

    pool: NDArray[np.uint8]
    offsets: NDArray[np.int64]
    lengths: NDArray[np.int64]
    whole: NDArray[np.bool_]
    # Copies out the whole spans of these rows of a batch.
    _join: Callable[[NDArray[np.intp]], "Spans"] | None = field(default=None, repr=False)
    _rows: NDArray[np.intp] | None = field(default=None, repr=False)

    def __len__(self) -> int:
        return len(self.offsets)

    def __getitem__(self, which: slice | NDArray[np.bool_] | NDArray[np.intp]) -> "Spans":
        return Spans(self.pool, self.offsets[which], self.lengths[which], self.whole[which],
                     self._join, None if self._rows is None else self._rows[which])

    def joined(self) -> "Spans":
        """These spans if all are whole, and otherwise a copy in which they are."""
        if self._join is None or self._rows is None or self.whole.all():
            return self
        return self._join(self._rows)

    def view(self) -> NDArray[np.uint8] | None:
        """A row for each span, if they are alike and evenly spaced. Only chains are copied."""
        if (joined := self.joined()) is not self:
            return joined.view()
        if len(self) == 0:
            return self.pool[:0].reshape(0, 0)
        steps = np.diff(self.offsets)
        step = int(steps[0]) if len(steps) else 1
        if step == 0 or (steps != step).any() or not self._rectangular():
            return None
        return self._windows(int(self.lengths[0]))[int(self.offsets[0])::step][:len(self)]

    def rows(self, width: int | None = None) -> NDArray[np.uint8]:
        """A row for each span, or for its first `width` bytes: a view if possible, else a copy."""
        if width is None or (self.lengths < width).any():
            if (joined := self.joined()) is not self:
                return joined.rows(width)
        if width is not None:
            if width < 0 or (self.lengths < width).any():
                raise LayoutError(f"not every span has {width} bytes; select by `lengths` first")
            if len(self) == 0:
                return self.pool[:0].reshape(0, width)
            return Spans(self.pool, self.offsets, np.full_like(self.lengths, width),
                         np.ones_like(self.whole)).rows()
        if (view := self.view()) is not None:
            return view
        if not self._rectangular():
            raise LayoutError("the spans differ in length; select by the batch's or the datagrams' "
                              "`lengths`, give a width, or iterate over the packets")
        return self._windows(int(self.lengths[0]))[self.offsets]

    def _rectangular(self) -> bool:
        return bool(self.whole.all() and (self.lengths == self.lengths[0]).all())

    def _windows(self, width: int) -> NDArray[np.uint8]:
        return sliding_window_view(self.pool, width)


def gather(packets: NDArray[Any], starts: NDArray[Any], lengths: NDArray[Any]) -> Spans:
    """Copies a span of each packet, given the addresses of their first entries."""
    packets, starts, lengths = (each.astype(np.int64) for each in (packets, starts, lengths))
    pool = np.empty(int(lengths.sum()), np.uint8)
    if lib.nicd_python_gather(packets.ctypes.data, starts.ctypes.data, lengths.ctypes.data,
                              len(packets), pool.ctypes.data) < 0:
        raise LayoutError("the bytes are in device memory, which the CPU cannot read")
    pool.flags.writeable = False
    return Spans(pool, np.cumsum(lengths) - lengths, lengths, np.ones(len(lengths), np.bool_))
