#include "daemon/drivers/software/sink.h"

namespace nicd::software {

Sink::Sink(Stage& stage, const FlowOptions& options, Queues queues)
    : hashing_(options.hashing),
      queue_count_(queues.size()),
      table_(MakeRssTable(queue_count_, options.hashing.legacy())),
      stage_(stage) {
  for (const auto& queue : queues) {
    packers_.emplace_back(*queue, options.spec.stride_bytes() != 0 ? options.spec.stride_bytes()
                                                                   : kDefaultStrideBytes);
  }
  for (Packer& packer : packers_) {
    uint32_t sorter = 0;
    while (&stage_.sorters_[sorter]->poller() != &packer.queue().poller()) ++sorter;
    routes_.push_back({&packer, sorter});
  }
  stage_.CountQueues(static_cast<int>(queue_count_));
  for (const Route& route : routes_) {
    Sorter& sorter = *stage_.sorters_[route.sorter];
    sorter.poller().Run([&] {
      sorter.Enlist(*route.packer);
      if (stage_.ended_) route.packer->queue().End(*stage_.ended_);
    });
  }
}

Sink::~Sink() {
  std::vector<Rule> rules;
  for (const auto& [id, rule] : rules_) rules.push_back(rule);
  Remove(rules);
  for (const Route& route : routes_) {
    Sorter& sorter = *stage_.sorters_[route.sorter];
    sorter.poller().Run([&] {
      route.packer->DropBlock();
      sorter.Delist(*route.packer);
    });
  }
  stage_.CountQueues(-static_cast<int>(queue_count_));
}

Sink::Entries Sink::EntriesOf(std::span<const Rule> rules) {
  Entries entries;
  for (const Rule& rule : rules) {
    const Target target = {this, rule.id + (rule.queue ? (*rule.queue + 1) * kPinUnit : 0)};
    for (const Pattern& pattern : Expand(rule.match))
      entries[rule.rank ? 1 + *rule.rank : 0].push_back({pattern, target});
  }
  return entries;
}

std::vector<Pattern> Sink::PatternsOf(const Entries& entries) {
  std::vector<Pattern> patterns;
  for (const auto& layer : entries) {
    for (const Classifier::Entry& entry : layer) patterns.push_back(entry.pattern);
  }
  return patterns;
}

absl::Status Sink::AddRules(std::span<const Rule> rules) {
  std::array<size_t, kLayers> patterns = stage_.patterns_;
  for (const Rule& rule : rules) {
    if ((patterns[rule.rank ? 1 + *rule.rank : 0] += CountPatterns(rule.match)) > kMaxPatterns) {
      return Exhausted("the interface's rules would need more than ", kMaxPatterns,
                       " masks; use fewer port ranges");
    }
  }
  const Entries entries = EntriesOf(rules);
  Selector* const selector = stage_.selector_;
  const std::vector<Pattern> selected =
      selector != nullptr ? PatternsOf(entries) : std::vector<Pattern>();
  if (selector != nullptr) NICD_RETURN_IF_ERROR(selector->CheckRoom(selected));
  stage_.Add(entries);
  if (selector != nullptr) {
    if (absl::Status status = selector->Select(selected); !status.ok()) {
      stage_.Remove(entries);
      return status;
    }
  }
  for (const Rule& rule : rules) rules_.emplace(rule.id, rule);
  return absl::OkStatus();
}

void Sink::Remove(std::span<const Rule> rules) {
  const Entries entries = EntriesOf(rules);
  if (stage_.selector_ != nullptr) stage_.selector_->Deselect(PatternsOf(entries));
  stage_.Remove(entries);
}

void Sink::RemoveRules(std::span<const uint32_t> ids) {
  std::vector<Rule> rules;
  for (const uint32_t id : ids) {
    if (const auto node = rules_.extract(id)) rules.push_back(node.mapped());
  }
  Remove(rules);
}

absl::Status Sink::SetHashing(Hashing hashing) {
  hashing_ = hashing;
  return absl::OkStatus();
}

std::vector<std::string> Sink::Notes() const {
  for (const auto& [id, rule] : rules_) {
    if (IsVlanTag(rule.match.ethertype.value_or(0)))
      return {absl::StrCat(
          "rule ", id,
          " names the ethertype of a VLAN tag, which this interface looks past; use --vlan")};
  }
  return {};
}

// Nothing is lost between the stage's matching and the queue.
std::optional<uint64_t> Sink::Matched() {
  uint64_t matched = 0;
  for (const Packer& packer : packers_) matched += packer.queue().page()->Read().head.index();
  return matched;
}

}  // namespace nicd::software
