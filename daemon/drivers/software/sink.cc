#include "daemon/drivers/software/sink.h"

namespace nicd::software {
namespace {

std::vector<Pattern> PatternsOf(std::span<const Classifier::Entry> entries) {
  std::vector<Pattern> patterns;
  for (const Classifier::Entry& entry : entries) patterns.push_back(entry.pattern);
  return patterns;
}

}  // namespace

Sink::Sink(Stage& stage, const FlowOptions& options, Queues queues)
    : hash_ports_(options.hash_ports),
      queue_count_(queues.size()),
      stage_(stage),
      layer_(*stage.layers_[options.mirror_rank ? 1 + *options.mirror_rank : 0]) {
  for (const auto& queue : queues) {
    packers_.emplace_back(*queue,
                          options.stride_bytes != 0 ? options.stride_bytes : kDefaultStrideBytes);
  }
  stage_.poller_.Run([this] {
    next_ = std::exchange(stage_.sinks_, this);
    if (!stage_.ended_) return;
    for (Packer& packer : packers_) packer.queue().End(*stage_.ended_);
  });
}

Sink::~Sink() {
  std::vector<Rule> rules;
  for (const auto& [id, rule] : rules_) rules.push_back(rule);
  Remove(rules);
  stage_.poller_.Run([this] {
    for (Packer& packer : packers_) packer.DropBlock();
    Sink** link = &stage_.sinks_;
    while (*link != this) link = &(*link)->next_;
    *link = next_;
  });
}

std::vector<Classifier::Entry> Sink::EntriesOf(std::span<const Rule> rules) {
  std::vector<Classifier::Entry> entries;
  for (const Rule& rule : rules) {
    for (const Pattern& pattern : Expand(rule.match)) entries.push_back({pattern, {this, rule.id}});
  }
  return entries;
}

absl::Status Sink::AddRules(std::span<const Rule> rules) {
  constexpr size_t kMaxPatterns = 1 << 20;
  size_t patterns = layer_.size();
  for (const Rule& rule : rules) {
    if ((patterns += Expand(rule.match).size()) > kMaxPatterns) {
      return Exhausted("the interface's rules would need more than ", kMaxPatterns,
                       " masks; use fewer port ranges");
    }
  }
  const std::vector<Classifier::Entry> entries = EntriesOf(rules);
  layer_.Add(entries);
  stage_.ListLayers();
  if (stage_.selector_ != nullptr) {
    if (absl::Status status = stage_.selector_->Select(PatternsOf(entries)); !status.ok()) {
      layer_.Remove(entries);
      return status;
    }
  }
  for (const Rule& rule : rules) rules_.emplace(rule.id, rule);
  return absl::OkStatus();
}

void Sink::Remove(std::span<const Rule> rules) {
  const std::vector<Classifier::Entry> entries = EntriesOf(rules);
  if (stage_.selector_ != nullptr) stage_.selector_->Deselect(PatternsOf(entries));
  layer_.Remove(entries);
  stage_.ListLayers();
}

void Sink::RemoveRules(std::span<const uint32_t> ids) {
  std::vector<Rule> rules;
  for (const uint32_t id : ids) {
    if (const auto node = rules_.extract(id)) rules.push_back(node.mapped());
  }
  Remove(rules);
}

absl::Status Sink::HashAddressesOnly() {
  stage_.poller_.Run([this] { hash_ports_ = false; });
  return absl::OkStatus();
}

// Nothing is lost between matching and the queue.
std::optional<uint64_t> Sink::Matched() {
  uint64_t matched = 0;
  stage_.poller_.Run([&] {
    for (const Packer& packer : packers_) matched += packer.queue().received();
  });
  return matched;
}

}  // namespace nicd::software
