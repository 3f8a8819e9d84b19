#include "daemon/drivers/netdev.h"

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

#include "daemon/flow/address.h"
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

}  // namespace

std::vector<std::string> AddressesOf(const std::string& netdev) {
  ifaddrs* first = nullptr;
  if (netdev.empty() || getifaddrs(&first) != 0) return {};
  const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> owner(first, freeifaddrs);
  std::vector<std::string> addresses;
  for (const ifaddrs* entry = first; entry != nullptr; entry = entry->ifa_next) {
    const sockaddr* address = entry->ifa_addr;
    if (netdev != entry->ifa_name || address == nullptr) continue;
    Prefix host = {.ipv6 = address->sa_family == AF_INET6};
    if (host.ipv6) {
      std::memcpy(host.bytes.data(), &reinterpret_cast<const sockaddr_in6*>(address)->sin6_addr,
                  16);
    } else if (address->sa_family == AF_INET) {
      std::memcpy(host.bytes.data(), &reinterpret_cast<const sockaddr_in*>(address)->sin_addr, 4);
    } else {
      continue;
    }
    addresses.push_back(ToString(host.Host(0)));
  }
  return addresses;
}

std::optional<uint64_t> ReadEthtoolCounter(const std::string& netdev, absl::string_view name) {
  Request<ethtool_sset_info> sets(ETHTOOL_GSSET_INFO, sizeof(uint32_t));
  sets->sset_mask = 1 << ETH_SS_STATS;
  if (!sets.Send(netdev) || sets->sset_mask == 0) return std::nullopt;

  // The kernel writes as many as there are by then, and a change of channels adds thousands.
  const uint32_t count = sets->data[0];
  const size_t room = size_t{count} + (1 << 14);
  Request<ethtool_gstrings> names(ETHTOOL_GSTRINGS, room * ETH_GSTRING_LEN);
  names->string_set = ETH_SS_STATS;
  names->len = count;
  Request<ethtool_stats> values(ETHTOOL_GSTATS, room * sizeof(uint64_t));
  values->n_stats = count;
  if (!names.Send(netdev) || !values.Send(netdev) || names->len != values->n_stats)
    return std::nullopt;
  for (size_t i = 0; i < names->len; ++i) {
    const char* text = reinterpret_cast<const char*>(names->data) + i * ETH_GSTRING_LEN;
    if (name == absl::string_view(text, strnlen(text, ETH_GSTRING_LEN))) return values->data[i];
  }
  return std::nullopt;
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

bool StripsVlanTags(const std::string& netdev) {
  Request<ethtool_value> flags(ETHTOOL_GFLAGS, 0);
  return flags.Send(netdev) && (flags->data & ETH_FLAG_RXVLAN) != 0;
}

}  // namespace nicd
