#include "daemon/drivers/software/packer.h"

namespace nicd::software {

bool Packer::Prepare(uint32_t length, bool lossless, Descriptors* storage) {
  Publish();
  if (storage != nullptr) burst_ = storage;
  next_ = limit_ = burst_->data();
  if (length > block_end_ - offset_) {
    DropBlock();
    block_ = queue_.pool().Take();
    offset_ = queue_.pool().OffsetOf(block_);
    block_end_ = offset_ + queue_.pool().block_bytes();
  }
  if (!lossless || queue_.CanPublish(block_, burst_->size())) {
    limit_ += burst_->size();
  } else if (queue_.CanPublish(block_, 1)) {
    ++limit_;
  }
  return next_ != limit_;
}

void Packer::Publish() {
  if (burst_ == nullptr) return;
  if (const auto count = static_cast<uint32_t>(next_ - burst_->data()); count > 0) {
    queue_.Publish({burst_->data(), count, count, std::exchange(bytes_, 0), block_});
  }
  next_ = limit_ = burst_->data();
}

void Packer::Finish() {
  Publish();
  burst_ = nullptr;
}

void Packer::DropBlock() {
  if (block_ != kNoBlock) queue_.pool().Drop(std::exchange(block_, kNoBlock));
}

}  // namespace nicd::software
