// A packet socket on one network device: the far end of a cable, or a view of the near kernel.
#pragma once

#include <string>

#include "shm/fd.h"
#include "tests/conformance/rig.h"

namespace nicd::test {

// While it lives, the device is promiscuous. It sees arriving frames alone.
class PacketSocket {
 public:
  explicit PacketSocket(const std::string& netdev);

  void Send(std::span<const Frame> frames) const;
  std::vector<Frame> Take() const;

 protected:
  shm::Fd socket_;
};

// Counts the frames that reach a device's kernel, and those of them that have an skb->mark.
class KernelWatch : private PacketSocket {
 public:
  explicit KernelWatch(const std::string& netdev);
  KernelCopies Count();

 private:
  KernelCopies copies_;
};

}  // namespace nicd::test
