// Reads a pcap or pcapng file, compressed or not, as Ethernet frames. docs/drivers/pcap.md is the
// manual.
#pragma once

#include <string>

#include "capture/ethernet.h"

namespace nicd::capture {

class Reader {
 public:
  // Reads the file's header, from where `fd` stands. `fd` outlives the reader, and `name` is for
  // messages. A pipe that does not block needs `await`.
  static absl::StatusOr<Reader> Open(int fd, const std::string& name, Await await = nullptr);

  // Nothing at the end of the file. Cancelled if `await` gave up.
  absl::StatusOr<std::optional<Frame>> Next();

 private:
  Reader() = default;

  std::unique_ptr<Input> input_;
  std::unique_ptr<Format> format_;
};

}  // namespace nicd::capture
