// What a subscription asks for, and the rules that it makes inside a flow's envelope.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "daemon/flow/rule.h"
#include "shm/subscribe.h"

namespace nicd {

// What it leaves open is taken from the envelope.
struct Selection {
  // [udp://|tcp://][SOURCE@][DESTINATION][:PORTS], with the spellings of --dst.
  static absl::StatusOr<Selection> Parse(absl::string_view text);

  shm::Selection ToWire() const;
  std::string ToString() const;

  // Nothing unless that part lies inside the envelope's rule.
  std::optional<Rule> Within(const Rule& envelope, size_t part) const;

  Protocol protocol = Protocol::kAny;
  PortRange ports;
  std::vector<std::optional<Prefix>>
      parts;  // Adjacent destinations; at least one, which may be any.
  std::optional<Prefix> src;
};

}  // namespace nicd
