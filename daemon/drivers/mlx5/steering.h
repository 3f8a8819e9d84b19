// One flow's rules on the card, and the hash QPs through which they reach its queues.
#pragma once

#include <map>
#include <memory>
#include <span>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "daemon/drivers/mlx5/receive_queue.h"
#include "daemon/drivers/mlx5/slices.h"

namespace nicd::mlx5 {

class Steering {
 public:
  Steering(Card& card, const FlowOptions& options, RuleTags& tags,
           std::span<const std::unique_ptr<ReceiveQueue>> queues);

  ~Steering();

  // All or nothing.
  absl::Status Add(std::span<const Rule> rules);
  void Remove(uint32_t id);

  // Points `rules`, which are all that are installed, at QPs with the other hash. Each new entry is
  // live before the old one goes.
  absl::Status SetHashing(Hashing hashing, std::span<const Rule> rules);

  std::optional<uint64_t> Matched();
  std::vector<std::string> Notes() const;

 private:
  struct Entry {
    Pattern pattern;
    std::unique_ptr<Placement::Seat> seat;
    verbs::Flow flow;
  };
  struct Installed {
    std::vector<Entry> entries;
    bool anonymous = false;  // Its tag does not tell its id.
    bool exact_remainder = false;
    bool overlapping_remainder = false;
  };
  using Entries = absl::flat_hash_map<uint32_t, Installed>;  // By rule id.

  absl::StatusOr<Entries> Install(std::span<const Rule> rules);
  absl::Status InstallRule(const Rule& rule, Installed& installed);
  std::vector<Slice> SlicesFor(const Rule& rule, Installed& installed);
  absl::StatusOr<Entry> InstallSlice(const Rule& rule, const Slice& slice,
                                     std::optional<uint32_t> tag);
  verbs::Flow CreateFlow(ibv_qp* target, const Pattern& pattern, uint16_t priority,
                         std::optional<uint32_t> tag);
  void Uninstall(Installed& installed);
  absl::StatusOr<ibv_qp*> TargetOf(const Slice& slice, std::optional<uint8_t> only_queue);
  absl::StatusOr<ibv_rwq_ind_table*> TableOf(std::optional<uint8_t> only_queue);

  Card& card_;
  const bool mirror_;
  Hashing hashing_;
  RuleTags& tags_;
  std::span<const std::unique_ptr<ReceiveQueue>> queues_;

  verbs::Counters counters_;
  bool counted_ = false;  // A rule has been given `counters_`, so the card has one.
  uint64_t matched_ = 0;  // Its last reading.
  uint32_t exact_remainders_ = 0;
  std::map<std::optional<uint8_t>, verbs::Table> tables_;  // By their only queue, if they have one.
  // By the fields that they hash, whether their key is the one-way one, and their table.
  std::map<std::tuple<uint64_t, bool, std::optional<uint8_t>>, verbs::Qp> hash_qps_;
  absl::flat_hash_map<Pattern, uint16_t> priorities_;  // This flow's part of Card::priorities.
  Entries entries_;
};

}  // namespace nicd::mlx5
