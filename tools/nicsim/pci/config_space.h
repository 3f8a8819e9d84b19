// What the PCI specification asks of a function: its configuration space and its MSI-X table.
#pragma once

#include <array>
#include <bitset>
#include <cstdint>
#include <functional>

namespace nicsim {

class ConfigSpace {
 public:
  static constexpr uint32_t kBarBytes = 32 << 20;
  static constexpr uint32_t kVectors = 16;

  // Sends one message-signalled interrupt.
  using Signal = std::function<void(uint64_t address, uint32_t data)>;

  ConfigSpace(uint16_t device_id, Signal signal);

  uint32_t Read(uint32_t offset, uint32_t size) const;
  void Write(uint32_t offset, uint32_t size, uint32_t value);

  // The table lies in the BAR.
  static bool InVectorTable(uint32_t offset) { return offset - kTableAt < sizeof table_; }
  uint32_t ReadVectorTable(uint32_t offset) const { return table_[(offset - kTableAt) / 4]; }
  void WriteVectorTable(uint32_t offset, uint32_t value);

  // Signals now, or once the vector is unmasked.
  void Interrupt(uint32_t vector);

 private:
  static constexpr uint32_t kTableAt = 0x3000;

  void Put(uint32_t offset, uint32_t value, uint32_t writable = 0);
  void SignalPending();

  const Signal signal_;
  std::array<uint32_t, 64> words_{};
  std::array<uint32_t, 64> writable_{};
  std::array<uint32_t, 4 * kVectors> table_{};
  std::bitset<kVectors> pending_;
};

}  // namespace nicsim
