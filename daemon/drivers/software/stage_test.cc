// A stage on several pollers, each of which is also a source.
#include "daemon/drivers/software/stage.h"

#include <gtest/gtest.h>

#include <list>
#include <thread>

#include "shm/ring_reader.h"
#include "tests/support/frames.h"

namespace nicd::software {
namespace {

constexpr uint32_t kPollers = 3;
constexpr uint16_t kConnections = 16;  // Of each source.
constexpr uint16_t kPort = 7;
constexpr uint16_t kPassingPort = 8;
constexpr size_t kPayloadAt = 42;

size_t LengthOf(uint64_t number) { return number % 97 == 0 ? 9000 : 64 + number % 1000; }

// Frame n is of connection n % kConnections, and each has a twin for a flow that comes and goes.
class Source final : public Task {
 public:
  Source(Sorter& sorter, uint16_t index, uint64_t total) : sorter_(sorter), total_(total) {
    for (uint16_t i = 0; i < kConnections; ++i) {
      for (const uint16_t port : {kPort, kPassingPort})
        frames_.push_back(test::FrameBuilder({.src_port = uint16_t(1 + index * kConnections + i),
                                              .dst_port = port})
                              .Numbered(0, 9000));
    }
  }

  bool Poll() override {
    std::vector<Frame> burst;
    for (uint64_t room = sorter_.HandoffRoom(); burst.size() < frames_.size() && sent_ < total_;
         ++sent_) {
      const auto length = static_cast<uint32_t>(LengthOf(sent_));
      if (room < 2 * Handoff::BytesFor(length)) break;
      room -= 2 * Handoff::BytesFor(length);
      for (test::Frame& frame : std::span(frames_).subspan(sent_ % kConnections * 2, 2)) {
        std::memcpy(&frame[kPayloadAt], &sent_, 8);
        std::memcpy(&frame[length - 8], &sent_, 8);
        burst.push_back({frame.data(), sent_, length, 0});
      }
    }
    sorter_.Offer(burst, /*lossless=*/false);
    if (burst.empty()) std::this_thread::yield();
    return !burst.empty();
  }
  Nanos Arm() override { return sent_ < total_ ? 0 : kNever; }

  uint64_t sent() const { return sent_; }
  Poller& poller() const { return sorter_.poller(); }

 private:
  Sorter& sorter_;
  const uint64_t total_;
  uint64_t sent_ = 0;
  std::vector<test::Frame> frames_;
};

// Its pools are large enough to keep all that they are sent.
struct Flow {
  Flow(Stage& stage, uint16_t port, uint64_t pool_bytes) {
    FlowOptions options = {.pool_bytes = pool_bytes, .hashing = {.ports = true}};
    options.spec.set_queues(4);
    const QueuePlan plan = stage.Plan(options);
    for (Poller* poller : plan.pollers) {
      queues.push_back(std::make_unique<Queue>(
          *poller, *Pool::Create({pool_bytes, plan.block_bytes, plan.descriptors_per_block}, {}),
          plan.shape));
    }
    receiver = stage.Open(options, queues);
    const Rule rule = {.id = port,
                       .match = *Complete({.protocol = Protocol::kUdp, .dst_ports = {port, port}})};
    EXPECT_TRUE(receiver->AddRules({&rule, 1}).ok());
  }

  std::vector<std::unique_ptr<Queue>> queues;
  std::unique_ptr<Receiver> receiver;
};

// A reader that releases nothing.
struct Hoarder {
  static constexpr uint32_t kEntries = 1 << 15;

  explicit Hoarder(Queue& queue)
      : queue(queue),
        reader(queue.pool(),
               {&ring, &cursor, kEntries, shm::Clock::kNone, {queue.pool().tables(), 1024}},
               queue.unreserved_blocks(), -1) {
    queue.poller().Run([this] { this->queue.Attach(reader); });
  }
  ~Hoarder() {
    queue.poller().Run([this] { queue.Detach(reader, std::nullopt); });
  }

  Queue& queue;
  struct {
    shm::RingHeader header;
    shm::Descriptor slots[1024];
  } ring = {};
  shm::CursorPage cursor = {};
  Reader reader;
};

class Sorters : public testing::Test {
 protected:
  static constexpr uint64_t kFrames = 4000;  // From each source.

  Sorters() {
    for (uint32_t i = 0; i < kPollers; ++i)
      pollers_.push_back(owned_.emplace_back(*Poller::Create(i, std::nullopt)).get());
    stage_.emplace(pollers_, shm::Clock::kNone, std::nullopt);
    flow_.emplace(*stage_, kPort, 16 << 20);
    for (const auto& queue : flow_->queues) hoarders_.emplace_back(*queue);
    for (uint16_t i = 0; i < kPollers; ++i)
      sources_.emplace_back(**stage_->SorterFor(i), i, kFrames);
  }

  // Each connection is whole and in order, in one queue.
  void ExpectEverything() {
    std::map<uint16_t, std::pair<const Hoarder*, uint64_t>> connections;
    for (Hoarder& hoarder : hoarders_) {
      shm::RingReader ring(&hoarder.ring, &hoarder.cursor, hoarder.queue.pool().tables());
      for (uint64_t position = 0; position < ring.Refresh(); ++position) {
        const shm::Descriptor& packet = ring.RunAt(position).front();
        ASSERT_EQ(packet.flags & shm::kGap, 0);
        const uint8_t* frame = hoarder.queue.pool().data() + packet.offset;
        const uint16_t port = frame[34] << 8 | frame[35];
        auto& [home, count] = connections.try_emplace(port, &hoarder, 0).first->second;
        const uint64_t number = count++ * kConnections + (port - 1) % kConnections;
        ASSERT_EQ(std::tuple(home, packet.nanoseconds, packet.length, packet.rule),
                  std::tuple(&hoarder, number, LengthOf(number), kPort));
        ASSERT_EQ(std::memcmp(frame + kPayloadAt, &number, 8), 0);
        ASSERT_EQ(std::memcmp(frame + packet.length - 8, &number, 8), 0);
      }
    }
    EXPECT_EQ(connections.size(), kPollers * kConnections);
    for (const auto& [port, connection] : connections)
      EXPECT_EQ(connection.second, kFrames / kConnections);
  }

  std::vector<std::unique_ptr<Poller>> owned_;
  std::vector<Poller*> pollers_;
  std::optional<Stage> stage_;
  std::optional<Flow> flow_;
  std::list<Hoarder> hoarders_;
  std::list<Source> sources_;
};

TEST_F(Sorters, SourcesAndQueuesRotateOverThePollers) {
  for (uint32_t i = 0; i < 4; ++i) {
    EXPECT_EQ(&flow_->queues[i]->poller(), pollers_[i % kPollers]);
    EXPECT_EQ(&(*stage_->SorterFor(i))->poller(), pollers_[i % kPollers]);
  }
}

TEST_F(Sorters, ASourceWaitsForAPollerThatIsBehindAndLosesNothing) {
  for (Source& source : sources_) {
    while (source.Poll()) continue;
    EXPECT_LT(source.sent(), kFrames);
    for (; source.sent() < kFrames; source.Poll()) stage_->Flush();
  }
  stage_->Flush();
  ExpectEverything();
}

TEST_F(Sorters, AFlowMayGoWhileItsFramesAreBeingHandedOff) {
  std::optional<Flow> passing(std::in_place, *stage_, kPassingPort, 256 << 10);
  sources_.front().Poll();
  passing->receiver.reset();
  uint64_t received = 0;
  for (const auto& queue : passing->queues) received += queue->received();
  EXPECT_EQ(received, kConnections);
}

TEST_F(Sorters, RunningPollersLoseNothingWhileAnotherFlowComesAndGoes) {
  for (Source& source : sources_) ASSERT_TRUE(source.poller().Add(source).ok());
  std::optional<Flow> passing(std::in_place, *stage_, kPassingPort, 256 << 10);
  for (Poller* poller : pollers_) ASSERT_TRUE(poller->Start().ok());
  for (Source& source : sources_) {
    for (uint64_t sent = 0; sent < kFrames; source.poller().Run([&] { sent = source.sent(); }))
      passing.emplace(*stage_, kPassingPort, 256 << 10);
    source.poller().Remove(source);
  }
  stage_->Flush();
  ExpectEverything();
}

}  // namespace
}  // namespace nicd::software
