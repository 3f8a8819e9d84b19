"""Where a stream's numbers are."""

from ctypes import byref, sizeof
from dataclasses import KW_ONLY, dataclass
from typing import Literal

from .._abi import Failure, lib
from ..errors import UsageError, from_status
from ..reader import _c_string, _within
from . import _abi


@dataclass(frozen=True)
class Field:
    """Bit 0 is the first byte's highest in a big-endian field, and otherwise its lowest."""

    bit_offset: int
    bits: int
    byte_order: Literal["big", "little"] = "big"

    def _c(self) -> _abi.Field:
        if self.byte_order not in ("big", "little"):
            raise UsageError(f"the byte order {self.byte_order!r} is neither 'big' nor 'little'")
        return _abi.Field(_within("bit_offset", self.bit_offset, 0, 8 * 65535),
                          _within("bits", self.bits, 1, 64), self.byte_order == "little")


@dataclass(frozen=True)
class Protocol:
    """A preset's name, or the fields of a protocol of your own, as in <nicd/streams.h>."""

    name: str = ""
    _: KW_ONLY
    number: Field | None = None
    count: Field | None = None
    session: Field | None = None
    part: Field | None = None
    type: Field | None = None
    data_type: int = 0
    header_bytes: int = 0
    trailer_bytes: int = 0
    first_part: int = 0
    wraps: bool = True
    skips_zero: bool = False
    part_is_offset: bool = False
    # The address of a C nicd_parser, as from Numba. The fields above then only say what it sets.
    parser: int = 0
    context: int = 0
    # These go with a preset too.
    parts: int = 0
    step: int = 1
    first_number: int | None = None
    only_session: int | None = None
    longest_gap: int = 0
    require_checksum: bool = False

    def _c(self) -> _abi.Protocol:
        c = _abi.Protocol(size=sizeof(_abi.Protocol))
        if bool(self.name) == (self.number is not None):
            raise UsageError("give a Protocol either a preset's name or its `number` field")
        if self.name:
            failure = Failure()
            if lib.nicd_get_protocol(_c_string(self.name.strip()), byref(c), byref(failure)) < 0:
                raise from_status(failure.code, _c_string(f"{self.name!r}: ") + failure.message)
        else:
            self._describe(c)
        c.parts = _within("parts", self.parts, 0, 2**32 - 1)
        for name in "step", "first_number", "only_session", "longest_gap":
            if value := getattr(self, name):
                setattr(c, name, _within(name, value, 0, 2**64 - 1))
        if self.first_number is not None:
            c.first_number = self.first_number
            c.flags |= _abi.KNOWN_START
        c.flags |= (_abi.ONE_SESSION * (self.only_session is not None)
                    | _abi.REQUIRE_CHECKSUM * self.require_checksum)
        return c

    def _describe(self, c: _abi.Protocol) -> None:
        for name, flag in [("number", 0), ("count", _abi.HAS_COUNT), ("part", _abi.HAS_PARTS),
                           ("session", _abi.HAS_SESSION), ("type", 0)]:
            if (field := getattr(self, name)) is not None:
                setattr(c, name, field._c())
                c.flags |= flag
        for name, bits in [("header_bytes", 16), ("trailer_bytes", 16), ("first_part", 32),
                           ("data_type", 64), ("parser", 64), ("context", 64)]:
            setattr(c, name, _within(name, getattr(self, name), 0, 2**bits - 1))
        c.flags |= (_abi.WRAPS * self.wraps | _abi.SKIPS_ZERO * self.skips_zero
                    | _abi.PART_IS_OFFSET * self.part_is_offset)


def to_c(protocol: Protocol | str) -> _abi.Protocol:
    return (Protocol(protocol) if isinstance(protocol, str) else protocol)._c()
