"""<nicd/streams.h> for ctypes."""

import ctypes
from collections.abc import Callable
from ctypes import byref, c_char_p, c_double, c_int, c_int64, c_size_t, c_uint16, c_uint32
from ctypes import c_uint64, c_void_p
from typing import Any

import numpy as np

from .._abi import Failure, declare, lib
from ..errors import from_status

WRAPS, SKIPS_ZERO, HAS_COUNT, HAS_SESSION, HAS_PARTS = 1, 2, 4, 8, 16
PART_IS_OFFSET, KNOWN_START, ONE_SESSION, REQUIRE_CHECKSUM = 32, 64, 128, 256
DATA, GAP, RESTART, SESSION_END, END = 0, 4, 5, 6, 7
CHUNK, NO_MORE_CHUNKS = 1, 2
CHUNK_RESTART = 1
LINES_REORDER = 1
ALL_SOURCES = 2**32 - 1
# The library waits no longer than this at once, so that a close or a signal is soon seen.
LONGEST_WAIT = 0.1

EVENT = np.dtype([
    ("number", "u8"), ("session", "u8"), ("time", "u8"), ("time_base", "u4"), ("count", "u4"),
    ("part", "u4"), ("whole_bytes", "u4"), ("offset", "u4"), ("length", "u4"), ("flags", "u4"),
    ("bits", "u4"), ("packet", "u8"), ("data", "u8"), ("lost", "u8"), ("lost_in_nicd", "u8"),
    ("frame_offset", "u4"), ("skip", "u4"), ("kind", "u4"), ("line", "u4")])
assert EVENT.itemsize == 104


class Field(ctypes.Structure):
    _fields_ = [("bit_offset", c_uint32), ("bits", c_uint16), ("order", c_uint16)]


class Protocol(ctypes.Structure):
    _fields_ = [("size", c_uint32), ("flags", c_uint32), ("parser", c_void_p),
                ("context", c_void_p), ("number", Field), ("count", Field), ("session", Field),
                ("part", Field), ("type", Field), ("data_type", c_uint64),
                ("header_bytes", c_uint32), ("trailer_bytes", c_uint32), ("first_part", c_uint32),
                ("parts", c_uint32), ("step", c_uint64), ("first_number", c_uint64),
                ("only_session", c_uint64), ("longest_gap", c_uint64)]


class AssemblerOptions(ctypes.Structure):
    _fields_ = [("size", c_uint32), ("slot_bytes", c_uint32), ("numbers", c_uint32),
                ("window", c_uint32), ("timeout_ns", c_int64)]


class Chunk(ctypes.Structure):
    _fields_ = [("data", c_uint64), ("present", c_uint64), ("lengths", c_uint64),
                ("user", c_uint64), ("index", c_uint64), ("number", c_uint64),
                ("session", c_uint64), ("lost_before", c_uint64), ("begin", c_uint32),
                ("end", c_uint32), ("missing", c_uint32), ("flags", c_uint32)]


class ArbiterOptions(ctypes.Structure):
    _fields_ = [("size", c_uint32), ("flags", c_uint32), ("timeout_ns", c_int64),
                ("hold_bytes", c_uint64)]


class Pace(ctypes.Structure):
    _fields_ = [("size", c_uint32), ("overhead_bytes", c_uint32), ("bits_per_second", c_double),
                ("packets_per_second", c_double), ("speed", c_double), ("burst_bytes", c_uint64)]


def check(result: int) -> int:
    if result < 0:
        raise from_status(result, lib.nicd_strerror(result))
    return result


def create(function: Callable[..., int], *arguments: object) -> int:
    pointer, failure = c_void_p(), Failure()
    function(*arguments, byref(pointer), byref(failure))
    if pointer.value is None:
        raise from_status(failure.code, failure.message)
    return pointer.value


def read_counts(count: int, fill: Callable[[int], Any]) -> list[int]:
    """Of a struct that has `size`, `reserved`, and then `count` 64-bit numbers."""
    words = np.zeros(1 + count, np.int64)
    words[0] = words.nbytes
    check(fill(words.ctypes.data))
    return [int(word) for word in words[1:]]


declare("nicd_arbiter_create", c_int, c_void_p, c_void_p, c_void_p, c_uint32, c_void_p, c_void_p)
declare("nicd_arbiter_destroy", None, c_void_p)
declare("nicd_arbiter_finish", c_int, c_void_p)
declare("nicd_arbiter_get_counts", c_int, c_void_p, c_void_p)
declare("nicd_arbiter_get_line", c_int, c_void_p, c_uint32, c_void_p, c_void_p)
declare("nicd_arbiter_receive", c_int, c_void_p, c_void_p, c_size_t, c_int64)
declare("nicd_assembler_attach", c_int, c_void_p, c_void_p)
declare("nicd_assembler_create", c_int, c_void_p, c_void_p, c_void_p, c_void_p)
declare("nicd_assembler_destroy", None, c_void_p)
declare("nicd_assembler_flush", c_int, c_void_p)
declare("nicd_assembler_get_counts", c_int, c_void_p, c_void_p)
declare("nicd_assembler_receive", c_int, c_void_p, c_uint32, c_void_p, c_int64)
declare("nicd_assembler_supply", c_int, c_void_p, c_void_p)
declare("nicd_assembler_take", c_int, c_void_p, c_void_p)
declare("nicd_get_protocol", c_int, c_char_p, c_void_p, c_void_p)
declare("nicd_pacer_create", c_int, c_void_p, c_void_p, c_void_p)
declare("nicd_pacer_destroy", None, c_void_p)
declare("nicd_python_get_times", None, c_void_p, c_size_t, c_void_p)
declare("nicd_tracker_add", c_int, c_void_p, c_void_p, c_size_t)
declare("nicd_tracker_create", c_int, c_void_p, c_void_p, c_void_p)
declare("nicd_tracker_destroy", None, c_void_p)
declare("nicd_tracker_get_counts", c_int, c_void_p, c_void_p)
