#include "daemon/control/attach/lister.h"

#include <algorithm>
#include <cstring>

namespace nicd {
namespace {

bool MayRead(const FlowEntry& entry, const Peer& peer) {
  return entry.wanted->grant ? entry.wanted->grant->Allows(peer) : peer.IsTrusted();
}

template <size_t kSize>
void Copy(const std::string& text, char (&to)[kSize]) {
  text.copy(to, kSize - 1);
}

// Why a flow is down can hold paths and other flows' rules, so that is left out.
shm::ListedFlow Describe(const WantedFlow& flow, const InterfaceInfo* info) {
  using enum shm::ListedFlow::Flag;
  const auto flag = [](bool set, uint32_t bit) { return set ? bit : 0; };
  shm::ListedFlow listed = {.id = flow.id,
                            .flags = flag(info != nullptr && info->health.ok(), kUp) |
                                     flag(flow.spec.on_demand(), kOnDemand) |
                                     flag(flow.spec.mirror(), kMirror) |
                                     flag(flow.spec.dmabuf(), kDmaBuf),
                            .queues = std::max(flow.spec.queues(), 1U),
                            .rules = static_cast<uint32_t>(flow.rules.size())};
  Copy(flow.name(), listed.name);
  Copy(flow.interface(), listed.interface);
  if (info == nullptr) return listed;
  Copy(info->netdev, listed.netdev);
  if (!info->mac.empty()) std::ranges::copy(ParseMac(info->mac).value_or(Mac()), listed.mac);
  return listed;
}

shm::ListedRule Describe(const Rule& rule) {
  using enum shm::ListedRule::Field;
  const auto field = [](const auto& value, uint32_t bit) { return value ? bit : 0; };
  const Match& match = rule.match;
  const Prefix dst = match.dst.value_or(Prefix());
  const Prefix src = match.src.value_or(Prefix());
  shm::ListedRule listed = {.id = rule.id,
                            .fields = field(match.vlan, kVlan) | field(match.dst_mac, kDstMac) |
                                      field(match.src_mac, kSrcMac) | field(rule.queue, kQueue) |
                                      field(rule.join, kJoins),
                            .dst_bits = dst.length,
                            .src_bits = src.length,
                            .protocol = static_cast<uint8_t>(match.protocol),
                            .queue = rule.queue.value_or(0),
                            .dst_ports = {match.dst_ports.first, match.dst_ports.last},
                            .src_ports = {match.src_ports.first, match.src_ports.last},
                            .ethertype = match.ethertype.value_or(0),
                            .vlan = match.vlan.value_or(0)};
  std::ranges::copy(dst.bytes, listed.dst);
  std::ranges::copy(src.bytes, listed.src);
  std::ranges::copy(match.dst_mac.value_or(Mac()), listed.dst_mac);
  std::ranges::copy(match.src_mac.value_or(Mac()), listed.src_mac);
  return listed;
}

}  // namespace

std::set<Interface*> Lister::InterfacesFor(const Table& table, const Peer& peer) {
  std::set<Interface*> interfaces;
  for (const auto& [name, entry] : table.flows) {
    if (entry.live && MayRead(entry, peer)) interfaces.insert(entry.live->interface().get());
  }
  return interfaces;
}

Lister::Lister(const Table& table, const Peer& peer) {
  std::map<const Interface*, InterfaceInfo> infos;
  for (const Interface* interface : InterfacesFor(table, peer))
    infos[interface] = interface->info();
  for (const auto& [name, entry] : table.flows) {
    if (!MayRead(entry, peer)) continue;
    const InterfaceInfo* info = entry.live ? &infos.at(entry.live->interface().get()) : nullptr;
    flows_.emplace_back(Describe(*entry.wanted, info), entry.wanted);
  }
}

size_t Lister::Next(shm::Listing& listing) {
  size_t filled = 0;
  const auto append = [&](const auto& record) {
    std::memcpy(listing.bytes + filled, &record, sizeof record);
    filled += sizeof record;
  };
  while (flow_ < flows_.size() && filled + sizeof(shm::ListedFlow) <= sizeof listing.bytes) {
    const auto& [listed, wanted] = flows_[flow_];
    record_ == 0 ? append(listed) : append(Describe(wanted->rules[record_ - 1]));
    if (record_++ < listed.rules) continue;
    record_ = 0;
    ++flow_;
  }
  listing.last = flow_ == flows_.size() ? 1 : 0;
  return offsetof(shm::Listing, bytes) + filled;
}

}  // namespace nicd
