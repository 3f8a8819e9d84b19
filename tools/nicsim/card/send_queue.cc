#include "tools/nicsim/card/send_queue.h"

#include <algorithm>
#include <utility>

#include "tools/nicsim/card/packet.h"

namespace nicsim {
namespace {

constexpr size_t kBlockSize = 64;
enum Opcode : uint8_t { kNop = 0x00, kSend = 0x0a, kSegmented = 0x0e, kEnhancedMultiPacket = 0x29 };

// Offsets in a WQE.
constexpr size_t kIndexAt = 1;
constexpr size_t kOpcodeAt = 3;
constexpr size_t kQueueAt = 4;
constexpr size_t kSizeAt = 7;
constexpr size_t kCompletionAt = 11;
constexpr size_t kChecksumsAt = 20;
constexpr size_t kMssAt = 22;
constexpr size_t kInlineSizeAt = 28;
constexpr size_t kInlineAt = 30;
constexpr size_t kHeadersSize = 32;

constexpr uint8_t kAlwaysComplete = 0x08;
constexpr uint8_t kL3Checksum = 0x40;
constexpr uint8_t kL4Checksum = 0x80;
constexpr uint16_t kInsertVlan = 0x8000;
constexpr uint32_t kInlineData = 1u << 31;
constexpr size_t kMaxUnsegmented = 1 << 18;

size_t Pad16(size_t size) { return (size + 15) & ~size_t{15}; }

}  // namespace

SendQueue::SendQueue(Hardware& hardware, const WorkRing& ring, DoorbellRegister* doorbell,
                     Transport* transport)
    : hardware_(hardware), ring_(ring), transport_(transport) {
  if (doorbell != nullptr) audit_.emplace(hardware, *doorbell, ring.number);
  hardware_.send_queues.push_back(this);
}

SendQueue::~SendQueue() { std::erase(hardware_.send_queues, this); }

void SendQueue::SetState(QueueState state) {
  if (audit_ && state == QueueState::kReset) audit_->Conclude();
  if (audit_ && state_ == QueueState::kReset && state == QueueState::kReady &&
      static_cast<uint16_t>(LoadRecord(*ring_.record)) != 0) {
    hardware_.violations.Add("SQ %u: the doorbell was rung before the QP was in RTS", ring_.number);
  }
  state_ = state;
  if (state == QueueState::kReset) block_ = rung_ = 0;
}

void SendQueue::Run(uint64_t tick, std::vector<Frame>& sent) {
  if (stopped()) return;
  if (audit_) {
    Ring();
    audit_->Watch();
  }
  while (block_ != rung_) {
    const FrameView wqe = Fetch(rung_ - block_);
    if (wqe.empty()) {
      if (state_ == QueueState::kError) return;
      Complete(kNop, Reject(kOperationError, "its size is 0, or at odds with the doorbell record"),
               tick);
      block_ = rung_;
      return;
    }
    if (transport_ != nullptr && state_ == QueueState::kReady && transport_->MustWait(wqe)) return;
    if (audit_) audit_->Executed(LoadRaw<uint64_t>(wqe.data()));
    const Syndrome syndrome = state_ == QueueState::kError ? kFlushed : Execute(wqe, sent);
    if (syndrome != kNoError || (wqe[kCompletionAt] & kAlwaysComplete)) {
      Complete(wqe[kOpcodeAt], syndrome, tick);
    }
    block_ += (wqe.size() + kBlockSize - 1) / kBlockSize;
  }
}

FrameView SendQueue::Fetch(uint16_t posted) {
  const auto block = [&](size_t i) {
    return ring_.entries.At(((block_ + i) & (ring_.count - 1)) * kBlockSize);
  };
  const size_t size = (block(0)[kSizeAt] & 0x3f) * size_t{16};
  if (posted > ring_.count || size > posted * kBlockSize) return {};
  for (size_t i = 0; i * kBlockSize < size; ++i) {
    std::memcpy(wqe_ + i * kBlockSize, block(i), kBlockSize);
  }
  return {wqe_, size};
}

Syndrome SendQueue::Execute(FrameView wqe, std::vector<Frame>& sent) {
  if (hardware_.faults.tx_fatals > 0) {
    --hardware_.faults.tx_fatals;
    return kProtectionError;
  }
  if (Load16(&wqe[kIndexAt]) != block_) return Reject(kOperationError, "it carries another index");
  if (Load32(&wqe[kQueueAt]) >> 8 != ring_.number) {
    return Reject(kOperationError, "it carries another queue's number");
  }
  const uint8_t opcode = wqe[kOpcodeAt];
  if (opcode == kNop) return kNoError;
  if (transport_ != nullptr) return transport_->Execute(wqe);
  if (wqe.size() < kHeadersSize) return Reject(kOperationError, "it has no Ethernet segment");
  if (opcode == kSend || opcode == kSegmented) return Send(wqe, sent);
  if (opcode == kEnhancedMultiPacket && hardware_.profile.Has(kEnhancedMpw)) {
    return SendMany(wqe, sent);
  }
  return Reject(kOperationError, "this card lacks its opcode");
}

Syndrome SendQueue::Send(FrameView wqe, std::vector<Frame>& sent) {
  const uint16_t inline_field = Load16(&wqe[kInlineSizeAt]);
  const bool insert_vlan = inline_field & kInsertVlan;
  const size_t inlined = insert_vlan ? 0 : inline_field & 0x3ff;
  if (kInlineAt + inlined > wqe.size()) {
    return Reject(kOperationError, "its inline header runs past its end");
  }
  Frame frame(wqe.begin() + kInlineAt, wqe.begin() + kInlineAt + inlined);
  for (FrameView segments = wqe.subspan(Pad16(kInlineAt + inlined)); !segments.empty();) {
    if (const Syndrome syndrome = Gather(segments, frame)) return syndrome;
  }
  if (inlined < std::min<size_t>(hardware_.profile.min_inline, frame.size())) {
    return Reject(kOperationError, "this card needs 18 bytes of inline header");
  }
  if (insert_vlan && frame.size() >= kMinFrame) {
    frame.insert(frame.begin() + 12, {0x81, 0x00, wqe[kInlineAt], wqe[kInlineAt + 1]});
  }
  if (wqe[kOpcodeAt] == kSend) return Emit(wqe, std::move(frame), sent);

  std::vector<Frame> segments = Segment(frame, inlined, Load16(&wqe[kMssAt]));
  if (segments.empty()) return Reject(kOperationError, "segmenting needs inline TCP headers");
  for (Frame& segment : segments) {
    if (const Syndrome syndrome = Emit(wqe, std::move(segment), sent)) return syndrome;
  }
  return kNoError;
}

Syndrome SendQueue::SendMany(FrameView wqe, std::vector<Frame>& sent) {
  if (Load16(&wqe[kInlineSizeAt]) != 0) {
    return Reject(kOperationError, "a multi-packet WQE takes no inline header or VLAN tag");
  }
  for (FrameView segments = wqe.subspan(kHeadersSize); !segments.empty();) {
    Frame frame;
    if (const Syndrome syndrome = Gather(segments, frame)) return syndrome;
    if (const Syndrome syndrome = Emit(wqe, std::move(frame), sent)) return syndrome;
  }
  return kNoError;
}

// Moves the first segment's bytes to the end of `frame`.
Syndrome SendQueue::Gather(FrameView& segments, Frame& frame) {
  if (const uint32_t header = Load32(segments.data()); header & kInlineData) {
    const size_t end = 4 + size_t{header & ~kInlineData};
    if (end > segments.size()) return Reject(kOperationError, "its inline data runs past its end");
    frame.insert(frame.end(), segments.begin() + 4, segments.begin() + end);
    segments = segments.subspan(Pad16(end));
    return kNoError;
  }
  const DataSegment segment(segments.data());
  const std::optional<Extent> memory =
      ring_.keys->Resolve(segment, ring_.domain, MemoryKeys::Access::kRead, ring_.number);
  if (!memory) return kProtectionError;
  if (segment.length > kMaxUnsegmented) return Reject(kLengthError, "its frame is too long");
  memory->AppendTo(frame);
  segments = segments.subspan(DataSegment::kSize);
  return kNoError;
}

Syndrome SendQueue::Emit(FrameView wqe, Frame frame, std::vector<Frame>& sent) {
  if (frame.size() < kMinFrame) return Reject(kLengthError, "its frame is too short");
  if (frame.size() > kMaxFrame) return Reject(kLengthError, "its frame is too long");
  if (const uint8_t checksums = wqe[kChecksumsAt]) {
    FillChecksums(frame, checksums & kL3Checksum, checksums & kL4Checksum);
  }
  sent.push_back(std::move(frame));
  return kNoError;
}

Syndrome SendQueue::Reject(Syndrome syndrome, const char* why) {
  hardware_.violations.Add("SQ %u: the WQE at block %u is refused: %s", ring_.number, block_, why);
  return syndrome;
}

void SendQueue::Complete(uint8_t opcode, Syndrome syndrome, uint64_t tick) {
  if (syndrome != kNoError) state_ = QueueState::kError;
  if (!ring_.cq->HasRoom()) return;
  Cqe cqe{};
  cqe.op_own = (syndrome == kNoError ? Cqe::kSent : Cqe::kSendError) << 4;
  cqe.user_index = htobe32(ring_.user_index);
  cqe.timestamp = htobe64(syndrome == kNoError ? tick : uint64_t{syndrome});
  cqe.tag_or_queue = htobe32(uint32_t{opcode} << 24 | ring_.number);
  cqe.wqe_counter = htobe16(block_);
  ring_.cq->Write(cqe);
}

}  // namespace nicsim
