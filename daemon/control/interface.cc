#include "daemon/control/interface.h"

#include "absl/strings/str_join.h"
#include "daemon/control/spec.h"
#include "daemon/drivers/mlx5/mlx5_driver.h"
#include "daemon/drivers/netdev.h"
#include "daemon/drivers/pcap/pcap_driver.h"
#include "daemon/drivers/xdp/xdp_driver.h"
#include "daemon/util/text.h"

namespace nicd {
namespace {

std::string Names(const std::vector<verbs::Port>& ports) {
  return absl::StrJoin(ports, ", ", [](std::string* out, const verbs::Port& port) {
    absl::StrAppend(out, port.device, port.number > 1 ? absl::StrCat(" port ", port.number) : "");
  });
}

constexpr char kNoDevices[] = "this machine has no RDMA device (is the mlx5_ib module loaded?)";

constexpr std::string_view kFilePrefix = "pcap:";

absl::StatusOr<std::unique_ptr<Driver>> OpenFile(const Host& host, v1::InterfaceSpec& spec) {
  const auto chosen = [](const std::string& value) { return !value.empty() && value != "auto"; };
  if (chosen(spec.driver()) || chosen(spec.rx_mode()) || spec.port() != 0) {
    return Invalid("--driver, --rx-mode and --port do not apply to a capture file; leave them out");
  }
  const std::string path = spec.device().substr(kFilePrefix.size());
  if (spec.name().empty()) spec.set_name(replay::NameForFile(path));
  if (!spec.has_wait_readers()) spec.set_wait_readers(1);
  return replay::OpenDriver(host, {path, spec.speed(), spec.loop(), spec.wait_readers()});
}

// The network device to open with AF_XDP, or nothing if the request is for the mlx5 driver.
absl::StatusOr<std::optional<std::string>> NetdevForXdp(const v1::InterfaceSpec& spec,
                                                        const std::optional<verbs::Port>& port) {
  const std::string& driver = spec.driver();
  if (driver == "xdp") {
    const bool as_named = !port || port->netdev.empty() || xdp::IsNetdev(spec.device());
    return as_named ? spec.device() : port->netdev;
  }
  if (!driver.empty() && driver != "auto" && driver != "mlx5") {
    return Invalid("there is no driver ", Quoted(driver), "; the drivers are auto, mlx5 and xdp");
  }
  const bool card = driver == "mlx5" || (port ? port->mlx5 : spec.port() != 0);
  if (card || !xdp::IsNetdev(spec.device())) return std::nullopt;
  return spec.device();
}

}  // namespace

absl::StatusOr<std::unique_ptr<Interface>> Interface::Open(const Host& host,
                                                           v1::InterfaceSpec spec) {
  if (!spec.name().empty()) NICD_RETURN_IF_ERROR(CheckName("interface", spec.name()));
  std::unique_ptr<Interface> interface(new Interface);
  NICD_ASSIGN_OR_RETURN(interface->send_grant_,
                        Grant::Resolve(spec.allow_send_users(), spec.allow_send_groups()));
  if (spec.device().starts_with(kFilePrefix)) {
    NICD_ASSIGN_OR_RETURN(interface->driver_, OpenFile(host, spec));
    interface->spec_ = std::move(spec);
    return interface;
  }
  if (spec.speed() != 0 || spec.loop() || spec.has_wait_readers()) {
    return Invalid("--speed, --loop and --wait-readers apply only to pcap:FILE; leave them out");
  }
  const std::optional<verbs::Port> port = verbs::FindPort(spec.device(), spec.port());
  NICD_ASSIGN_OR_RETURN(const std::optional<std::string> netdev, NetdevForXdp(spec, port));
  if (netdev) {
    if (spec.name().empty()) spec.set_name(*netdev);
    NICD_RETURN_IF_ERROR(CheckName("interface", spec.name()));
    if (spec.rx_mode().empty()) spec.set_rx_mode("auto");
    NICD_ASSIGN_OR_RETURN(interface->driver_, xdp::OpenDriver(host, *netdev, spec.rx_mode()));
    interface->spec_ = std::move(spec);
    return interface;
  }
  if (!port) {
    const std::vector<verbs::Port> ports = verbs::ListPorts();
    return absl::NotFoundError(
        absl::StrCat("no device ", Quoted(spec.device()),
                     spec.port() != 0 ? absl::StrCat(" with a port ", spec.port()) : "", "; ",
                     ports.empty() ? kNoDevices : "the RDMA devices are " + Names(ports)));
  }
  NICD_ASSIGN_OR_RETURN(
      interface->driver_,
      mlx5::OpenDriver(host, *port, {spec.rx_mode(), !spec.no_relaxed_ordering()}));
  if (spec.name().empty()) spec.set_name(spec.device());
  NICD_RETURN_IF_ERROR(CheckName("interface", spec.name()));
  if (spec.rx_mode().empty()) spec.set_rx_mode("auto");
  spec.set_port(port->number);
  interface->spec_ = std::move(spec);
  return interface;
}

Interface::~Interface() {
  while (!senders_.empty()) senders_.begin()->second->Evict();
}

absl::StatusOr<v1::InterfaceSpec> Interface::TheOnlyPort() {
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
    return Refused("there are several mlx5 ports (", Names(ports),
                   "); choose one with nicctl add-interface");
  }
  v1::InterfaceSpec spec;
  spec.set_device(ports.front().device);
  spec.set_port(ports.front().number);
  return spec;
}

v1::Interface Interface::Describe() const {
  const InterfaceInfo info = driver_->Describe();
  v1::Interface proto;
  proto.set_name(name());
  *proto.mutable_spec() = spec_;
  proto.set_driver(info.driver);
  proto.set_state(info.health.ok() ? "up" : "down");
  proto.set_state_reason(Message(info.health));
  proto.set_rx_mode(info.rx_mode);
  proto.set_rx_mode_reason(info.rx_mode_reason);
  proto.set_device(info.device);
  proto.set_netdev(info.netdev);
  proto.set_pci_address(info.pci_address);
  proto.set_mac(info.mac);
  for (const std::string& address : AddressesOf(info.netdev)) proto.add_addresses(address);
  if (info.mtu) proto.set_mtu(*info.mtu);
  if (info.numa_node) proto.set_numa_node(*info.numa_node);
  return proto;
}

v1::InterfaceStats Interface::Stats() const {
  const InterfaceCounters counters = driver_->ReadCounters();
  v1::InterfaceStats stats;
  stats.set_name(name());
  if (counters.port_drops) stats.set_dropped_port_packets(*counters.port_drops);
  if (counters.out_of_buffer) stats.set_dropped_out_of_buffer_packets(*counters.out_of_buffer);
  stats.set_link_downs(counters.link_downs);
  stats.set_device_failures(counters.device_failures);
  for (const auto& [id, sending] : senders_) (*stats.add_senders() = sending->Stats()).set_id(id);
  return stats;
}

}  // namespace nicd
