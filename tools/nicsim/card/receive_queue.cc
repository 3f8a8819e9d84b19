#include "tools/nicsim/card/receive_queue.h"

#include <algorithm>
#include <bit>

namespace nicsim {
namespace {

constexpr size_t kStridingHeader = 16;
constexpr uint16_t kFlagVlanStripped = 1;
constexpr size_t kCacheLine = 64;

}  // namespace

ReceiveQueue::ReceiveQueue(Hardware& hardware, const WorkRing& ring, const Format& format)
    : hardware_(hardware), ring_(ring), format_(format) {
  hardware_.stats.padding_queues += format.end_padding;
  hardware_.stats.delay_drop_queues += format.delay_drop;
}

const char* ReceiveQueue::Flaw(const Profile& profile, const Format& format, uint32_t wqes) {
  if (wqes > 1u << Profile::kLogMaxWqes) return "more than 32768 WQEs";
  if (format.strides == 0) return nullptr;
  const uint32_t log_count = std::countr_zero(format.strides);
  if (format.log_stride_size < Profile::kLogMinStrideBytes ||
      format.log_stride_size > Profile::kLogMaxStrideBytes || log_count < profile.min_log_strides ||
      log_count > Profile::kLogMaxStrides) {
    return "the size or number of strides is out of range";
  }
  if (format.log_stride_size + log_count < Profile::kLogMinStridingWqeBytes) {
    return "a striding WQE must hold 16 KiB";
  }
  return wqes < 2 ? "a striding ring needs two WQEs" : nullptr;
}

void ReceiveQueue::SetState(QueueState state) {
  state_ = state;
  if (state == QueueState::kError) {
    hardware_.flushing.insert(this);
  } else {
    hardware_.flushing.erase(this);
  }
  if (state == QueueState::kReset) wqe_ = stride_ = 0;
  Flush();
}

bool ReceiveQueue::Strips(const Packet& packet) const {
  return format_.strip_vlan && packet.Has(Fields::kCustomerTag);
}

uint32_t ReceiveQueue::Length(const Packet& packet) const {
  return packet.frame.size() + 2 * format_.two_byte_shift + 4 * format_.keep_fcs -
         4 * Strips(packet);
}

uint32_t ReceiveQueue::StridesFor(uint32_t length) const {
  const uint32_t filled = ((length - 1) >> format_.log_stride_size) + 1;
  return std::min(filled + hardware_.options.extra_strides, format_.strides);
}

const uint8_t* ReceiveQueue::Wqe() const {
  return ring_.entries.At(size_t{wqe_ & (ring_.count - 1)} * format_.wqe_size);
}

bool ReceiveQueue::HasWqe() {
  const uint16_t doorbell = LoadRecord(*ring_.record);
  const uint16_t posted = doorbell - wqe_;
  if (posted <= ring_.count) return posted > 0;
  if (state_ == QueueState::kReady) {
    hardware_.violations.Add(
        "RQ %u: the doorbell record says %u, but the card is at WQE %u and the ring holds %u",
        ring_.number, doorbell, wqe_, ring_.count);
    state_ = QueueState::kError;
    hardware_.flushing.insert(this);
    if (ring_.cq->HasRoom()) WriteError(kOperationError, format_.strides - stride_);
  }
  return false;
}

bool ReceiveQueue::MakeRoom(const Packet& packet) {
  if (!running()) return true;
  const uint32_t left = format_.strides - stride_;
  if (stride_ > 0 && StridesFor(Length(packet)) > left && ring_.cq->HasRoom()) {
    Cqe cqe = Consume(Cqe::kReceived, 0, left);
    cqe.byte_count |= htobe32(Cqe::kFiller);
    ++hardware_.stats.fillers;
    hardware_.profile.Has(kCsumStridx) ? ring_.cq->Compress(cqe) : ring_.cq->Write(cqe);
  }
  return HasWqe() || !running();
}

void ReceiveQueue::Deliver(const Arrival& arrival) {
  const Packet& packet = arrival.packet;
  if (!MakeRoom(packet)) {
    ++hardware_.stats.out_of_buffer;
    if (drops_ != nullptr) ++*drops_;
    return;
  }
  if (running() && hardware_.faults.cq_overruns > 0) {
    --hardware_.faults.cq_overruns;
    ring_.cq->Overrun();
  }
  if (!running() || !ring_.cq->HasRoom()) {
    ++hardware_.stats.queue_down;
    return;
  }

  const uint32_t length = Length(packet);
  const uint32_t strides = StridesFor(length);
  Syndrome syndrome = TakeFault();
  if (syndrome == kNoError) syndrome = CheckCapacity();
  if (syndrome == kNoError) syndrome = Scatter(Rewrite(packet));
  if (syndrome != kNoError) {
    ++hardware_.stats.rx_errors;
    WriteError(syndrome, strides);
    if (syndrome != kLengthError) SetState(QueueState::kError);
    return;
  }

  Cqe cqe = Consume(Cqe::kReceived, length, strides);
  cqe.hash = htobe32(arrival.hash.value);
  cqe.hash_type = arrival.hash.type;
  cqe.checksum = htobe16(arrival.verdict.raw_checksum);
  cqe.flags = htobe16(arrival.verdict.flags | (Strips(packet) ? kFlagVlanStripped : 0));
  cqe.vlan = Strips(packet) ? packet.fields.vlan : 0;
  cqe.timestamp = htobe64(arrival.tick);
  if (format_.cqe_v1) cqe.tag_or_queue = htobe32(arrival.tag);
  ++hardware_.stats.delivered;
  // Cards without stride indices in mini entries compress only packets of one stride.
  const bool compressible = strides <= 1 || hardware_.profile.Has(kCsumStridx);
  compressible ? ring_.cq->Compress(cqe) : ring_.cq->Write(cqe);
}

void ReceiveQueue::Flush() {
  while (state_ == QueueState::kError && HasWqe() && ring_.cq->HasRoom()) {
    WriteError(kFlushed, format_.strides - stride_);
  }
}

Syndrome ReceiveQueue::TakeFault() {
  PendingFaults& faults = hardware_.faults;
  if (faults.rx_errors > 0) {
    --faults.rx_errors;
    return kLengthError;
  }
  if (faults.rx_fatals > 0) {
    --faults.rx_fatals;
    return kProtectionError;
  }
  return kNoError;
}

Syndrome ReceiveQueue::CheckCapacity() const {
  if (!striding() || stride_ > 0) return kNoError;
  const uint64_t needed = uint64_t{format_.strides} << format_.log_stride_size;
  uint64_t capacity = 0;
  for (size_t at = kStridingHeader; at < format_.wqe_size && capacity < needed;
       at += DataSegment::kSize) {
    const DataSegment segment(Wqe() + at);
    if (segment.key == DataSegment::kEndOfList) break;
    capacity += segment.length;
  }
  if (capacity >= needed) return kNoError;
  hardware_.violations.Add("RQ %u: WQE %u has %lu bytes of buffers for %lu bytes of strides",
                           ring_.number, wqe_, capacity, needed);
  return kOperationError;
}

FrameView ReceiveQueue::Rewrite(const Packet& packet) {
  const FrameView frame = packet.frame;
  if (!format_.two_byte_shift && !format_.keep_fcs && !Strips(packet)) return frame;
  rewritten_.assign(format_.two_byte_shift ? 2 : 0, 0);
  rewritten_.insert(rewritten_.end(), frame.begin(), frame.begin() + 12);
  rewritten_.insert(rewritten_.end(), frame.begin() + (Strips(packet) ? 16 : 12), frame.end());
  if (format_.keep_fcs) {
    const uint32_t fcs = FrameCheckSequence(frame);
    for (int shift = 0; shift < 32; shift += 8) rewritten_.push_back(fcs >> shift);
  }
  return rewritten_;
}

// Strides are consecutive pieces of the WQE's buffers laid end to end.
Syndrome ReceiveQueue::Scatter(FrameView bytes) const {
  size_t skip = size_t{stride_} << format_.log_stride_size;
  for (size_t at = striding() ? kStridingHeader : 0; at < format_.wqe_size && !bytes.empty();
       at += DataSegment::kSize) {
    const DataSegment segment(Wqe() + at);
    if (segment.key == DataSegment::kEndOfList) break;
    if (skip >= segment.length) {
      skip -= segment.length;
      continue;
    }
    const std::optional<Extent> memory =
        ring_.keys->Resolve(segment, ring_.domain, MemoryKeys::Access::kWrite, ring_.number);
    if (!memory) return kProtectionError;
    const size_t size = std::min(bytes.size(), segment.length - skip);
    memory->Write(skip, bytes.first(size));
    if (const size_t end = skip + size; format_.end_padding) {
      const size_t padding = std::min(-(segment.address + end) % kCacheLine, segment.length - end);
      memory->Write(end, Frame(padding, 0xee));
    }
    bytes = bytes.subspan(size);
    skip = 0;
  }
  return bytes.empty() ? kNoError : kLengthError;
}

// Uses up strides, or a whole WQE if the queue has none, and starts the CQE that says so.
Cqe ReceiveQueue::Consume(Cqe::Opcode opcode, uint32_t length, uint32_t strides) {
  Cqe cqe{};
  cqe.op_own = opcode << 4;
  cqe.user_index = htobe32(ring_.user_index);
  cqe.byte_count = htobe32(length | (strides & 0x3fff) << 16);
  cqe.wqe_id = htobe16(striding() ? wqe_ : 0);
  cqe.wqe_counter = htobe16(striding() ? stride_ : wqe_);
  if (!format_.cqe_v1) cqe.tag_or_queue = htobe32(ring_.number);
  stride_ += strides;
  if (stride_ == format_.strides) {
    stride_ = 0;
    ++wqe_;
  }
  return cqe;
}

void ReceiveQueue::WriteError(Syndrome syndrome, uint32_t strides) {
  Cqe cqe = Consume(Cqe::kReceiveError, 0, strides);
  cqe.timestamp = htobe64(syndrome);
  cqe.tag_or_queue = htobe32(ring_.number);
  ring_.cq->Write(cqe);
}

}  // namespace nicsim
