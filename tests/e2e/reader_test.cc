// What a reader can ask of the real daemon: indexes, counters, a skip, a name and its place.
#include <deque>
#include <nicd/nicd.hpp>

#include "tests/e2e/fixture.h"

namespace nicd::test {
namespace {

class Asking : public EndToEnd {
 protected:
  client::Reader Attach(client::ReaderOptions options = {}) {
    options.run_dir = nicd_.run_dir();
    return client::Reader(kFlow, options);
  }
  std::string Refusal(const client::ReaderOptions& options) try {
    Attach(options);
    return "";
  } catch (const client::Error& error) {
    return error.what();
  }
  void SendAll(size_t count) {
    Send(count);
    ASSERT_TRUE(WaitUntil([&] { return nicd_.Queue(kFlow).received_packets() == sent_; }));
  }

  // Expects each packet's index to be its number, and returns the first.
  uint64_t ReadToThePresent(client::Reader& reader) {
    std::optional<uint64_t> first;
    std::vector<uint8_t> scratch;
    for (uint64_t next = 0; next != sent_; reader.ReleaseAll()) {
      const client::Batch batch = reader.Receive(kPatience);
      if (batch.empty()) throw std::runtime_error("nothing came");
      for (const client::Packet packet : batch) {
        next += packet.lost();
        if (packet.is_notice()) continue;
        next = reader.IndexOf(packet) + 1;
        EXPECT_EQ(CheckNumbered(packet.udp_payload(scratch).value()), next - 1);
        first = first.value_or(next - 1);
      }
    }
    return first.value();
  }
};

TEST_F(Asking, ReadersAgreeOnIndexesAcrossChainsGapsAndWhenTheyCame) {
  nicd_.Call<v1::Interface>({"add-interface", "mlx5_0", "--rx-mode", "legacy"});
  AddFlow({"--stride", "512", "--buffer", "4M"});
  client::Reader early = Attach();
  SendAll(10);
  client::Reader late = Attach();
  SendAll(1000);
  EXPECT_EQ(ReadToThePresent(early), 0);
  EXPECT_EQ(ReadToThePresent(late), 10);
  EXPECT_GT(late.totals().lost, 0);
}

TEST_F(Asking, ASkipLeavesOnlyFreshPacketsAndWhatIsHeld) {
  AddFlow({"--buffer", "4M"});
  client::Reader reader = Attach({.ring_entries = 1024, .batch_entries = 1});
  SendAll(10'000);
  const nicd_entry held = reader.TryReceive().entries()[0];
  const nicd_counters before = reader.counters();
  EXPECT_EQ(before.lag, 10'000);
  EXPECT_EQ(before.queue_received, 10'000);
  EXPECT_GT(before.dropped, 0);
  EXPECT_EQ(before.delivered + before.dropped + before.behind, 10'000);

  EXPECT_EQ(reader.Skip(), 9'999);
  EXPECT_EQ(reader.Skip(), 0);
  EXPECT_TRUE(std::ranges::equal(std::span(held.data, held.length), Stream(0, 1)[0]));
  reader.Release({&held, 1});
  EXPECT_EQ(reader.counters(0).lag, 0);
  EXPECT_THROW(reader.counters(1), client::Error);
  SendAll(3);
  EXPECT_EQ(ReadToThePresent(reader), 10'000);
  EXPECT_EQ(reader.totals().lost, 0);
}

TEST_F(Asking, AFloodOfQuestionsIsAnsweredAndOneToADeadDaemonFails) {
  AddFlow();
  client::Reader reader = Attach();
  for (int i = 0; i < 600; ++i) ASSERT_EQ(reader.counters().queue_readers, 1);
  nicd_.Kill();
  nicd_counters counters = {.size = sizeof counters};
  EXPECT_EQ(nicd_get_counters(reader.get(), 0, &counters), NICD_E_DOWN);
  nicd_.Start();
}

TEST_F(Asking, AReaderThatLeavesWhileThrottledFreesItsNameAtOnce) {
  AddFlow();
  for (int life = 0; life < 3; ++life) {
    client::Reader reader = Attach({.name = "r", .resume = true});
    for (int i = 0; i < 256; ++i) ASSERT_EQ(reader.counters().queue_readers, 1);
  }
}

TEST_F(Asking, AGapThatNoReleasedPacketFollowsIsToldToTheNextOfThatName) {
  AddFlow();
  for (const bool again : {false, true}) {
    client::Reader reader = Attach({.name = "r", .resume = true});
    if (!again) {
      nicd_.model().Inject({nicsim::Fault::kRxError});
      SendAll(1);
    }
    EXPECT_EQ((*reader.Receive(kPatience).begin()).lost(), 1);
    EXPECT_TRUE(Contains(Refusal({.name = "r", .resume = true}), "is still reading"));
    if (again) reader.ReleaseAll();
  }
  ASSERT_TRUE(NoReaders());
  EXPECT_EQ(nicd_.Queue(kFlow).places(0).behind_packets(), 0);
}

TEST_F(Asking, ANameDoesNotGoBackToWhatItSkipped) {
  AddFlow({"--buffer", "4M"});
  {
    client::Reader reader = Attach({.name = "r"});
    SendAll(2000);
    EXPECT_EQ(reader.Skip(), 2000);
    EXPECT_EQ(reader.counters().lag, 0);
  }
  SendAll(1);
  client::Reader reader = Attach({.name = "r", .resume = true});
  EXPECT_EQ(ReadToThePresent(reader), 2000);
}

TEST_F(Asking, ALastGapDoesNotKeepAnOldPoolMapped) {
  AddFlow();
  client::Reader reader = Attach({.name = "r"});
  const auto mappings = [] {
    const std::string maps = ReadFile("/proc/self/maps");
    size_t count = 0;
    for (size_t at = 0; (at = maps.find("/memfd:", at + 1)) != maps.npos;) ++count;
    return count;
  };
  const size_t before = mappings();
  nicd_.model().Inject({nicsim::Fault::kRxError});
  SendAll(1);
  EXPECT_TRUE((*reader.Receive(kPatience).begin()).is_gap());
  EXPECT_EQ(nicd_.Nicctl({"set-flow", kFlow, "--buffer", "4M"}).status, 0);
  EXPECT_TRUE((*reader.Receive(kPatience).begin()).is_reset());
  EXPECT_EQ(mappings(), before);
}

TEST_F(Asking, ANameBelongsToItsUser) {
  if (geteuid() != 0) GTEST_SKIP() << "needs root: another user";
  AddFlow({"--allow-user", "nobody"});
  Attach({.name = "r"});
  SendAll(5);
  const Outcome outcome = nicd_.Nicctl(
      {"capture", kFlow, "--name", "r", "--resume", "--duration", "0.01", "-w", "/dev/null"},
      Nobody());
  EXPECT_TRUE(Contains(outcome.err, "no earlier place"));
  client::Reader reader = Attach({.name = "r", .resume = true});
  EXPECT_EQ(ReadToThePresent(reader), 0);
}

TEST_F(Asking, NamesAreLimited) {
  AddFlow({"--buffer", "1M"});
  for (uint32_t i = 0; i < 256; ++i) Attach({.name = std::to_string(i)});
  EXPECT_TRUE(Contains(Refusal({.name = "one more"}), "limit of 256 reader names"));
  EXPECT_EQ(Refusal({.name = "7"}), "");
  EXPECT_EQ(Refusal({}), "");
}

TEST_F(Asking, AsManyReadersAsWereAskedForFindAQuota) {
  for (const uint32_t count : {3, 100, 128}) {
    AddFlow({"--readers", std::to_string(count), "--max-readers", std::to_string(count)});
    std::deque<client::Reader> readers;
    while (readers.size() < count) readers.push_back(Attach());
    EXPECT_TRUE(Contains(Refusal({.quota_bytes = 1}), "limit of " + std::to_string(count)));
    nicd_.RemoveFlow(kFlow);
  }
}

}  // namespace
}  // namespace nicd::test
