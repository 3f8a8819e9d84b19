"""Seeded calls on UDP sockets, and seeded traffic for them. It prints all that it observes.

    socket_calls.py SEED STEPS WIRE_FD [everything]

Without `everything` it sends no fragment and no broadcast. An on-demand flow leaves those to the
kernel, where they can overtake the rest.
"""

import ctypes
import errno
import fcntl
import os
import random
import select
import socket as s
import struct
import sys
import termios
import time
import zlib

from frames import udp

rng = random.Random(int(sys.argv[1]))
wire = s.socket(fileno=int(sys.argv[3]))
EVERYTHING = len(sys.argv) > 4
PORTS, PEERS = [5000, 5001], [40000, 40001]
GROUPS = ["239.1.2.3", "239.1.2.4", "ff15::3"]
SOURCES = {False: ["192.0.2.1", "192.0.2.7"], True: ["2001:db8::1", "2001:db8::7"]}
NEAR = s.if_nametoindex("near")
IP_PKTINFO, IP_RECVTTL, IP_ORIGDSTADDR, IP_MULTICAST_ALL, IPV6_MULTICAST_ALL = 8, 12, 20, 49, 29
SO_TIMESTAMP, SO_TIMESTAMPNS, MSG_WAITFORONE = 29, 35, 0x10000
OPTIONS = [(s.SOL_SOCKET, SO_TIMESTAMP), (s.SOL_SOCKET, SO_TIMESTAMPNS), (s.SOL_IP, IP_PKTINFO),
           (s.SOL_IP, IP_RECVTTL), (s.SOL_IP, s.IP_RECVTOS), (s.SOL_IP, IP_ORIGDSTADDR),
           (s.IPPROTO_IPV6, s.IPV6_RECVPKTINFO), (s.IPPROTO_IPV6, s.IPV6_RECVHOPLIMIT),
           (s.IPPROTO_IPV6, s.IPV6_RECVTCLASS)]
libc = ctypes.CDLL(None, use_errno=True)
sockets, epoll = [], select.epoll()
marker = s.socket(s.AF_INET, s.SOCK_DGRAM)
marker.bind(("192.0.2.2", 5009))
marker.settimeout(20)


def digest(data):
    return len(data), zlib.crc32(data)


def storage(address):
    if ":" in address:
        return struct.pack("=H6x16s104x", s.AF_INET6, s.inet_pton(s.AF_INET6, address))
    return struct.pack("=H2x4s120x", s.AF_INET, s.inet_aton(address))


def open_socket():
    ipv6 = rng.random() < 0.4
    address = rng.choice(["::", "::", "2001:db8::2", "::ffff:192.0.2.2", "ff15::3"] if ipv6
                         else ["", "", "", "192.0.2.2", "239.1.2.3"])
    one = s.socket(s.AF_INET6 if ipv6 else s.AF_INET, s.SOCK_DGRAM | s.SOCK_NONBLOCK)
    sockets.append(one)
    one.setsockopt(s.SOL_SOCKET, s.SO_REUSEADDR, 1)
    one.setsockopt(s.SOL_IP, IP_MULTICAST_ALL, 0)
    # Before it is bound, as Asio does.
    epoll.register(one, select.EPOLLIN)
    if ipv6:
        one.setsockopt(s.IPPROTO_IPV6, IPV6_MULTICAST_ALL, 0)
        one.setsockopt(s.IPPROTO_IPV6, s.IPV6_V6ONLY, "ffff" not in address and rng.random() < 0.3)
    groups = [attempt(change_group, one) for _ in range(rng.randrange(3))]
    one.bind((address, rng.choice(PORTS)))
    return one.getsockname(), groups


def change_group(one):
    group = rng.choice(GROUPS if one.family == s.AF_INET6 else GROUPS[:2])
    level = s.IPPROTO_IPV6 if ":" in group else s.SOL_IP
    source = rng.choice(SOURCES[":" in group])
    option = rng.choice([42, 42, 42, 45, 46, 47, 43, 44])  # The MCAST_ options.
    value = struct.pack("=I4x", NEAR) + storage(group)
    if option in (42, 45) and level == s.SOL_IP and rng.random() < 0.5:
        option = s.IP_ADD_MEMBERSHIP if option == 42 else s.IP_DROP_MEMBERSHIP
        value = s.inet_aton(group) + s.inet_aton("192.0.2.2")
    elif option not in (42, 45):
        value += storage(source)
    one.setsockopt(level, option, value)
    return option, group, source


def traffic():
    sent = []
    for _ in range(rng.randrange(1, 12)):
        dst = rng.choice([*GROUPS, "239.1.2.9", "192.0.2.2", "192.0.2.2", "192.0.2.99",
                          "2001:db8::2", "2001:db8::99", *["192.0.2.255"] * EVERYTHING])
        payload = rng.randbytes(rng.choice([0, 1, 17, 64, 700, 4000]))
        route = dst, rng.choice([*PORTS, 5002]), rng.choice(SOURCES[":" in dst]), rng.choice(PEERS)
        odd = rng.choice([{}] * 12 + [{"vlan": 7}, {"mac": b"\2\0\0\0\0\x63"}]
                         # The kernel finds the damage of a long one only when it is read.
                         + [{"damage": True}] * 3 * (len(payload) < 64)
                         + [{"mtu": 1400}] * 20 * (EVERYTHING and len(payload) == 4000))
        frames = udp(payload, *route, ttl=rng.randrange(1, 255), tos=rng.randrange(64) * 4,
                     identity=rng.randrange(65536), **odd)
        rng.shuffle(frames)
        for frame in frames:
            wire.send(frame)
        sent.append((digest(payload), route, odd))
    wire.send(udp(b"", port=5009)[0])
    marker.recv(1)
    return sent


def receive_message(one, size, flags):
    data, controls, flags, name = one.recvmsg(size, rng.choice([0, 20, 40, 400]), flags)
    for level, kind, value in controls:
        if level == s.SOL_SOCKET and len(value) == 16:
            assert abs(struct.unpack("2q", value)[0] - time.time()) < 600
    return digest(data), flags, name, [
        (level, kind, len(value) if level == s.SOL_SOCKET else value)
        for level, kind, value in controls]


def receive_many(one, size, flags):
    count = rng.randrange(1, 6)
    buffers = [ctypes.create_string_buffer(size + 1) for _ in range(count)]
    parts = [(ctypes.c_size_t * 2)(ctypes.addressof(each), size) for each in buffers]
    messages = ctypes.create_string_buffer(b"".join(
        struct.pack("8Q", 0, 0, ctypes.addressof(part), 1, 0, 0, 0, 0) for part in parts))
    flags |= rng.choice([0, MSG_WAITFORONE])
    got = libc.recvmmsg(one.fileno(), messages, count, flags, None)
    if got < 0:
        raise OSError(ctypes.get_errno(), "recvmmsg")
    return [(struct.unpack_from("48xI4xI", messages, 64 * i), digest(buffers[i].raw))
            for i in range(got)]


def receive(one):
    size, flags = rng.choice([0, 5, 2000, 5000]), rng.choice([0, 0, 0, s.MSG_PEEK, s.MSG_TRUNC])
    first, second = bytearray(3), bytearray(size + 1)
    result = rng.choice([
        lambda: one.recv_into(second, 0, flags), lambda: one.recvfrom_into(second, 0, flags),
        lambda: digest(os.read(one.fileno(), size)),
        lambda: os.readv(one.fileno(), [first, second]),
        lambda: fcntl.ioctl(one, termios.FIONREAD, bytes(4)),
        lambda: receive_message(one, size, flags), lambda: receive_message(one, size, flags),
        lambda: receive_many(one, size, flags)])()
    return result, digest(first + second)


def wait():
    """Descriptors are shown by their places, since the library has some of its own."""
    places = {one.fileno(): place for place, one in enumerate(sockets)}
    poll = select.poll()
    for one in sockets:
        poll.register(one, select.POLLIN)
    return sorted((places.get(fd, -1), events) for fd, events in rng.choice([
        lambda: poll.poll(0), lambda: epoll.poll(0),
        lambda: [(fd, 1) for fd in select.select(places, [], [], 0)[0]]])())


def duplicate(one):
    epoll.unregister(one)
    sockets[sockets.index(one)] = copy = one.dup()
    one.close()
    epoll.register(copy, select.EPOLLIN)


def close(one):
    sockets.remove(one)
    one.close()


def rearm(one):
    epoll.modify(one, rng.choice([0, select.EPOLLIN, select.EPOLLIN | select.EPOLLONESHOT,
                                  select.EPOLLIN | select.EPOLLET]))


def connect(one):
    # Between two sockets with the same peer, the kernel chooses by the cores that they last used.
    if any(other.getsockname()[1] == one.getsockname()[1]
           and attempt(other.getpeername) != "ENOTCONN" for other in sockets if other is not one):
        return None
    ipv6 = one.family == s.AF_INET6 and "ffff" not in one.getsockname()[0]
    mapped = "::ffff:" if one.family == s.AF_INET6 and not ipv6 else ""
    one.connect((mapped + rng.choice(SOURCES[ipv6]), PEERS[0]))
    return one.getsockname(), one.getpeername()


def set_option(one):
    """The kernel leaves some fields zero in a datagram that came before their option."""
    got = drain(one)
    one.setsockopt(*rng.choice(OPTIONS), rng.random() < 0.8)
    return got


def drain(one):
    """So that the kernel's own buffer, which is the smaller, never fills."""
    got = []
    while (result := attempt(lambda: digest(one.recv(5000)))) != "EAGAIN":
        got.append(result)
    return got


def attempt(call, *arguments):
    try:
        return call(*arguments)
    except OSError as error:
        return errno.errorcode[error.errno]


for step in range(int(sys.argv[2])):
    if step % 40 == 0:
        print(step, [drain(one) for one in sockets])
    call = rng.choices([traffic, wait, receive, change_group, set_option, rearm, duplicate, connect,
                        close], [8, 6, 20, 4, 3, 2, 1, 0.4, 1])[0]
    if len(sockets) < 5:
        call = open_socket
    place = [] if call in (traffic, wait, open_socket) else [rng.randrange(len(sockets))]
    print(step, call.__name__, place, attempt(call, *(sockets[at] for at in place)))
