#include "daemon/drivers/mlx5/loss_ledger.h"

#include <algorithm>

namespace nicd::mlx5 {

std::optional<uint64_t> LossLedger::Judge(Evidence evidence) {
  auto& [shortfall, port_drops, is_only_suspect] = evidence;
  // A shortfall cannot shrink, so one that has comes from a counter that missed some packets.
  if (shortfall && shortfall->most < announced_.least) {
    WriteOff(*shortfall);
    shortfall.reset();
  }
  const bool port_lost_none = port_drops && *port_drops <= 0;
  if (!shortfall) return port_lost_none ? std::optional(0) : std::nullopt;

  const Range news = {std::max<int64_t>(shortfall->least - announced_.most, 0),
                      shortfall->most - announced_.least};
  int64_t lost = news.least;
  if (port_drops && is_only_suspect && *port_drops <= news.most) {
    // If the reading is old, the next call finds the rest.
    lost = std::max(*port_drops, news.least);
  } else if (!news.exact() && !(port_lost_none && news.least == 0)) {
    WriteOff({std::max(shortfall->least, announced_.least), shortfall->most});
    return std::nullopt;
  }
  announced_ = {announced_.least + lost, std::min(announced_.most + lost, shortfall->most)};
  return lost;
}

}  // namespace nicd::mlx5
