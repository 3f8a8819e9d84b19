#include "tools/nicsim/card/hardware.h"

#include <cstdarg>
#include <cstdio>

namespace nicsim {

Profile::Profile(const Options& options) : missing(options.without) {
  switch (options.card) {
    case Card::kCx4:
      pci_device = 0x1013;
      firmware_major = 12;
      missing |= kStriding;
      break;
    case Card::kCx4Lx:
      pci_device = 0x1015;
      firmware_major = 14;
      break;
    case Card::kCx5:
      pci_device = 0x1017;
      firmware_major = 16;
      break;
    case Card::kCx6Dx:
      pci_device = 0x101d;
      firmware_major = 22;
      break;
    case Card::kCx7:
      pci_device = 0x1021;
      firmware_major = 28;
      break;
  }
  if (options.card < Card::kCx5) {
    missing |= kCsumStridx | kEnhancedMpw | kRelaxedOrdering;
    min_log_strides = 9;
    min_inline = 18;
  }
}

std::array<uint8_t, 6> MacAddress(int port) {
  return {2, 0, 0, 0, 0x51, static_cast<uint8_t>(port)};
}

uint64_t NodeGuid(int port) { return 0x0200'00ff'fe00'5100 + port; }

void ViolationLog::Add(const char* format, ...) {
  if (++count_ > kMaxMessages) return;
  char text[256];
  va_list arguments;
  va_start(arguments, format);
  std::vsnprintf(text, sizeof(text), format, arguments);
  va_end(arguments);
  messages_.emplace_back(text);
  if (print_) std::fprintf(stderr, "nicsim: violation: %s\n", text);
}

}  // namespace nicsim
