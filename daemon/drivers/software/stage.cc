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

struct Sizes {
  uint64_t pool_bytes;
  uint32_t block_bytes;
};

// Blocks grow to hold the longest frame. A default pool grows with them. One that was chosen gives
// up readers for that only where such a frame is sure to come.
Sizes ChooseSizes(const FlowOptions& options, LongestFrame longest) {
  const auto blocks_for = [&](uint32_t default_readers) -> uint64_t {
    return 1 + kMinQuotaBlocks *
                   (options.spec.readers() != 0 ? options.spec.readers() : default_readers);
  };
  const uint64_t pool = options.pool_bytes;
  const uint64_t share = std::bit_floor(pool / kBlocksInSmallPool);
  const uint64_t wanted = std::bit_ceil(longest.possible);
  const uint64_t usual = std::clamp(share, kSmallestBlockBytes, kLargestBlockBytes);
  if (wanted <= usual) return {pool, static_cast<uint32_t>(usual)};
  if (options.default_pool)
    return {std::max(pool, wanted * blocks_for(kDefaultReaders)), static_cast<uint32_t>(wanted)};
  const uint64_t spared =
      std::min(wanted, std::bit_floor(pool / (blocks_for(kDefaultReaders) + kBlocksInSmallPool)));
  const uint64_t needed = std::bit_ceil(longest.seen);
  const bool fits = needed * blocks_for(1) <= pool;
  return {pool, static_cast<uint32_t>(std::max({usual, spared, fits ? needed : 0}))};
}

// A descriptor for every 64 bytes would add a half to a large pool. So beyond a budget, a block of
// tiny frames ends when its table is full, with as many as a card's block would hold.
uint32_t DescriptorsPerBlock(uint64_t pool_bytes, uint32_t block_bytes, uint32_t stride_bytes) {
  constexpr uint64_t kBudget = (64 << 20) / sizeof(shm::Descriptor);
  constexpr uint32_t kCardStrideBytes = 256;
  return std::clamp<uint64_t>(kBudget * block_bytes / pool_bytes,
                              block_bytes / std::max(stride_bytes, kCardStrideBytes),
                              block_bytes / stride_bytes);
}

}  // namespace

Stage::Stage(std::span<Poller* const> pollers, shm::Clock clock, std::optional<uint32_t> numa_node,
             Selector* selector)
    : clock_(clock), numa_node_(numa_node), selector_(selector) {
  for (Poller* poller : pollers)
    sorters_.push_back(std::make_unique<Sorter>(*poller, sorters_.size()));
  for (auto& layer : layers_) layer = std::make_unique<Classifier>(pollers);
}

Stage::~Stage() {
  for (const auto& sorter : std::span(sorters_).first(polled_)) sorter->poller().Remove(*sorter);
}

absl::StatusOr<Sorter*> Stage::SorterFor(uint32_t source_queue) {
  for (; sorters_.size() > 1 && polled_ < sorters_.size(); ++polled_)
    NICD_RETURN_IF_ERROR(sorters_[polled_]->poller().Add(*sorters_[polled_]));
  const uint32_t index = source_queue % sorters_.size();
  for (; sources_ <= index; ++sources_) {
    Sorter& from = *sorters_[sources_];
    for (const auto& to : sorters_) {
      if (to.get() == &from) continue;
      Handoff& handoff = *handoffs_.emplace_back(std::make_unique<Handoff>());
      to->poller().Run([&] { to->TakeFrom(from, handoff); });
      from.poller().Run([&] { from.SendTo(*to, handoff); });
    }
  }
  return sorters_[index].get();
}

void Stage::Flush() {
  for (const auto& sorter : std::span(sorters_).first(polled_))
    sorter->poller().Run([&] { sorter->Poll(); });
}

QueuePlan Stage::Plan(const FlowOptions& options, LongestFrame longest) const {
  const uint32_t stride_bytes =
      options.spec.stride_bytes() != 0 ? options.spec.stride_bytes() : kDefaultStrideBytes;
  const auto [pool_bytes, block_bytes] = ChooseSizes(options, longest);
  std::vector<std::string> notes;
  std::vector<Poller*> pollers;
  for (const auto& sorter : sorters_) pollers.push_back(&sorter->poller());
  if (options.spec.compress())
    notes.emplace_back("not compressed: only a ConnectX card can do that");
  if (longest.seen > block_bytes) {
    notes.push_back(absl::StrCat("a frame of over ", block_bytes,
                                 " bytes will be a counted gap, and ", "there is one of ",
                                 longest.seen, "; raise --buffer, or leave it out"));
  }
  return {.pool_bytes = pool_bytes,
          .block_bytes = block_bytes,
          .descriptors_per_block = DescriptorsPerBlock(pool_bytes, block_bytes, stride_bytes),
          .stride_bytes = stride_bytes,
          .shape = {.driver_blocks = 1, .clock = clock_},
          .numa_node = numa_node_,
          .pollers = Rotate(pollers, options.spec.queues()),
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
  Flush();  // A frame that is being handed off points to its flow.
}

void Stage::ListLayers() {
  for (const auto& sorter : sorters_) sorter->poller().Run([&] { sorter->SetLayers(layers_); });
}

void Stage::CountQueues(int change) {
  queues_ += change;
  for (const auto& sorter : sorters_)
    sorter->poller().Run([&] { sorter->SetStageQueues(queues_); });
  Flush();  // A count that is being handed off is for the one queue that there was.
}

void Stage::ReportLoss(shm::GapReason reason) {
  for (const auto& sorter : sorters_) sorter->poller().Run([&] { sorter->ReportLoss(reason); });
}

void Stage::End(shm::EndReason reason) {
  ended_ = reason;
  sorter().End(reason);
}

}  // namespace nicd::software
