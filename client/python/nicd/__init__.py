"""Packets from the nicd daemon's shared memory, with no copy. See docs/guide/python.md."""

from .batch import Batch, Packet, Udp
from .errors import (ClosedError, Error, LayoutError, LimitError, NoDaemonError, NotPermittedError,
                     ReleasedError, StreamError, UnknownFlowError, UsageError)
from .flows import Flow, Rule, list_flows
from .notices import Counters, End, EndReason, Flag, Gap, GapReason, Notice, Reset, Totals
from .reader import Reader
from .sender import Sender, UdpHeaders
from .spans import Spans
from .streams.arbiter import (Arbiter, ArbiterCounts, LineCounts, Messages, Restart, SequenceGap,
                              SessionEnd)
from .streams.assembler import Assembler, Chunk
from .streams.protocol import Field, Protocol
from .streams.tracker import StreamCounts, Tracker

__all__ = [
    "Arbiter", "ArbiterCounts", "Assembler", "Batch", "Chunk", "ClosedError", "Counters", "End",
    "EndReason", "Error", "Field", "Flag", "Flow", "Gap", "GapReason", "LayoutError", "LimitError",
    "LineCounts", "Messages", "NoDaemonError", "NotPermittedError", "Notice", "Packet", "Protocol",
    "Reader", "ReleasedError", "Reset", "Restart", "Rule", "Sender", "SequenceGap", "SessionEnd",
    "Spans", "StreamCounts", "StreamError", "Totals", "Tracker", "Udp", "UdpHeaders",
    "UnknownFlowError", "UsageError", "list_flows",
]
