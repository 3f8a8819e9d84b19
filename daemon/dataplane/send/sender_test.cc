#include "daemon/dataplane/send/sender.h"

#include <gtest/gtest.h>
#include <sys/socket.h>

#include <random>

#include "tests/support/wait.h"

namespace nicd {
namespace {

using shm::kSendMore;
using shm::SendDescriptor;
using shm::SendOutcome;
using Links = std::vector<SendDescriptor>;

constexpr uint32_t kEntries = 512;
constexpr uint32_t kBufferBytes = 4096;
constexpr uint32_t kLongest = 1500;

struct FakePort final : SendPort {
  uint32_t Post(std::span<const SendDescriptor> links) override {
    EXPECT_EQ(links.back().flags & kSendMore, 0);
    uint32_t count = std::min<size_t>(links.size(), room);
    while (count > 0 && (links[count - 1].flags & kSendMore) != 0) --count;
    for (const SendDescriptor& link : links.first(count)) offsets.push_back(link.offset);
    in_flight += count;
    return count;
  }
  uint32_t Reap() override {
    const uint32_t count = std::min(in_flight, pace.load());
    in_flight -= count;
    return count;
  }

  uint32_t room = kEntries;
  std::atomic<uint32_t> pace = kEntries;
  uint32_t in_flight = 0;
  std::vector<uint64_t> offsets;
};

Links Chain(size_t links) {
  Links chain(links, {0, 20, kSendMore, 0});
  chain.back().flags = 0;
  return chain;
}

class SenderTest : public testing::Test {
 protected:
  SenderTest() {
    int ends[2];
    EXPECT_EQ(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends), 0);
    ours_ = shm::Fd(ends[0]);
    theirs_ = shm::Fd(ends[1]);
    sender_.emplace(
        Sender::Setup{*poller_, &submit_, &completion_, kEntries, buffers_, kLongest, ours_.get()});
    EXPECT_TRUE(poller_->Add(*sender_).ok());
    sender_->Connect(port_);
  }
  ~SenderTest() override { poller_.reset(); }

  void Submit(const Links& links) {
    uint64_t head = submit_.ring.head;
    for (const SendDescriptor& link : links) submit_.slots[head++ % kEntries] = link;
    submit_.ring.head = head;
  }
  void RunDeferred() {
    while (sender_->Poll()) {
    }
  }
  uint64_t completed() const { return completion_.ring.completed; }

  struct {
    shm::SubmitRing ring;
    SendDescriptor slots[kEntries];
  } submit_{};
  struct {
    shm::CompletionRing ring;
    SendOutcome outcomes[kEntries];
  } completion_{};
  std::array<uint8_t, kBufferBytes> buffers_{};
  shm::Fd ours_;
  shm::Fd theirs_;
  FakePort port_;
  std::unique_ptr<Poller> poller_ = *Poller::Create(0, std::nullopt);
  std::optional<Sender> sender_;
};

TEST_F(SenderTest, HostileDescriptorsNeverReachThePortAndOutcomesKeepTheirOrder) {
  const Links bad = {{kBufferBytes, 20, 0, 0},
                     {kBufferBytes - 19, 20, 0, 0},
                     {UINT64_MAX - 5, 20, 0, 0},
                     {0, 0, 0, 0},
                     {20, UINT32_MAX, 0, 0},
                     {0, kLongest + 1, 0, 0},
                     {0, 20, 8, 0},
                     {0, 20, 0, 1}};
  std::mt19937 random(1);
  std::vector<SendOutcome> expected;
  std::vector<uint64_t> good;
  uint64_t refused = 0;
  for (uint64_t seen = 0; seen < 50'000;) {
    for (uint32_t packets = random() % 60; packets > 0; --packets) {
      Links packet = Chain(random() % 3 == 0 ? 1 + random() % 40 : 1);
      if (expected.size() + packet.size() - seen > kEntries) break;
      for (SendDescriptor& link : packet) link.offset = random() % (kBufferBytes - 19);
      const bool spoiled = random() % 20 == 0;
      if (spoiled) {
        SendDescriptor& link = packet[random() % packet.size()];
        const uint16_t more = link.flags;
        link = bad[random() % bad.size()];
        link.flags |= more;
      }
      const bool sent = !spoiled && packet.size() <= 32;
      refused += sent ? 0 : 1;
      for (const SendDescriptor& link : packet) {
        expected.push_back(sent ? SendOutcome::kSent : SendOutcome::kRefused);
        if (sent) good.push_back(link.offset);
      }
      Submit(packet);
    }
    port_.room = random() % 300;
    port_.pace = random() % 300;
    sender_->Poll();
    for (; seen < completed(); ++seen) {
      ASSERT_EQ(completion_.outcomes[seen % kEntries], expected.at(seen)) << seen;
    }
  }
  port_.room = port_.pace = kEntries;
  RunDeferred();
  EXPECT_EQ(completed(), expected.size());
  EXPECT_EQ(port_.offsets, good);
  EXPECT_EQ(sender_->counters().refused, refused);
}

TEST_F(SenderTest, TheLimitsAreExact) {
  Submit({{0, 13, 0, 0}, {0, 14, 0, 0}, {kBufferBytes - kLongest, kLongest, 0, 0}});
  Submit(Chain(32));
  Submit(Chain(33));
  RunDeferred();
  EXPECT_EQ(completed(), 68U);
  EXPECT_EQ(port_.offsets.size(), 34U);
  EXPECT_EQ(sender_->counters().refused, 2U);
}

TEST_F(SenderTest, AHeadThatGoesBackEndsTheConnection) {
  Submit(Chain(3));
  RunDeferred();
  submit_.ring.head = 2;
  RunDeferred();
  char byte = 0;
  EXPECT_EQ(recv(ours_.get(), &byte, 1, MSG_DONTWAIT), 0);
}

TEST_F(SenderTest, AHeadBeyondTheRingEndsTheConnection) {
  submit_.ring.head = kEntries + 1;
  RunDeferred();
  char byte = 0;
  EXPECT_EQ(recv(ours_.get(), &byte, 1, MSG_DONTWAIT), 0);
  EXPECT_EQ(completed(), 0U);
}

TEST_F(SenderTest, AFullPortPushesBackAndLaterEditsChangeNothing) {
  port_.room = 0;
  Submit({{7, 60, 0, 0}});
  RunDeferred();
  EXPECT_EQ(completed(), 0U);
  submit_.slots[0].offset = UINT64_MAX;
  port_.room = 1;
  RunDeferred();
  EXPECT_EQ(port_.offsets, std::vector<uint64_t>{7});
}

TEST_F(SenderTest, OnlyWhatAFailedPortHeldIsUncertain) {
  port_.pace = 0;
  Submit(Chain(2));
  RunDeferred();
  sender_->Suspend();
  Submit(Chain(1));
  EXPECT_EQ(completed(), 0U);
  sender_->Abandon();
  FakePort next;
  sender_->Connect(next);
  RunDeferred();
  EXPECT_EQ(completed(), 3U);
  EXPECT_EQ(completion_.outcomes[1], SendOutcome::kUncertain);
  EXPECT_EQ(completion_.outcomes[2], SendOutcome::kSent);
}

// A client that looks just before the poller asks for a doorbell rings none.
TEST_F(SenderTest, APacketFoundOnTheWayToSleepIsStillReaped) {
  struct Interloper final : Task {
    bool Poll() override { return false; }
    Nanos Arm() override {
      act();
      return kNever;
    }
    std::function<void()> act;
  } interloper;
  interloper.act = [this] { Submit(Chain(1)); };
  port_.pace = 0;
  poller_->Remove(*sender_);
  ASSERT_TRUE(poller_->Add(interloper).ok());
  ASSERT_TRUE(poller_->Add(*sender_).ok());
  ASSERT_TRUE(poller_->Start().ok());
  const auto sleeps = [this] { return poller_->sleeps(); };
  EXPECT_TRUE(test::WaitUntil([&] { return sleeps() > 0; }));
  port_.pace = 1;
  EXPECT_TRUE(test::WaitUntil([&] { return completed() == 1; }, std::chrono::seconds(5)));
  poller_.reset();
}

}  // namespace
}  // namespace nicd
