// The card as two PCI functions, whose ports are cabled to each other.
#pragma once

#include <memory>

#include "tools/nicsim/card/board.h"
#include "tools/nicsim/pci/function.h"

namespace nicsim {

class PciCard final : public Board {
 public:
  static constexpr int kFunctions = 2;

  // Throws Error for what only the modelled kernel can do.
  static void Check(const Options& options);

  // `signal` is called with the lock held.
  PciCard(const Options& options, const ConfigSpace::Signal& signal);

  void MapMemory(std::span<const GuestMemory::Range> ranges);
  uint32_t ReadConfig(int function, uint32_t offset, uint32_t size);
  void WriteConfig(int function, uint32_t offset, uint32_t size, uint32_t value);
  uint64_t ReadBar(int function, uint32_t offset, uint32_t size);
  void WriteBar(int function, uint32_t offset, uint32_t size, uint64_t value);

  // Carries on with what waits for a doorbell record, which no register announces. Returns whether
  // anything still does.
  bool Poll();

 private:
  static void Check(const Fault& fault);

  bool Alive(int port) const override { return !functions_[port]->failed(); }
  void OnFault(const Fault& fault) override;
  void AfterActivity() override {}
  std::vector<Rule> ListRules(int port) const override;

  GuestMemory memory_;
  std::vector<std::unique_ptr<PciFunction>> functions_;
};

}  // namespace nicsim
