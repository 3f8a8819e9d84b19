// One PCI function: the registers of its BAR, and the queue through which commands reach firmware.
#pragma once

#include <optional>

#include "tools/nicsim/pci/config_space.h"
#include "tools/nicsim/pci/firmware/firmware.h"

namespace nicsim {

class PciFunction {
 public:
  PciFunction(int index, Port& port, Port& other_port, const GuestMemory& memory,
              ConfigSpace::Signal signal);

  ConfigSpace& config() { return config_; }
  Firmware& firmware() { return *firmware_; }

  // Values are as the CPU has them: little-endian, of 4 or 8 bytes.
  uint64_t ReadBar(uint32_t offset, uint32_t size);
  void WriteBar(uint32_t offset, uint32_t size, uint64_t value);

  // Firmware forgets every object, and says that it is still starting until Recover.
  void Fail();
  void Recover() { starting_ = false; }
  bool failed() const { return failed_; }

 private:
  uint32_t ReadInitSegment(uint32_t offset);
  void WriteInitSegment(uint32_t offset, uint32_t value);
  void RunCommand(uint32_t slot);

  // The data blocks of a chain of mailboxes that carries a message of `size` bytes.
  std::optional<Pieces> Mailboxes(uint64_t address, uint32_t size) const;

  ConfigSpace config_;
  const Firmware::Setup setup_;
  std::optional<Firmware> firmware_;  // Never empty; made anew at each reset.
  uint64_t command_queue_ = 0;
  bool failed_ = false;
  bool starting_ = false;
};

}  // namespace nicsim
