"""Frames from the far end of the test's network to the near one, and pcap files."""

import struct
from ipaddress import ip_address

NEAR_MAC, FAR_MAC = bytes.fromhex("020000000002"), bytes.fromhex("020000000001")


def checksum(data):
    data += bytes(len(data) % 2)
    return struct.pack(">H", -sum(struct.unpack(f">{len(data) // 2}H", data)) % 0xffff or 0xffff)


def udp(payload, dst="192.0.2.2", port=5000, src=None, src_port=40000, *, vlan=0, mac=None,
        ttl=64, tos=0, damage=False, mtu=None, identity=0):
    """The frames of one datagram."""
    to = ip_address(dst)
    origin = ip_address(src or ("192.0.2.1" if to.version == 4 else "2001:db8::1"))
    addresses = origin.packed + to.packed
    header = struct.pack(">3H", src_port, port, 8 + len(payload))
    check = checksum(addresses + b"\0\x11" + header[4:] + header + payload)
    datagram = header + bytes([check[0] ^ 0x55 * damage, check[1]]) + payload
    if to.is_multicast:
        mac = (b"\x33\x33" + to.packed[-4:] if to.version == 6
               else b"\x01\x00\x5e" + bytes([to.packed[1] & 0x7f]) + to.packed[2:])
    elif dst.endswith(".255"):
        mac = b"\xff" * 6
    link = (mac or NEAR_MAC) + FAR_MAC + (struct.pack(">2H", 0x8100, vlan) if vlan else b"")
    step = mtu or len(datagram)
    frames = []
    for at in range(0, len(datagram), step):
        piece, more = datagram[at:at + step], at + step < len(datagram)
        if to.version == 4:
            ip = struct.pack(">2B3H2B", 0x45, tos, 20 + len(piece), identity, more << 13 | at // 8,
                             ttl, 17)
            ip = b"\x08\x00" + ip + checksum(ip + addresses) + addresses
        else:
            cut = struct.pack(">BxHI", 17, at | more, identity) * (step < len(datagram))
            ip = struct.pack(">HIH2B", 0x86dd, 6 << 28 | tos << 20, len(cut + piece),
                             44 if cut else 17, ttl) + addresses + cut
        frames.append((link + ip + piece).ljust(60, b"\xee"))
    return frames


def numbered(count, size=100, **headers):
    return [udp((b"%07d\n" % number * size)[:size], **headers)[0] for number in range(count)]


def pcap(frames, start=0):
    """In nanoseconds, with each frame 1,001 later than the last."""
    records = (struct.pack("=4I", *divmod(start + 1001 * i, 10**9), len(frame), len(frame)) + frame
               for i, frame in enumerate(frames))
    return struct.pack("=IHH4I", 0xa1b23c4d, 2, 4, 0, 0, 262144, 1) + b"".join(records)


def records(data):
    """Of a pcap file: each one's time in nanoseconds, length on the wire and bytes."""
    unit = {0xa1b23c4d: 1, 0xa1b2c3d4: 1000}[struct.unpack_from("=I", data)[0]]
    found, at = [], 24
    while at < len(data):
        seconds, fraction, stored, length = struct.unpack_from("=4I", data, at)
        found.append((seconds * 10**9 + fraction * unit, length, data[at + 16:at + 16 + stored]))
        at += 16 + stored
    return found


def contents(data):
    return [frame for _, _, frame in records(data)]
