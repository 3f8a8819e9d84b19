#include "tools/nicsim/pci/pci_card.h"

namespace nicsim {

void PciCard::Check(const Options& options) {
  if (options.without & kRss) throw Error("Linux's drivers refuse a card without rss");
  if (options.newest_group_wins) {
    throw Error("mlx5e needs a table searched in order, so --newest-group-wins does not apply");
  }
  for (const Fault& fault : options.faults) Check(fault);
}

void PciCard::Check(const Fault& fault) {
  switch (fault.kind) {
    case Fault::kNoNetRaw:
    case Fault::kMemlock:
    case Fault::kNoDevice:
    case Fault::kDmabufMove:
    case Fault::kLateAttach:
    case Fault::kRename:
    case Fault::kBond:
    case Fault::kUnbond:
      throw Error(std::string(Name(fault.kind)) +
                  " lies in the kernel, which is real in a guest; bring it about there");
    case Fault::kFailCreate:
      if (fault.object != Object::kContext && fault.object != Object::kChannel) return;
      throw Error("the card knows nothing of a " + std::string(Name(fault.object)));
    default:
      return;
  }
}

PciCard::PciCard(const Options& options, const ConfigSpace::Signal& signal) : Board(options) {
  Check(options);
  ValidatePort(options, kFunctions - 1);
  for (int i = 0; i < kFunctions; ++i) {
    functions_.push_back(
        std::make_unique<PciFunction>(i, *ports_[i], *ports_[1 - i], memory_, signal));
  }
  for (const Fault& fault : options.faults) Inject(fault);
}

void PciCard::MapMemory(std::span<const GuestMemory::Range> ranges) {
  const Lock lock(*this);
  memory_.Remap(ranges);
}

uint32_t PciCard::ReadConfig(int function, uint32_t offset, uint32_t size) {
  const Lock lock(*this);
  return functions_[function]->config().Read(offset, size);
}

void PciCard::WriteConfig(int function, uint32_t offset, uint32_t size, uint32_t value) {
  const Lock lock(*this);
  functions_[function]->config().Write(offset, size, value);
}

uint64_t PciCard::ReadBar(int function, uint32_t offset, uint32_t size) {
  const Lock lock(*this);
  return functions_[function]->ReadBar(offset, size);
}

void PciCard::WriteBar(int function, uint32_t offset, uint32_t size, uint64_t value) {
  const Lock lock(*this);
  functions_[function]->WriteBar(offset, size, value);
  if (NeedsStepping()) Step();
}

bool PciCard::Poll() {
  const Lock lock(*this);
  if (NeedsStepping()) Step();
  return NeedsStepping();
}

void PciCard::OnFault(const Fault& fault) {
  Check(fault);
  PciFunction& function = *functions_[fault.port];
  switch (fault.kind) {
    case Fault::kLinkDown:
    case Fault::kLinkUp:
      return function.firmware().AnnounceLink();
    case Fault::kDeviceFatal:
      return function.Fail();
    case Fault::kDeviceReturn:
      return function.Recover();
    case Fault::kOutOfBuffer:
      ports_[fault.port]->hardware().stats.out_of_buffer += fault.value;
      return function.firmware().CountOutOfBuffer(fault.value);
    default:
      return;
  }
}

std::vector<Rule> PciCard::ListRules(int port) const {
  return functions_[port]->firmware().Rules();
}

}  // namespace nicsim
