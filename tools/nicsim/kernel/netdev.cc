#include "tools/nicsim/kernel/netdev.h"

#include <linux/ethtool.h>
#include <linux/sockios.h>
#include <net/if_arp.h>

#include <cstdio>
#include <cstring>

namespace nicsim {
namespace {

constexpr char kStatistics[][ETH_GSTRING_LEN] = {"rx_packets_phy", "tx_packets_phy",
                                                 "rx_out_of_buffer", "rx_discards_phy"};

bool AnswerEthtool(Device& device, void* data) {
  const uint32_t count = device.profile().Has(kDropCounters) ? std::size(kStatistics) : 2;
  switch (*static_cast<uint32_t*>(data)) {
    case ETHTOOL_GDRVINFO: {
      auto& info = *static_cast<ethtool_drvinfo*>(data);
      info = {.cmd = ETHTOOL_GDRVINFO};
      std::snprintf(info.driver, sizeof(info.driver), "mlx5_core");
      PciAddress(device.index).copy(info.bus_info, sizeof(info.bus_info) - 1);
      info.n_stats = count;
      return true;
    }
    case ETHTOOL_GSSET_INFO: {
      auto& info = *static_cast<ethtool_sset_info*>(data);
      if (info.sset_mask != 1 << ETH_SS_STATS) return false;
      info.data[0] = count;
      return true;
    }
    case ETHTOOL_GSTRINGS: {
      auto& strings = *static_cast<ethtool_gstrings*>(data);
      if (strings.string_set != ETH_SS_STATS) return false;
      strings.len = count;
      std::memcpy(strings.data, kStatistics, count * sizeof(kStatistics[0]));
      return true;
    }
    case ETHTOOL_GSTATS: {
      const uint64_t values[] = {device.stats().received - device.at_return.received,
                                 device.stats().sent - device.at_return.sent,
                                 device.out_of_buffer(), device.port_drops()};
      auto& stats = *static_cast<ethtool_stats*>(data);
      stats.n_stats = count;
      std::memcpy(stats.data, values, count * sizeof(values[0]));
      return true;
    }
    case ETHTOOL_GLINK:
      static_cast<ethtool_value*>(data)->data = device.port.link_up();
      return true;
    default:
      return false;
  }
}

}  // namespace

bool AnswerNetdevIoctl(Device& device, unsigned long request, ifreq& argument) {
  if (device.netdev.compare(0, IFNAMSIZ, argument.ifr_name, strnlen(argument.ifr_name, IFNAMSIZ)) !=
      0) {
    return false;
  }
  if (request == SIOCETHTOOL) return AnswerEthtool(device, argument.ifr_data);
  if (device.index == 0 && !device.port.hardware().options.netdev.empty()) return false;
  if (request == SIOCGIFMTU) {
    argument.ifr_mtu = kPortMtu;
    return true;
  }
  if (request == SIOCGIFHWADDR) {
    argument.ifr_hwaddr.sa_family = ARPHRD_ETHER;
    std::memcpy(argument.ifr_hwaddr.sa_data, MacAddress(device.index).data(), 6);
    return true;
  }
  return false;
}

}  // namespace nicsim
