#include "tools/nicsim/card/steering.h"

#include <arpa/inet.h>

#include <algorithm>
#include <bit>
#include <cerrno>
#include <cstdio>

namespace nicsim {
namespace {

constexpr size_t kMaxTableEntries = 65536;

std::string MacText(const uint8_t* mac) {
  char text[18];
  std::snprintf(text, sizeof(text), "%02x:%02x:%02x:%02x:%02x:%02x", mac[0], mac[1], mac[2], mac[3],
                mac[4], mac[5]);
  return text;
}

std::string MatchText(const Fields& value, const Fields& mask) {
  std::string text;
  const auto word = [&](const std::string& word) { text += (text.empty() ? "" : " ") + word; };
  const auto bytes = [&](const std::string& name, const uint8_t* v, const uint8_t* m, size_t size,
                         auto format) {
    if (std::all_of(m, m + size, [](uint8_t byte) { return byte == 0; })) return;
    const bool exact = std::all_of(m, m + size, [](uint8_t byte) { return byte == 0xff; });
    word(name + "=" + format(v) + (exact ? "" : "/" + format(m)));
  };
  const auto number = [&](const std::string& name, uint32_t v, uint32_t m, uint32_t exact) {
    if (m == 0) return;
    char suffix[16] = "";
    if (m != exact) std::snprintf(suffix, sizeof(suffix), "/0x%x", m);
    word(name + "=" + std::to_string(v) + suffix);
  };
  const bool ipv6 = value.present & Fields::kIpv6;
  const auto address = [&](const uint8_t* ip) {
    char buffer[INET6_ADDRSTRLEN];
    return std::string(inet_ntop(ipv6 ? AF_INET6 : AF_INET, ip, buffer, sizeof(buffer)));
  };

  if (value.present & Fields::kIpv4) word("ipv4");
  if (ipv6) word("ipv6");
  if (mask.protocol == 0xff && (value.protocol == IPPROTO_TCP || value.protocol == IPPROTO_UDP)) {
    word(value.protocol == IPPROTO_TCP ? "tcp" : "udp");
  } else {
    number("protocol", value.protocol, mask.protocol, 0xff);
  }
  number("dport", ntohs(value.dst_port), ntohs(mask.dst_port), 0xffff);
  number("sport", ntohs(value.src_port), ntohs(mask.src_port), 0xffff);
  bytes("dst", value.dst_ip, mask.dst_ip, ipv6 ? 16 : 4, address);
  bytes("src", value.src_ip, mask.src_ip, ipv6 ? 16 : 4, address);
  number("class", value.traffic_class, mask.traffic_class, 0xff);
  number("label", ntohl(value.flow_label), ntohl(mask.flow_label), 0xfffff);
  number("vlan", ntohs(value.vlan), ntohs(mask.vlan), 0xfff);
  number("ethertype", ntohs(value.ethertype), ntohs(mask.ethertype), 0xffff);
  bytes("dmac", value.dst_mac, mask.dst_mac, 6, MacText);
  bytes("smac", value.src_mac, mask.src_mac, 6, MacText);
  return text.empty() ? "all" : text;
}

}  // namespace

Rule FlowRule::Describe() const {
  return {.priority = priority,
          .dont_trap = dont_trap,
          .multicast_table = table == kMulticastTable,
          .tag = tag,
          .qp_number = destination->qp_number,
          .packets = packets,
          .match = MatchText(value, mask)};
}

size_t Steering::Hasher::operator()(const Fields& fields) const {
  uint64_t hash = 0;
  for (const uint64_t word : std::bit_cast<std::array<uint64_t, 8>>(fields)) {
    hash = std::rotl((hash ^ word) * 0x9e3779b97f4a7c15, 29);
  }
  return hash;
}

std::list<Steering::Group>::iterator Steering::Table::Find(const Fields& mask) {
  return std::ranges::find_if(groups, [&](const Group& group) { return group.mask == mask; });
}

int Steering::Add(FlowRule& rule) {
  Table& table = tables_[rule.table];
  auto group = table.Find(rule.mask);
  if (group != table.groups.end()) {
    if (const auto entry = group->entries.find(rule.value); entry != group->entries.end()) {
      const FlowRule& twin = *entry->second.front();
      if (twin.tag != rule.tag || twin.drop != rule.drop) return EEXIST;
      entry->second.push_back(&rule);
      return 0;
    }
  }
  if (table.entries == kMaxTableEntries) return ENOSPC;
  if (group == table.groups.end()) {
    // A multicast default rule goes ahead of the one for everything, whichever came first.
    const bool first =
        rule.table == FlowRule::kDefaultTable ? rule.mask.dst_mac[0] != 0 : newest_group_wins_;
    group = table.groups.insert(first ? table.groups.begin() : table.groups.end(), {rule.mask});
  }
  group->entries[rule.value].push_back(&rule);
  ++table.entries;
  return 0;
}

void Steering::Remove(FlowRule& rule) {
  Table& table = tables_.at(rule.table);
  const auto group = table.Find(rule.mask);
  const auto entry = group->entries.find(rule.value);
  std::erase(entry->second, &rule);
  if (!entry->second.empty()) return;
  group->entries.erase(entry);
  if (group->entries.empty()) table.groups.erase(group);
  if (--table.entries == 0) tables_.erase(rule.table);
}

bool Steering::Match(const Fields& fields, std::vector<FlowRule*>& matches) const {
  for (const auto& [level, table] : tables_) {
    for (const Group& group : table.groups) {
      const auto entry = group.entries.find(fields & group.mask);
      if (entry == group.entries.end()) continue;
      for (FlowRule* rule : entry->second) matches.push_back(rule);
      if (!matches.back()->dont_trap) return true;
      break;
    }
  }
  return false;
}

void Steering::MatchSniffers(std::vector<FlowRule*>& matches) const {
  const auto table = tables_.find(FlowRule::kSnifferTable);
  if (table == tables_.end()) return;
  for (FlowRule* rule : table->second.groups.front().entries.begin()->second) {
    matches.push_back(rule);
  }
}

}  // namespace nicsim
