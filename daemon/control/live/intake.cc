#include "daemon/control/live/intake.h"

#include <algorithm>

#include "base/text.h"

namespace nicd {
namespace {

std::vector<uint32_t> IdsOf(std::span<const Rule> rules) {
  std::vector<uint32_t> ids(rules.size());
  std::ranges::transform(rules, ids.begin(), &Rule::id);
  return ids;
}

}  // namespace

Intake::Intake(Driver& driver, FlowOptions options)
    : driver_(driver), options_(std::move(options)) {
  if (!options_.spec.on_demand()) return;
  subscriptions_.emplace(Subscriptions::Steering{std::bind_front(&Intake::Steer, this),
                                                 std::bind_front(&Intake::Unsteer, this)});
}

std::vector<Rule> Intake::AllRules() const {
  std::vector<Rule> rules;
  rules.reserve(rules_.size());
  for (const auto& [id, rule] : rules_) rules.push_back(rule);
  return rules;
}

absl::Status Intake::Start(std::shared_ptr<QueueSet> queues) {
  HostPort* const promiscuous = options_.spec.promiscuous() ? driver_.host_port() : nullptr;
  NICD_ASSIGN_OR_RETURN(receiver_, driver_.Open(options_, queues->queues));
  absl::Status status = promiscuous != nullptr ? promiscuous->AddPromiscuous() : absl::OkStatus();
  if (status.ok()) {
    status = Install(AllRules());
    if (!status.ok() && promiscuous != nullptr) promiscuous->RemovePromiscuous();
  }
  if (!status.ok()) {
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
  const uint64_t part = bytes / options_.spec.queues() / kPartAlignment * kPartAlignment;
  if (part < kMinPoolBytes || part > kMaxPoolBytes || offset > uint64_t{1} << 56) {
    return Invalid("each of the ", options_.spec.queues(), " queue(s) of flow ",
                   options_.spec.name(), " needs from ", BytesText(kMinPoolBytes), " to ",
                   BytesText(kMaxPoolBytes), " of the dma-buf, not ", BytesText(part));
  }
  options_.pool_bytes = part;
  NICD_ASSIGN_OR_RETURN(Blueprint blueprint, Blueprint::Draw(driver_, options_));
  NICD_RETURN_IF_ERROR(blueprint.Readers({}).status());
  Demand demand;
  blueprint.AddTo(demand);
  NICD_ASSIGN_OR_RETURN(Headroom headroom, Headroom::Measure());
  NICD_ASSIGN_OR_RETURN(const size_t huge_pools,
                        headroom.Take(demand, "flow " + options_.spec.name()));
  NICD_ASSIGN_OR_RETURN(
      auto queues,
      QueueSet::Create(std::move(blueprint), {huge_pools, nullptr, std::move(dmabuf), offset}));
  NICD_RETURN_IF_ERROR(Start(std::move(queues)));
  return std::weak_ptr(queues_);
}

void Intake::Stop() {
  if (!receiver_) return;
  receiver_.reset();
  if (HostPort* port = driver_.host_port()) {
    port->Remove(AllRules());
    if (options_.spec.promiscuous()) port->RemovePromiscuous();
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
  HostPort* port = driver_.host_port();
  absl::Status status = port != nullptr ? port->Add(rules) : absl::OkStatus();
  if (!status.ok()) receiver_->RemoveRules(IdsOf(rules));
  return status;
}

absl::Status Intake::AddRules(std::span<const Rule> rules) {
  return subscriptions_ ? subscriptions_->Widen(rules) : Steer(rules);
}

void Intake::RemoveRules(std::span<const Rule> rules) {
  subscriptions_ ? subscriptions_->Narrow(rules) : Unsteer(rules);
}

absl::Status Intake::Steer(std::span<const Rule> rules) {
  if (receiver_) NICD_RETURN_IF_ERROR(Install(rules));
  for (const Rule& rule : rules) rules_.emplace(rule.id, rule);
  return absl::OkStatus();
}

void Intake::Unsteer(std::span<const Rule> rules) {
  if (receiver_) receiver_->RemoveRules(IdsOf(rules));
  std::vector<Rule> removed;
  for (const Rule& rule : rules) {
    if (const auto node = rules_.extract(rule.id)) removed.push_back(node.mapped());
  }
  if (HostPort* port = driver_.host_port(); port != nullptr && receiver_) port->Remove(removed);
}

absl::Status Intake::RestoreRules(std::span<const Rule> rules) {
  absl::Status status = AddRules(rules);
  if (!status.ok()) {
    lost_rules_ = Refused("it lost rules in a change that failed (", status.message(),
                          "); restart nicd, or change its --buffer, to rebuild it");
  }
  return status;
}

absl::Status Intake::SetHashing(Hashing hashing) {
  if (receiver_ && hashing != options_.hashing)
    NICD_RETURN_IF_ERROR(receiver_->SetHashing(hashing));
  options_.hashing = hashing;
  return absl::OkStatus();
}

void Intake::ReportInterruption() {
  if (!queues_) return;
  for (const auto& queue : queues_->queues)
    queue->poller().Run([&] { queue->ReportLoss(shm::GapReason::kQueueReset); });
}

void Intake::ReadState(size_t most_joins) {
  if (closed_) return;
  const Reading before = reading_.Get();
  Reading reading = {.matched = before.matched, .joins = receiver_ ? before.joins : nullptr};
  reading.health = receiver_ ? receiver_->Health()
                             : absl::UnavailableError("waiting for a reader to bring a dma-buf");
  reading.health.Update(lost_rules_);
  if (receiver_) reading.notes = receiver_->Notes();
  if (HostPort* port = driver_.host_port(); port != nullptr && receiver_) {
    std::vector<const Rule*> rules;
    rules.reserve(rules_.size());
    for (const auto& [id, rule] : rules_) rules.push_back(&rule);
    std::ranges::move(port->Notes(rules, options_.spec.promiscuous()),
                      std::back_inserter(reading.notes));
    if (most_joins > 0) reading.joins = std::make_shared<JoinList>(port->Joins(rules, most_joins));
  }
  reading_.Set(std::move(reading));
}

void Intake::ReadCounters() {
  Reading reading = reading_.Get();
  reading.matched = receiver_ ? receiver_->Matched() : std::nullopt;
  reading_.Set(std::move(reading));
}

}  // namespace nicd
