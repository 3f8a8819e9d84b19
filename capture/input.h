// The bytes of a file or a pipe, decompressed by libarchive.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>

#include "base/status.h"

struct archive;

namespace nicd::capture {

// Called before each read, with the descriptor. It may wait, and returns false to give up.
using Await = std::function<bool(int fd)>;

class Input {
 public:
  // Reads on from where `fd` stands. It waits for no more than a capture's header has.
  static absl::StatusOr<std::unique_ptr<Input>> Open(int fd, Await await);

  // What has come and is not yet consumed, after waiting if there is none. Empty at the end, or
  // after a failure.
  std::span<const uint8_t> Peek();
  void Consume(size_t bytes) { rest_ = rest_.subspan(bytes); }

  // Returns how many bytes it filled, which is fewer only where Peek would be empty.
  size_t Read(std::span<uint8_t> to);

  const absl::Status& failure() const { return failure_; }

 private:
  Input(int fd, Await await);
  static ssize_t Fill(archive* decoder, void* input, const void** bytes);
  absl::Status LastError() const;

  const int fd_;
  const Await await_;
  std::array<uint8_t, 64 << 10> buffer_;
  const std::unique_ptr<archive, int (*)(archive*)> decoder_;
  std::span<const uint8_t> rest_;
  bool ended_ = false;
  absl::Status failure_;
};

}  // namespace nicd::capture
