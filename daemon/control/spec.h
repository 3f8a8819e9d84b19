// Checking what administrators ask for, and turning it into plain values.
#pragma once

#include <vector>

#include "daemon/flow/rule.h"
#include "proto/nicd.pb.h"

namespace nicd {

inline constexpr uint32_t kMaxInterfaces = 256;
inline constexpr uint32_t kMaxFlows = 4096;
inline constexpr uint32_t kMaxRulesPerFlow = 16384;
inline constexpr uint32_t kMaxGrants = 1024;  // Users and groups in one list.
inline constexpr uint64_t kDefaultFlowBytes = 64 << 20;
inline constexpr uint64_t kMinPoolBytes = 256 << 10;
inline constexpr uint64_t kMaxPoolBytes = uint64_t{256} << 30;

using RuleProtos = google::protobuf::RepeatedPtrField<v1::Rule>;

// `kind` is "flow" or "interface".
absl::Status CheckName(absl::string_view kind, absl::string_view name);

// Leaves the ids 0.
absl::StatusOr<std::vector<Rule>> ParseRules(const RuleProtos& protos);
v1::Rule ToProto(const Rule& rule);

// For a flow that is being asked for. One that was saved with no hash keeps that of its release.
void TidyHash(v1::FlowSpec& spec);

// Checks the numbers and fills in their defaults. Names and rules are left alone.
absl::Status CompleteSpec(v1::FlowSpec& spec);

}  // namespace nicd
