#include "daemon/control/metrics/metrics_server.h"

#include <prometheus/exposer.h>

#include "daemon/control/metrics/families.h"
#include "daemon/control/views.h"

namespace nicd {
namespace {

class Collector final : public prometheus::Collectable {
 public:
  explicit Collector(const Views& views) : views_(views) {}

  std::vector<prometheus::MetricFamily> Collect() const override {
    const auto stats = views_.Stats();
    const auto interfaces = views_.ListInterfaces();
    const auto flows = views_.ListFlows("", /*with_rules=*/false);
    if (!stats.ok() || !interfaces.ok() || !flows.ok()) return {};
    return ToMetrics(*stats, *interfaces, *flows);
  }

 private:
  const Views& views_;
};

class Server final : public MetricsServer {
 public:
  Server(const std::string& address, const Views& views)
      : collector_(std::make_shared<Collector>(views)),
        exposer_(std::vector<std::string>{"listening_ports", address, "num_threads", "2",
                                          "request_timeout_ms", "3000"}) {
    exposer_.RegisterCollectable(collector_);
  }

 private:
  const std::shared_ptr<Collector> collector_;
  prometheus::Exposer exposer_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<MetricsServer>> MetricsServer::Start(const std::string& address,
                                                                    const Views& views) {
  try {
    return std::make_unique<Server>(address, views);
  } catch (const std::exception&) {  // The library's message does not give the cause.
    return Refused("cannot listen on ", address,
                   "; --metrics-listen needs an address of this host and a free port");
  }
}

}  // namespace nicd
