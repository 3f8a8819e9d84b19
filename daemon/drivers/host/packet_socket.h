// A packet socket on one network device. It gets frames before a bridge, a VLAN device or reverse
// path filtering can take them.
#pragma once

#include <span>
#include <string>

#include "absl/functional/function_ref.h"
#include "base/address.h"
#include "shm/fd.h"

namespace nicd {

class PacketSocket {
 public:
  // It receives what the pcap `filter` accepts, and with an empty one nothing.
  static absl::StatusOr<PacketSocket> Open(uint32_t ifindex, const std::string& filter = "");

  int fd() const { return fd_.get(); }

  // Passes on the start of some frames that are waiting, with their tags in place.
  void Receive(absl::FunctionRef<void(std::span<const uint8_t>)> take) const;
  // A frame that cannot leave at once is dropped.
  void Send(std::span<const uint8_t> frame) const;

  // Opens or closes the device's filter, for as long as this socket lives. `type` is a PACKET_MR_.
  absl::Status SetMembership(uint16_t type, const Mac& mac, bool member) const;

 private:
  PacketSocket() = default;

  shm::Fd fd_;
  int ifindex_ = 0;
};

}  // namespace nicd
