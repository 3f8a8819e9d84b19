// The control API's messages as Prometheus metrics.
#pragma once

#include <prometheus/metric_family.h>

#include <vector>

#include "proto/nicd.pb.h"

namespace nicd {

std::vector<prometheus::MetricFamily> ToMetrics(const v1::Stats& stats,
                                                const v1::ListInterfacesResponse& interfaces,
                                                const v1::ListFlowsResponse& flows);

}  // namespace nicd
