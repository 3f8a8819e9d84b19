// Turns the argument of ibv_create_flow into a rule for the card, by the kernel's rules.
#pragma once

#include <rdma/ib_user_verbs.h>

#include <cstdint>
#include <optional>
#include <span>

#include "tools/nicsim/kernel/flow_tables.h"

namespace nicsim {

struct ParsedFlow {
  int error = 0;
  const char* mistake = nullptr;  // Null if the error only says that the card lacks something.
  FlowRule rule;                  // Without destination and counter.
  std::optional<uint32_t> counters_handle;
};

ParsedFlow ParseFlow(const ib_uverbs_flow_attr& attributes, std::span<const uint8_t> specs);

}  // namespace nicsim
