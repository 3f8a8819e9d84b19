#include "daemon/control/flow.h"

#include <algorithm>
#include <random>
#include <set>

#include "absl/strings/str_format.h"
#include "daemon/util/text.h"

namespace nicd {
namespace {

bool AllNameAProtocol(std::span<const Rule> rules) {
  return std::ranges::all_of(
      rules, [](const Rule& rule) { return rule.match.protocol != Protocol::kAny; });
}

uint64_t RandomId() {
  std::random_device device;
  return std::uniform_int_distribution<uint64_t>(1)(device);
}

}  // namespace

absl::StatusOr<std::unique_ptr<Flow>> Flow::Create(Driver& driver, v1::FlowSpec spec,
                                                   std::vector<Rule> rules,
                                                   std::optional<uint32_t> mirror_rank,
                                                   const v1::SavedFlow* saved) {
  std::unique_ptr<Flow> flow(new Flow(driver));
  NICD_ASSIGN_OR_RETURN(flow->grant_, Grant::Resolve(spec.allow_users(), spec.allow_groups()));
  flow->id_ = RandomId();
  flow->options_ = {.name = spec.name(),
                    .queues = spec.queues(),
                    .pool_bytes = spec.buffer_bytes(),
                    .stride_bytes = spec.stride_bytes(),
                    .compress = spec.compress(),
                    .delay_drop = spec.delay_drop(),
                    .end_padding = spec.end_padding(),
                    .hash_ports = !spec.hash_addresses() && AllNameAProtocol(rules),
                    .dmabuf = spec.dmabuf(),
                    .split_bytes = spec.split_bytes(),
                    .mirror_rank = mirror_rank};
  spec.clear_rules();
  if (spec.dmabuf()) spec.set_readers(1);
  flow->spec_ = std::move(spec);
  if (saved == nullptr) {
    NICD_RETURN_IF_ERROR(flow->AddRules(rules));
  } else {
    for (size_t i = 0; i < rules.size(); ++i)
      rules[i].id = saved->spec().rules(static_cast<int>(i)).id();
    std::ranges::sort(rules, {}, &Rule::id);
    if (saved->id() == 0 || saved->last_rule_id() > kMaxRuleId ||
        (!rules.empty() && (rules.front().id == 0 || rules.back().id > saved->last_rule_id())) ||
        std::ranges::adjacent_find(rules, {}, &Rule::id) != rules.end()) {
      return absl::DataLossError("its saved ids are impossible; remove the flow and add it again");
    }
    flow->id_ = saved->id();
    flow->last_rule_id_ = saved->last_rule_id();
    flow->rules_ = std::move(rules);
  }
  NICD_RETURN_IF_ERROR(flow->takes_dmabuf() ? flow->Plan().status() : flow->Start());
  return flow;
}

absl::Status Flow::Start() {
  absl::Status status = [&] {
    NICD_RETURN_IF_ERROR(MakeQueues());
    NICD_ASSIGN_OR_RETURN(receiver_, driver_.Open(options_, queues_));
    return Install(rules_);
  }();
  if (!status.ok()) {
    receiver_.reset();  // Before Close, which would leave groups that were never joined.
    Close(std::nullopt);
  }
  return status;
}

absl::Status Flow::StartInto(shm::Fd dmabuf, uint64_t offset, uint64_t bytes) {
  constexpr uint64_t kPartAlignment = 4096;
  const uint64_t part = bytes / options_.queues / kPartAlignment * kPartAlignment;
  if (part < kMinPoolBytes || part > kMaxPoolBytes || offset > uint64_t{1} << 56) {
    return Invalid("each of the ", options_.queues, " queue(s) of flow ", name(), " needs from ",
                   BytesText(kMinPoolBytes), " to ", BytesText(kMaxPoolBytes),
                   " of the dma-buf, not ", BytesText(part));
  }
  options_.pool_bytes = part;
  dmabuf_ = std::move(dmabuf);
  dmabuf_offset_ = offset;
  return Start();
}

absl::StatusOr<QueuePlan> Flow::Plan() {
  NICD_ASSIGN_OR_RETURN(QueuePlan plan, driver_.Plan(options_));
  if (takes_dmabuf() && !plan.takes_dmabuf) {
    return Refused("only an mlx5 interface can write to a dma-buf; leave out --dmabuf");
  }
  if ((options_.delay_drop || options_.end_padding) && !plan.tunes_card) {
    plan.notes.emplace_back("no delay drop or end padding: only an mlx5 interface has them");
  }
  return plan;
}

Flow::~Flow() { Close(std::nullopt); }

absl::Status Flow::MakeQueues() {
  NICD_ASSIGN_OR_RETURN(const QueuePlan plan, Plan());
  const bool split = plan.payload_block_bytes != 0;
  const uint64_t blocks =
      options_.pool_bytes / (split ? plan.payload_block_bytes : plan.block_bytes);
  const uint64_t spare = blocks - std::min<uint64_t>(blocks, plan.shape.driver_blocks);
  const uint64_t most_readers = spare / kMinQuotaBlocks;
  if (most_readers < std::max(1U, spec_.readers())) {
    return Invalid("a --buffer of ", BytesText(options_.pool_bytes), " has room for ", most_readers,
                   " readers beside the driver's share; make it larger");
  }
  if (spec_.readers() == 0) spec_.set_readers(std::min<uint64_t>(kDefaultReaders, most_readers));
  default_quota_ = spare / spec_.readers();
  spec_.set_stride_bytes(plan.stride_bytes);
  notes_ = plan.notes;
  for (Poller* poller : plan.pollers) {
    const DeviceRegion part = {dmabuf_.get(), dmabuf_offset_ + queues_.size() * options_.pool_bytes,
                               options_.pool_bytes};
    absl::StatusOr<Pool> pool =
        takes_dmabuf() && !split
            ? Pool::OnDevice(part, plan.block_bytes)
            : Pool::Create(split ? blocks * plan.block_bytes : options_.pool_bytes,
                           plan.block_bytes, plan.numa_node);
    NICD_RETURN_IF_ERROR(pool.status());
    if (split) pool->SetPayloads(part);
    queues_.push_back(std::make_unique<Queue>(*poller, *std::move(pool), plan.shape));
  }
  return absl::OkStatus();
}

void Flow::Detach(uint64_t id) {
  EndReading(id);
  attachments_.erase(id);
}

void Flow::BeginReading(uint64_t id) {
  if (reading_.insert(id).second) driver_.CountReaders(+1);
}

void Flow::EndReading(uint64_t id) {
  if (reading_.erase(id) > 0) driver_.CountReaders(-1);
}

void Flow::Close(std::optional<shm::EndReason> reason) {
  while (!reading_.empty()) EndReading(*reading_.begin());
  // Before the readers go, so that the packets which readers still hold are never overwritten.
  if (std::exchange(receiver_, nullptr) != nullptr) {
    for (const Rule& rule : rules_) Leave(rule);
  }
  while (!attachments_.empty()) {
    const auto evict = attachments_.begin()->second->evict;
    evict(reason);
  }
  queues_.clear();
  dmabuf_.Reset();
}

void Flow::Leave(const Rule& rule) {
  if (Multicast* multicast = driver_.multicast()) multicast->Leave(rule);
}

absl::Status Flow::Install(std::span<const Rule> rules) {
  NICD_RETURN_IF_ERROR(receiver_->AddRules(rules));
  // Groups are joined once the rules stand, so that their first packets are not the kernel's.
  Multicast* multicast = driver_.multicast();
  absl::Status status = multicast != nullptr ? multicast->Join(rules) : absl::OkStatus();
  if (status.ok() && options_.hash_ports && !AllNameAProtocol(rules)) {
    status = receiver_->HashAddressesOnly();
    options_.hash_ports = !status.ok();
    if (!status.ok()) std::ranges::for_each(rules, [this](const Rule& rule) { Leave(rule); });
  }
  if (!status.ok()) {
    std::vector<uint32_t> ids;
    for (const Rule& rule : rules) ids.push_back(rule.id);
    receiver_->RemoveRules(ids);
  }
  return status;
}

absl::Status Flow::AddRules(std::span<Rule> rules) {
  if (rules_.size() + rules.size() > kMaxRulesPerFlow) {
    return Exhausted("flow ", name(), " has ", rules_.size(), " rules and can have ",
                     kMaxRulesPerFlow, "; remove some, or use ranges and prefixes");
  }
  if (last_rule_id_ + rules.size() > kMaxRuleId) {
    return Exhausted("flow ", name(), " has used its ", kMaxRuleId,
                     " rule ids; remove it and add it again");
  }
  uint32_t id = last_rule_id_;
  for (Rule& rule : rules) rule.id = ++id;
  if (running()) NICD_RETURN_IF_ERROR(Install(rules));
  options_.hash_ports &= AllNameAProtocol(rules);
  last_rule_id_ = id;
  rules_.insert(rules_.end(), rules.begin(), rules.end());
  return absl::OkStatus();
}

absl::Status Flow::RemoveRules(std::span<const uint32_t> ids) {
  if (ids.empty()) return Invalid("no rule was named; nicctl list-flows shows their ids");
  for (const uint32_t id : ids) {
    if (!std::ranges::binary_search(rules_, id, {}, &Rule::id)) {
      return absl::NotFoundError(absl::StrCat("flow ", name(), " has no rule ", id,
                                              "; nicctl list-flows shows its rules"));
    }
  }
  if (running()) receiver_->RemoveRules(ids);
  const std::set<uint32_t> doomed(ids.begin(), ids.end());
  std::erase_if(rules_, [&](const Rule& rule) {
    if (!doomed.contains(rule.id)) return false;
    if (running()) Leave(rule);
    return true;
  });
  return absl::OkStatus();
}

const Rule* Flow::FindOverlap(std::span<const Rule> others) const {
  return nicd::FindOverlap(rules_, others);
}

absl::StatusOr<uint32_t> Flow::QuotaBlocks(uint32_t queue, uint64_t bytes) const {
  const uint64_t block_bytes = queues_[queue]->pool().block_bytes();
  const uint64_t blocks =
      bytes == 0 ? default_quota_
                 : std::max<uint64_t>(kMinQuotaBlocks,
                                      (std::min(bytes, kMaxPoolBytes) - 1) / block_bytes + 1);
  const uint64_t free = queues_[queue]->unreserved_blocks();
  if (blocks <= free) return blocks;
  return Exhausted(
      "no quota left on flow ", name(), ", queue ", queue, ": ", BytesText(blocks * block_bytes),
      " wanted, ", BytesText(free * block_bytes),
      " free; ask for less, stop a reader, or give the flow more --buffer or --readers");
}

v1::Flow Flow::Describe() const {
  v1::Flow flow;
  flow.set_name(name());
  flow.set_id(absl::StrFormat("%016x", id_));
  *flow.mutable_spec() = spec_;
  flow.mutable_spec()->set_hash_addresses(!options_.hash_ports);
  for (const Rule& rule : rules_) *flow.mutable_spec()->add_rules() = ToProto(rule);
  const absl::Status health =
      running() ? receiver_->Health()
                : absl::UnavailableError("waiting for a reader to bring a dma-buf");
  flow.set_state(health.ok() ? "up" : "down");
  flow.set_state_reason(Message(health));
  flow.set_huge_pages(running() && std::ranges::all_of(queues_, [](const auto& queue) {
                        return queue->pool().huge_pages();
                      }));
  flow.set_attached_readers(attachments_.size());
  for (const std::string& note : notes_) flow.add_notes(note);
  if (running()) {
    for (const std::string& note : receiver_->Notes()) flow.add_notes(note);
  }
  const Multicast* multicast = driver_.multicast();
  if (multicast != nullptr && !multicast->bound() && std::ranges::any_of(rules_, &Rule::join)) {
    flow.add_notes("groups not joined: the port has no network device in nicd's namespace");
  }
  return flow;
}

}  // namespace nicd
