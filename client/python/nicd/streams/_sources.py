"""The readers that an assembler or an arbiter has taken over."""

import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager

from ..errors import UsageError
from ..reader import Reader, _is_last
from ._abi import LONGEST_WAIT

Flows = str | Reader | Iterable[str | Reader]


class Sources:
    def __init__(self, flows: Flows) -> None:
        self.readers: list[Reader] = []
        with ExitStack() as owned:
            for flow in [flows] if isinstance(flows, (str, Reader)) else flows:
                reader = owned.enter_context(Reader(flow)) if isinstance(flow, str) else flow
                if reader._pending or reader._current or not reader._receiving.acquire(False):
                    raise UsageError("a reader is in use; give each line or source a new one")
                self.readers.append(reader)
            if not self.readers:
                raise UsageError("at least one flow is required")
            owned.pop_all()

    @contextmanager
    def use(self, source: int | None = None) -> Iterator[list[int]]:
        with ExitStack() as stack:
            readers = self.readers if source is None else [self.readers[source]]
            yield [stack.enter_context(reader._handle.use()) for reader in readers]

    def check_ends(self, source: int | None = None) -> None:
        """Raises StreamError if a flow was cut short. Call it only once they have ended."""
        for reader in self.readers if source is None else [self.readers[source]]:
            _is_last(reader._take())

    def close(self) -> None:
        for reader in self.readers:
            reader.close()


def waits(timeout: float | None) -> Iterator[int]:
    """Cuts a time-out into the library's waits, in nanoseconds. There is always one."""
    deadline = float("inf") if timeout is None else time.monotonic() + timeout
    while True:
        yield int(1e9 * min(max(deadline - time.monotonic(), 0), LONGEST_WAIT))
        if time.monotonic() >= deadline:
            return
        time.sleep(0)  # Another thread may be waiting for a reader's lock.


def timeout_ns(seconds: float | None) -> int:
    if seconds is None:
        return -1
    if not 1e-6 <= seconds <= 1e9:
        raise UsageError(f"the time-out is {seconds}, but must be None or from 1e-6 to 1e9 seconds")
    return round(seconds * 1e9)
