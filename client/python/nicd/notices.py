"""What a reader reports besides packets' bytes."""

from dataclasses import dataclass
from enum import IntEnum, IntFlag


class Flag(IntFlag):
    """nicd_flag."""

    MORE = 1 << 0
    HASH_VALID = 1 << 1
    TIME_VALID = 1 << 2
    TIME_SHARED = 1 << 3
    RULE_VALID = 1 << 4
    IPV4 = 1 << 5
    IPV6 = 1 << 6
    TCP = 1 << 7
    UDP = 1 << 8
    FRAGMENT = 1 << 9
    IP_CHECKSUM_OK = 1 << 10
    L4_CHECKSUM_OK = 1 << 11
    TRUNCATED = 1 << 12


class _Reason(IntEnum):
    @classmethod
    def _missing_(cls, value: object) -> "_Reason":
        return cls["UNKNOWN"]  # From a newer daemon.


class GapReason(_Reason):
    UNKNOWN = -1
    RING_FULL = 0
    QUOTA = 1
    RECEIVE_ERROR = 2
    QUEUE_RESET = 3
    LINK_DOWN = 4
    DEVICE_FAILURE = 5
    NO_BUFFER = 6
    OVERRUN = 7
    OVERWRITTEN = 8
    SKIPPED = 9


class EndReason(_Reason):
    UNKNOWN = -1
    FLOW_REMOVED = 0
    END_OF_INPUT = 1
    INPUT_DAMAGED = 2
    BAD_CURSOR = 3
    REVOKED = 4
    DAEMON_GONE = 256
    REFUSED = 257


@dataclass(frozen=True)
class Gap:
    """Packets were lost here. `lost` is 0 if nobody could count them."""

    lost: int
    reason: GapReason
    queue: int


@dataclass(frozen=True)
class Reset:
    """The reader has attached to a restarted daemon or a rebuilt flow, after an uncounted loss."""


@dataclass(frozen=True)
class End:
    """Nothing follows."""

    reason: EndReason
    message: str

    @property
    def clean(self) -> bool:
        return self.reason in (EndReason.FLOW_REMOVED, EndReason.END_OF_INPUT)


Notice = Gap | Reset | End


@dataclass(frozen=True)
class Totals:
    """Packets delivered, packets lost in gaps that have a count, and restarts, since attaching."""

    delivered: int
    lost: int
    resets: int


@dataclass(frozen=True)
class Counters:
    """The daemon's counters for a reader and its queues, as in nicd_counters."""

    delivered: int
    dropped: int
    lag: int
    behind: int
    held_bytes: int
    queue_received: int
    queue_bytes: int
    queue_errors: int
    queue_no_buffer: int
    queue_uncounted_gaps: int
    queue_readers: int
