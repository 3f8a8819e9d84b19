// A value of --dst or --src, in the ways that feeds' documents write one.
#pragma once

#include <optional>
#include <vector>

#include "base/address.h"
#include "proto/match/parse.h"

namespace nicd {

struct Endpoint {
  Prefix prefix;
  std::optional<Ports> ports;
  bool udp = false;  // It was written as a udp:// or rtp:// URL.

  auto operator<=>(const Endpoint&) const = default;
};

// ADDRESS, ADDRESS/LENGTH, FIRST-LAST or FIRST+MORE, and then :PORTS if any. IPv6 with a port goes
// in brackets. A range becomes the fewest prefixes that cover it.
absl::StatusOr<std::vector<Endpoint>> ParseEndpoints(absl::string_view text);

}  // namespace nicd
