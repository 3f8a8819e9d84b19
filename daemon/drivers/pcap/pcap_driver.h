// An interface that plays a capture file.
#pragma once

#include "daemon/drivers/driver.h"
#include "daemon/util/headroom.h"

namespace nicd::replay {

struct Options {
  std::string path;
  double speed = 0;  // 0: as fast as the readers go.
  bool loop = false;
  uint32_t wait_readers = 1;

  bool operator==(const Options&) const = default;
};

Demand DemandOf(const Options& options);

// What can be known of OpenDriver's outcome without taking anything from a FIFO.
absl::Status CheckFile(const Options& options);

absl::StatusOr<std::unique_ptr<Driver>> OpenDriver(const DriverContext& context,
                                                   const Options& options);

}  // namespace nicd::replay
