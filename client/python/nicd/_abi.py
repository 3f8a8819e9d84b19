"""<nicd/nicd.h> and <nicd/send.h> for ctypes, which releases the GIL during each call."""

import ctypes
import os
from ctypes import c_char, c_char_p, c_int, c_int32, c_int64, c_size_t, c_uint16, c_uint32
from ctypes import c_uint8, c_uint64, c_void_p

import numpy as np

RESET, GAP, END = 1 << 13, 1 << 14, 1 << 15
NOTICE = RESET | GAP | END
ONE_QUEUE, NO_RECONNECT, RESUME = 1, 2, 4
VERIFIES_CHECKSUMS = 1
RULE_VLAN, RULE_DST_MAC, RULE_SRC_MAC, RULE_QUEUE, RULE_JOINS = 1, 2, 4, 8, 16
FLOW_UP, FLOW_ON_DEMAND, FLOW_MIRROR, FLOW_DMABUF = 1, 2, 4, 8
ALL_QUEUES = 2**32 - 1
SEND_RECONNECT = 1
MEMORY_HOST = 0
MAX_LINKS = 32
TIMEOUT, INTERRUPTED = -10, -13
MAX_UDP_HEADERS = 66

ENTRY = np.dtype([
    ("data", "u8"), ("nanoseconds", "u8"), ("length", "u4"), ("hash", "u4"), ("rule", "u4"),
    ("flags", "u2"), ("region", "u2"), ("id", "u8"), ("queue", "u2"), ("memory", "u2"),
    ("reason", "u4")])
UDP = np.dtype([
    ("data", "u8"), ("contiguous", "u4"), ("length", "u4"), ("offset", "u4"), ("ip_offset", "u4"),
    ("source_port", "u2"), ("destination_port", "u2"), ("ip_version", "u2"), ("memory", "u2")])
assert (ENTRY.itemsize, UDP.itemsize, ctypes.sizeof(c_void_p)) == (48, 32, 8)


class Failure(ctypes.Structure):
    _fields_ = [("code", c_int32), ("message", c_char * 508)]


class Options(ctypes.Structure):
    _fields_ = [("size", c_uint32), ("flags", c_uint32), ("run_dir", c_char_p),
                ("quota_bytes", c_uint64), ("queue", c_uint32), ("ring_entries", c_uint32),
                ("timeout_ns", c_int64), ("name", c_char_p)]


class Region(ctypes.Structure):
    _fields_ = [("size", c_uint32), ("queue", c_uint16), ("region", c_uint16), ("base", c_uint64),
                ("bytes", c_uint64), ("memory", c_uint32), ("reserved", c_uint32)]


class Info(ctypes.Structure):
    _fields_ = [("size", c_uint32), ("state", c_uint32), ("flow_id", c_uint64),
                ("quota_bytes", c_uint64), ("ring_entries", c_uint32), ("clock", c_uint32),
                ("queues", c_uint32), ("flow_queues", c_uint32), ("regions", c_uint32),
                ("protocol_version", c_uint32), ("resumed_queues", c_uint32),
                ("reserved", c_uint32), ("flags", c_uint64)]


class Rule(ctypes.Structure):
    _fields_ = [("id", c_uint32), ("fields", c_uint32), ("dst", c_uint8 * 16),
                ("src", c_uint8 * 16), ("dst_bits", c_uint8), ("src_bits", c_uint8),
                ("protocol", c_uint8), ("queue", c_uint8), ("dst_ports", c_uint16 * 2),
                ("src_ports", c_uint16 * 2), ("ethertype", c_uint16), ("vlan", c_uint16),
                ("dst_mac", c_uint8 * 6), ("src_mac", c_uint8 * 6), ("reserved", c_uint8 * 12)]


class Flow(ctypes.Structure):
    _fields_ = [("next", c_void_p), ("name", c_char_p), ("interface", c_char_p),
                ("netdev", c_char_p), ("rules", ctypes.POINTER(Rule)), ("id", c_uint64),
                ("rule_count", c_uint32), ("queues", c_uint32), ("flags", c_uint32)]


class Totals(ctypes.Structure):
    _fields_ = [("size", c_uint32), ("reserved", c_uint32), ("delivered", c_uint64),
                ("lost", c_uint64), ("resets", c_uint64), ("lost_by_reason", c_uint64 * 16),
                ("gaps_by_reason", c_uint64 * 16)]


class Counters(ctypes.Structure):
    _fields_ = [("size", c_uint32), ("reserved", c_uint32), ("delivered", c_uint64),
                ("dropped", c_uint64), ("lag", c_uint64), ("behind", c_uint64),
                ("held_bytes", c_uint64), ("queue_received", c_uint64), ("queue_bytes", c_uint64),
                ("queue_errors", c_uint64), ("queue_no_buffer", c_uint64),
                ("queue_uncounted_gaps", c_uint64), ("queue_readers", c_uint64)]


class SendOptions(ctypes.Structure):
    _fields_ = [("size", c_uint32), ("ring_entries", c_uint32), ("run_dir", c_char_p),
                ("buffer_bytes", c_uint64), ("timeout_ns", c_int64), ("flags", c_uint32),
                ("reserved", c_uint32)]


class SenderInfo(ctypes.Structure):
    _fields_ = [("size", c_uint32), ("ring_entries", c_uint32), ("buffers", c_uint64),
                ("buffer_bytes", c_uint64), ("taken", c_uint64), ("completed", c_uint64),
                ("refused", c_uint64), ("uncertain", c_uint64), ("longest_frame", c_uint32),
                ("mac", c_uint8 * 6), ("reserved", c_uint8 * 6), ("resets", c_uint64)]


class UdpHeaders(ctypes.Structure):
    _fields_ = [("destination_mac", c_uint8 * 6), ("source_mac", c_uint8 * 6), ("vlan", c_uint16),
                ("ip_version", c_uint8), ("hop_limit", c_uint8), ("source", c_uint8 * 16),
                ("destination", c_uint8 * 16), ("source_port", c_uint16),
                ("destination_port", c_uint16), ("traffic_class", c_uint8),
                ("reserved", c_uint8 * 3)]


lib = ctypes.CDLL(os.path.join(os.path.dirname(__file__), "libnicd-python.so"))


def declare(name: str, result: object, *arguments: object) -> None:
    function = getattr(lib, name)
    function.restype, function.argtypes = result, arguments


declare("nicd_arm", c_int, c_void_p)
declare("nicd_attach", c_int, c_char_p, c_void_p, c_void_p, c_void_p)
declare("nicd_build_udp", c_int, c_void_p, c_size_t, c_void_p, c_size_t)
declare("nicd_detach", None, c_void_p)
declare("nicd_fd", c_int, c_void_p)
declare("nicd_free_flows", None, c_void_p)
declare("nicd_get_counters", c_int, c_void_p, c_uint32, c_void_p)
declare("nicd_get_indexes", c_int, c_void_p, c_void_p, c_size_t, c_void_p)
declare("nicd_get_info", c_int, c_void_p, c_void_p)
declare("nicd_get_region", c_int, c_void_p, c_uint32, c_void_p)
declare("nicd_get_totals", c_int, c_void_p, c_void_p)
declare("nicd_last_error", c_char_p, c_void_p)
declare("nicd_list_flows", c_int, c_void_p, c_void_p, c_void_p)
declare("nicd_pin_regions", c_int, c_void_p, c_void_p)
declare("nicd_python_find_udp", None, c_void_p, c_void_p, c_size_t, c_void_p, c_void_p)
declare("nicd_python_gather", c_int, c_void_p, c_void_p, c_void_p, c_size_t, c_void_p)
declare("nicd_python_send", c_int, c_void_p, c_void_p, c_void_p, c_void_p, c_size_t, c_uint32,
        c_void_p, c_int64)
declare("nicd_receive", c_int, c_void_p, c_void_p, c_size_t)
declare("nicd_release", c_int, c_void_p, c_void_p, c_size_t)
declare("nicd_sender_arm", c_int, c_void_p)
declare("nicd_sender_close", None, c_void_p)
declare("nicd_sender_fd", c_int, c_void_p)
declare("nicd_sender_flush", c_int, c_void_p, c_int64)
declare("nicd_sender_get_info", c_int, c_void_p, c_void_p)
declare("nicd_sender_last_error", c_char_p, c_void_p)
declare("nicd_sender_open", c_int, c_char_p, c_void_p, c_void_p, c_void_p)
declare("nicd_skip", c_int, c_void_p, c_void_p)
declare("nicd_strerror", c_char_p, c_int)
declare("nicd_subscribe", c_int, c_void_p, c_char_p)
declare("nicd_unpin_regions", None, c_void_p)
declare("nicd_unsubscribe", c_int, c_void_p, c_char_p)
