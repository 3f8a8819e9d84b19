// Puts the card on a QEMU guest's bus, through two x-pci-proxy-dev devices.
#pragma once

#include <array>
#include <string>
#include <vector>

#include "tools/nicsim/control/wire.h"
#include "tools/nicsim/pci/pci_card.h"

namespace nicsim {

// All of it throws Error.
class Proxy {
 public:
  explicit Proxy(const Options& options);

  PciCard& card() { return card_; }

  // What QEMU needs beside a shared memory backend. It must inherit the sockets that these name.
  std::vector<std::string> QemuArguments() const;
  void CloseQemusEnds();

  // Until QEMU has gone, or else returns false at the deadline.
  bool Serve(std::chrono::steady_clock::time_point deadline);

 private:
  bool ServeMessage(int function);
  void Interrupt(uint64_t address, uint32_t data) const;

  std::array<SocketPair, PciCard::kFunctions> functions_;
  SocketPair qtest_;
  PciCard card_;
};

}  // namespace nicsim
