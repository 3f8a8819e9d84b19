// How frames reach the daemon: through the model of a card, a veth pair, or a capture in a FIFO.
#pragma once

#include <memory>
#include <span>
#include <string>

#include "tests/soak/setup.h"
#include "tests/support/frames.h"
#include "tools/nicsim/simulator.h"

namespace nicd::soak {

class Wire {
 public:
  // Before the daemon starts, since it may move this thread to a network namespace of its own.
  static std::unique_ptr<Wire> Create(const Setup& setup);
  virtual ~Wire() = default;

  // What the interface's entry in nicd.toml needs beside its name.
  virtual std::string Describe() const = 0;

  // After each start of the daemon. `card` is null unless it runs on the model.
  virtual void Connect(nicsim::Simulator* card) = 0;
  virtual void Disconnect() {}

  // With `lossless`, each frame waits for a buffer if the source can; otherwise the caller must
  // offer no more than kLosslessFrames before the queue has received them.
  static constexpr size_t kLosslessFrames = 1536;
  virtual void Offer(std::span<const test::Bytes> frames, bool lossless) = 0;
};

}  // namespace nicd::soak
