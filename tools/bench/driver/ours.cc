#include "tools/bench/common/stage.h"
#include "tools/bench/driver/contender.h"

namespace nicd::bench {
namespace {

// The flow has the defaults.
class Ours final : public Contender {
 public:
  explicit Ours(bool compress) {
    v1::FlowSpec spec;
    spec.set_compress(compress);
    stage_.AddUdpFlow(kPort, spec);
    reader_ = stage_.Attach(kPort);
  }

 private:
  // Up to and with the poll that finds no more.
  void Poll(uint32_t /*packets*/) override {
    while (poller_.Turn()) {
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
      for (int i = 0; i < count; ++i) seen.Read(entries_[i].data, entries_[i].length);
      nicd_release_all(reader_.get());
      seen.packets += count;
    }
    return seen;
  }

  // This is where the poller reads its clock and looks for sleeping readers.
  void Idle() override { poller_.Turn(); }

  void EndRound() override {
    nicd_totals totals = {.size = sizeof totals};
    Require(nicd_get_totals(reader_.get(), &totals) == NICD_OK && totals.lost == 0,
            "the reader lost packets");
  }

  // As many as the C++ reader has by default, aligned as malloc aligns them.
  alignas(std::max_align_t) std::array<nicd_entry, 256> entries_;
  Stage stage_;
  Poller& poller_ = stage_.poller();
  ClientReader reader_;
};

}  // namespace

std::unique_ptr<Role> MakeOurs(bool compress) { return std::make_unique<Ours>(compress); }

}  // namespace nicd::bench
