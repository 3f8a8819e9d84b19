// An IP address of either family.
#pragma once

#include <arpa/inet.h>

#include <array>
#include <cstdint>
#include <cstring>
#include <string>

namespace nicd::udp {

// IPv4 is mapped into IPv6, as a dual-stack socket shows it.
struct Address {
  static Address Of(const void* bytes, bool ipv4) {
    // Made in a register, since copying an address that was just stored in pieces stalls.
    using Words [[gnu::vector_size(16)]] = uint32_t;
    uint32_t last = 0;
    memcpy(&last, bytes, sizeof last);
    const Words mapped = {0, 0, htonl(0xffff), last};
    Address address;
    ipv4 ? memcpy(address.bytes.data(), &mapped, 16) : memcpy(address.bytes.data(), bytes, 16);
    return address;
  }
  static Address Of(in_addr address) { return Of(&address, /*ipv4=*/true); }
  static Address Of(const sockaddr_storage& name) {
    if (name.ss_family == AF_INET) return Of(reinterpret_cast<const sockaddr_in&>(name).sin_addr);
    return Of(&reinterpret_cast<const sockaddr_in6&>(name).sin6_addr, /*ipv4=*/false);
  }

  bool is_ipv4() const { return memcmp(bytes.data(), "\0\0\0\0\0\0\0\0\0\0\xff\xff", 12) == 0; }
  in_addr ipv4() const {
    in_addr address;
    memcpy(&address, &bytes[12], sizeof address);
    return address;
  }
  bool is_any() const { return is_ipv4() ? ipv4().s_addr == INADDR_ANY : *this == Address(); }
  bool is_multicast() const { return is_ipv4() ? bytes[12] >> 4 == 0xe : bytes[0] == 0xff; }
  bool is_link_local() const { return bytes[0] == 0xfe && (bytes[1] & 0xc0) == 0x80; }

  // `bits` count within the family.
  bool IsIn(const Address& prefix, uint32_t bits) const {
    bits += prefix.is_ipv4() ? 96 : 0;
    return is_ipv4() == prefix.is_ipv4() &&
           memcmp(bytes.data(), prefix.bytes.data(), bits / 8) == 0 &&
           (bits % 8 == 0 || (bytes[bits / 8] ^ prefix.bytes[bits / 8]) >> (8 - bits % 8) == 0);
  }

  std::string ToString() const {
    char text[INET6_ADDRSTRLEN];
    return inet_ntop(is_ipv4() ? AF_INET : AF_INET6, &bytes[is_ipv4() ? 12 : 0], text, sizeof text);
  }
  // `length` is such as "/24".
  std::string WithPort(uint16_t port, const std::string& length = "") const {
    return (is_ipv4() ? ToString() + length : "[" + ToString() + length + "]") + ":" +
           std::to_string(port);
  }

  bool operator==(const Address& other) const { return memcmp(this, &other, sizeof other) == 0; }
  auto operator<=>(const Address&) const = default;

  alignas(8) std::array<uint8_t, 16> bytes = {};
};

struct Endpoint {
  Address address;
  uint16_t port = 0;

  auto operator<=>(const Endpoint&) const = default;
};

}  // namespace nicd::udp
