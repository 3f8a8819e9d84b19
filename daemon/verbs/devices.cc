#include "daemon/verbs/devices.h"

#include <infiniband/mlx5dv.h>

#include <cstdlib>
#include <filesystem>
#include <span>

#include "absl/strings/match.h"
#include "daemon/util/text.h"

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

Port Describe(ibv_device* device, uint8_t number) {
  Port port = {.device = device->name,
               .number = number,
               .mlx5 = mlx5dv_is_supported(device),
               .sysfs = device->ibdev_path};
  port.ethernet =
      ReadLine(absl::StrCat(port.sysfs, "/ports/", number, "/link_layer")) != "InfiniBand";
  std::error_code ignored;
  port.pci_address = std::filesystem::read_symlink(port.sysfs + "/device", ignored).filename();
  port.numa_node = ReadNumber(port.sysfs + "/device/numa_node");  // -1 reads as none.
  for (const std::string& netdev : ListDirectory(port.sysfs + "/device/net")) {
    const auto index = ReadNumber(absl::StrCat(port.sysfs, "/device/net/", netdev, "/dev_port"));
    if (port.netdev.empty() && index.value_or(0) + 1 == number) port.netdev = netdev;
  }
  return port;
}

}  // namespace

std::optional<std::string> Port::NetdevAttribute(absl::string_view name) const {
  if (netdev.empty()) return std::nullopt;
  return ReadLine(absl::StrCat(sysfs, "/device/net/", netdev, "/", name));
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
  for (Port& port : ListPorts()) {
    const bool named = name == port.device || name == port.netdev ||
                       absl::EqualsIgnoreCase(name, port.pci_address) ||
                       absl::EqualsIgnoreCase(absl::StrCat("0000:", name), port.pci_address);
    if (named && (number == 0 || number == port.number)) return std::move(port);
  }
  return std::nullopt;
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
