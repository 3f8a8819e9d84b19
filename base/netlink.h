// Questions to the kernel over netlink, and its announcements.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <map>
#include <string>
#include <vector>

#include "base/status.h"
#include "shm/fd.h"

namespace nicd::netlink {

using Attributes = std::map<uint16_t, std::string>;  // Their payloads, by type.

template <typename T>
std::string Payload(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

// Zero where the payload is too short.
template <typename T>
T As(const std::string& payload) {
  T value = {};
  std::memcpy(&value, payload.data(), std::min(sizeof value, payload.size()));
  return value;
}

inline std::string Text(const std::string& payload) {
  return payload.substr(0, payload.find('\0'));
}

Attributes Nested(const std::string& payload);

struct Answer {
  std::string header;
  Attributes attributes;
};

// `header` is the protocol's own, if it has one. With no arguments it asks for a dump. NotFound if
// the kernel knows no such device or family.
absl::StatusOr<std::vector<Answer>> Ask(int protocol, uint16_t type, const std::string& header,
                                        const Attributes& arguments);

// For a question with one answer. Empty if the kernel refuses.
Attributes AskOnce(int protocol, uint16_t type, const std::string& header,
                   const Attributes& arguments);

// A socket that is readable from each announcement to `group` until Discard.
absl::StatusOr<shm::Fd> Subscribe(int protocol, uint32_t group);
void Discard(int socket);

}  // namespace nicd::netlink
