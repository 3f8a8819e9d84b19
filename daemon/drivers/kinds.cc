#include "daemon/drivers/kinds.h"

#include "absl/strings/str_join.h"
#include "base/text.h"
#include "daemon/drivers/mlx5/kind.h"
#include "daemon/drivers/pcap/kind.h"
#include "daemon/drivers/xdp/kind.h"

namespace nicd {
namespace {

// In the order in which they are asked.
const DriverKind* const kKinds[] = {&replay::kKind, &mlx5::kKind, &xdp::kKind};

}  // namespace

absl::StatusOr<Device> ClaimDevice(const v1::InterfaceSpec& spec) {
  const bool is_chosen = !spec.driver().empty() && spec.driver() != "auto";
  for (const DriverKind* kind : kKinds) {
    if (is_chosen && kind->name != nullptr && kind->name != spec.driver()) continue;
    NICD_ASSIGN_OR_RETURN(std::optional<Device> device, kind->claim(spec));
    if (!device) continue;
    device->kind = kind;
    if (device->spec.rx_mode().empty() && !kind->rx_modes.empty()) device->spec.set_rx_mode("auto");
    return *std::move(device);
  }
  return Invalid("there is no driver ", Quoted(spec.driver()), "; the drivers are ",
                 absl::StrJoin(DriverNames(), ", "));
}

absl::StatusOr<v1::InterfaceSpec> DefaultInterface() { return mlx5::TheOnlyPort(); }

std::vector<std::string> DriverNames() {
  std::vector<std::string> names = {"auto"};
  for (const DriverKind* kind : kKinds) {
    if (kind->name != nullptr) names.emplace_back(kind->name);
  }
  return names;
}

std::vector<std::string> RxModeNames() {
  std::vector<std::string> names = {"auto"};
  for (const DriverKind* kind : kKinds)
    names.insert(names.end(), kind->rx_modes.begin(), kind->rx_modes.end());
  return names;
}

}  // namespace nicd
