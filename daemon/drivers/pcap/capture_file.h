// The file or FIFO that an interface plays.
#pragma once

#include <string>

#include "capture/reader.h"
#include "daemon/drivers/software/stage.h"
#include "shm/fd.h"

namespace nicd::replay {

class CaptureFile {
 public:
  // It neither blocks nor reads.
  static absl::StatusOr<CaptureFile> Open(const std::string& path);

  const std::string& path() const { return path_; }
  bool is_fifo() const { return is_fifo_; }

  // From the start. `on_empty` waits for a FIFO that has nothing yet.
  absl::StatusOr<capture::Reader> Read(capture::Await on_empty = nullptr) const;

  // Reads the start of a regular file, and refuses one with nothing there that can be played.
  absl::StatusOr<software::LongestFrame> Survey() const;

 private:
  CaptureFile() = default;

  std::string path_;
  shm::Fd fd_;
  bool is_fifo_ = false;
};

}  // namespace nicd::replay
