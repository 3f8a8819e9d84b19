#include "tools/nicsim/card/steering.h"

#include <arpa/inet.h>

#include <algorithm>
#include <cstdio>
#include <utility>

namespace nicsim {
namespace {

std::string MacText(const uint8_t* mac) {
  char text[18];
  std::snprintf(text, sizeof(text), "%02x:%02x:%02x:%02x:%02x:%02x", mac[0], mac[1], mac[2], mac[3],
                mac[4], mac[5]);
  return text;
}

// `after_bond` is where the search goes on from a table that demultiplexes; null for its own miss.
void Walk(const FlowTable* table, const FlowTable* after_bond, const Fields& fields, uint32_t tag,
          Steering::Route& route) {
  while (table != nullptr) {
    if (table->demultiplexes && after_bond != nullptr) table = std::exchange(after_bond, nullptr);
    if (FlowEntry* entry = table->Match(fields)) {
      if (entry->tag != 0) tag = entry->tag;
      route.hits.push_back({entry, tag});
      for (const FlowTable* next : entry->tables) Walk(next, after_bond, fields, tag, route);
      if (!entry->pass_on) return;
    }
    table = table->miss;
  }
  route.unclaimed = true;
  route.last_tag = tag;
}

void Sniff(const FlowTable* table, const Fields& fields, Steering::Route& route) {
  route.hits.clear();
  route.unclaimed = false;
  if (FlowEntry* entry = table != nullptr ? table->Match(fields) : nullptr) {
    route.hits.push_back({entry, 0});
  }
}

}  // namespace

std::string FlowEntry::MatchText() const {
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
  const size_t at = ipv6 ? 0 : Fields::kIpv4At;
  bytes("dst", value.dst_ip + at, mask.dst_ip + at, 16 - at, address);
  bytes("src", value.src_ip + at, mask.src_ip + at, 16 - at, address);
  number("class", value.traffic_class, mask.traffic_class, 0xff);
  number("label", ntohl(value.flow_label), ntohl(mask.flow_label), 0xfffff);
  if (value.inner_present != 0)
    word(value.inner_present == Fields::kIpv4 ? "inner-ipv4" : "inner-ipv6");
  number("inner-protocol", value.inner_protocol, mask.inner_protocol, 0xff);
  number("vlan", ntohs(value.vlan), ntohs(mask.vlan), 0xfff);
  number("ethertype", ntohs(value.ethertype), ntohs(mask.ethertype), 0xffff);
  bytes("dmac", value.dst_mac, mask.dst_mac, 6, MacText);
  bytes("smac", value.src_mac, mask.src_mac, 6, MacText);
  return text.empty() ? "all" : text;
}

std::list<FlowTable::Mask>::iterator FlowTable::Find(const Fields& bits) {
  return std::ranges::find(masks_, bits, &Mask::bits);
}

void FlowTable::Insert(FlowEntry& entry) {
  auto mask = Find(entry.mask);
  if (mask == masks_.end()) mask = masks_.insert(mask, {entry.mask});
  mask->entries.emplace(entry.value, &entry);
}

void FlowTable::Remove(FlowEntry& entry) {
  const auto mask = Find(entry.mask);
  auto place = mask->entries.find(entry.value);
  while (place->second != &entry) ++place;
  mask->entries.erase(place);
  if (mask->entries.empty()) masks_.erase(mask);
}

FlowEntry* FlowTable::Match(const Fields& fields) const {
  FlowEntry* best = nullptr;
  for (const Mask& mask : masks_) {
    for (auto [at, end] = mask.entries.equal_range(fields & mask.bits); at != end; ++at) {
      if (best == nullptr || at->second->rank < best->rank) best = at->second;
    }
  }
  return best;
}

void Steering::RouteReceived(const Fields& fields, Route& route) const {
  const Steering& first = bond != nullptr ? *bond : *this;
  Sniff(first.receive_sniffer, fields, route);
  Walk(first.root, bond != nullptr ? root : nullptr, fields, 0, route);
}

void Steering::RouteSent(const Fields& fields, Route& route) const {
  Sniff(send_sniffer, fields, route);
}

}  // namespace nicsim
