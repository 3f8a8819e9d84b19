#include "daemon/drivers/mlx5/port_watch.h"

#include "daemon/drivers/netdev.h"
#include "daemon/util/text.h"

namespace nicd::mlx5 {

std::optional<uint64_t> SinceOpened::Update(std::optional<uint64_t> reading) {
  if (!reading) return std::nullopt;
  const uint64_t before = std::exchange(last_, reading).value_or(*reading);
  if (width_ == Width::k32Bits) {
    total_ += static_cast<uint32_t>(*reading - before);
  } else {  // It cannot have wrapped, so a lower reading means that somebody has cleared it.
    total_ += *reading >= before ? *reading - before : *reading;
  }
  return total_;
}

void PortWatch::Restart(const verbs::Port& port) {
  carrier_losses_ = port.NetdevNumber("carrier_down_count");
  out_of_buffer_.Restart();
  port_drops_.Restart();
  ReadOutOfBuffer(port);
  ReadPortDrops(port);
}

// The netdev counts each loss exactly once, whereas an event may come late for one already seen.
std::optional<PortWatch::Link> PortWatch::ReadLink(const Card& card, const verbs::Port& port,
                                                   bool loss_announced) {
  const std::optional<uint64_t> before =
      std::exchange(carrier_losses_, port.NetdevNumber("carrier_down_count"));
  const std::optional<bool> up = card.LinkIsUp();
  if (!up) return std::nullopt;
  return Link{.up = *up,
              .was_lost = before && carrier_losses_ ? *carrier_losses_ > *before : loss_announced};
}

std::optional<uint64_t> PortWatch::ReadOutOfBuffer(const verbs::Port& port) {
  return out_of_buffer_.Update(
      ReadNumber(absl::StrCat(port.sysfs, "/ports/", port.number, "/hw_counters/out_of_buffer")));
}

std::optional<uint64_t> PortWatch::ReadPortDrops(const verbs::Port& port) {
  if (port.members.empty()) return std::nullopt;
  uint64_t sum = 0;
  for (const verbs::Port::Member& member : port.members) {
    const std::optional<uint64_t> drops = ReadEthtoolCounter(member.netdev, "rx_discards_phy");
    if (!drops) return std::nullopt;
    sum += *drops;
  }
  return port_drops_.Update(sum);
}

}  // namespace nicd::mlx5
