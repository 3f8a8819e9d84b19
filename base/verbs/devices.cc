#include "base/verbs/devices.h"

#include <infiniband/mlx5dv.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <span>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "base/link.h"
#include "base/text.h"
#include "base/verbs/netlink.h"

namespace nicd::verbs {
namespace {

class DeviceList {
 public:
  DeviceList() : list_(ibv_get_device_list(&count_)) {}
  std::span<ibv_device*> devices() const {
    return {list_.get(), list_ ? static_cast<size_t>(count_) : 0};
  }

 private:
  int count_ = 0;
  std::unique_ptr<ibv_device*, Deleter<ibv_free_device_list>> list_;
};

std::string LinkTarget(const std::string& path) {
  std::error_code ignored;
  return std::filesystem::read_symlink(path, ignored).filename();
}

// Beside class/infiniband, wherever the library has found that.
std::string NetdevDirectory(const Port& port, absl::string_view netdev) {
  const std::filesystem::path classes =
      std::filesystem::path(port.sysfs).parent_path().parent_path();
  return absl::StrCat(classes.string(), "/net/", netdev);
}

// The members of `master`, if the card has taken that bond over. It then removes the RDMA device of
// each function but the first (Linux's mlx5_do_bond).
std::vector<Port::Member> HardwareBondMembers(const Port& port, const std::string& master) {
  std::vector<Port::Member> members;
  size_t devices = 0;
  for (const std::string& entry : ListDirectory(NetdevDirectory(port, master))) {
    absl::string_view netdev = entry;
    if (!absl::ConsumePrefix(&netdev, "lower_")) continue;
    const std::string function = NetdevDirectory(port, netdev) + "/device";
    if (LinkTarget(function + "/driver") != "mlx5_core") return {};
    members.push_back({std::string(netdev), LinkTarget(function)});
    devices += ListDirectory(function + "/infiniband").size();
  }
  const bool bond = !ListDirectory(NetdevDirectory(port, master) + "/bonding").empty();
  return bond && members.size() > 1 && devices == 1 ? members : std::vector<Port::Member>();
}

bool AnswersTo(const Port& port, absl::string_view name) {
  const auto is_function = [name](const std::string& address) {
    return absl::EqualsIgnoreCase(name, address) ||
           absl::EqualsIgnoreCase(absl::StrCat("0000:", name), address);
  };
  return name == port.device || name == port.netdev || is_function(port.pci_address) ||
         std::ranges::any_of(port.members, [&](const Port::Member& member) {
           return name == member.netdev || is_function(member.pci_address);
         });
}

Port Describe(ibv_device* device, uint8_t number) {
  Port port = {.device = device->name,
               .number = number,
               .mlx5 = mlx5dv_is_supported(device),
               .sysfs = device->ibdev_path};
  port.ethernet =
      ReadLine(absl::StrCat(port.sysfs, "/ports/", number, "/link_layer")) != "InfiniBand";
  port.pci_address = LinkTarget(port.sysfs + "/device");
  port.numa_node = ReadNumber(port.sysfs + "/device/numa_node");  // -1 reads as none.
  port.FindNetdev();
  return port;
}

}  // namespace

void Port::FindNetdev() {
  netdev = NetdevOfPort(device, number);
  role = LinkTarget(sysfs + "/device/physfn").empty() ? Role::kPlain : Role::kVirtualFunction;
  members.clear();
  // Only in switchdev mode has an mlx5 device several Ethernet ports. The uplink's name in the
  // switch is p0 or p1, and the others' are like pf0vf3.
  if (mlx5 && ethernet && ListDirectory(sysfs + "/ports").size() > 1) {
    const std::string name = NetdevAttribute("phys_port_name").value_or("");
    const bool uplink = name.size() > 1 && name[0] == 'p' && absl::ascii_isdigit(name[1]);
    role = uplink ? Role::kUplink : Role::kRepresentor;
  }
  if (netdev.empty()) return;
  const std::string master = LinkTarget(NetdevDirectory(*this, netdev) + "/master");
  if (mlx5 && !master.empty()) members = HardwareBondMembers(*this, master);
  if (members.empty()) {
    members = {{netdev, pci_address}};
  } else {
    role = Role::kBond;
    netdev = master;
  }
}

std::optional<std::string> Port::NetdevAttribute(absl::string_view name) const {
  if (netdev.empty()) return std::nullopt;
  return ReadLine(absl::StrCat(NetdevDirectory(*this, netdev), "/", name));
}

std::optional<uint64_t> Port::NetdevNumber(absl::string_view name) const {
  if (netdev.empty()) return std::nullopt;
  return ReadNumber(absl::StrCat(NetdevDirectory(*this, netdev), "/", name));
}

void PrepareLibrary() {
  setenv("RDMAV_ALLOW_DISASSOC_DESTROY", "1", 0);
  setenv("MLX5_DEVICE_FATAL_CLEANUP", "1", 0);
}

std::vector<Port> ListPorts() {
  std::vector<Port> ports;
  const DeviceList list;
  for (ibv_device* device : list.devices()) {
    const size_t count = ListDirectory(absl::StrCat(device->ibdev_path, "/ports")).size();
    for (size_t number = 1; number <= std::clamp<size_t>(count, 1, 255); ++number) {
      ports.push_back(Describe(device, number));
    }
  }
  std::ranges::stable_sort(ports, {}, &Port::device);
  return ports;
}

std::optional<Port> FindPort(absl::string_view name, uint32_t number) {
  if (name.empty()) return std::nullopt;
  const std::string primary = PrimaryName(std::string(name));
  std::optional<Port> found;
  for (Port& port : ListPorts()) {
    if (!(AnswersTo(port, name) || AnswersTo(port, primary)) ||
        (number != 0 && number != port.number))
      continue;
    if (port.role != Port::Role::kRepresentor) return std::move(port);
    if (!found) found = std::move(port);
  }
  return found;
}

absl::StatusOr<Context> Open(const std::string& device) {
  const DeviceList list;
  for (ibv_device* candidate : list.devices()) {
    if (device != candidate->name) continue;
    if (Context context{ibv_open_device(candidate)}) return context;
    const std::string cause = ErrorText(errno);
    return Refused("cannot open ", device, ": ", cause, "; check access to /dev/infiniband/",
                   candidate->dev_name);
  }
  return absl::NotFoundError(
      absl::StrCat("there is no RDMA device ", Quoted(device), "; ibv_devices lists them"));
}

}  // namespace nicd::verbs
