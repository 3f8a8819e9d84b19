#include "tools/bench/common/stage.h"
#include "tools/bench/driver/contender.h"

namespace nicd::bench {
namespace {

// The flow has the defaults.
class Ours final : public Contender {
 public:
  Ours(bool compress, uint32_t ring_entries) {
    v1::FlowSpec spec;
    spec.set_compress(compress);
    stage_.AddUdpFlow(kPort, spec);
    reader_ = stage_.Attach(kPort, ring_entries);
  }

 private:
  // Up to and with the first idle pass, in which the poller looks for sleeping readers.
  void Poll(uint32_t /*packets*/) override {
    while (stage_.poller().Step(Now())) {
    }
  }

  uint64_t Check() override {
    uint64_t bytes = 0;
    while (Drain(reader_.get(), bytes) > 0) {
    }
    return bytes;
  }

  Seen Receive(uint32_t packets) override {
    Poll(packets);
    Seen seen;
    while (seen.packets < packets) {
      const int count = nicd_receive(reader_.get(), entries_.data(), entries_.size());
      if (count <= 0) break;
      for (const nicd_entry& entry : std::span(entries_.data(), count)) {
        seen.addresses += reinterpret_cast<uintptr_t>(entry.data);
        seen.bytes += entry.length;
      }
      nicd_release_all(reader_.get());
      seen.packets += count;
    }
    return seen;
  }

  void EndRound() override {
    nicd_totals totals = {.size = sizeof totals};
    Require(nicd_get_totals(reader_.get(), &totals) == NICD_OK && totals.lost == 0,
            "the reader lost packets");
  }

  std::array<nicd_entry, 256> entries_;  // As many as the C++ reader has by default.
  Stage stage_;
  ClientReader reader_;
};

}  // namespace

std::unique_ptr<Role> MakeOurs(bool compress, uint32_t ring_entries) {
  return std::make_unique<Ours>(compress, ring_entries);
}

}  // namespace nicd::bench
