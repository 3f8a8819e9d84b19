// A send path on the card model. The model empties its queue off the clock.
#pragma once

#include <memory>
#include <string>

#include "tools/bench/common/machine.h"
#include "tools/bench/common/worker.h"
#include "tools/nicsim/embedded.h"

namespace nicd::bench {

inline constexpr char kNetdev[] = "card";

// No contender writes its packets' bytes: that is the application's work, and the same for all.
class Contender : public Role {
 public:
  Outcome Round(const Order& order) final {
    uint64_t ticks = 0;
    uint64_t packets = 0;
    for (; packets < order.packets; packets += kFill) {
      ticks += Fill(order.bytes);
      Require(model_.Step() == kFill, "not every packet left");
    }
    Require(model_.Violations().empty(), "the model saw a violation");
    return {static_cast<double>(ticks) / static_cast<double>(packets)};
  }

 protected:
  // Few enough that DPDK's mbufs never leave its per-core cache.
  static constexpr uint32_t kFill = 256;

  Contender() { model_.KeepSent(false); }

  // Takes earlier completions and gives the card kFill packets. Returns the ticks that count.
  virtual uint64_t Fill(uint32_t bytes) = 0;

 private:
  nicsim::Embedded model_{{.netdev = kNetdev, .consumer_index_16_bits = true}};
};

enum class Share { kPoller, kClient };

std::unique_ptr<Role> MakeOurs(Share timed);
std::unique_ptr<Role> MakeDpdk(const std::string& device_arguments, uint16_t burst, bool fast_free,
                               const std::string& scratch);

}  // namespace nicd::bench
