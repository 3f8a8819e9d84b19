// Works out how many of a flow's packets found no buffer, from counters that are never read at one
// instant. docs/guide/loss.md explains the method.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>

namespace nicd::mlx5 {

class LossLedger {
 public:
  struct Range {
    bool exact() const { return least == most; }

    int64_t least = 0;
    int64_t most = 0;
  };

  struct Evidence {
    // All that the flow has matched less all that it has received. It is a range unless the flow
    // was at rest, since packets were on their way.
    std::optional<Range> shortfall;
    // Drops of the whole port that nobody has been told of. The reading may be a little old.
    std::optional<int64_t> port_drops;
    bool is_only_suspect = false;
  };

  // How many were lost since the last call. Nothing if some may have been, and it cannot tell.
  std::optional<uint64_t> Judge(Evidence evidence);

  // Whether this shortfall alone says how many that is.
  bool CanCount(const Range& shortfall) const { return shortfall.exact() && announced_.exact(); }

  // Whether a packet has certainly been lost since then.
  bool ProvesLoss(const Range& shortfall) const { return shortfall.least > announced_.most; }

  // For a shortfall that readers have heard of by other means.
  void WriteOff(const Range& shortfall) { announced_ = shortfall; }

  // For a shortfall that is known to hold nothing new. It lets the next loss be counted exactly.
  void Narrow(const Range& shortfall) {
    announced_.least = std::max(announced_.least, std::min(shortfall.least, announced_.most));
  }

 private:
  Range announced_;  // After a loss of unknown size, a true range.
};

}  // namespace nicd::mlx5
