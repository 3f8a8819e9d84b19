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
  void Receive(uint32_t /*packets*/) override {
    while (stage_.poller().Step(Now())) {
    }
  }

  uint64_t Check() override {
    uint64_t bytes = 0;
    while (Drain(reader_.get(), bytes) > 0) {
    }
    return bytes;
  }

  Stage stage_;
  ClientReader reader_;
};

}  // namespace

std::unique_ptr<Role> MakeOurs(bool compress, uint32_t ring_entries) {
  return std::make_unique<Ours>(compress, ring_entries);
}

}  // namespace nicd::bench
