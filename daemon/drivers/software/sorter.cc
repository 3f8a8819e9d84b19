#include "daemon/drivers/software/sorter.h"

#include <algorithm>

#include "daemon/drivers/software/hash.h"
#include "daemon/drivers/software/sink.h"

namespace nicd::software {
namespace {

// Frames are parsed ahead to avoid store-forwarding stalls, since keys are read in wider words than
// they are written in.
constexpr size_t kParsedAhead = 32;

[[gnu::always_inline]] inline bool SameKey(const Parsed& a, const Parsed& b) {
  return std::memcmp(&a.key, &b.key, sizeof(Key)) == 0;
}

// Where a frame goes.
struct Way {
  Sink::Route route = {};  // No packer for no match.
  uint32_t hash = 0;
  uint32_t rule = 0;
  uint16_t inner_flags = 0;  // The types of the packet in a tunnel, if that is what was hashed.
  bool by_key = true;        // Another frame with the same key would go the same way.
};

[[gnu::noinline]] Way WayOfInner(const Target& target, const Frame& frame, const Parsed& outer) {
  const Hashing hashing = target.sink->hashing();
  Parsed inner;
  const bool tunnel = ParseInner(frame.data, CapturedBytes(frame.length, frame.flags), outer, inner,
                                 /*snapped=*/(frame.flags & shm::kTruncated) != 0);
  const uint32_t hash = tunnel ? InnerHash(inner.key, hashing) : Hash(outer.key, hashing);
  return {target.sink->RouteFor(target.mark, hash), hash, Sink::RuleOf(target.mark),
          tunnel ? inner.flags : uint16_t{0}, /*by_key=*/false};
}

[[gnu::always_inline]] inline Way WayOf(Classifier::View& layer, const Frame& frame,
                                        const Parsed& parsed) {
  const Target target = layer.Find(parsed.key);
  if (target.sink == nullptr) return {};
  const Hashing hashing = target.sink->hashing();
  if (hashing.inner) [[unlikely]]
    return WayOfInner(target, frame, parsed);
  const uint32_t hash = Hash(parsed.key, hashing);
  return {target.sink->RouteFor(target.mark, hash), hash, Sink::RuleOf(target.mark)};
}

[[gnu::always_inline]] inline Handoff::Record RecordOf(const Frame& frame, const Parsed& parsed,
                                                       const Way& way, uint64_t time_shift) {
  const uint16_t flags = frame.flags | (way.inner_flags != 0 ? way.inner_flags : parsed.flags) |
                         shm::kRuleValid | (parsed.ip_offset != 0 ? shm::kHashValid : 0);
  return {
      way.route.packer, frame.nanoseconds + time_shift, frame.length, way.hash, way.rule, flags};
}

[[gnu::always_inline]] inline void Put(const Handoff::Record& record, const uint8_t* frame) {
  shm::Descriptor& descriptor =
      record.packer->Put(frame, record.length, CapturedBytes(record.length, record.flags));
  descriptor.nanoseconds = record.nanoseconds;
  descriptor.hash = record.hash;
  descriptor.rule = record.rule;
  descriptor.flags = record.flags;
  descriptor.region = 0;
}

// The packer is ready for the frame, unless it can never be.
void PutOrLose(const Handoff::Record& record, const uint8_t* frame) {
  Packer& packer = *record.packer;
  if (packer.CanEverHold(record.length)) return Put(record, frame);
  packer.Publish();
  packer.queue().ReportLoss(shm::GapReason::kReceiveError, 1);
}

}  // namespace

void Sorter::SetLayers(std::span<const std::unique_ptr<Classifier>> layers) {
  layer_count_ = 0;
  for (const auto& layer : layers) {
    if (layer->size() > 0) layers_[layer_count_++] = &layer->view(index_);
  }
}

void Sorter::FinishBursts() {
  for (size_t i = 0; i < open_count_; ++i) open_[i]->Finish();
  open_count_ = 0;
  if (!hands_off_) return;
  for (Handoff* handoff : outgoing_) {
    if (handoff != nullptr) handoff->Publish();
  }
}

// Makes the packer ready for a frame that it can ever hold.
bool Sorter::Prepare(Packer& packer, uint32_t length, bool lossless) {
  if (!packer.CanEverHold(length) || packer.Ready(length)) return true;
  if (!packer.has_burst()) open_[open_count_++] = &packer;
  return packer.Prepare(length, lossless);
}

// Any frame, to any number of flows: to all of them or, if one has no room, to none.
bool Sorter::Deliver(const Frame& frame, const Parsed& parsed, bool lossless, uint64_t time_shift) {
  std::array<Handoff::Record, kLayers> copies;
  size_t count = 0;
  if (open_count_ + layer_count_ > kOpenBursts) FinishBursts();
  for (Classifier::View* layer : std::span(layers_).first(layer_count_)) {
    const Way way = WayOf(*layer, frame, parsed);
    if (way.route.packer == nullptr) continue;
    if (!Prepare(*way.route.packer, frame.length, lossless)) return false;
    copies[count++] = RecordOf(frame, parsed, way, time_shift);
  }
  for (const Handoff::Record& copy : std::span(copies).first(count)) PutOrLose(copy, frame.data);
  return true;
}

size_t Sorter::Offer(std::span<const Frame> frames, bool lossless, uint64_t time_shift) {
  Classifier::View* const only_layer = layer_count_ == 1 ? layers_[0] : nullptr;
  std::array<Parsed, kParsedAhead> batch;
  Way way;
  size_t done = 0;
  for (; done < frames.size(); ++done) {
    if (done % kParsedAhead == 0) {
      for (size_t i = 0; i < std::min(kParsedAhead, frames.size() - done); ++i) {
        const Frame& ahead = frames[done + i];
        Parse(ahead.data, CapturedBytes(ahead.length, ahead.flags), batch[i],
              /*snapped=*/(ahead.flags & shm::kTruncated) != 0);
      }
    }
    const Frame& frame = frames[done];
    const Parsed& parsed = batch[done % kParsedAhead];
    if (only_layer != nullptr) {  // The usual case: no mirror, and a burst that is open.
      // Frames come in trains of one connection, and the rest of a train goes the way of its first.
      if (done % kParsedAhead == 0 || !way.by_key ||
          !SameKey(parsed, batch[done % kParsedAhead - 1]))
        way = WayOf(*only_layer, frame, parsed);
      if (way.route.packer == nullptr) continue;
      if (way.route.sorter != index_) {
        outgoing_[way.route.sorter]->Put(RecordOf(frame, parsed, way, time_shift), frame.data);
        continue;
      }
      if (way.route.packer->Ready(frame.length) && frame.length > 0) {
        Put(RecordOf(frame, parsed, way, time_shift), frame.data);
        continue;
      }
    }
    if (!Deliver(frame, parsed, lossless, time_shift)) break;
  }
  FinishBursts();
  return done;
}

void Sorter::Delist(Packer& packer) {
  Packer** link = &packers_;
  while (*link != &packer) link = &(*link)->sibling_;
  *link = packer.sibling_;
}

void Sorter::ReportDrops(uint64_t frames) {
  const uint64_t packets = stage_queues_ == 1 ? frames : 0;
  for (Handoff* handoff : outgoing_) {
    if (handoff != nullptr) handoff->PutLoss(packets);
  }
  TakeDrops(packets);
}

// `packets` is 0 unless all of them were for one queue.
void Sorter::TakeDrops(uint64_t packets) {
  FinishBursts();
  ReportLoss(packets != 0 ? shm::GapReason::kNoBuffer : shm::GapReason::kOverrun, packets);
}

void Sorter::ReportLoss(shm::GapReason reason, uint64_t packets) {
  for (Packer* packer = packers_; packer != nullptr; packer = packer->sibling_)
    packer->queue().ReportLoss(reason, packets);
}

void Sorter::End(shm::EndReason reason) {
  for (Packer* packer = packers_; packer != nullptr; packer = packer->sibling_)
    packer->queue().End(reason);
}

uint64_t Sorter::HandoffRoom() {
  uint64_t room = UINT64_MAX;
  for (Handoff* handoff : outgoing_) {
    if (handoff != nullptr) room = std::min(room, handoff->Room());
  }
  return room;
}

bool Sorter::Poll() {
  const auto pack = [this](const Handoff::Record& record) {
    if (record.packer == nullptr) return TakeDrops(record.nanoseconds);
    if (open_count_ == kOpenBursts) FinishBursts();
    Prepare(*record.packer, record.length, /*lossless=*/false);
    PutOrLose(record, record.data());
  };
  bool worked = false;
  for (Handoff* handoff : incoming_) worked |= handoff != nullptr && handoff->TakeAll(pack);
  FinishBursts();
  return worked;
}

}  // namespace nicd::software
