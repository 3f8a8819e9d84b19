// The argument of ibv_create_flow for one pattern.
#pragma once

#include <infiniband/verbs.h>

#include <array>
#include <optional>

#include "daemon/flow/pattern.h"

namespace nicd::mlx5 {

// An ibv_flow_attr and the specs that follow it.
class FlowRequest {
 public:
  // `counters` may be null.
  FlowRequest(const ibv_flow_attr& attributes, const Pattern& pattern, std::optional<uint32_t> tag,
              ibv_counters* counters);

  ibv_flow_attr* get() { return &attributes_; }

 private:
  template <typename Spec>
  void Add(uint32_t type, Spec spec);
  void AddIp(uint32_t layer, bool ipv6, const Pattern& pattern);
  void AddMatch(const Pattern& pattern);

  ibv_flow_attr attributes_;
  std::array<uint8_t, 320> specs_ = {};
};

}  // namespace nicd::mlx5
