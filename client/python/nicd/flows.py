"""Finding the flows that this user may read."""

import ctypes
import os
from dataclasses import dataclass
from ipaddress import IPv4Network, IPv6Network, ip_network

from . import _abi
from ._abi import lib
from .errors import from_status
from .reader import _c_string


@dataclass(frozen=True)
class Rule:
    """A packet matches when it agrees with every field that is not None."""

    id: int
    protocol: str | None  # "udp" or "tcp".
    dst: IPv4Network | IPv6Network | None
    src: IPv4Network | IPv6Network | None
    dst_ports: range
    src_ports: range
    ethertype: int | None
    vlan: int | None
    dst_mac: str | None
    src_mac: str | None
    queue: int | None  # To which it is pinned.
    joins: bool


@dataclass(frozen=True)
class Flow:
    """As nicd_flow."""

    name: str
    interface: str
    netdev: str
    id: int
    queues: int
    up: bool
    on_demand: bool
    mirror: bool
    dmabuf: bool
    rules: tuple[Rule, ...]


def _rule(rule: _abi.Rule) -> Rule:
    def network(address: bytes, bits: int) -> IPv4Network | IPv6Network | None:
        return ip_network((address[:4 if rule.ethertype == 0x0800 else 16], bits)) if bits else None

    return Rule(
        id=rule.id, protocol={6: "tcp", 17: "udp"}.get(rule.protocol),
        dst=network(bytes(rule.dst), rule.dst_bits), src=network(bytes(rule.src), rule.src_bits),
        dst_ports=range(rule.dst_ports[0], rule.dst_ports[1] + 1),
        src_ports=range(rule.src_ports[0], rule.src_ports[1] + 1),
        ethertype=rule.ethertype or None, vlan=rule.vlan if rule.fields & _abi.RULE_VLAN else None,
        dst_mac=bytes(rule.dst_mac).hex(":") if rule.fields & _abi.RULE_DST_MAC else None,
        src_mac=bytes(rule.src_mac).hex(":") if rule.fields & _abi.RULE_SRC_MAC else None,
        queue=rule.queue if rule.fields & _abi.RULE_QUEUE else None,
        joins=bool(rule.fields & _abi.RULE_JOINS))


def _flow(flow: _abi.Flow) -> Flow:
    return Flow(
        name=os.fsdecode(flow.name), interface=os.fsdecode(flow.interface),
        netdev=os.fsdecode(flow.netdev), id=flow.id, queues=flow.queues,
        up=bool(flow.flags & _abi.FLOW_UP), on_demand=bool(flow.flags & _abi.FLOW_ON_DEMAND),
        mirror=bool(flow.flags & _abi.FLOW_MIRROR), dmabuf=bool(flow.flags & _abi.FLOW_DMABUF),
        rules=tuple(map(_rule, flow.rules[:flow.rule_count])))


def list_flows(*, run_dir: str | os.PathLike[str] = "") -> list[Flow]:
    """The flows that this user may read, by name."""
    options = _abi.Options(size=ctypes.sizeof(_abi.Options), run_dir=_c_string(run_dir))
    first, failure = ctypes.c_void_p(), _abi.Failure()
    if lib.nicd_list_flows(ctypes.byref(options), ctypes.byref(first), ctypes.byref(failure)):
        raise from_status(failure.code, failure.message)
    try:
        flows, address = [], first.value
        while address:
            flows.append(_flow(flow := _abi.Flow.from_address(address)))
            address = flow.next
        return flows
    finally:
        lib.nicd_free_flows(first)
