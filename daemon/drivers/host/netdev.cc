#include "daemon/drivers/host/netdev.h"

#include <ifaddrs.h>
#include <linux/ethtool.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <netinet/in.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <algorithm>
#include <cstring>
#include <memory>
#include <vector>

#include "base/text.h"
#include "shm/fd.h"

namespace nicd {
namespace {

// An ethtool request, with room for the array that ends it.
template <typename Header>
class Request {
 public:
  Request(uint32_t command, size_t array_bytes) : words_((sizeof(Header) + array_bytes) / 8 + 1) {
    (*this)->cmd = command;
  }
  Header* operator->() { return reinterpret_cast<Header*>(words_.data()); }

  bool Send(const std::string& netdev) {
    ifreq request = {};
    if (netdev.empty() || netdev.size() >= sizeof request.ifr_name) return false;
    netdev.copy(request.ifr_name, netdev.size());
    request.ifr_data = reinterpret_cast<char*>(words_.data());
    const shm::Fd any(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0));
    return ioctl(any.get(), SIOCETHTOOL, &request) == 0;
  }

 private:
  std::vector<uint64_t> words_;
};

// The kernel writes as many strings as there are by then, and a change of channels adds thousands.
constexpr size_t kSpareStrings = 1 << 14;

struct Place {
  uint32_t index;
  uint32_t count;
};

std::optional<Place> FindString(const std::string& netdev, ethtool_stringset set,
                                absl::string_view name) {
  Request<ethtool_sset_info> sets(ETHTOOL_GSSET_INFO, sizeof(uint32_t));
  sets->sset_mask = 1 << set;
  if (!sets.Send(netdev) || sets->sset_mask == 0) return std::nullopt;
  Request<ethtool_gstrings> names(ETHTOOL_GSTRINGS,
                                  (sets->data[0] + kSpareStrings) * ETH_GSTRING_LEN);
  names->string_set = set;
  names->len = sets->data[0];
  if (!names.Send(netdev)) return std::nullopt;
  for (uint32_t i = 0; i < names->len; ++i) {
    const char* text = reinterpret_cast<const char*>(names->data) + size_t{i} * ETH_GSTRING_LEN;
    if (name == absl::string_view(text, strnlen(text, ETH_GSTRING_LEN)))
      return Place{i, names->len};
  }
  return std::nullopt;
}

}  // namespace

std::multimap<std::string, Prefix> HostAddresses() {
  ifaddrs* first = nullptr;
  if (getifaddrs(&first) != 0) return {};
  const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> owner(first, freeifaddrs);
  std::multimap<std::string, Prefix> addresses;
  for (const ifaddrs* entry = first; entry != nullptr; entry = entry->ifa_next) {
    const sockaddr* address = entry->ifa_addr;
    const std::string label = entry->ifa_name;  // Such as eth0:1.
    const auto add = [&](const auto& ip) {
      addresses.emplace(label.substr(0, label.find(':')),
                        Prefix::Of({reinterpret_cast<const uint8_t*>(&ip), sizeof ip}));
    };
    const int family = address != nullptr ? address->sa_family : AF_UNSPEC;
    if (family == AF_INET) add(reinterpret_cast<const sockaddr_in*>(address)->sin_addr);
    if (family == AF_INET6) add(reinterpret_cast<const sockaddr_in6*>(address)->sin6_addr);
  }
  return addresses;
}

std::optional<uint64_t> ReadEthtoolCounter(const std::string& netdev, absl::string_view name) {
  const std::optional<Place> place = FindString(netdev, ETH_SS_STATS, name);
  if (!place) return std::nullopt;
  Request<ethtool_stats> values(ETHTOOL_GSTATS, (place->count + kSpareStrings) * sizeof(uint64_t));
  values->n_stats = place->count;
  if (!values.Send(netdev) || values->n_stats != place->count) return std::nullopt;
  return values->data[place->index];
}

bool HasFeatureOn(const std::string& netdev, absl::string_view name) {
  const std::optional<Place> place = FindString(netdev, ETH_SS_FEATURES, name);
  if (!place) return false;
  const uint32_t blocks = place->index / 32 + 1;
  Request<ethtool_gfeatures> features(ETHTOOL_GFEATURES,
                                      blocks * sizeof(ethtool_get_features_block));
  features->size = blocks;
  return features.Send(netdev) &&
         (features->features[blocks - 1].active >> place->index % 32 & 1) != 0;
}

std::string KernelDriverOf(const std::string& netdev) {
  Request<ethtool_drvinfo> info(ETHTOOL_GDRVINFO, 0);
  return info.Send(netdev) ? std::string(info->driver, strnlen(info->driver, sizeof info->driver))
                           : "";
}

uint32_t CountReceiveQueues(const std::string& netdev) {
  Request<ethtool_channels> channels(ETHTOOL_GCHANNELS, 0);
  return channels.Send(netdev) ? std::max(1U, channels->rx_count + channels->combined_count) : 1;
}

uint32_t ReceiveRingSize(const std::string& netdev) {
  Request<ethtool_ringparam> rings(ETHTOOL_GRINGPARAM, 0);
  return rings.Send(netdev) ? rings->rx_pending : 0;
}

// A virtio device's node is that of the PCI function above it. sysfs may be of another namespace.
std::optional<uint32_t> NumaNodeOf(const Link& link, const std::string& sysfs) {
  const std::string directory = absl::StrCat(sysfs, "/class/net/", link.name);
  if (ReadNumber(directory + "/ifindex") != link.index) return std::nullopt;
  const std::optional<uint64_t> node = ReadNumber(directory + "/device/numa_node");
  return node ? node : ReadNumber(directory + "/device/../numa_node");  // -1 reads as none.
}

}  // namespace nicd
