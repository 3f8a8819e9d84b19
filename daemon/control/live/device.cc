#include "daemon/control/live/device.h"

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "base/link.h"
#include "base/text.h"
#include "capture/names.h"
#include "daemon/control/wanted.h"
#include "daemon/drivers/host/netdev.h"
#include "daemon/drivers/mlx5/mlx5_driver.h"
#include "daemon/drivers/pcap/pcap_driver.h"
#include "daemon/drivers/xdp/xdp_driver.h"

namespace nicd {
namespace {

std::string NamesOf(const std::vector<verbs::Port>& ports) {
  return absl::StrJoin(ports, ", ", [](std::string* out, const verbs::Port& port) {
    absl::StrAppend(out, port.device, port.number > 1 ? absl::StrCat(" port ", port.number) : "");
  });
}

// An altname can be longer than an interface's name, and have other characters.
std::string DefaultName(const std::string& device) {
  return CheckName("interface", device).ok() ? device : PrimaryName(device);
}

replay::Options FileOptions(const v1::InterfaceSpec& spec) {
  return {spec.device().substr(spec.device().find(':') + 1), spec.speed(), spec.loop(),
          spec.wait_readers()};
}

mlx5::DriverOptions CardOptions(const v1::InterfaceSpec& spec) {
  return {spec.rx_mode(), !spec.no_relaxed_ordering()};
}

absl::StatusOr<Device> LocateFile(v1::InterfaceSpec spec) {
  const auto chosen = [](const std::string& value) { return !value.empty() && value != "auto"; };
  if (chosen(spec.driver()) || chosen(spec.rx_mode()) || spec.port() != 0) {
    return Invalid("--driver, --rx-mode and --port do not apply to a capture file; leave them out");
  }
  if (spec.name().empty()) spec.set_name(capture::InterfaceNameFor(FileOptions(spec).path));
  if (!spec.has_wait_readers()) spec.set_wait_readers(1);
  return Device{.kind = Device::Kind::kPcap, .spec = std::move(spec)};
}

// The network device to open with AF_XDP, or nothing if the request is for the mlx5 driver.
absl::StatusOr<std::optional<std::string>> NetdevForXdp(const v1::InterfaceSpec& spec,
                                                        const std::optional<verbs::Port>& port) {
  const std::string& driver = spec.driver();
  if (driver == "xdp") {
    const bool as_named = !port || port->netdev.empty() || FindLink(spec.device()).ok();
    return as_named ? spec.device() : port->netdev;
  }
  if (!driver.empty() && driver != "auto" && driver != "mlx5") {
    return Invalid("there is no driver ", Quoted(driver), "; the drivers are auto, mlx5 and xdp");
  }
  const bool card = driver == "mlx5" || (port ? port->mlx5 : spec.port() != 0);
  if (card || !FindLink(spec.device()).ok()) return std::nullopt;
  // At boot mlx5_ib comes some time after mlx5_core, and AF_XDP would be a silent step down.
  if (!port && KernelDriverOf(PrimaryName(spec.device())) == "mlx5_core") {
    return absl::UnavailableError(
        absl::StrCat(spec.device(),
                     " is a ConnectX port with no RDMA device yet; load the mlx5_ib module, or "
                     "choose AF_XDP with --driver xdp"));
  }
  return spec.device();
}

absl::StatusOr<Device> LocatePort(v1::InterfaceSpec spec) {
  if (const auto file = capture::FileOfDevice(spec.device()); file && !FindLink(*file).ok())
    return Invalid("to play a capture file, write pcap:", Quoted(*file), ", with its whole path");
  if (spec.speed() != 0 || spec.loop() || spec.has_wait_readers()) {
    return Invalid("--speed, --loop and --wait-readers apply only to pcap:FILE; leave them out");
  }
  if (spec.rx_mode().empty()) spec.set_rx_mode("auto");
  const std::optional<verbs::Port> port = verbs::FindPort(spec.device(), spec.port());
  NICD_ASSIGN_OR_RETURN(const std::optional<std::string> netdev, NetdevForXdp(spec, port));
  if (netdev) {
    if (spec.name().empty()) spec.set_name(DefaultName(*netdev));
    const std::string primary = PrimaryName(*netdev);
    return Device{.kind = Device::Kind::kXdp,
                  .spec = std::move(spec),
                  .identity = xdp::IdentityOf(primary),
                  .netdev = primary,
                  .lasting_name = *netdev};
  }
  if (!port) {
    const std::vector<verbs::Port> ports = verbs::ListPorts();
    return absl::NotFoundError(absl::StrCat(
        "no device ", Quoted(spec.device()),
        spec.port() != 0 ? absl::StrCat(" with a port ", spec.port()) : "", "; ",
        ports.empty() ? "this machine has no RDMA device (is the mlx5_ib module loaded?)"
                      : "the RDMA devices are " + NamesOf(ports)));
  }
  if (spec.name().empty()) spec.set_name(DefaultName(spec.device()));
  spec.set_port(port->number);
  return Device{Device::Kind::kMlx5, std::move(spec), mlx5::IdentityOf(*port), port->netdev, *port};
}

}  // namespace

absl::StatusOr<Device> Device::Locate(v1::InterfaceSpec spec) {
  if (!spec.name().empty()) NICD_RETURN_IF_ERROR(CheckName("interface", spec.name()));
  const auto locate = IsCapture(spec) ? LocateFile : LocatePort;
  NICD_ASSIGN_OR_RETURN(Device device, locate(std::move(spec)));
  NICD_RETURN_IF_ERROR(CheckName("interface", device.spec.name()));
  return device;
}

absl::StatusOr<Device> Device::TheOnlyPort() {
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
  return Locate(spec);
}

v1::InterfaceSpec Device::StableSpec() const {
  v1::InterfaceSpec stable = spec;
  if (kind == Kind::kMlx5 && !port.pci_address.empty()) stable.set_device(port.pci_address);
  return stable;
}

bool Device::BecomesInPlace(const Device& next) const {
  if (kind != next.kind || identity != next.identity) return false;
  switch (kind) {
    case Kind::kXdp:
      return true;
    case Kind::kMlx5:
      return absl::EqualsIgnoreCase(spec.rx_mode(), next.spec.rx_mode()) &&
             spec.no_relaxed_ordering() == next.spec.no_relaxed_ordering();
    case Kind::kPcap:
      return FileOptions(spec) == FileOptions(next.spec);
  }
  return false;
}

Demand Device::DemandOfDriver() const {
  switch (kind) {
    case Kind::kXdp:
      return xdp::DemandOf(netdev);
    case Kind::kPcap:
      return replay::DemandOf(FileOptions(spec));
    case Kind::kMlx5:
      break;
  }
  return {.heap_bytes = 1 << 20, .descriptors = 4, .mappings = 16};
}

absl::Status Device::Check() const {
  if (kind == Kind::kPcap) return replay::CheckFile(FileOptions(spec));
  if (kind == Kind::kXdp) return xdp::CheckNetdev(netdev, spec.rx_mode());
  return mlx5::CheckPort(port, CardOptions(spec));
}

absl::StatusOr<std::unique_ptr<Driver>> Device::Open(const DriverContext& context) const {
  if (kind == Kind::kPcap) return replay::OpenDriver(context, FileOptions(spec));
  if (kind == Kind::kXdp) return xdp::OpenDriver(context, lasting_name, spec.rx_mode());
  return mlx5::OpenDriver(context, port, CardOptions(spec));
}

}  // namespace nicd
