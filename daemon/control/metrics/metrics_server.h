// Serves /metrics over HTTP.
#pragma once

#include <memory>
#include <string>

#include "base/status.h"

namespace nicd {

class Views;

class MetricsServer {
 public:
  // `address` comes from ParseListenAddress.
  static absl::StatusOr<std::unique_ptr<MetricsServer>> Start(const std::string& address,
                                                              const Views& views);
  // The control loop must have stopped, so that no scrape waits for it.
  virtual ~MetricsServer() = default;
};

}  // namespace nicd
