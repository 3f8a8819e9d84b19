#include "tools/bench/hop/race.h"

namespace nicd::bench {
namespace {

constexpr double kRoundNanoseconds = 10e6;
constexpr uint64_t kGranule = 4096;  // Packets: a whole number of anyone's batches.

}  // namespace

Runner::Runner(std::string name, const Pair& pair)
    : name_(std::move(name)),
      sender_(name_ + "'s sender", TwoCores()[0], pair.sender),
      receiver_(name_ + "'s receiver", TwoCores()[1], pair.receiver) {
  sender_.Wait();
  receiver_.Wait();
}

Outcome Runner::Run(const Order& order) {
  receiver_.Send(order);
  sender_.Send(order);
  const Outcome outcome = receiver_.Wait();
  sender_.Wait();
  return outcome;
}

void Runner::Calibrate(uint32_t bytes) {
  round_ = {.bytes = bytes, .packets = 8 * kGranule};
  for (int i = 0; i < 2; ++i) {
    const double packets = MeasureMpps() * kRoundNanoseconds / 1000;
    round_.packets = (static_cast<uint64_t>(packets) / kGranule + 1) * kGranule;
  }
}

double Runner::MeasureMpps() { return 1000 * TicksPerNanosecond() / Run(round_).per_packet; }

}  // namespace nicd::bench
