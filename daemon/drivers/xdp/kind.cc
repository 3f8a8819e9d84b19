#include "daemon/drivers/xdp/kind.h"

#include "base/link.h"
#include "base/verbs/devices.h"
#include "daemon/drivers/xdp/xdp_driver.h"

namespace nicd::xdp {
namespace {

// It takes whatever is left. An RDMA port stands for its network device.
absl::StatusOr<std::optional<Device>> Claim(const v1::InterfaceSpec& spec) {
  const std::optional<verbs::Port> port = verbs::FindPort(spec.device(), spec.port());
  const bool as_named = !port || port->netdev.empty() || FindLink(spec.device()).ok();
  const std::string name = as_named ? spec.device() : port->netdev;  // It may be an altname.
  const std::string primary = PrimaryName(name);
  return Device{.spec = spec,
                .identity = IdentityOf(primary),
                .netdev = primary,
                .default_name = name,
                .location = name};
}

}  // namespace

const DriverKind kKind = {
    .name = "xdp",
    .rx_modes = {"zero-copy", "native", "generic"},
    .claim = Claim,
    .demand = [](const Device& device) { return DemandOf(device.netdev); },
    .check = [](const Device& device) { return CheckNetdev(device.netdev, device.spec.rx_mode()); },
    .open =
        [](const DriverContext& context, const Device& device) {
          return OpenDriver(context, std::any_cast<std::string>(device.location),
                            device.spec.rx_mode());
        },
    .becomes_in_place = [](const Device&, const Device&) { return true; },
};

}  // namespace nicd::xdp
