// A receive driver on the card model. The model fills its rings off the clock.
#pragma once

#include <memory>
#include <string>

#include "tools/bench/common/worker.h"
#include "tools/nicsim/embedded.h"

namespace nicd::bench {

inline constexpr uint16_t kPort = 12345;
inline constexpr char kNetdev[] = "card";

class Contender : public Role {
 public:
  Outcome Round(const Order& order) final;

 protected:
  Contender();

  // The timed part: takes `packets` from the card.
  virtual void Receive(uint32_t packets) = 0;
  // Off the clock: how many bytes those packets had.
  virtual uint64_t Check() = 0;

  nicsim::Embedded model_;
};

std::unique_ptr<Role> MakeOurs(bool compress, uint32_t ring_entries);
std::unique_ptr<Role> MakeDpdk(const std::string& device_arguments, uint32_t bytes,
                               const std::string& scratch);

}  // namespace nicd::bench
