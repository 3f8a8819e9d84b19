// nicd playing capture files to real readers.
#include <sys/stat.h>

#include <filesystem>
#include <fstream>

#include "tests/e2e/fixture.h"

namespace nicd::test {
namespace {

constexpr uint64_t kEpoch = 3'000'000'000'000'000'000;  // Past 2038.

struct Format {
  bool ng = false;
  bool big_endian = false;
  bool nanoseconds = false;
  uint32_t link_type = 1;
  uint32_t snap = 65535;
  uint64_t interval = 1000;
};

std::string Encode(const std::vector<Frame>& frames, const Format& format = {}) {
  std::string out;
  const auto put = [&](int bytes, std::initializer_list<uint64_t> values) {
    for (const uint64_t value : values) {
      for (int i = 0; i < bytes; ++i)
        out += char(value >> 8 * (format.big_endian ? bytes - 1 - i : i));
    }
  };
  if (format.ng) {
    put(4, {0x0a0d0d0a, 28, 0x1a2b3c4d});
    put(2, {1, 0});
    put(4, {UINT32_MAX, UINT32_MAX, 28, 1, 32});
    put(2, {format.link_type, 0});
    put(4, {format.snap});
    put(2, {9, 1});  // The option that gives the clock's resolution.
    put(1, {format.nanoseconds ? 9U : 6U, 0, 0, 0});
    put(4, {0, 32});
  } else {
    put(4, {format.nanoseconds ? 0xa1b23c4d : 0xa1b2c3d4});
    put(2, {2, 4});
    put(4, {0, 0, format.snap, format.link_type});
  }
  const uint64_t unit = format.nanoseconds ? 1 : 1000;
  for (size_t i = 0; i < frames.size(); ++i) {
    const uint64_t time = kEpoch + i * format.interval;
    const uint64_t kept = std::min<uint64_t>(frames[i].size(), format.snap);
    const uint64_t block = 32 + (kept + 3) / 4 * 4;
    if (format.ng) put(4, {6, block, 0, time / unit >> 32, time / unit});
    if (!format.ng) put(4, {time / 1'000'000'000, time % 1'000'000'000 / unit});
    put(4, {kept, frames[i].size()});
    out.append(reinterpret_cast<const char*>(frames[i].data()), kept);
    if (format.ng) out.append(block - 32 - kept, 0), put(4, {block});
  }
  return out;
}

struct Played {
  std::vector<Frame> frames;
  std::vector<nicd_entry> entries;
  std::optional<uint32_t> end;
};

class Pcap : public EndToEnd {
 protected:
  Pcap() : EndToEnd({.model = false}) {}

  std::string Write(const std::string& contents) {
    std::string path = nicd_.dir() / "my feed.pcap";
    std::ofstream(path) << contents;
    return path;
  }

  void Add(const std::string& path, const Args& flags = {},
           const Args& match = {"--udp", "12345"}) {
    nicd_.Nicctl({"remove-interface", "--force", name_});
    name_ = nicd_.Call<v1::Interface>(Join({"add-interface", "pcap:" + path}, flags)).name();
    nicd_.AddFlow(Join({"--name", kFlow, "--buffer", "2M"}, match));
  }

  Played Read(size_t most = SIZE_MAX) {
    const std::string run_dir = nicd_.run_dir();
    const nicd_options options = {.size = sizeof options, .run_dir = run_dir.c_str()};
    nicd_reader* reader = nullptr;
    EXPECT_EQ(nicd_attach(kFlow, &options, &reader, nullptr), NICD_OK);
    Played played;
    nicd_entry entry;
    while (reader != nullptr && !played.end && played.frames.size() < most &&
           nicd_receive_wait(reader, &entry, 1, 20'000'000'000) == 1) {
      EXPECT_EQ(entry.flags & NICD_GAP, 0);
      if ((entry.flags & NICD_END) != 0) played.end = entry.reason;
      if ((entry.flags & NICD_NOTICE) != 0) continue;
      played.frames.emplace_back(entry.data, entry.data + entry.length);
      played.entries.push_back(entry);
      nicd_release_all(reader);
    }
    nicd_detach(reader);
    return played;
  }

  std::string name_ = "none";
};

TEST_F(Pcap, EveryFormatKeepsBytesAndTimes) {
  const std::vector<Frame> frames = Stream(0, 20);
  for (int bits = 0; bits < 8; ++bits) {
    const Format format = {(bits & 1) != 0, (bits & 2) != 0, (bits & 4) != 0};
    Add(Write(Encode(frames, format)));
    const Played played = Read();
    ASSERT_TRUE(played.frames == frames) << bits;
    EXPECT_EQ(played.entries[19].nanoseconds, kEpoch + 19000) << bits;
    EXPECT_EQ(played.entries[19].flags & (NICD_TIME_VALID | NICD_TRUNCATED), NICD_TIME_VALID);
    EXPECT_EQ(played.end, NICD_END_OF_INPUT);
  }
  EXPECT_EQ(name_, "my-feed");
}

TEST_F(Pcap, OtherLinkTypesGetAnEthernetHeader) {
  const std::pair<uint32_t, Frame> cases[] = {
      {113, {0, 0, 0, 1, 0, 6, 2, 0, 0, 0, 0, 1, 0, 0, 8, 0}},
      {276, {8, 0, 0, 0, 0, 0, 0, 2, 0, 1, 0, 6, 2, 0, 0, 0, 0, 1, 0, 0}},
      {0, {2, 0, 0, 0}},
      {101, {}}};
  for (auto [link_type, record] : cases) {
    const Mac source = record.size() > 4 ? Mac{2, 0, 0, 0, 0, 1} : Mac{};
    const std::vector<Frame> frames = Stream(0, 1, {.dst_mac = Mac{}, .src_mac = source});
    record.insert(record.end(), frames[0].begin() + 14, frames[0].end());
    Add(Write(Encode({record}, {.link_type = link_type})));
    EXPECT_EQ(Read().frames, frames) << link_type;
  }
}

TEST_F(Pcap, SnappedFramesAreFlagged) {
  Add(Write(Encode(Stream(0, 1), {.snap = 50})));
  const nicd_entry entry = Read().entries.at(0);
  EXPECT_EQ(entry.length, 50);
  EXPECT_NE(entry.flags & NICD_TRUNCATED, 0);
}

TEST_F(Pcap, ACutFileDeliversWhatIsWholeAndSaysSo) {
  const std::string whole = Encode(Stream(0, 10));
  Add(Write(whole.substr(0, whole.size() - 5)), {"--loop"});
  const Played played = Read();
  EXPECT_TRUE(played.frames == Stream(0, 9));
  EXPECT_EQ(played.end, NICD_END_INPUT_DAMAGED);
  EXPECT_TRUE(Contains(nicd_.Nicctl({"list-interfaces"}).out, "damaged after 9 packets"));
  EXPECT_TRUE(Contains(nicd_.process().err(), "damaged after 9 packets"));
}

TEST_F(Pcap, WaitsForItsReadersAndThenForTheSlowest) {
  Add(Write(Encode(Stream(0, 10000))), {"--wait-readers", "2"});
  Reader slow(nicd_.Client(), kFlow);
  slow.process().Pause();
  EXPECT_EQ(nicd_.Stats().flows(0).received_packets(), 0);
  Reader keen(nicd_.Client(), kFlow);
  ASSERT_TRUE(WaitUntil([&] { return keen.tally().delivered > 0; }));
  const uint64_t sleeps = nicd_.Stats().pollers(0).sleeps();
  EXPECT_TRUE(WaitUntil([&] { return nicd_.Stats().pollers(0).sleeps() > sleeps + 5; }));
  slow.process().Signal(SIGCONT);
  for (Reader* reader : {&slow, &keen}) {
    EXPECT_TRUE(reader->Receives(10000));
    EXPECT_TRUE(reader->EndsWith(NICD_END_OF_INPUT));
  }
}

TEST_F(Pcap, ALoopsTimeRunsOnAndItPausesWithNoReader) {
  const std::vector<Frame> frames = Stream(0, 7);
  Add(Write(Encode(frames)), {"--loop"});
  const Played played = Read(100);
  for (size_t i = 0; i < 100; ++i) {
    ASSERT_EQ(played.frames.at(i), frames[i % 7]);
    ASSERT_EQ(played.entries[i].nanoseconds, kEpoch + 1000 * i);
  }
  ASSERT_TRUE(NoReaders());
  EXPECT_EQ(nicd_.Queue(kFlow).unread_packets(), 0);
  EXPECT_EQ(Read(5).frames.size(), 5);
}

TEST_F(Pcap, ALoopTooLargeForMemoryIsReadAgain) {
  std::vector<Frame> frames(1200, Stream(0, 1, {.dst_port = 1}, 60000, 60000)[0]);
  frames[0] = frames[1199] = Stream(0, 1)[0];
  Add(Write(Encode(frames)), {"--loop"});
  EXPECT_EQ(Read(5).entries.at(4).nanoseconds, kEpoch + 2400 * 1000);
}

TEST_F(Pcap, SpeedScalesTheRecordedPace) {
  const std::string path = Write(Encode(Stream(0, 3), {.interval = 1'000'000'000'000}));
  Add(path, {"--speed", "100000"});
  EXPECT_EQ(Read().frames.size(), 3);
  Add(path, {"--speed", "1"});
  Reader reader(nicd_.Client(), kFlow);
  EXPECT_TRUE(reader.Receives(1));
  EXPECT_EQ(nicd_.Stats().flows(0).received_packets(), 1);
}

TEST_F(Pcap, ARelativePathIsTheCallers) {
  Write(Encode({}));
  const Outcome outcome =
      RunProgram({"env", "-C", nicd_.dir().path(), Runfile("tools/nicctl/nicctl"), "add-interface",
                  "pcap:my feed.pcap"},
                 nicd_.Client());
  EXPECT_EQ(outcome.status, 0) << outcome;
}

TEST_F(Pcap, WhatCannotBePlayedIsNamed) {
  const auto add = [&](const std::string& path, const Args& flags = {}) {
    return nicd_.Nicctl(Join({"add-interface", "pcap:" + path}, flags));
  };
  EXPECT_TRUE(FailsWith(add(nicd_.dir() / "absent"), {"absent", "No such file"}));
  EXPECT_TRUE(FailsWith(add(nicd_.dir().path()), {"a directory"}));
  EXPECT_TRUE(FailsWith(add(Write("some other kind of file")), {"not a pcap"}));
  EXPECT_TRUE(FailsWith(add(Write(Encode({}, {.link_type = 105}))), {"IEEE802_11"}));
  const std::string good = Write(Encode({}));
  EXPECT_TRUE(FailsWith(add(good, {"--driver", "xdp"}), {"--driver"}));
  EXPECT_TRUE(FailsWith(add(good, {"--speed", "nan"}), {"--speed"}));
  EXPECT_TRUE(FailsWith(add(good, {"--speed", "1e9"}), {"--speed"}));
  EXPECT_TRUE(FailsWith(nicd_.Nicctl({"add-interface", "absent0", "--loop"}), {"pcap:FILE"}));

  const std::string fifo = nicd_.dir() / "fifo";
  Checked(mkfifo(fifo.c_str(), 0600), "mkfifo");
  EXPECT_TRUE(FailsWith(add(fifo, {"--loop"}), {"FIFO"}));
  EXPECT_EQ(add(fifo).status, 0);  // With no writer, ever.
  EXPECT_EQ(nicd_.Nicctl({"remove-interface", "fifo"}).status, 0);
}

TEST_F(Pcap, RealCapturesCountAsTcpdumpDoes) {
  const char* captures = getenv("NICD_CAPTURES");
  if (captures == nullptr || *captures == 0) GTEST_SKIP() << "needs captures: set NICD_CAPTURES";
  const auto play = [&](const char* file, const Args& match) {
    Add(std::filesystem::path(captures) / file, {}, match);
    const Played played = Read();
    EXPECT_EQ(played.end, NICD_END_OF_INPUT) << file;
    return played.entries;
  };
  EXPECT_EQ(play("DnsPackets.pcap", {"--udp", "53"}).size(), 216);
  EXPECT_EQ(play("difi_Example1_1Msps_8bits.pcapng", {"--udp", "4991"}).size(), 112);
  const auto fragment = [](const nicd_entry& entry) { return (entry.flags & NICD_FRAGMENT) != 0; };
  EXPECT_TRUE(std::ranges::any_of(play("ip4_fragments.pcap", {"--all"}), fragment));
  EXPECT_TRUE(std::ranges::none_of(
      play("ip4_fragments.pcap", {"--udp", "1-65535", "--tcp", "1-65535"}), fragment));
}

}  // namespace
}  // namespace nicd::test
