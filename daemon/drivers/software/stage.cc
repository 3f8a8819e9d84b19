#include "daemon/drivers/software/stage.h"

#include <algorithm>
#include <bit>

#include "daemon/drivers/software/sink.h"

namespace nicd::software {
namespace {

// A frame must fit one block, so small pools have larger blocks than a card would use.
constexpr uint64_t kBlocksInSmallPool = 32;
constexpr uint64_t kSmallestBlockBytes = 16 << 10;
constexpr uint64_t kLargestBlockBytes = 128 << 10;

// A descriptor for every 64 bytes would add a half to a large pool. So beyond a budget, a block of
// tiny frames ends when its table is full, with as many as a card's block would hold.
uint32_t DescriptorsPerBlock(uint64_t pool_bytes, uint32_t block_bytes, uint32_t stride_bytes) {
  constexpr uint64_t kBudget = (64 << 20) / sizeof(shm::Descriptor);
  constexpr uint32_t kCardStrideBytes = 256;
  return std::clamp<uint64_t>(kBudget * block_bytes / pool_bytes,
                              block_bytes / std::max(stride_bytes, kCardStrideBytes),
                              block_bytes / stride_bytes);
}

// Keys are read back in wider words than they were written in, which stalls unless some time
// passes.
constexpr size_t kParsedAhead = 32;

[[gnu::always_inline]] inline bool SameKey(const Parsed& a, const Parsed& b) {
  return std::memcmp(&a.key, &b.key, sizeof(Key)) == 0;
}

uint32_t HashFor(const Sink& sink, const Parsed& parsed) {
  return Hash(parsed.key, sink.hash_ports());
}

[[gnu::always_inline]] inline void Put(Packer& packer, const Frame& frame, const Parsed& parsed,
                                       uint32_t hash, uint32_t rule, uint64_t time_shift) {
  shm::Descriptor& descriptor = packer.Put(frame.data, frame.length);
  descriptor.nanoseconds = frame.nanoseconds + time_shift;
  descriptor.hash = hash;
  descriptor.rule = rule;
  descriptor.flags =
      frame.flags | parsed.flags | shm::kRuleValid | (parsed.ip_offset != 0 ? shm::kHashValid : 0);
  descriptor.region = 0;
}

}  // namespace

Stage::Stage(Poller& poller, shm::Clock clock, std::optional<uint32_t> numa_node,
             Selector* selector)
    : poller_(poller), clock_(clock), numa_node_(numa_node), selector_(selector) {
  for (auto& layer : layers_) layer = std::make_unique<Classifier>(poller);
}

QueuePlan Stage::Plan(const FlowOptions& options) const {
  const uint32_t stride_bytes =
      options.stride_bytes != 0 ? options.stride_bytes : kDefaultStrideBytes;
  const auto block_bytes =
      static_cast<uint32_t>(std::clamp(std::bit_floor(options.pool_bytes / kBlocksInSmallPool),
                                       kSmallestBlockBytes, kLargestBlockBytes));
  std::vector<std::string> notes;
  if (options.compress) notes.emplace_back("not compressed: only a ConnectX card can do that");
  return {
      .block_bytes = block_bytes,
      .descriptors_per_block = DescriptorsPerBlock(options.pool_bytes, block_bytes, stride_bytes),
      .stride_bytes = stride_bytes,
      .shape = {.driver_blocks = 1, .clock = clock_},
      .numa_node = numa_node_,
      .pollers = std::vector<Poller*>(options.queues, &poller_),
      .notes = std::move(notes)};
}

std::unique_ptr<Receiver> Stage::Open(const FlowOptions& options, Queues queues) {
  return std::make_unique<Sink>(*this, options, queues);
}

void Stage::Add(const Entries& entries) {
  for (size_t layer = 0; layer < kLayers; ++layer) {
    layers_[layer]->Add(entries[layer]);
    patterns_[layer] += entries[layer].size();
  }
  ListLayers();
}

void Stage::Remove(const Entries& entries) {
  for (size_t layer = 0; layer < kLayers; ++layer) {
    layers_[layer]->Remove(entries[layer]);
    patterns_[layer] -= entries[layer].size();
  }
  ListLayers();
}

void Stage::ListLayers() {
  poller_.Run([this] {
    used_layer_count_ = 0;
    for (const auto& layer : layers_) {
      if (layer->size() > 0) used_layers_[used_layer_count_++] = layer.get();
    }
  });
}

void Stage::FinishBursts() {
  for (size_t i = 0; i < open_count_; ++i) open_[i]->Finish();
  open_count_ = 0;
}

bool Stage::Prepare(Packer& packer, uint32_t length, bool lossless) {
  if (!packer.has_burst()) open_[open_count_++] = &packer;
  return packer.Prepare(length, lossless);
}

// Any frame, to any number of flows: to all of them or, if one has no room, to none.
bool Stage::Deliver(const Frame& frame, const Parsed& parsed, bool lossless, uint64_t time_shift) {
  struct Copy {
    Packer* packer;
    uint32_t hash;
    uint32_t rule;
  };
  std::array<Copy, kLayers> copies;
  size_t count = 0;
  if (open_count_ + used_layer_count_ > kOpenBursts) FinishBursts();
  const auto fits = [&](const Packer& packer) {
    return frame.length > 0 && packer.CanEverHold(frame.length);
  };
  for (size_t layer = 0; layer < used_layer_count_; ++layer) {
    const Target target = used_layers_[layer]->Find(parsed.key);
    if (target.sink == nullptr) continue;
    const uint32_t hash = HashFor(*target.sink, parsed);
    Packer& packer = target.sink->PackerFor(hash);
    if (fits(packer) && !packer.Ready(frame.length) && !Prepare(packer, frame.length, lossless))
      return false;
    copies[count++] = {&packer, hash, target.rule};
  }
  for (const Copy& copy : std::span(copies.data(), count)) {
    if (fits(*copy.packer)) {
      Put(*copy.packer, frame, parsed, copy.hash, copy.rule, time_shift);
    } else {
      copy.packer->Publish();
      copy.packer->queue().ReportLoss(shm::GapReason::kReceiveError, 1);
    }
  }
  return true;
}

size_t Stage::Offer(std::span<const Frame> frames, bool lossless, uint64_t time_shift) {
  Classifier* const only_layer = used_layer_count_ == 1 ? used_layers_[0] : nullptr;
  std::array<Parsed, kParsedAhead> batch;
  Target target;
  uint32_t hash = 0;
  Packer* packer = nullptr;
  size_t done = 0;
  for (; done < frames.size(); ++done) {
    if (done % kParsedAhead == 0) {
      for (size_t i = 0; i < std::min(kParsedAhead, frames.size() - done); ++i) {
        Parse(frames[done + i].data, frames[done + i].length, batch[i]);
      }
    }
    const Frame& frame = frames[done];
    const Parsed& parsed = batch[done % kParsedAhead];
    if (only_layer != nullptr) {  // The usual case: no mirror, and a burst that is open.
      // Frames come in trains of one connection, and the rest of a train goes the way of its first.
      if (done % kParsedAhead == 0 || !SameKey(parsed, batch[done % kParsedAhead - 1])) {
        target = only_layer->Find(parsed.key);
        if (target.sink != nullptr) {
          hash = HashFor(*target.sink, parsed);
          packer = &target.sink->PackerFor(hash);
        }
      }
      if (target.sink == nullptr) continue;
      if (packer->Ready(frame.length) && frame.length > 0) {
        Put(*packer, frame, parsed, hash, target.rule, time_shift);
        continue;
      }
    }
    if (!Deliver(frame, parsed, lossless, time_shift)) break;
  }
  FinishBursts();
  return done;
}

void Stage::ReportLoss(shm::GapReason reason) {
  for (Sink* sink = sinks_; sink != nullptr; sink = sink->next()) {
    for (Packer& packer : sink->packers()) packer.queue().ReportLoss(reason);
  }
}

void Stage::End(shm::EndReason reason) {
  ended_ = reason;
  for (Sink* sink = sinks_; sink != nullptr; sink = sink->next()) {
    for (Packer& packer : sink->packers()) packer.queue().End(reason);
  }
}

}  // namespace nicd::software
