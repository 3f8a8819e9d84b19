// The state and the drop counters of a card's port, read from the kernel and not inferred from its
// events. mlx5_ib raises none for the first loss of a link that was up before it, or for a rename.
#pragma once

#include <optional>

#include "daemon/drivers/driver.h"
#include "daemon/drivers/mlx5/card.h"

namespace nicd::mlx5 {

// A counter that the card keeps, seen as one that starts with the interface and never wraps.
class SinceOpened {
 public:
  enum class Width { k32Bits, k64Bits };

  explicit SinceOpened(Width width) : width_(width) {}

  std::optional<uint64_t> Update(std::optional<uint64_t> reading);

  // The next reading is of another counter.
  void Restart() { last_.reset(); }

 private:
  const Width width_;
  std::optional<uint64_t> last_;
  uint64_t total_ = 0;
};

class PortWatch {
 public:
  // Often enough that out_of_buffer cannot wrap twice, which takes 7 s at 400 Gb/s.
  static constexpr Nanos kInterval = kSecond;

  struct Link {
    bool up;
    bool was_lost;  // Since the last look, even if it is up again.
  };

  // For a device that has just been opened.
  void Restart(const verbs::Port& port);
  void Stop() { out_of_buffer_file_.Reset(); }

  // `loss_announced` says that an event has told of one. Nothing if the device does not answer.
  std::optional<Link> ReadLink(const Card& card, const verbs::Port& port, bool loss_announced);

  std::optional<uint64_t> ReadOutOfBuffer();
  std::optional<uint64_t> ReadPortDrops(const verbs::Port& port);

 private:
  std::optional<uint64_t> carrier_losses_;
  // Held open, so that running out of descriptors cannot turn a doubt into a gap.
  shm::Fd out_of_buffer_file_;
  SinceOpened out_of_buffer_{SinceOpened::Width::k32Bits};
  SinceOpened port_drops_{SinceOpened::Width::k64Bits};
};

}  // namespace nicd::mlx5
