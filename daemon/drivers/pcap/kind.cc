#include "daemon/drivers/pcap/kind.h"

#include "base/link.h"
#include "base/text.h"
#include "capture/names.h"
#include "daemon/drivers/pcap/pcap_driver.h"

namespace nicd::replay {
namespace {

Options OptionsOf(const v1::InterfaceSpec& spec) {
  return {spec.device().substr(spec.device().find(':') + 1), spec.speed(), spec.loop(),
          spec.wait_readers()};
}

absl::StatusOr<std::optional<Device>> Claim(const v1::InterfaceSpec& spec) {
  if (!spec.device().starts_with("pcap:")) {
    if (const auto file = capture::FileOfDevice(spec.device()); file && !FindLink(*file).ok())
      return Invalid("to play a capture file, write pcap:", Quoted(*file), ", with its whole path");
    if (spec.speed() != 0 || spec.loop() || spec.has_wait_readers())
      return Invalid("--speed, --loop and --wait-readers apply only to pcap:FILE; leave them out");
    return std::nullopt;
  }
  const auto chosen = [](const std::string& value) { return !value.empty() && value != "auto"; };
  if (chosen(spec.driver()) || chosen(spec.rx_mode()) || spec.port() != 0)
    return Invalid("--driver, --rx-mode and --port do not apply to a capture file; leave them out");
  Device device = {.spec = spec, .default_name = capture::InterfaceNameFor(OptionsOf(spec).path)};
  if (!spec.has_wait_readers()) device.spec.set_wait_readers(1);
  return device;
}

}  // namespace

const DriverKind kKind = {
    .name = nullptr,
    .claim = Claim,
    .demand = [](const Device& device) { return DemandOf(OptionsOf(device.spec)); },
    .check = [](const Device& device) { return CheckFile(OptionsOf(device.spec)); },
    .open = [](const DriverContext& context,
               const Device& device) { return OpenDriver(context, OptionsOf(device.spec)); },
    .becomes_in_place = [](const Device& from,
                           const Device& to) { return OptionsOf(from.spec) == OptionsOf(to.spec); },
};

}  // namespace nicd::replay
