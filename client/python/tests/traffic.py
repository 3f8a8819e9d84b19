"""UDP payloads of the protocols that have presets."""

import struct
from pathlib import Path


def data(number, size=32):
    return bytes((number * 7 + i) % 255 + 1 for i in range(size))


def rtp(number, payload):
    return struct.pack(">BBHII", 0x80, 96, number % 65536, 0, 7) + payload


def mold(number, count, session=b"SESSION001"):
    messages = b"".join(struct.pack(">HQ", 8, number + i) for i in range(count))
    return struct.pack(">10sQH", session, number, count) + messages


def iextp(number, count):
    messages = b"".join(struct.pack("<HQ", 8, number + i) for i in range(count))
    return struct.pack("<BxHIIHHQQQ", 1, 0x8003, 1, 5, len(messages), count, 0, number,
                       0) + messages


def mdp3(number, payload):
    return struct.pack("<IQ", number, 0) + payload


def vita49(number, payload):
    return struct.pack(">IIIQ", 0x14600000 | number % 16 << 16 | 6 + len(payload) // 4, 1, 0,
                       number * 256_000_000) + payload + bytes(4)


def sls(frame, part, payload):
    return struct.pack("<QII32x", frame, 0, part) + payload


def gvsp(block, packet, content, payload=b""):
    return struct.pack(">HHI", 0, block, content << 24 | packet) + payload


def read_pcap(path):
    """Each frame, with the fraction of its time as recorded."""
    left, records = Path(path).read_bytes()[24:], []
    while left:
        seconds, fraction, length = struct.unpack_from("<3I", left)
        records.append((seconds, fraction, left[16:16 + length]))
        left = left[16 + length:]
    return records


def spead2_payloads():
    """From spead2 4.4.1's sender: a start, six heaps of 500 rising 16-bit numbers, and a stop."""
    return [frame[42:] for _, _, frame in read_pcap("client/python/tests/spead2.pcap")]
