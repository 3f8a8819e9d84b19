#include "tools/nicsim/pci/function.h"

#include <chrono>

namespace nicsim {
namespace {

// Offsets in Linux's struct mlx5_init_seg.
constexpr uint32_t kFirmwareVersion = 0x0;
constexpr uint32_t kInterfaceRevision = 0x4;
constexpr uint32_t kQueueHigh = 0x10;
constexpr uint32_t kQueueLow = 0x14;
constexpr uint32_t kCommandDoorbell = 0x18;
constexpr uint32_t kInitializing = 0x1fc;
constexpr uint32_t kClockHigh = 0x1000;
constexpr uint32_t kClockLow = 0x1004;
constexpr uint32_t kHealthCounter = 0x1010;

// The low bits of kQueueLow.
constexpr uint32_t kLogSlots = 5;
constexpr uint32_t kLogSlotBytes = 6;
constexpr uint32_t kInterfaceDisabled = 1 << 8;

// Offsets in struct mlx5_cmd_layout and struct mlx5_cmd_prot_block.
constexpr size_t kInputSize = 4;
constexpr size_t kInputMailbox = 8;
constexpr size_t kInputHead = 16;
constexpr size_t kOutputHead = 32;
constexpr size_t kOutputMailbox = 48;
constexpr size_t kOutputSize = 56;
constexpr size_t kStatusAndOwner = 63;
constexpr size_t kHeadBytes = 16;
constexpr size_t kMailboxData = 512;
constexpr size_t kMailboxNext = 560;
constexpr size_t kMailboxBytes = 576;
constexpr uint8_t kBadPointer = 5 << 1;  // MLX5_CMD_DELIVERY_STAT_IN_PTR_ALIGN_ERR.
constexpr uint32_t kMaxMessage = 64 << 20;

}  // namespace

PciFunction::PciFunction(int index, Port& port, Port& other_port, const GuestMemory& memory,
                         ConfigSpace::Signal signal)
    : config_(port.hardware().profile.pci_device, std::move(signal)),
      setup_{index, port, other_port, memory, config_},
      firmware_(setup_) {}

void PciFunction::Fail() {
  firmware_.emplace(setup_);
  failed_ = starting_ = true;
}

uint64_t PciFunction::ReadBar(uint32_t offset, uint32_t size) {
  if (size == 8) return ReadBar(offset, 4) | ReadBar(offset + 4, 4) << 32;
  if (ConfigSpace::InVectorTable(offset)) return config_.ReadVectorTable(offset);
  return htobe32(ReadInitSegment(offset & ~3u)) >> 8 * (offset % 4);
}

void PciFunction::WriteBar(uint32_t offset, uint32_t size, uint64_t value) {
  if (offset >= Firmware::kFirstUar * Firmware::kUarBytes) {
    if (!failed_) firmware_->WriteUar(offset, be32toh(value), be32toh(value >> 32));
  } else if (size == 8) {
    WriteBar(offset, 4, value);
    WriteBar(offset + 4, 4, value >> 32);
  } else if (ConfigSpace::InVectorTable(offset)) {
    config_.WriteVectorTable(offset, value);
  } else {
    WriteInitSegment(offset, be32toh(value));
  }
}

uint32_t PciFunction::ReadInitSegment(uint32_t offset) {
  switch (offset) {
    case kFirmwareVersion:
      return 99 << 16 | setup_.port.hardware().profile.firmware_major;
    case kInterfaceRevision:
      return 5 << 16;
    case kQueueHigh:
      return command_queue_ >> 32;
    case kQueueLow:
      return command_queue_ | (failed_ ? kInterfaceDisabled : 0) | kLogSlots << 4 | kLogSlotBytes;
    case kInitializing:
      return uint32_t{starting_} << 31;
    case kClockHigh:
      return setup_.port.clock().Read() >> 32;
    case kClockLow:
      return setup_.port.clock().Read();
    case kHealthCounter:  // The driver expects it to move.
      return std::chrono::steady_clock::now().time_since_epoch() / std::chrono::milliseconds(1) &
             0xffffff;
    default:
      return 0;
  }
}

void PciFunction::WriteInitSegment(uint32_t offset, uint32_t value) {
  if (offset == kQueueHigh) {  // A driver is starting.
    firmware_.emplace(setup_);
    failed_ = false;
    command_queue_ = uint64_t{value} << 32;
  } else if (offset == kQueueLow) {
    command_queue_ = (command_queue_ >> 32 << 32) | (value & ~0xfffu);
  } else if (offset == kCommandDoorbell && !failed_) {
    for (uint32_t slot = 0; slot < 1u << kLogSlots; ++slot) {
      if (value >> slot & 1) RunCommand(slot);
    }
  }
}

std::optional<Pieces> PciFunction::Mailboxes(uint64_t address, uint32_t size) const {
  if (size > kMaxMessage) return std::nullopt;
  Pieces blocks;
  for (size_t at = kHeadBytes; at < size; at += kMailboxData) {
    uint8_t* mailbox = setup_.memory.Find(address, kMailboxBytes);
    if (mailbox == nullptr) return std::nullopt;
    blocks.emplace_back(mailbox, std::min(kMailboxData, size - at));
    address = Load64(mailbox + kMailboxNext);
  }
  return blocks;
}

void PciFunction::RunCommand(uint32_t slot) {
  ViolationLog& violations = setup_.port.hardware().violations;
  uint8_t* entry = setup_.memory.Find(command_queue_ + (slot << kLogSlotBytes), 1 << kLogSlotBytes);
  if (entry == nullptr || !(entry[kStatusAndOwner] & 1)) {
    return violations.Add("command slot %u was rung, but does not belong to the card", slot);
  }
  // The commands that make and destroy the queue for these events are polled, and get none.
  const bool wanted_event = firmware_->HasQueueFor(Event::kCommand);
  const auto input = Mailboxes(Load64(entry + kInputMailbox), Load32(entry + kInputSize));
  const auto output = Mailboxes(Load64(entry + kOutputMailbox), Load32(entry + kOutputSize));
  if (input && output) {
    Frame request(entry + kInputHead, entry + kInputHead + kHeadBytes);
    for (const FrameView block : *input) request.insert(request.end(), block.begin(), block.end());
    const Frame reply = firmware_->Execute(request, Load32(entry + kOutputSize));
    std::memcpy(entry + kOutputHead, reply.data(), kHeadBytes);
    size_t at = kHeadBytes;
    for (const std::span<uint8_t> block : *output) {
      std::memcpy(block.data(), &reply[std::exchange(at, at + block.size())], block.size());
    }
  } else {
    violations.Add("the command in slot %u has a mailbox outside memory", slot);
  }
  std::atomic_ref(entry[kStatusAndOwner])
      .store(input && output ? 0 : kBadPointer, std::memory_order_release);
  if (wanted_event) firmware_->Raise({.type = Event::kCommand, .words = {1u << slot}});
}

}  // namespace nicsim
