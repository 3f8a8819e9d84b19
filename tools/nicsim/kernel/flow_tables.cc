#include "tools/nicsim/kernel/flow_tables.h"

#include <algorithm>
#include <cerrno>
#include <utility>

namespace nicsim {

Rule FlowRule::Describe() const {
  return {.priority = priority,
          .dont_trap = dont_trap,
          .multicast_table = table == kMulticastTable,
          .tag = entry->tag,
          .qp_number = destination->qp_number,
          .packets = entry->packets - packets_before,
          .match = entry->MatchText()};
}

// Twin rules of one QP are one destination.
void FlowTables::Entry::Merge() {
  const auto add = [](auto& list, auto* item) {
    if (item != nullptr && std::ranges::find(list, item) == list.end()) list.push_back(item);
  };
  on_card.destinations.clear();
  on_card.counters.clear();
  for (const FlowRule* rule : rules) {
    if (!rule->drop) add(on_card.destinations, rule->destination);
    add(on_card.counters, rule->counter);
  }
}

// A new group takes the first hole, so a younger entry can come before an older one.
std::optional<uint32_t> FlowTables::ChooseGroup(Table& table, const FlowRule& rule) {
  for (const auto& [place, group] : table.groups) {
    if (place >= kLargeGroups) break;
    if (group.mask == rule.mask && group.entries < kLargeGroupSize) return place;
  }
  if (table.groups.size() == kLargeGroups + kTableSize - kLargeGroups * kLargeGroupSize) {
    return std::nullopt;
  }
  const uint32_t place =
      table.holes.empty() ? table.groups.size() : table.holes.extract(table.holes.begin()).value();
  uint64_t rank = newest_group_wins_ ? ~groups_made_++ : place;
  // A multicast default rule goes ahead of the one for everything, whichever came first.
  if (rule.table == FlowRule::kDefaultTable) rank = rule.mask.dst_mac[0] == 0;
  table.groups.emplace(place, Group{.rank = rank, .mask = rule.mask});
  return place;
}

int FlowTables::Add(FlowRule& rule) {
  const auto [at, is_new] = tables_.try_emplace(rule.table);
  if (is_new) Chain();
  Table& table = at->second;
  auto found = table.entries.find({rule.mask, rule.value});
  if (found == table.entries.end()) {
    const std::optional<uint32_t> place = ChooseGroup(table, rule);
    if (!place) return ENOSPC;
    Group& group = table.groups.at(*place);
    ++group.entries;
    const FlowEntry entry{rule.mask, rule.value,    group.rank, rule.tag.value_or(0),
                          rule.drop, rule.dont_trap};
    found = table.entries.emplace(Match{rule.mask, rule.value}, Entry{entry, *place}).first;
    table.on_card.Insert(found->second.on_card);
  }
  Entry& entry = found->second;
  if (rule.tag.value_or(entry.on_card.tag) != entry.on_card.tag ||
      rule.drop != entry.on_card.drop) {
    return EEXIST;
  }
  entry.rules.push_back(&rule);
  entry.Merge();
  rule.entry = &entry.on_card;
  rule.packets_before = entry.on_card.packets;
  return 0;
}

void FlowTables::Remove(FlowRule& rule) {
  Table& table = tables_.at(rule.table);
  const auto found = table.entries.find({rule.mask, rule.value});
  Entry& entry = found->second;
  std::erase(entry.rules, &rule);
  entry.Merge();
  if (!entry.rules.empty()) return;
  table.on_card.Remove(entry.on_card);
  if (--table.groups.at(entry.group).entries == 0) {
    table.groups.erase(entry.group);
    table.holes.insert(entry.group);
  }
  table.entries.erase(found);
  if (!table.entries.empty()) return;
  tables_.erase(rule.table);
  Chain();
}

void FlowTables::Chain() {
  steering_.root = steering_.receive_sniffer = steering_.send_sniffer = nullptr;
  for (auto at = tables_.rbegin(); at != tables_.rend(); ++at) {
    FlowTable& table = at->second.on_card;
    if (at->first == FlowRule::kSnifferTable) {
      steering_.receive_sniffer = steering_.send_sniffer = &table;
    } else {
      table.miss = std::exchange(steering_.root, &table);
    }
  }
}

}  // namespace nicsim
