// The campaign's traffic, and the faults that are about losing it: overload, pauses and resuming.
#include <algorithm>

#include "tests/soak/campaign.h"
#include "tests/support/wait.h"

namespace nicd::soak {
namespace {

using Clock = std::chrono::steady_clock;

constexpr int64_t kReadWaitNs = 2'000'000;

nicd_counters CountersOf(nicd_reader* reader) {
  nicd_counters counters = {.size = sizeof counters};
  Require(nicd_get_counters(reader, NICD_ALL_QUEUES, &counters) == NICD_OK,
          nicd_last_error(reader));
  return counters;
}

}  // namespace

void Campaign::Offer(size_t count) { rig_.wire().Offer(stream_.Next(count), /*lossless=*/true); }

// Returns once the queue has them all. The bystander reads none meanwhile.
void Campaign::OfferUnread(uint64_t count) {
  uint64_t due = CountersOf(bystander_.get()).queue_received;
  for (const auto deadline = Clock::now() + test::kPatience; count > 0;) {
    const size_t batch = std::min<uint64_t>(count, Wire::kLosslessFrames);
    Offer(batch);
    due += batch;
    count -= batch;
    if (count > 0 && setup_.driver != Setup::Driver::kXdp) continue;
    while (CountersOf(bystander_.get()).queue_received < due)
      Require(Clock::now() < deadline, "packets did not reach the queue");
  }
}

void Campaign::ReadUntil(const std::function<bool()>& done, const char* otherwise) {
  for (const auto deadline = Clock::now() + test::kPatience; !done();) {
    Require(ledger_.Read(bystander_.get(), kReadWaitNs), "the bystander got END");
    Require(Clock::now() < deadline, otherwise);
  }
}

void Campaign::ReadToThePresent() {
  ReadUntil([this] { return ledger_.Reached(stream_.offered()); }, "packets went missing");
}

void Campaign::Traffic(bool after_overrun) {
  for (uint64_t left = (plan_.packets + plan_.faults - 1) / plan_.faults; left > 0;) {
    const size_t count = std::min({left, Wire::kLosslessFrames, history_packets_});
    Offer(count);
    ReadToThePresent();
    left -= count;
  }
  const Ledger::Counts& now = ledger_.counts();
  if (after_overrun) excused_.outages = now.outages;
  if (now.in_gaps != excused_.in_gaps || now.uncounted != excused_.uncounted ||
      now.outages != excused_.outages || now.resets != excused_.resets ||
      now.off_place != excused_.off_place) {
    throw std::runtime_error("the bystander had a gap for no cause: " + ledger_.last_notice());
  }
  if (!rig_.has_card()) return;
  for (const nicsim::Frame& frame : rig_.card().TakeSent()) {
    Require(LeftIntact(frame), "a sender's frame left the card corrupt");
    ++frames_sent_;
  }
}

// Offers single packets until one gets through. From then on, none may be lost.
void Campaign::Recover() {
  const uint64_t before = stream_.offered();
  const uint64_t delivered = ledger_.counts().delivered;
  ReadUntil(
      [&] {
        if (stream_.offered() > before && ledger_.counts().delivered > delivered &&
            ledger_.Reached(stream_.offered())) {
          return true;
        }
        if (!ledger_.HasBacklog()) rig_.wire().Offer(stream_.Next(1), /*lossless=*/false);
        return false;
      },
      "the stream did not come back");
  // The port's counter can show the end of an uncounted loss late, and so repeat its gap.
  const bool after_overrun = ledger_.counts().outages != excused_.outages;
  excused_ = ledger_.counts();
  Traffic(after_overrun);
}

// More comes than the driver has buffers for, and half of the time more goes on coming while the
// daemon finds out what it lost.
void Campaign::Overload() {
  const auto flood = [this](uint64_t count) {
    for (size_t batch = 0; count > 0; count -= batch) {
      batch = std::min<uint64_t>(count, Stream::kBatch);
      rig_.wire().Offer(stream_.Next(batch), /*lossless=*/false);
    }
  };
  const uint64_t enough = rig_.has_card() ? history_packets_ : 3000;
  rig_.HoldUpPoller([&] { flood(enough + Below(enough)); });
  if (Below(2) == 0) flood(enough / 4);
  Recover();
}

void Campaign::Pause(bool beyond_history) {
  const uint64_t lost = ledger_.counts().in_gaps;
  OfferUnread(beyond_history ? 8 * history_packets_ + Below(8 * history_packets_)
                             : Below(history_packets_));
  ReadToThePresent();
  if (beyond_history) {
    Require(ledger_.counts().in_gaps > lost, "more than the pool was kept");
    excused_.in_gaps = ledger_.counts().in_gaps;
  }
  Traffic();
}

void Campaign::Skip() {
  OfferUnread(Below(history_packets_));
  ledger_.Skip(bystander_.get());
  ReadToThePresent();
  Traffic();
}

void Campaign::AttachNamedReader() {
  named_.reset();
  // The last one's hang-up may still be on its way.
  Require(
      test::WaitUntil([&] { return (named_ = TryAttach(run_dir_, kFlow, "recorder")) != nullptr; }),
      "a named reader was refused");
  nicd_info info = {.size = sizeof info};
  nicd_get_info(named_.get(), &info);
  Require((info.resumed_queues != 0) == std::exchange(name_is_kept_, true),
          "a place was lost, or came from nowhere");
  if (info.resumed_queues == 0) named_ledger_.Restart();
}

// Between two of these the name is either away or paused. The daemon cannot tell a reader that
// detaches from one that is killed.
void Campaign::RestartNamedReader() {
  AttachNamedReader();
  Traffic();
  for (const auto deadline = Clock::now() + test::kPatience;
       !named_ledger_.Reached(stream_.offered());) {
    Require(named_ledger_.Read(named_.get(), kReadWaitNs), "the named reader got END");
    Require(Clock::now() < deadline, "the named reader missed packets");
  }
  Offer(1 + Below(200));
  ReadToThePresent();
  std::array<nicd_entry, 64> unreleased;
  nicd_receive(named_.get(), unreleased.data(), unreleased.size());
  if (Below(2) == 0) named_.reset();
}

}  // namespace nicd::soak
