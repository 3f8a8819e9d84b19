#include "daemon/drivers/mlx5/port_watch.h"

#include <fcntl.h>
#include <unistd.h>

#include <array>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "daemon/drivers/host/netdev.h"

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
  const std::string path =
      absl::StrCat(port.sysfs, "/ports/", port.number, "/hw_counters/out_of_buffer");
  out_of_buffer_file_.Reset(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  ReadOutOfBuffer();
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

std::optional<uint64_t> PortWatch::ReadOutOfBuffer() {
  std::array<char, 32> text;
  const ssize_t bytes = pread(out_of_buffer_file_.get(), text.data(), text.size(), 0);
  uint64_t count = 0;
  if (bytes <= 0 || !absl::SimpleAtoi(absl::string_view(text.data(), bytes), &count))
    return std::nullopt;
  return out_of_buffer_.Update(count);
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
