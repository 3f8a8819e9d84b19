// A packet socket on a netdev, standing in for the wire.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "tools/nicsim/kernel/handles.h"
#include "tools/nicsim/simulator.h"

namespace nicsim {

class Cable {
 public:
  explicit Cable(const std::string& netdev);  // Throws Error.
  ~Cable();

  int fd() const { return socket_.get(); }

  // Returns waiting frames as they would be on a wire. They last until the next call.
  std::span<const FrameView> Receive();

  // The frames lost since the last call: for want of room, or too long for a wire.
  uint64_t TakeDrops();

  void Send(const std::vector<Frame>& frames) const;

 private:
  struct Slot;

  Fd socket_;
  std::unique_ptr<Slot[]> slots_;
  std::vector<FrameView> frames_;
  uint64_t unusable_ = 0;
};

}  // namespace nicsim
