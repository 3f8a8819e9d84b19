// One end of a reliable connection between two QPs of this model. There is no wire: a request
// takes effect at once, and is never lost or reordered.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "tools/nicsim/card/work_queue.h"

namespace nicsim {

class Connection final : public Transport {
 public:
  struct Address {
    int port;
    uint32_t qp_number;
    auto operator<=>(const Address&) const = default;
  };

  // `receive` has a count of 0 if the QP has no receive queue.
  Connection(Hardware& hardware, Address own, const WorkRing& receive, uint32_t receive_wqe_size,
             bool scatters_to_cqe);
  Connection(const Connection&) = delete;
  ~Connection() override;

  void Allow(uint32_t access) { access_ = access; }
  // With no peer it takes no requests.
  void Connect(std::optional<Address> peer, uint8_t traffic_class = 0);

  // Whether this is a send for which the peer has no buffer yet.
  bool MustWait(FrameView wqe) const override;
  Syndrome Execute(FrameView wqe) override;

 private:
  Connection* Peer() const;
  bool Resolve(FrameView segments, MemoryKeys::Access access, Pieces& pieces) const;
  std::optional<Extent> Remote(FrameView wqe, size_t bytes, uint32_t access) const;
  Syndrome Receive(const Pieces& message);
  Syndrome Atomic(FrameView wqe, const Connection& peer) const;

  Hardware& hardware_;
  const Address own_;
  const WorkRing receive_;
  const uint32_t receive_wqe_size_;
  const bool scatters_to_cqe_;
  std::optional<Address> peer_;
  uint32_t access_ = 0;
  uint16_t received_ = 0;
};

}  // namespace nicsim
