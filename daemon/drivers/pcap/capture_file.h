// Reads a capture's records through libpcap, as Ethernet frames.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "daemon/util/status.h"
#include "shm/fd.h"

struct pcap;

namespace nicd::replay {

// The frame is `header`, then `body`. Both are valid until the next read.
struct Record {
  std::span<const uint8_t> header;
  std::span<const uint8_t> body;
  uint64_t nanoseconds = 0;
  bool truncated = false;
};

class CaptureFile {
 public:
  static constexpr uint32_t kMaxFrameBytes = 262144 + 14;

  // Takes a regular file or a FIFO. It neither blocks nor reads.
  static absl::StatusOr<std::unique_ptr<CaptureFile>> Open(const std::string& path);

  const std::string& path() const { return path_; }
  bool is_fifo() const { return is_fifo_; }

  // `await` is called with an empty FIFO's descriptor, and returns false to give up.
  void OnEmpty(std::function<bool(int)> await) { await_ = std::move(await); }

  // Reads the file's header. For a regular file, calling it again rewinds.
  absl::Status Begin();

  // Nothing at the end of the file.
  absl::StatusOr<std::optional<Record>> Next();

 private:
  struct Close {
    void operator()(::pcap* handle) const;
  };

  CaptureFile() = default;
  ssize_t Read(char* to, size_t bytes);
  void GiveEthernetHeader(Record& record);

  std::string path_;
  shm::Fd fd_;
  bool is_fifo_ = false;
  std::function<bool(int)> await_;
  std::array<char, 64 << 10> buffer_;
  std::unique_ptr<::pcap, Close> handle_;
  int link_type_ = 0;
  std::array<uint8_t, 14> header_ = {};
};

}  // namespace nicd::replay
