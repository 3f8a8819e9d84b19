// Decides whose rules may stand beside whose: flows that take packets never overlap, and nor do
// mirrors of one rank. It takes time in proportion to the rules, not to their pairs.
#pragma once

#include <deque>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "daemon/control/table/step.h"
#include "daemon/flow/overlap.h"

namespace nicd {

class Admission {
 public:
  using Group = std::vector<FlowStep*>;

  // With `down_flows_count`, a flow that is down keeps its claim, so that it can come up again.
  Admission(const Table& table, std::span<FlowStep* const> steps, bool down_flows_count);

  // Steps that hand rules to one another, and so must apply together; in the order to try them.
  std::vector<Group> Groups();

  // Checks the group against all else, and ranks its mirrors' new rules. From then on its new rules
  // count in place of its old ones, unless it fails or is withdrawn.
  absl::Status Admit(const Group& group);
  void Withdraw(const Group& group);

 private:
  enum class Role { kStays, kGoes, kComes };

  // Rules of one flow that share a role and a rank.
  struct Claim {
    const WantedFlow* flow;
    FlowStep* step;  // Null for a flow that no step changes.
    Role role;
    OverlapIndex* index;
    std::optional<uint8_t> rank;
    bool counts;
    std::vector<const Rule*> rules;
    uint32_t seen = 0;  // By the search with this number.
  };

  void AddClaims(const WantedFlow& flow, FlowStep* step, absl::FunctionRef<Role(const Rule&)> role);
  // Calls `found` once for each other claim that overlaps `claim` and is `wanted`.
  void Search(const Claim& claim, absl::FunctionRef<bool(const Claim&)> wanted,
              absl::FunctionRef<void(const Claim&, const Rule&)> found);
  absl::Status AdmitOwner(const Claim& claim);
  absl::Status AdmitMirror(Claim& claim);
  void SetCounts(const Group& group, Role role, bool counts);

  std::span<FlowStep* const> steps_;
  std::map<std::pair<std::string, bool>, OverlapIndex> indexes_;  // By interface and `mirror`.
  std::deque<Claim> claims_;
  std::map<const FlowStep*, std::vector<Claim*>> claims_of_;
  std::vector<std::shared_ptr<const WantedFlow>> bystanders_;  // The indexes point into them.
  uint32_t searches_ = 0;
};

}  // namespace nicd
