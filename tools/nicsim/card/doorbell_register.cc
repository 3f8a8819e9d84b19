#include "tools/nicsim/card/doorbell_register.h"

#include <endian.h>

#include <utility>

namespace nicsim {

DoorbellRegister::Values DoorbellRegister::Read() const {
  Values values{};
  for (size_t i = 0; i < kPlaces; ++i) values[i] = __atomic_load_n(places[i], __ATOMIC_ACQUIRE);
  return values;
}

DoorbellAudit::DoorbellAudit(Hardware& hardware, DoorbellRegister& doorbell, uint32_t queue)
    : hardware_(hardware),
      register_(doorbell),
      queue_(queue),
      inherited_(doorbell.Read()),
      may_be_restored_(doorbell.queues > 0 && inherited_ != DoorbellRegister::Values{}) {
  ++register_.queues;
}

DoorbellAudit::~DoorbellAudit() {
  Conclude();
  --register_.queues;
}

void DoorbellAudit::Watch() {
  if (register_.rung || register_.Read() == inherited_) return;
  register_.rung = true;
  ++hardware_.stats.registers_rung;
}

void DoorbellAudit::Conclude() {
  Watch();
  const uint64_t last = std::exchange(last_wqe_, 0);
  if (last == 0) return;
  const DoorbellRegister::Values values = register_.Read();
  if (values == inherited_) {
    if (may_be_restored_) return;
    hardware_.violations.Add(
        "SQ %u: its doorbell record advanced, but its register was not written", queue_);
    return;
  }
  const auto index = [](uint64_t value) { return be64toh(value) >> 40 & 0xffff; };
  for (size_t i = 0; i < values.size(); ++i) {
    if (values[i] == inherited_[i]) continue;
    const bool another_queue = (be64toh(values[i]) >> 8 & 0xffffff) != queue_;
    const bool not_yet_run = static_cast<int16_t>(index(values[i]) - index(last)) > 0;
    if (values[i] == last || another_queue || not_yet_run) return;
  }
  hardware_.violations.Add(
      "SQ %u: its doorbell register does not hold the last WQE's first 8 bytes", queue_);
}

}  // namespace nicsim
