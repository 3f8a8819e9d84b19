#include "base/verbs/netlink.h"

#include <linux/netlink.h>
#include <rdma/rdma_netlink.h>

#include "base/netlink.h"

namespace nicd::verbs {

std::string NetdevOfPort(const std::string& device, uint32_t number) {
  const auto devices =
      netlink::Ask(NETLINK_RDMA, RDMA_NL_GET_TYPE(RDMA_NL_NLDEV, RDMA_NLDEV_CMD_GET), "", {});
  for (auto& [header, found] : devices.value_or(std::vector<netlink::Answer>())) {
    if (netlink::Text(found[RDMA_NLDEV_ATTR_DEV_NAME]) != device) continue;
    netlink::Attributes port =
        netlink::AskOnce(NETLINK_RDMA, RDMA_NL_GET_TYPE(RDMA_NL_NLDEV, RDMA_NLDEV_CMD_PORT_GET), "",
                         {{RDMA_NLDEV_ATTR_DEV_INDEX, found[RDMA_NLDEV_ATTR_DEV_INDEX]},
                          {RDMA_NLDEV_ATTR_PORT_INDEX, netlink::Payload(number)}});
    return netlink::Text(port[RDMA_NLDEV_ATTR_NDEV_NAME]);
  }
  return "";
}

}  // namespace nicd::verbs
