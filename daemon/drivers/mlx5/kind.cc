#include "daemon/drivers/mlx5/kind.h"

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "base/link.h"
#include "base/text.h"
#include "daemon/drivers/host/netdev.h"
#include "daemon/drivers/mlx5/mlx5_driver.h"

namespace nicd::mlx5 {
namespace {

std::string NamesOf(const std::vector<verbs::Port>& ports) {
  return absl::StrJoin(ports, ", ", [](std::string* out, const verbs::Port& port) {
    absl::StrAppend(out, port.device, port.number > 1 ? absl::StrCat(" port ", port.number) : "");
  });
}

DriverOptions OptionsOf(const Device& device) {
  return {device.spec.rx_mode(), !device.spec.no_relaxed_ordering()};
}

verbs::Port PortOf(const Device& device) { return std::any_cast<verbs::Port>(device.location); }

// Any RDMA port but another maker's that is named by its network device.
absl::StatusOr<std::optional<Device>> Claim(const v1::InterfaceSpec& spec) {
  const std::optional<verbs::Port> port = verbs::FindPort(spec.device(), spec.port());
  const bool is_card = spec.driver() == kKind.name || (port ? port->mlx5 : spec.port() != 0);
  if (!is_card && FindLink(spec.device()).ok()) {
    if (port || KernelDriverOf(PrimaryName(spec.device())) != "mlx5_core") return std::nullopt;
    // At boot mlx5_ib comes some time after mlx5_core, and AF_XDP would be a silent step down.
    return absl::UnavailableError(
        absl::StrCat(spec.device(),
                     " is a ConnectX port with no RDMA device yet; load the mlx5_ib module, or "
                     "choose AF_XDP with --driver xdp"));
  }
  if (!port) {
    const std::vector<verbs::Port> ports = verbs::ListPorts();
    return absl::NotFoundError(absl::StrCat(
        "no device ", Quoted(spec.device()),
        spec.port() != 0 ? absl::StrCat(" with a port ", spec.port()) : "", "; ",
        ports.empty() ? "this machine has no RDMA device (is the mlx5_ib module loaded?)"
                      : "the RDMA devices are " + NamesOf(ports)));
  }
  Device device = {.spec = spec,
                   .identity = IdentityOf(*port),
                   .netdev = port->netdev,
                   .default_name = spec.device(),
                   .stable_device = port->pci_address,
                   .location = *port};
  device.spec.set_port(port->number);
  return device;
}

bool BecomesInPlace(const Device& from, const Device& to) {
  return absl::EqualsIgnoreCase(from.spec.rx_mode(), to.spec.rx_mode()) &&
         from.spec.no_relaxed_ordering() == to.spec.no_relaxed_ordering();
}

}  // namespace

const DriverKind kKind = {
    .name = "mlx5",
    .rx_modes = {"striding", "striding-scatter", "legacy", "verbs"},
    .claim = Claim,
    .demand =
        [](const Device&) {
          return Demand{.heap_bytes = 1 << 20, .descriptors = 4, .mappings = 16};
        },
    .check = [](const Device& device) { return CheckPort(PortOf(device), OptionsOf(device)); },
    .open =
        [](const DriverContext& context, const Device& device) {
          return OpenDriver(context, PortOf(device), OptionsOf(device));
        },
    .becomes_in_place = BecomesInPlace,
    .keeps_older_rule = false,
    .identity_can_change = true,  // As when its port joins a bond.
};

absl::StatusOr<v1::InterfaceSpec> TheOnlyPort() {
  std::vector<verbs::Port> ports = verbs::ListPorts();
  std::erase_if(ports, [](const verbs::Port& port) {
    return !port.mlx5 || !port.ethernet || port.role == verbs::Port::Role::kRepresentor;
  });
  if (ports.empty()) {
    return Refused(
        "no interface has been added and no mlx5 device with an Ethernet port was found; "
        "load the mlx5_ib module, or name a device with nicctl add-interface");
  }
  if (ports.size() > 1) {
    return Refused("there are several mlx5 ports (", NamesOf(ports),
                   "); choose one with nicctl add-interface");
  }
  v1::InterfaceSpec spec;
  spec.set_device(ports.front().device);
  spec.set_port(ports.front().number);
  return spec;
}

}  // namespace nicd::mlx5
