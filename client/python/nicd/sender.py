"""Sending frames and UDP datagrams. docs/guide/sending.md is the manual."""

import ipaddress
import os
import re
import time
import weakref
from collections.abc import Iterable
from ctypes import byref, c_void_p, create_string_buffer, sizeof

import numpy as np
from numpy.typing import NDArray

from . import _abi
from ._abi import lib
from ._handle import Handle
from .errors import UsageError, from_status
from .reader import _c_string, _within
from .streams._abi import LONGEST_WAIT, Pace, create

Data = bytes | bytearray | memoryview
Many = Iterable[Data] | NDArray[np.generic]

_SHORTEST_FRAME = 14
_CHECKSUMS = 6


def _mac(text: str) -> bytes:
    if not re.fullmatch(r"[0-9a-fA-F]{2}(:[0-9a-fA-F]{2}){5}", text):
        raise UsageError(f"{text!r} is not a MAC address such as 02:00:00:00:00:01")
    return bytes.fromhex(text.replace(":", ""))


class UdpHeaders:
    """Ethernet, IP and UDP headers. A multicast destination needs no `destination_mac`."""

    def __init__(self, source: tuple[str, int], destination: tuple[str, int], *, source_mac: str,
                 destination_mac: str | None = None, vlan: int = 0, hop_limit: int = 64,
                 traffic_class: int = 0) -> None:
        try:
            here, there = ipaddress.ip_address(source[0]), ipaddress.ip_address(destination[0])
        except ValueError as error:
            raise UsageError(str(error)) from None
        if here.version != there.version:
            raise UsageError(f"{here} and {there} are of different IP versions")
        if destination_mac is None and not there.is_multicast:
            raise UsageError(f"{there} is not a multicast group, so give a destination_mac")
        self._c = _abi.UdpHeaders(
            destination_mac=tuple(bytes(6) if destination_mac is None else _mac(destination_mac)),
            source_mac=tuple(_mac(source_mac)), vlan=_within("vlan", vlan, 0, 65535),
            ip_version=here.version, hop_limit=_within("hop_limit", hop_limit, 1, 255),
            source=tuple(here.packed), destination=tuple(there.packed),
            source_port=_within("the source port", source[1], 0, 65535),
            destination_port=_within("the destination port", destination[1], 0, 65535),
            traffic_class=_within("traffic_class", traffic_class, 0, 255))

    def build(self, payload_bytes: int) -> bytes:
        """The headers for a payload of that length, with checksums of 0."""
        to = create_string_buffer(_abi.MAX_UDP_HEADERS)
        length = lib.nicd_build_udp(
            byref(self._c), _within("payload_bytes", payload_bytes, 0, 65535), to, len(to))
        if length < 0:
            raise UsageError(f"a payload of {payload_bytes} bytes does not fit a datagram")
        return to.raw[:length]


def _check(sender: int, result: int) -> int:
    if result < 0:
        raise from_status(result, lib.nicd_sender_last_error(sender))
    return result


def _join(items: Many) -> tuple[NDArray[np.uint8], NDArray[np.uint32]]:
    """The items' bytes end to end, and their lengths."""
    if isinstance(items, np.ndarray):
        if items.ndim != 2 or items.dtype.hasobject:
            raise UsageError("an array must have two dimensions, with a row for each packet")
        rows = np.ascontiguousarray(items).view(np.uint8)
        return rows.reshape(-1), np.full(len(rows), min(rows.shape[1], 2**32 - 1), np.uint32)
    parts = [memoryview(item).tobytes() for item in items]
    return np.frombuffer(b"".join(parts), np.uint8), np.array(list(map(len, parts)), np.uint32)


def _deadline(timeout: float | None) -> float | None:
    return None if timeout is None else time.monotonic() + timeout


class Sender:
    """Sends on one interface. One thread at a time may send; any may close.

    It paces itself to `bitrate` bits of frames a second, or to `rate` frames.
    """

    def __init__(self, interface: str, *, run_dir: str | os.PathLike[str] = "",
                 buffer_bytes: int = 0, ring_entries: int = 0, reconnect: bool = False,
                 bitrate: float = 0, rate: float = 0, burst_bytes: int = 0) -> None:
        self._pacer: int | None = None
        if bitrate or rate:
            pace = Pace(size=sizeof(Pace), bits_per_second=bitrate, packets_per_second=rate,
                        burst_bytes=_within("burst_bytes", burst_bytes, 0, 2**64 - 1))
            self._pacer = create(lib.nicd_pacer_create, byref(pace))
            weakref.finalize(self, lib.nicd_pacer_destroy, self._pacer).atexit = False
        options = _abi.SendOptions(
            flags=_abi.SEND_RECONNECT if reconnect else 0,
            size=sizeof(_abi.SendOptions), run_dir=_c_string(run_dir),
            buffer_bytes=_within("buffer_bytes", buffer_bytes, 0, 2**64 - 1),
            ring_entries=_within("ring_entries", ring_entries, 0, 2**32 - 1))
        pointer, failure = c_void_p(), _abi.Failure()
        lib.nicd_sender_open(_c_string(interface), byref(options), byref(pointer), byref(failure))
        if pointer.value is None:
            raise from_status(failure.code, failure.message)
        self._handle = Handle(pointer.value, lib.nicd_sender_close, "sender")
        self._fd = _check(pointer.value, lib.nicd_sender_fd(pointer))
        info = self._info()
        self.mac = bytes(info.mac).hex(":")
        self.longest_frame = int(min(info.longest_frame, info.buffer_bytes))

    @property
    def completed(self) -> int:
        """How many packets have left the queue."""
        return int(self._info().completed)

    @property
    def uncertain(self) -> int:
        """How many of those may not have left, since a send queue or the daemon failed."""
        return int(self._info().uncertain)

    @property
    def resets(self) -> int:
        """How many times it has reconnected."""
        return int(self._info().resets)

    def send(self, frame: Data, *, checksums: bool = False, timeout: float | None = None) -> bool:
        """Queues one frame. False if there was no room in time."""
        return self.send_batch([frame], checksums=checksums, timeout=timeout) == 1

    def send_batch(self, frames: Many, *, checksums: bool = False,
                   timeout: float | None = None) -> int:
        """Queues frames, or an array's rows. Returns how many: all, unless the time ran out."""
        return self._send(None, frames, _CHECKSUMS if checksums else 0, timeout)

    def send_udp(self, headers: UdpHeaders, payloads: Many, *, timeout: float | None = None) -> int:
        """As send_batch, for payloads that each go behind `headers`, with checksums."""
        return self._send(headers, payloads, _CHECKSUMS, timeout)

    def flush(self, timeout: float | None = None) -> None:
        """Waits until all has left. Raises TimeoutError, or Error if some may not have."""
        deadline = _deadline(timeout)
        while (info := self._info()).completed != info.taken:
            if not self._await_progress(deadline):
                raise TimeoutError(f"{info.taken - info.completed} packets have not left")
        with self._handle.use() as sender:
            _check(sender, lib.nicd_sender_flush(sender, 0))

    def close(self) -> None:
        """Abandons what has not left."""
        self._handle.close()

    def __enter__(self) -> "Sender":
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        try:
            if failure is None and not self._handle.closed:
                self.flush()
        finally:
            self.close()

    def _info(self) -> _abi.SenderInfo:
        info = _abi.SenderInfo(size=sizeof(_abi.SenderInfo))
        with self._handle.use() as sender:
            _check(sender, lib.nicd_sender_get_info(sender, byref(info)))
        return info

    def _send(self, headers: UdpHeaders | None, items: Many, flags: int,
              timeout: float | None) -> int:
        data, lengths = _join(items)
        if len(lengths) != 0:
            lead = 0 if headers is None else len(headers.build(0))
            for length in int(lengths.min()), int(lengths.max()):
                _within("a frame's length", lead + length, _SHORTEST_FRAME, self.longest_frame)
        deadline, done, offset = _deadline(timeout), 0, 0
        while done < len(lengths):
            left = LONGEST_WAIT if deadline is None else max(deadline - time.monotonic(), 0)
            with self._handle.use() as sender:
                taken = lib.nicd_python_send(
                    sender, None if headers is None else byref(headers._c),
                    data.ctypes.data + offset, lengths[done:].ctypes.data, len(lengths) - done,
                    flags, self._pacer, int(1e9 * min(left, LONGEST_WAIT)))
                is_early = taken in (_abi.TIMEOUT, _abi.INTERRUPTED)
                taken = 0 if is_early else _check(sender, taken)
            if taken == 0 and not (left > 0 if is_early else self._await_progress(deadline)):
                break
            offset += int(lengths[done:done + taken].sum())
            done += taken
        return done

    def _await_progress(self, deadline: float | None) -> bool:
        """False once the deadline has passed."""
        with self._handle.use() as sender:
            if _check(sender, lib.nicd_sender_arm(sender)):
                return True
        left = None if deadline is None else deadline - time.monotonic()
        if left is not None and left <= 0:
            return False
        self._handle.wait(self._fd, left)
        return True
