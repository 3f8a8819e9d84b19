#include "daemon/drivers/host/address_filter.h"

#include <linux/if_packet.h>

#include <algorithm>

#include "daemon/drivers/host/netdev.h"

namespace nicd {
namespace {

// A device's own table holds about this many, and the kernel searches its list from the start.
constexpr size_t kMostAddresses = 64;

template <typename Key>
void Add(std::map<Key, int>& counts, const Key& key, int change) {
  if ((counts[key] += change) == 0) counts.erase(key);
}

bool MayMatchAGroup(const Match& match) {
  if (match.protocol == Protocol::kTcp) return false;
  return !match.dst || match.dst->HasMulticast();
}

}  // namespace

void AddressFilter::CountPromiscuous(int change) { Add(needs_, {PACKET_MR_PROMISC, {}}, change); }

void AddressFilter::Count(const Rule& rule, int change) {
  const Match& match = rule.match;
  const bool tagged = match.vlan.value_or(0) != 0;
  if (tagged) Add(vlans_, match.vlan.value_or(0), change);
  if (match == Match{}) {
    CountPromiscuous(change);
  } else if (match.dst_mac) {
    const bool group = ((*match.dst_mac)[0] & 1) != 0;
    Add(needs_, {group ? PACKET_MR_MULTICAST : PACKET_MR_UNICAST, *match.dst_mac}, change);
  } else if (rule.join && !tagged) {
    return;  // The kernel's membership has opened it.
  } else if (match.dst && match.dst->IsMulticast() && match.dst->host_bits() == 0) {
    Add(needs_, {PACKET_MR_MULTICAST, MacOfGroup(*match.dst)}, change);
  } else if (MayMatchAGroup(match)) {
    Add(needs_, {PACKET_MR_ALLMULTI, {}}, change);
  }
}

std::set<AddressFilter::Opening> AddressFilter::Wanted() const {
  if (!topology_.has_port()) return {};
  // Only a VLAN device can add an id to the filter. Most drivers turn that off when promiscuous.
  const auto lacks_device = [&](const auto& vlan) { return !topology_.vlans.contains(vlan.first); };
  if (std::ranges::any_of(vlans_, lacks_device) &&
      HasFeatureOn(topology_.port.name, "rx-vlan-filter"))
    return {{PACKET_MR_PROMISC, {}}};

  std::map<uint16_t, size_t> by_type;
  for (const auto& [opening, users] : needs_) ++by_type[opening.first];
  std::set<Opening> wanted;
  for (const auto& [opening, users] : needs_) {
    const auto& [type, mac] = opening;
    if (by_type[type] > kMostAddresses) {
      const uint16_t all = type == PACKET_MR_UNICAST ? PACKET_MR_PROMISC : PACKET_MR_ALLMULTI;
      wanted.insert({all, {}});
    } else if (type != PACKET_MR_UNICAST || mac != topology_.port.mac) {
      wanted.insert(opening);
    }
  }
  return wanted;
}

absl::Status AddressFilter::Apply(bool afresh) {
  const std::set<Opening> wanted = Wanted();
  // The old socket holds the filter open until the new one does.
  std::optional<PacketSocket> old;
  if (std::exchange(ifindex_, topology_.port.index) != topology_.port.index || afresh ||
      wanted.empty()) {
    old.swap(socket_);
    held_.clear();
  }
  if (wanted == held_) return absl::OkStatus();
  if (!socket_) {
    NICD_ASSIGN_OR_RETURN(socket_, PacketSocket::Open(ifindex_));
  }
  const PacketSocket& socket = socket_.value();
  for (const Opening& opening : wanted) {
    if (held_.contains(opening)) continue;
    NICD_RETURN_IF_ERROR(socket.SetMembership(opening.first, opening.second, true));
    held_.insert(opening);
  }
  std::erase_if(held_, [&](const Opening& opening) {
    return !wanted.contains(opening) &&
           socket.SetMembership(opening.first, opening.second, false).ok();
  });
  return absl::OkStatus();
}

}  // namespace nicd
