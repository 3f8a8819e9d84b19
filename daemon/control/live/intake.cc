#include "daemon/control/live/intake.h"

#include <algorithm>

#include "daemon/util/text.h"

namespace nicd {
namespace {

std::vector<uint32_t> IdsOf(std::span<const Rule> rules) {
  std::vector<uint32_t> ids(rules.size());
  std::ranges::transform(rules, ids.begin(), &Rule::id);
  return ids;
}

}  // namespace

absl::Status Intake::Start(std::shared_ptr<QueueSet> queues) {
  NICD_ASSIGN_OR_RETURN(receiver_, driver_.Open(options_, queues->queues));
  std::vector<Rule> rules;
  rules.reserve(rules_.size());
  for (const auto& [id, rule] : rules_) rules.push_back(rule);
  if (absl::Status status = Install(rules); !status.ok()) {
    receiver_.reset();
    return status;
  }
  queues_ = std::move(queues);
  return absl::OkStatus();
}

absl::StatusOr<std::weak_ptr<QueueSet>> Intake::StartInto(shm::Fd dmabuf, uint64_t offset,
                                                          uint64_t bytes) {
  if (closed_) return absl::UnavailableError("the flow has just been changed; try again");
  constexpr uint64_t kPartAlignment = 4096;
  const uint64_t part = bytes / options_.queues / kPartAlignment * kPartAlignment;
  if (part < kMinPoolBytes || part > kMaxPoolBytes || offset > uint64_t{1} << 56) {
    return Invalid("each of the ", options_.queues, " queue(s) of flow ", options_.name,
                   " needs from ", BytesText(kMinPoolBytes), " to ", BytesText(kMaxPoolBytes),
                   " of the dma-buf, not ", BytesText(part));
  }
  options_.pool_bytes = part;
  NICD_ASSIGN_OR_RETURN(Blueprint blueprint, Blueprint::Draw(driver_, options_));
  NICD_RETURN_IF_ERROR(blueprint.Readers({}).status());
  Demand demand;
  blueprint.AddTo(demand);
  NICD_ASSIGN_OR_RETURN(Headroom headroom, Headroom::Measure());
  NICD_ASSIGN_OR_RETURN(const size_t huge_pools, headroom.Take(demand, "flow " + options_.name));
  NICD_ASSIGN_OR_RETURN(
      auto queues,
      QueueSet::Create(std::move(blueprint), {huge_pools, nullptr, std::move(dmabuf), offset}));
  NICD_RETURN_IF_ERROR(Start(std::move(queues)));
  return std::weak_ptr(queues_);
}

void Intake::Stop() {
  if (!receiver_) return;
  receiver_.reset();
  if (Multicast* multicast = driver_.multicast()) {
    for (const auto& [id, rule] : rules_) multicast->Leave(rule);
  }
  queues_.reset();
}

void Intake::Close() {
  Stop();
  closed_ = true;
}

absl::Status Intake::Install(std::span<const Rule> rules) {
  NICD_RETURN_IF_ERROR(receiver_->AddRules(rules));
  // Groups are joined once the rules stand, so that their first packets are not the kernel's.
  Multicast* multicast = driver_.multicast();
  absl::Status status = multicast != nullptr ? multicast->Join(rules) : absl::OkStatus();
  if (!status.ok()) receiver_->RemoveRules(IdsOf(rules));
  return status;
}

absl::Status Intake::AddRules(std::span<const Rule> rules) {
  if (receiver_) NICD_RETURN_IF_ERROR(Install(rules));
  for (const Rule& rule : rules) rules_.emplace(rule.id, rule);
  return absl::OkStatus();
}

void Intake::RemoveRules(std::span<const Rule> rules) {
  if (receiver_) receiver_->RemoveRules(IdsOf(rules));
  Multicast* multicast = receiver_ ? driver_.multicast() : nullptr;
  for (const Rule& rule : rules) {
    if (rules_.erase(rule.id) > 0 && multicast != nullptr) multicast->Leave(rule);
  }
}

absl::Status Intake::RestoreRules(std::span<const Rule> rules) {
  absl::Status status = AddRules(rules);
  if (!status.ok()) {
    lost_rules_ = Refused("it lost rules in a change that failed (", status.message(),
                          "); restart nicd, or change its --buffer, to rebuild it");
  }
  return status;
}

absl::Status Intake::SetHashPorts(bool hash_ports) {
  if (receiver_ && hash_ports != options_.hash_ports)
    NICD_RETURN_IF_ERROR(receiver_->SetHashPorts(hash_ports));
  options_.hash_ports = hash_ports;
  return absl::OkStatus();
}

void Intake::ReportInterruption() {
  if (!queues_) return;
  for (const auto& queue : queues_->queues)
    queue->poller().Run([&] { queue->ReportLoss(shm::GapReason::kQueueReset); });
}

void Intake::ReadState() {
  if (closed_) return;
  Reading reading = {.matched = reading_.Get().matched};
  reading.health = receiver_ ? receiver_->Health()
                             : absl::UnavailableError("waiting for a reader to bring a dma-buf");
  reading.health.Update(lost_rules_);
  if (receiver_) reading.notes = receiver_->Notes();
  const Multicast* multicast = driver_.multicast();
  if (multicast != nullptr && !multicast->bound() &&
      std::ranges::any_of(rules_, [](const auto& entry) { return entry.second.join; })) {
    reading.notes.emplace_back(
        "groups not joined: the port has no network device in nicd's namespace");
  }
  reading_.Set(std::move(reading));
}

void Intake::ReadCounters() {
  Reading reading = reading_.Get();
  reading.matched = receiver_ ? receiver_->Matched() : std::nullopt;
  reading_.Set(std::move(reading));
}

}  // namespace nicd
