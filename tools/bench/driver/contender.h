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

  // What an application has read of its packets.
  struct Seen {
    uint64_t packets = 0;
    uint64_t bytes = 0;

    void Read(const void* address, uint32_t length) {
      asm volatile("" : : "r"(address));  // The compiler must fetch each one.
      bytes += length;
    }
  };

  // The driver alone: takes `packets` from the card.
  virtual void Poll(uint32_t packets) = 0;
  // Off the clock: how many bytes the packets of the last Poll had.
  virtual uint64_t Check() = 0;

  // All of it: takes `packets` from the card, reads each one's address and length, and frees it.
  virtual Seen Receive(uint32_t packets) = 0;
  // A look that finds nothing.
  virtual void Idle() = 0;
  // Off the clock, between rounds.
  virtual void EndRound() = 0;

  nicsim::Embedded model_;

 private:
  uint64_t Cost(const Order& order);
};

std::unique_ptr<Role> MakeOurs(bool compress);
std::unique_ptr<Role> MakeDpdk(const std::string& device_arguments, uint32_t bytes,
                               const std::string& scratch);

}  // namespace nicd::bench
