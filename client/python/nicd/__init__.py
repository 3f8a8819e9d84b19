"""Packets from the nicd daemon's shared memory, with no copy. docs/python.md is the manual."""

from .batch import Batch, Packet, Udp
from .errors import (ClosedError, Error, LayoutError, LimitError, NoDaemonError, NotPermittedError,
                     ReleasedError, StreamError, UnknownFlowError, UsageError)
from .flows import Flow, Rule, list_flows
from .notices import Counters, End, EndReason, Flag, Gap, GapReason, Notice, Reset, Totals
from .reader import Reader
from .sender import Sender, UdpHeaders
from .spans import Spans

__all__ = [
    "Batch", "ClosedError", "Counters", "End", "EndReason", "Error", "Flag", "Flow", "Gap",
    "GapReason", "LayoutError", "LimitError", "NoDaemonError", "NotPermittedError", "Notice",
    "Packet", "Reader", "ReleasedError", "Reset", "Rule", "Sender", "Spans", "StreamError",
    "Totals", "Udp", "UdpHeaders", "UnknownFlowError", "UsageError", "list_flows",
]
