#include "daemon/drivers/software/packer.h"

namespace nicd::software {

bool Packer::Prepare(uint32_t length, bool lossless) {
  Publish();
  has_burst_ = true;
  if (length > block_end_ - offset_ || next_ == table_end_) {
    Pool& pool = queue_.pool();
    DropBlock();
    block_ = queue_.TakeBlock();
    offset_ = pool.OffsetOf(block_);
    block_end_ = offset_ + pool.block_bytes();
    first_ = next_ = limit_ = pool.OpenTable(block_).data();
    shm::ClaimFirst(first_, pool.block_bytes() / length);
    table_end_ = first_ + pool.descriptors_per_block();
  }
  const uint32_t most = std::min<ptrdiff_t>(Burst::kMaxDescriptors, table_end_ - next_);
  if (!lossless || queue_.CanPublish(block_, most)) {
    limit_ += most;
  } else if (queue_.CanPublish(block_, 1)) {
    ++limit_;
  }
  return next_ != limit_;
}

void Packer::Publish() {
  if (const auto count = static_cast<uint32_t>(next_ - first_); count > 0) {
    queue_.Publish({first_, count, count, std::exchange(bytes_, 0), block_});
  }
  first_ = limit_ = next_;
}

void Packer::Finish() {
  Publish();
  has_burst_ = false;
}

void Packer::DropBlock() {
  if (block_ != kNoBlock) queue_.pool().Drop(std::exchange(block_, kNoBlock));
}

}  // namespace nicd::software
