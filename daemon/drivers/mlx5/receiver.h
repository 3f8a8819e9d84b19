// One flow on a card. Its pools, readers and rules outlast the card's objects, which it can
// rebuild.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <vector>

#include "daemon/drivers/mlx5/steering.h"

namespace nicd::mlx5 {

class Mlx5Receiver final : public Receiver {
 public:
  struct Setup {
    FlowOptions options;
    Queues queues;
    Layout layout;
    bool relaxed_ordering;
    int alarm_fd;
    std::function<void(Mlx5Receiver*)> on_destruction;
  };

  explicit Mlx5Receiver(Setup setup);
  ~Mlx5Receiver() override;

  absl::Status AddRules(std::span<const Rule> rules) override;
  void RemoveRules(std::span<const uint32_t> ids) override;
  absl::Status SetHashing(Hashing hashing) override;
  std::optional<uint64_t> Matched() override;
  absl::Status Health() const override { return health_; }
  std::vector<std::string> Notes() const override;

  absl::Status Build(Card& card);
  // Lets go of every object on the card.
  void Dismantle(absl::Status why);

  // Delivers what has completed.
  void CatchUp();
  void ReportLoss(shm::GapReason reason);

  // Whether a queue has raised a doubt since the last clearing.
  bool IsDoubtful() const;
  void ClearDoubtful();
  Queues queues() const { return setup_.queues; }
  bool delays_drops() const { return setup_.options.spec.delay_drop(); }

  // While a queue is out of order, packets match and are not received. `repairs` tells that one
  // was.
  bool IsWhole() const;
  uint64_t repairs() const { return repairs_; }

  // Notes an error event, if `object` is this flow's. Only a new CQ cures a CQ's.
  void OnObjectError(const void* object, bool needs_rebuild);

  // Resets or rebuilds what has failed. False if it should be tried again later.
  bool Repair(Card& card);

 private:
  absl::Status BuildObjects(Card& card);
  void ReleaseTags(std::span<const uint32_t> ids);
  std::vector<Rule> AllRules() const;

  Setup setup_;
  RuleTags tags_;
  std::map<uint32_t, Rule> rules_;
  absl::Status health_;
  bool needs_rebuild_ = false;
  uint64_t repairs_ = 0;
  uint64_t matched_before_ = 0;  // By counters that have been dismantled.
  uint64_t matched_ = 0;         // The last reading of the present one.
  std::vector<std::unique_ptr<ReceiveQueue>> queues_;
  std::unique_ptr<Steering> steering_;  // Null while dismantled.
};

}  // namespace nicd::mlx5
