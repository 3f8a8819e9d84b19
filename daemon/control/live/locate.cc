#include "daemon/control/live/locate.h"

#include "base/link.h"
#include "daemon/control/spec.h"
#include "daemon/drivers/kinds.h"

namespace nicd {

absl::StatusOr<Device> LocateDevice(const v1::InterfaceSpec& spec) {
  if (!spec.name().empty()) NICD_RETURN_IF_ERROR(CheckName("interface", spec.name()));
  NICD_ASSIGN_OR_RETURN(Device device, ClaimDevice(spec));
  if (spec.name().empty()) {
    // An altname can be longer than an interface's name, and have other characters.
    const std::string& name = device.default_name;
    device.spec.set_name(CheckName("interface", name).ok() ? name : PrimaryName(name));
  }
  NICD_RETURN_IF_ERROR(CheckName("interface", device.spec.name()));
  return device;
}

absl::StatusOr<Device> LocateDefaultDevice() {
  NICD_ASSIGN_OR_RETURN(const v1::InterfaceSpec spec, DefaultInterface());
  return LocateDevice(spec);
}

}  // namespace nicd
