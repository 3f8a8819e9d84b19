#!/usr/bin/python3
"""Writes a small capture for the manual's walk-throughs. It needs only the standard library."""

import argparse
import cmath
import math
import random
import struct
import sys
from collections.abc import Iterator
from ipaddress import IPv4Address


def checksum(data: bytes) -> bytes:
    total = sum(word for word, in struct.iter_unpack(">H", data + bytes(len(data) % 2)))
    return struct.pack(">H", 0xffff - total % 0xffff)


def mac(address: IPv4Address) -> bytes:
    if address.is_multicast:
        return (0x01005e000000 | int(address) & 0x7fffff).to_bytes(6, "big")
    return b"\x02\x00" + address.packed


def udp(source: tuple[str, int], destination: tuple[str, int], payload: bytes) -> bytes:
    """A whole Ethernet frame."""
    sender, receiver = IPv4Address(source[0]), IPv4Address(destination[0])
    addresses, length = sender.packed + receiver.packed, 8 + len(payload)
    ip = struct.pack(">BBHIBB", 0x45, 0, 20 + length, 0, 64, 17)
    header = struct.pack(">3H", source[1], destination[1], length)
    covered = addresses + struct.pack(">HH", 17, length) + header + payload
    return (mac(receiver) + mac(sender) + b"\x08\x00" + ip + checksum(ip + addresses) + addresses
            + header + checksum(covered) + payload).ljust(60, b"\0")


def feed() -> Iterator[bytes]:
    """1,000 MoldUDP64 messages on lines A and B. Each line loses some, and both lose 500 to 502."""
    losses = {"239.1.1.1": {*range(100, 110), *range(498, 503)},
              "239.1.1.2": {*range(500, 505), *range(800, 820)}}
    for number in range(1, 1001):
        message = b"quote %d" % number
        payload = struct.pack(">10sQHH", b"SESSION001", number, 1, len(message)) + message
        for group, lost in losses.items():
            if number not in lost:
                yield udp(("192.0.2.1", 40000), (group, 30001), payload)


def telescope() -> Iterator[bytes]:
    """200 VITA 49 packets of 256 I/Q samples at 1 MHz: a tone at +125 kHz in noise. 5 are lost."""
    noise = random.Random(1)
    for number in range(200):
        if 50 <= number < 55:
            continue
        tone = (cmath.rect(328, 2 * math.pi * 0.125 * i) for i in range(256))  # -40 dBFS.
        samples = b"".join(struct.pack(">h", round(part + 2000 * (noise.random() - 0.5)))
                           for sample in tone for part in (sample.real, sample.imag))
        # Signal data with a stream id, and a time in seconds and picoseconds.
        header = struct.pack(">IIIQ", 0x10600000 | number % 16 << 16 | 5 + 256, 1, 0,
                             number * 256_000_000)
        yield udp(("192.0.2.1", 40000), ("239.2.1.1", 4991), header + samples)


def ids() -> Iterator[bytes]:
    """Four hosts each ask for a name in the DNS, and are answered. One asks for malware.example."""
    for host, label in enumerate([b"www", b"mail", b"malware", b"time"], start=1):
        client, server = (f"192.0.2.{host}", 40000 + 7 * host), ("198.51.100.53", 53)
        question = bytes([len(label)]) + label + b"\x07example\0" + struct.pack(">HH", 1, 1)
        answer = struct.pack(">3HIH4B", 0xc00c, 1, 1, 60, 4, 203, 0, 113, host)
        yield udp(client, server, struct.pack(">6H", host, 0x0100, 1, 0, 0, 0) + question)
        yield udp(server, client, struct.pack(">6H", host, 0x8180, 1, 1, 0, 0) + question + answer)


def detector() -> Iterator[bytes]:
    """Three Jungfrau frames of rings, in 128 packets of 4 rows each. Frame 2 loses two packets."""
    brightness = [round(1000 + 900 * math.cos(radius / 8)) for radius in range(600)]
    image = struct.pack("<524288H", *(brightness[int(math.hypot(row, column))]
                                      for row in range(-256, 256) for column in range(-512, 512)))
    for frame in 1, 2, 3:
        for part in range(128):
            if (frame, part) not in ((2, 40), (2, 41)):
                payload = struct.pack("<QII32x", frame, 0, part) + image[8192 * part:][:8192]
                yield udp(("192.0.2.1", 40000), ("192.0.2.2", 50001), payload)


kinds = {kind.__name__: kind for kind in (feed, telescope, ids, detector)}
parser = argparse.ArgumentParser(
    description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter,
    epilog="\n".join(f"{name}:\n  {kind.__doc__}" for name, kind in kinds.items()))
parser.add_argument("kind", choices=kinds)
parser.add_argument("file", help="the pcap file to write")
arguments = parser.parse_args()

frames = list(kinds[arguments.kind]())
try:
    with open(arguments.file, "wb") as file:
        file.write(struct.pack("<IHH4I", 0xa1b2c3d4, 2, 4, 0, 0, 65535, 1))
        for index, each in enumerate(frames):  # 100 µs apart.
            file.write(struct.pack("<4I", 0, 100 * index, len(each), len(each)) + each)
except OSError as error:
    sys.exit(str(error))
print(f"wrote {len(frames)} frames to {arguments.file}")
