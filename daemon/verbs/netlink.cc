#include "daemon/verbs/netlink.h"

#include <linux/netlink.h>
#include <rdma/rdma_netlink.h>

#include "daemon/util/netlink.h"

namespace nicd::verbs {

std::string NetdevOfPort(const std::string& device, uint32_t number) {
  const auto ask = [](uint16_t command, const netlink::Attributes& arguments) {
    return netlink::Ask(NETLINK_RDMA, RDMA_NL_GET_TYPE(RDMA_NL_NLDEV, command), "", arguments);
  };
  for (netlink::Attributes& found : ask(RDMA_NLDEV_CMD_GET, {})) {
    if (netlink::Text(found[RDMA_NLDEV_ATTR_DEV_NAME]) != device) continue;
    auto ports =
        ask(RDMA_NLDEV_CMD_PORT_GET, {{RDMA_NLDEV_ATTR_DEV_INDEX, found[RDMA_NLDEV_ATTR_DEV_INDEX]},
                                      {RDMA_NLDEV_ATTR_PORT_INDEX, netlink::Payload(number)}});
    if (!ports.empty()) return netlink::Text(ports.front()[RDMA_NLDEV_ATTR_NDEV_NAME]);
  }
  return "";
}

}  // namespace nicd::verbs
