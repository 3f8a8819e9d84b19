// One question to the kernel over netlink, with flat attributes.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <map>
#include <string>
#include <vector>

namespace nicd::netlink {

using Attributes = std::map<uint16_t, std::string>;  // Their payloads, by type.

template <typename T>
std::string Payload(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

// 0 for an empty payload.
template <typename T>
T Number(const std::string& payload) {
  T value = 0;
  std::memcpy(&value, payload.data(), std::min(sizeof value, payload.size()));
  return value;
}

inline std::string Text(const std::string& payload) {
  return payload.substr(0, payload.find('\0'));
}

// The attributes of each answer, and none if the kernel refuses. `header` is the protocol's own,
// if it has one. With no arguments it asks for a dump.
std::vector<Attributes> Ask(int protocol, uint16_t type, const std::string& header,
                            const Attributes& arguments);

}  // namespace nicd::netlink
