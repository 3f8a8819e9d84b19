#include "daemon/control/metrics/metrics_server.h"

#include <prometheus/exposer.h>

#include "daemon/control/metrics/families.h"
#include "daemon/control/state/keeper.h"

namespace nicd {
namespace {

class Collector final : public prometheus::Collectable {
 public:
  Collector(EventLoop& loop, Keeper& keeper) : loop_(loop), keeper_(keeper) {}

  std::vector<prometheus::MetricFamily> Collect() const override {
    absl::StatusOr<v1::Stats> stats;
    absl::StatusOr<v1::ListInterfacesResponse> interfaces;
    absl::StatusOr<v1::ListFlowsResponse> flows;
    const bool ran = loop_.Call([&] {
      stats = keeper_.GetStats({});
      interfaces = keeper_.ListInterfaces({});
      flows = keeper_.ListFlows({});
    });
    if (!ran || !stats.ok() || !interfaces.ok() || !flows.ok()) return {};
    return ToMetrics(*stats, *interfaces, *flows);
  }

 private:
  EventLoop& loop_;
  Keeper& keeper_;
};

class Server final : public MetricsServer {
 public:
  Server(const std::string& address, EventLoop& loop, Keeper& keeper)
      : collector_(std::make_shared<Collector>(loop, keeper)),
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
                                                                    EventLoop& loop,
                                                                    Keeper& keeper) {
  try {
    return std::make_unique<Server>(address, loop, keeper);
  } catch (const std::exception&) {  // The library's message does not give the cause.
    return Refused("cannot listen on ", address,
                   "; --metrics-listen needs an address of this host and a free port");
  }
}

}  // namespace nicd
