// An interface that plays a capture file.
#pragma once

#include "daemon/drivers/driver.h"

namespace nicd::replay {

struct Options {
  std::string path;
  double speed = 0;  // 0: as fast as the readers go.
  bool loop = false;
  uint32_t wait_readers = 1;
};

absl::StatusOr<std::unique_ptr<Driver>> OpenDriver(const Host& host, const Options& options);

// A valid interface name: "/data/feed A.pcap" gives "feed-A".
std::string NameForFile(const std::string& path);

}  // namespace nicd::replay
