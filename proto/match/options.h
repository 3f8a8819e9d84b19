// A match as people write it, in flags or in the configuration file.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace nicd {

// Each element is one flag's text: a value, or several with commas between them.
struct MatchOptions {
  std::vector<std::string> udp, tcp, src_port, dst, src, vlan, dst_mac, src_mac, ethertype;
  std::vector<std::string> dst_file;  // Paths, each of a list of values for `dst`.
  std::optional<uint32_t> queue;
  bool all = false;
  bool no_join = false;

  bool operator==(const MatchOptions&) const = default;
};

}  // namespace nicd
