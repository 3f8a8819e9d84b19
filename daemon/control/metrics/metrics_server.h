// Serves /metrics over HTTP. Each scrape takes one snapshot on the control thread.
#pragma once

#include <memory>
#include <string>

#include "daemon/util/event_loop.h"

namespace nicd {

class Keeper;

class MetricsServer {
 public:
  // `address` comes from ParseListenAddress.
  static absl::StatusOr<std::unique_ptr<MetricsServer>> Start(const std::string& address,
                                                              EventLoop& loop, Keeper& keeper);
  // The loop must have stopped, so that no scrape waits for it.
  virtual ~MetricsServer() = default;
};

}  // namespace nicd
