#include "daemon/drivers/mlx5/receiver.h"

#include <algorithm>
#include <random>

#include "daemon/util/log.h"

namespace nicd::mlx5 {

Mlx5Receiver::Mlx5Receiver(Setup setup)
    : setup_(std::move(setup)),
      tags_(setup_.options.spec.mirror() ? RuleTags::ForMirror()
                                         : RuleTags::ForOwner(std::random_device()())) {}

Mlx5Receiver::~Mlx5Receiver() { setup_.on_destruction(this); }

std::vector<Rule> Mlx5Receiver::AllRules() const {
  std::vector<Rule> rules;
  rules.reserve(rules_.size());
  for (const auto& [id, rule] : rules_) rules.push_back(rule);
  return rules;
}

absl::Status Mlx5Receiver::BuildObjects(Card& card) {
  const FlowOptions& options = setup_.options;
  const ReceiveQueue::Setup setup = {
      .layout = setup_.layout,
      .tags = tags_,
      .mini_cqe_format =
          options.spec.compress() ? ChooseCompression(card.caps, setup_.layout.mode) : uint8_t{0},
      .wq_flags = ChooseWqFlags(card.caps, options),
      .relaxed_ordering = setup_.relaxed_ordering,
      .alarm_fd = setup_.alarm_fd};
  for (const auto& queue : setup_.queues) {
    NICD_ASSIGN_OR_RETURN(auto made, ReceiveQueue::Create(card, setup, *queue));
    queues_.push_back(std::move(made));
  }
  steering_ = std::make_unique<Steering>(card, options, tags_, queues_);
  return steering_->Add(AllRules());
}

absl::Status Mlx5Receiver::Build(Card& card) {
  health_ = BuildObjects(card);
  if (!health_.ok()) Dismantle(health_);
  return health_;
}

void Mlx5Receiver::Dismantle(absl::Status why) {
  Matched();
  matched_before_ += std::exchange(matched_, 0);
  steering_.reset();
  queues_.clear();
  // A failed device gives no last reading, but whatever was received had matched.
  uint64_t received = 0;
  for (const auto& queue : setup_.queues) {
    queue->poller().Run([&] { received += queue->received(); });
  }
  matched_before_ = std::max(matched_before_, received);
  needs_rebuild_ = false;
  health_ = std::move(why);
}

absl::Status Mlx5Receiver::AddRules(std::span<const Rule> rules) {
  NICD_RETURN_IF_ERROR(health_);
  if (absl::Status status = steering_->Add(rules); !status.ok()) {
    std::vector<uint32_t> ids;
    for (const Rule& rule : rules) ids.push_back(rule.id);
    ReleaseTags(ids);
    return status;
  }
  for (const Rule& rule : rules) rules_.emplace(rule.id, rule);
  return absl::OkStatus();
}

void Mlx5Receiver::RemoveRules(std::span<const uint32_t> ids) {
  for (const uint32_t id : ids) {
    rules_.erase(id);
    if (steering_) steering_->Remove(id);
  }
  ReleaseTags(ids);
}

void Mlx5Receiver::ReleaseTags(std::span<const uint32_t> ids) {
  if (!tags_.mirror()) return;
  CatchUp();
  for (const uint32_t id : ids) tags_.Release(id);
}

std::vector<std::string> Mlx5Receiver::Notes() const {
  return steering_ ? steering_->Notes() : std::vector<std::string>();
}

absl::Status Mlx5Receiver::SetHashing(Hashing hashing) {
  NICD_RETURN_IF_ERROR(health_);
  NICD_RETURN_IF_ERROR(steering_->SetHashing(hashing, AllRules()));
  setup_.options.hashing = hashing;
  return absl::OkStatus();
}

std::optional<uint64_t> Mlx5Receiver::Matched() {
  const std::optional<uint64_t> reading = steering_ ? steering_->Matched() : std::nullopt;
  if (!reading) return std::nullopt;
  matched_ = *reading;
  return matched_before_ + matched_;
}

void Mlx5Receiver::CatchUp() {
  for (const auto& queue : queues_) queue->CatchUp();
}

bool Mlx5Receiver::IsDoubtful() const {
  return std::ranges::any_of(queues_, &ReceiveQueue::doubtful);
}

void Mlx5Receiver::ClearDoubtful() {
  for (const auto& queue : queues_) queue->ClearDoubtful();
}

bool Mlx5Receiver::IsWhole() const {
  return steering_ && std::ranges::none_of(queues_, &ReceiveQueue::failed);
}

void Mlx5Receiver::ReportLoss(shm::GapReason reason) {
  CatchUp();
  for (const auto& queue : setup_.queues) queue->poller().Run([&] { queue->ReportLoss(reason); });
}

void Mlx5Receiver::OnObjectError(const void* object, bool needs_rebuild) {
  for (const auto& queue : queues_) {
    if (!queue->Owns(object)) continue;
    queue->MarkFailed();
    needs_rebuild_ |= needs_rebuild;
  }
}

bool Mlx5Receiver::Repair(Card& card) {
  if (IsWhole()) return true;
  ++repairs_;
  const std::string& name = setup_.options.spec.name();
  for (size_t i = 0; i < queues_.size() && !needs_rebuild_; ++i) {
    if (!queues_[i]->failed()) continue;
    // Its exporter may have moved a dma-buf, which only registering it afresh maps again.
    needs_rebuild_ = setup_.options.spec.dmabuf();
    if (needs_rebuild_) break;
    const absl::Status status = queues_[i]->Reset();
    log::Warn("flow ", name, ": queue ", i, " failed; ",
              status.ok() ? "it has been reset" : status.message());
    needs_rebuild_ = !status.ok();
  }
  if (needs_rebuild_) {
    log::Warn("flow ", name, ": rebuilding its queues");
    Dismantle(absl::UnavailableError("its queues are being rebuilt"));
    ReportLoss(shm::GapReason::kQueueReset);
  }
  if (steering_) return true;

  const absl::Status before = health_;
  if (Build(card).ok()) {
    log::Info("flow ", name, ": receiving again");
  } else if (health_ != before) {
    log::Error("flow ", name, ": ", health_.message(), " (will keep trying)");
  }
  return health_.ok();
}

}  // namespace nicd::mlx5
