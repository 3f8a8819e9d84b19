#include "tools/nicsim/pci/config_space.h"

#include <linux/pci_regs.h>

#include <utility>

namespace nicsim {
namespace {

constexpr uint32_t kMellanox = 0x15b3;
constexpr uint32_t kEthernetClass = 0x020000;
constexpr uint32_t kMultifunction = 0x80;
constexpr uint32_t kMsixAt = 0x40;
constexpr uint32_t kPendingBitsAt = 0x4000;

uint32_t MaskOf(uint32_t offset, uint32_t size) {
  return ((uint64_t{1} << 8 * size) - 1) << 8 * (offset % 4);
}

}  // namespace

ConfigSpace::ConfigSpace(uint16_t device_id, Signal signal) : signal_(std::move(signal)) {
  Put(PCI_VENDOR_ID, kMellanox | uint32_t{device_id} << 16);
  Put(PCI_COMMAND, PCI_STATUS_CAP_LIST << 16,
      PCI_COMMAND_MEMORY | PCI_COMMAND_MASTER | PCI_COMMAND_INTX_DISABLE);
  Put(PCI_CLASS_REVISION, kEthernetClass << 8);
  Put(PCI_CACHE_LINE_SIZE, kMultifunction << 16);
  Put(PCI_BASE_ADDRESS_0, 0, -kBarBytes);
  Put(PCI_SUBSYSTEM_VENDOR_ID, kMellanox | 0x16 << 16);
  Put(PCI_CAPABILITY_LIST, kMsixAt);
  Put(PCI_INTERRUPT_LINE, 0, 0xff);
  Put(kMsixAt, PCI_CAP_ID_MSIX | (kVectors - 1) << 16,
      uint32_t{PCI_MSIX_FLAGS_ENABLE | PCI_MSIX_FLAGS_MASKALL} << 16);
  Put(kMsixAt + PCI_MSIX_TABLE, kTableAt);
  Put(kMsixAt + PCI_MSIX_PBA, kPendingBitsAt);
  for (uint32_t vector = 0; vector < kVectors; ++vector) {
    table_[4 * vector + 3] = PCI_MSIX_ENTRY_CTRL_MASKBIT;
  }
}

void ConfigSpace::Put(uint32_t offset, uint32_t value, uint32_t writable) {
  words_[offset / 4] = value;
  writable_[offset / 4] = writable;
}

uint32_t ConfigSpace::Read(uint32_t offset, uint32_t size) const {
  if (offset >= sizeof words_) return 0;
  return (words_[offset / 4] & MaskOf(offset, size)) >> 8 * (offset % 4);
}

void ConfigSpace::Write(uint32_t offset, uint32_t size, uint32_t value) {
  if (offset >= sizeof words_) return;
  const uint32_t mask = MaskOf(offset, size) & writable_[offset / 4];
  words_[offset / 4] = (words_[offset / 4] & ~mask) | (value << 8 * (offset % 4) & mask);
  SignalPending();
}

void ConfigSpace::WriteVectorTable(uint32_t offset, uint32_t value) {
  table_[(offset - kTableAt) / 4] = value;
  SignalPending();
}

void ConfigSpace::Interrupt(uint32_t vector) {
  pending_.set(vector);
  SignalPending();
}

void ConfigSpace::SignalPending() {
  const uint32_t flags = words_[kMsixAt / 4] >> 16;
  if (!(flags & PCI_MSIX_FLAGS_ENABLE) || (flags & PCI_MSIX_FLAGS_MASKALL)) return;
  for (uint32_t vector = 0; vector < kVectors; ++vector) {
    const uint32_t* entry = &table_[4 * vector];
    if (!pending_[vector] || (entry[3] & PCI_MSIX_ENTRY_CTRL_MASKBIT)) continue;
    pending_.reset(vector);
    signal_(uint64_t{entry[1]} << 32 | entry[0], entry[2]);
  }
}

}  // namespace nicsim
