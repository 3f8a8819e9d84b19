#include "tools/nicsim/card/completion_queue.h"

#include <rdma/mlx5-abi.h>

#include <utility>

#include "tools/nicsim/card/bytes.h"

namespace nicsim {
namespace {

constexpr uint8_t kCompressedFormat = 3 << 2;
constexpr uint32_t kSolicitedOnly = 1 << 24;

// A card learns of arming from a register. Within a process the model cannot watch that, so it
// marks the record's second word with a value that no request has; drivers only write that word.
constexpr uint32_t kNotArmed = 0xffffffff;

}  // namespace

CompletionQueue::CompletionQueue(Hardware& hardware, Config config)
    : hardware_(hardware),
      config_(std::move(config)),
      request_(config_.sees_register ? register_ : config_.record[1]) {
  request_ = kNotArmed;
}

CompletionQueue::~CompletionQueue() {
  if (unfinished_) std::erase(hardware_.unfinished, this);
  if (watched_) std::erase(hardware_.unread, this);
}

uint8_t* CompletionQueue::Slot(uint32_t index) const {
  const size_t position = index & (config_.entries - 1);
  return config_.ring.At((position + 1) * config_.entry_size - sizeof(Cqe));
}

uint32_t CompletionQueue::Ahead(uint32_t consumer_index) const {
  const uint32_t mask = hardware_.options.consumer_index_16_bits ? 0xffff : 0xffffff;
  return (produced_ + held_ - consumer_index) & mask;
}

bool CompletionQueue::HasRoom() {
  if (failed_) return false;
  const uint32_t consumed = LoadRecord(config_.record[0]);
  if (config_.ignore_overrun || Ahead(consumed) < config_.entries) return true;
  hardware_.violations.Add(
      "CQ %u overran: it has %u entries, the card is at %u and the consumer index is %u",
      config_.number, config_.entries, (produced_ + held_) & 0xffffff, consumed);
  Overrun();
  return false;
}

void CompletionQueue::Overrun() {
  CloseBlock();
  failed_ = true;
  config_.on_overrun();
}

void CompletionQueue::Write(const Cqe& cqe) {
  Touch();
  CloseBlock();
  Publish(cqe, 1);
  if (cqe.op_own >> 4 >= Cqe::kSendError) after_last_error_ = produced_;
}

void CompletionQueue::Compress(const Cqe& cqe) {
  if (config_.mini_format == 0) return Write(cqe);
  Touch();
  if (held_ > 0 && !FitsBlock(cqe)) CloseBlock();
  if (held_ == 0) title_ = cqe;

  uint32_t detail = cqe.hash;
  if (config_.mini_format != MLX5_IB_CQE_RES_FORMAT_HASH) {
    const bool indexed = config_.mini_format == MLX5_IB_CQE_RES_FORMAT_CSUM_STRIDX;
    detail =
        htobe32(uint32_t{be16toh(cqe.checksum)} << 16 | (indexed ? be16toh(cqe.wqe_counter) : 0));
  }
  minis_[held_++] = {detail, cqe.byte_count};

  const bool at_ring_end = ((produced_ + held_) & (config_.entries - 1)) == 0;
  if (held_ == hardware_.options.max_block ||
      (at_ring_end && !hardware_.options.blocks_cross_ring_end)) {
    CloseBlock();
  }
}

// A block's packets inherit from its title all that a mini entry has no room for.
bool CompletionQueue::FitsBlock(const Cqe& cqe) const {
  if (cqe.user_index != title_.user_index || cqe.wqe_id != title_.wqe_id) return false;
  if (be32toh(cqe.byte_count) & Cqe::kFiller) return true;
  return cqe.flags == title_.flags && cqe.vlan == title_.vlan &&
         cqe.tag_or_queue == title_.tag_or_queue && cqe.hash_type == title_.hash_type;
}

void CompletionQueue::CloseBlock() {
  const uint32_t count = std::exchange(held_, 0);
  if (count == 0) return;
  if (count > 1) {
    // An array is written whole, so a driver that reads past the count finds old entries.
    for (uint32_t first = 0; first < count; first += 8) {
      std::memcpy(Slot(produced_ + (first == 0 ? 1 : first)), &minis_[first], sizeof(Cqe));
    }
    title_.byte_count = htobe32(count);
    title_.op_own |= kCompressedFormat;
    ++hardware_.stats.blocks;
    hardware_.stats.compressed += count;
  }
  Publish(title_, count);
}

void CompletionQueue::Publish(const Cqe& cqe, uint32_t slots) {
  uint8_t* slot = Slot(produced_);
  std::memcpy(slot, &cqe, offsetof(Cqe, op_own));
  const uint8_t owner = (produced_ & config_.entries) != 0;
  std::atomic_ref(slot[offsetof(Cqe, op_own)]).store(cqe.op_own | owner, std::memory_order_release);
  produced_ += slots;
}

void CompletionQueue::Touch() {
  if (!std::exchange(unfinished_, true)) hardware_.unfinished.push_back(this);
}

void CompletionQueue::Finish() {
  unfinished_ = false;
  CloseBlock();
  if (!config_.on_completion) return;
  std::atomic_thread_fence(std::memory_order_seq_cst);
  NotifyIfArmed();
  if (!config_.sees_register && !std::exchange(watched_, true)) hardware_.unread.push_back(this);
}

void CompletionQueue::Arm(uint32_t request) {
  request_ = htobe32(request);
  NotifyIfArmed();
}

bool CompletionQueue::Watch() {
  watched_ = !failed_ && Ahead(LoadRecord(config_.record[0])) != 0;
  NotifyIfArmed();
  return watched_;
}

void CompletionQueue::NotifyIfArmed() {
  std::atomic_ref word(request_);
  uint32_t raw = word.load(std::memory_order_acquire);
  if (raw == kNotArmed) return;
  const uint32_t request = be32toh(raw);
  const uint32_t pending = Ahead(request);
  // A request that repeats the last event's sequence number has been answered already.
  const bool answered = events_ > 0 && (request >> 28 & 3) == ((events_ - 1) & 3);
  const bool has_error = produced_ - after_last_error_ < pending;
  if (answered || pending == 0 || ((request & kSolicitedOnly) && !has_error)) return;
  word.compare_exchange_strong(raw, kNotArmed);
  ++events_;
  ++hardware_.stats.cq_events;
  config_.on_completion();
}

}  // namespace nicsim
