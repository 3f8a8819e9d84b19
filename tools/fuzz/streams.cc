// The presets' parsers stay within their packets, an arbiter accounts for every packet and never
// goes back, and an assembler stays within its chunks. The input is a byte for the protocol, and
// then payloads, each after a byte with its length and a byte for how it arrives.
//
// Sources: tools/fuzz/streams.cc client/streams/sequence/presets.cc
// Sources: client/streams/sequence/decoder.cc client/streams/sequence/protocol.cc
// Sources: client/streams/sequence/sequencer.cc client/streams/sequence/ledger.cc
// Sources: client/streams/arbitrate/arbiter.cc client/streams/assemble/assembler.cc
// Sources: client/streams/assemble/window.cc
#include "client/streams/arbitrate/arbiter.h"
#include "client/streams/assemble/assembler.h"
#include "client/streams/tests/traffic.h"
#include "tools/fuzz/require.h"

namespace nicd {
namespace {

int64_t now = 0;

class Assembly {
 public:
  explicit Assembly(nicd_protocol given) {
    if ((given.flags & (NICD_HAS_PARTS | NICD_PART_IS_OFFSET)) == NICD_HAS_PARTS) given.parts = 3;
    const streams::Protocol protocol = test::Checked(given);
    const nicd_assembler_options options = {
        .size = sizeof options, .slot_bytes = 24, .numbers = 2, .window = 2};
    if (layout_.Read(protocol, &options, nullptr) != NICD_OK) return;
    assembler_ = std::make_unique<streams::Assembler>(protocol, layout_, [] { return now; });
    for (int i = 0; i < 2; ++i) {
      assembler_->AddSource();
      assembler_->Supply({.data = memory_.emplace_back(layout_.slots * 24).data(),
                          .present = memory_.emplace_back(layout_.slots).data()});
    }
  }

  // A source may have to wait out the other one's silence, but no longer.
  void Add(uint32_t source, std::span<const nicd_entry> entries) {
    for (int tries = 0; assembler_ && !entries.empty(); Collect()) {
      Require(++tries < 100);
      if (tries > 1) now += streams::kSecond;
      entries = entries.subspan(assembler_->Add(source, entries));
    }
  }

  void Finish() {
    if (!assembler_) return;
    assembler_->Flush();
    Collect();
    Require(assembler_->counts().lost == lost_ && assembler_->state().stalled == 0);
  }

 private:
  void Collect() {
    for (nicd_chunk chunk; assembler_->Take(chunk, /*may_expire=*/true);
         assembler_->Supply(chunk)) {
      Require(chunk.begin < chunk.end && chunk.end <= layout_.slots);
      Require(std::count(chunk.present + chunk.begin, chunk.present + chunk.end, 0) ==
              chunk.missing);
      lost_ += chunk.lost_before + chunk.missing;
    }
  }

  streams::Layout layout_;
  std::unique_ptr<streams::Assembler> assembler_;
  std::deque<test::Frame> memory_;
  uint64_t lost_ = 0;
};

class Arbitration {
 public:
  explicit Arbitration(const nicd_protocol& protocol)
      : protocol_(protocol),
        arbiter_(std::make_unique<streams::Arbiter>(test::Checked(protocol),
                                                    nicd_arbiter_options{.hold_bytes = kHold}, 2,
                                                    [] { return now; })) {}

  void Add(uint32_t line, std::span<const nicd_entry> entries) {
    arbiter_->Offer(line, entries);
    Collect();
    Require(arbiter_->counts().held_bytes <= kHold);
  }

  void Finish() {
    arbiter_->Finish();
    Collect();
    Require(arbiter_->counts().held_bytes == 0);
    for (const uint32_t line : {0, 1}) {
      const nicd_stream_counts counts = arbiter_->stream(line);
      const nicd_race_counts race = arbiter_->race(line);
      Require(race.wins + race.losses + counts.malformed + counts.ignored + counts.heartbeats <=
              counts.packets);
    }
  }

 private:
  static constexpr uint64_t kHold = 4000;

  void Collect() {
    nicd_event events[2];
    for (int count = 0; (count = arbiter_->Next(events)) > 0 && events[0].kind != NICD_KIND_END;) {
      for (const nicd_event& event : std::span(events, count)) Check(event);
    }
  }

  void Check(const nicd_event& event) {
    const nicd_header& header = event.header;
    if (event.packet != nullptr) {
      const std::span data = DataOf(event, scratch_);
      Require(test::Frame(data.begin(), data.end()).size() == header.length);
      nicd_message_offset(&protocol_, &event, header.count);
    }
    if (event.kind == NICD_KIND_RESTART) next_.reset();
    if ((protocol_.flags & NICD_HAS_COUNT) == 0 ||
        (event.kind != NICD_KIND_DATA && event.kind != NICD_KIND_GAP))
      return;
    Require(!next_ || *next_ == header.number + event.skip);
    next_ = header.number + header.count + event.lost;
  }

  const nicd_protocol protocol_;
  std::unique_ptr<streams::Arbiter> arbiter_;
  std::vector<uint8_t> scratch_;
  std::optional<uint64_t> next_;
};

}  // namespace
}  // namespace nicd

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace nicd;
  if (size == 0) return 0;
  now = 0;
  const nicd_protocol protocol = GetProtocol(nicd_protocol_name(data[0] % 8));
  Arbitration arbitration(protocol);
  Assembly assembly(protocol);
  for (size_t at = 1, length = 0; at + 2 <= size; at += 2 + length) {
    length = std::min<size_t>(data[at], size - at - 2);
    const uint8_t how = data[at + 1];
    now += (how >> 6) * (how >> 6) * (how >> 6) * 40 * streams::kMillisecond;
    test::Wire wire;
    if ((how & 8) != 0) wire.AddGap(how >> 4 & 1);
    wire.Add(test::Frame(data + at + 2, data + at + 2 + length),
             {.queue = static_cast<uint16_t>(how >> 1 & 1),
              .nanoseconds = static_cast<uint64_t>(now),
              .link_bytes = (how & 4) != 0 ? 45 : UINT32_MAX});
    arbitration.Add(how & 1, wire.entries);
    assembly.Add(how & 1, wire.entries);
  }
  arbitration.Finish();
  assembly.Finish();
  return 0;
}
