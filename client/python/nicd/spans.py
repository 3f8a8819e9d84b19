"""Many runs of bytes in one pool."""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from .errors import LayoutError


@dataclass(frozen=True, eq=False)
class Spans:
    """Span i is `pool[offsets[i]:][:lengths[i]]`.

    Where `whole[i]` is false the packet is a chain, and the span is only the part in one link.
    """

    pool: NDArray[np.uint8]
    offsets: NDArray[np.int64]
    lengths: NDArray[np.int64]
    whole: NDArray[np.bool_]

    def __len__(self) -> int:
        return len(self.offsets)

    def __getitem__(self, which: slice | NDArray[np.bool_] | NDArray[np.intp]) -> "Spans":
        return Spans(self.pool, self.offsets[which], self.lengths[which], self.whole[which])

    def view(self) -> NDArray[np.uint8] | None:
        """A row for each span with no copy, if they are whole, equally long and evenly spaced."""
        if len(self) == 0:
            return self.pool[:0].reshape(0, 0)
        steps = np.diff(self.offsets)
        step = int(steps[0]) if len(steps) else 1
        if step == 0 or (steps != step).any() or not self._rectangular():
            return None
        return self._windows(int(self.lengths[0]))[int(self.offsets[0])::step][:len(self)]

    def rows(self, width: int | None = None) -> NDArray[np.uint8]:
        """A row for each span, or for its first `width` bytes: a view if possible, else a copy."""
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
            raise LayoutError("the spans differ in length or are chained; select by `lengths` and "
                              "`whole`, give a width, or iterate over the packets")
        return self._windows(int(self.lengths[0]))[self.offsets]

    def _rectangular(self) -> bool:
        return bool(self.whole.all() and (self.lengths == self.lengths[0]).all())

    def _windows(self, width: int) -> NDArray[np.uint8]:
        return sliding_window_view(self.pool, width)
