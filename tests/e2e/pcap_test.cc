// nicd playing capture files to real readers.
#include <sys/stat.h>

#include <filesystem>
#include <fstream>

#include "tests/e2e/fixture.h"
#include "tests/support/capture_file.h"

namespace nicd::test {
namespace {

struct Played {
  std::vector<Frame> frames;
  std::vector<nicd_entry> entries;
  std::optional<uint32_t> end;
};

class Playing : public EndToEnd {
 protected:
  Playing() : EndToEnd({.model = false}) {}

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

TEST_F(Playing, EveryFormatKeepsBytesAndTimes) {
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

TEST_F(Playing, OtherLinkTypesGetAnEthernetHeader) {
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

TEST_F(Playing, SnappedFramesKeepTheirWireLengthAndMatchByTheirPorts) {
  const Headers https = {.dst = "2001:db8::2", .protocol = kTcp, .dst_port = 443};
  const std::vector<Frame> frames = {Stream(0, 1, https, 700, 700)[0],
                                     Stream(1, 1, https, 1514, 1514)[0]};
  const std::string path = Write(Encode(frames, {.snap = 68}));
  Add(path, {}, {"--tcp", "443"});
  const Played played = Read();
  ASSERT_EQ(played.entries.size(), 2);
  for (size_t i = 0; i < frames.size(); ++i) {
    EXPECT_EQ(played.frames[i], Frame(frames[i].begin(), frames[i].begin() + 68));
    EXPECT_EQ(played.entries[i].flags & (NICD_TRUNCATED | NICD_TCP), NICD_TRUNCATED | NICD_TCP);
    EXPECT_EQ(nicd_packet_wire_length(&played.entries[i]), frames[i].size());
  }
  EXPECT_EQ(nicd_.Queue(kFlow).received_bytes(), 2 * 68);

  for (const char* name : {"copy.pcap", "copy.pcapng"}) {
    Add(path, {}, {"--all"});
    const std::string copy = nicd_.dir() / name;
    nicd_.Nicctl({"capture", kFlow, "-w", copy, "--filter", "greater 1000"});
    EXPECT_EQ(RunProgram({"tshark", "-r", copy, "-Tfields", "-eframe.cap_len", "-eframe.len"}).out,
              "68\t1514\n");
  }
}

TEST_F(Playing, AMergedAndCompressedFilePlaysAllButItsForeignFrames) {
  const std::vector<Frame> frames = Stream(0, 2, {.dst_mac = Mac{}, .src_mac = Mac{}});
  const Frame raw(frames[1].begin() + 14, frames[1].end());
  const std::string merged = nicd_.dir() / "merged.pcapng";
  Args merge = {"mergecap", "-a", "-w", merged};
  for (const std::string& part :
       {Encode({raw}, {.link_type = 105}), Encode({frames[0]}, {.snap = 2000}),
        Encode({raw}, {.link_type = 101})}) {
    merge.push_back(nicd_.dir() / std::to_string(merge.size()));
    std::ofstream(merge.back()) << part;
  }
  ASSERT_EQ(RunProgram(merge).status, 0);
  ASSERT_EQ(RunProgram({"zstd", merged}).status, 0);
  Add(merged + ".zst");
  EXPECT_EQ(name_, "merged");
  const Played played = Read();
  EXPECT_TRUE(played.frames == frames);
  EXPECT_EQ(played.end, NICD_END_OF_INPUT);
  EXPECT_TRUE(Contains(nicd_.Nicctl({"list-interfaces"}).out,
                       "skipped 1 frame(s), the last of link type IEEE802_11"));
}

TEST_F(Playing, MergedFramesOfAnyLengthFitADefaultPoolAndASmallOneSaysIfNot) {
  std::vector<Frame> frames = Stream(0, 3, {}, 100, 100);
  frames[0].resize(65'000);
  frames[1].resize(180'060);
  frames[2].resize(262'144);
  const std::string path = Write(Encode(frames, {.snap = 262'144}));
  for (const char* queues : {"1", "64"}) {
    Add(path);
    nicd_.RemoveFlow(kFlow);
    nicd_.AddFlow({"--udp", "12345", "--queues", queues});
    EXPECT_TRUE(Read().frames == frames) << queues;
  }
  Add(path);
  EXPECT_TRUE(Read().frames == frames);
  EXPECT_TRUE(
      Contains(nicd_.Nicctl({"add-flow", "--udp", "1", "--buffer", "512K"}).out, "raise --buffer"));
}

TEST_F(Playing, APacedFileDoesNotWaitForAClockThatIsSetAndTellsOfALongPause) {
  constexpr uint64_t kHour = 3600'000'000'000;
  Add(Write(Encode(Stream(0, 4), {.times = {0, kEpoch, kEpoch - kHour, kEpoch - kHour + 1000}})),
      {"--speed", "1", "--loop"});
  EXPECT_EQ(Read(40).frames.size(), 40);
  EXPECT_TRUE(Contains(nicd_.Nicctl({"list-interfaces"}).out, "clock steps 2 time(s)"));

  Add(Write(Encode(Stream(0, 3), {.times = {kEpoch, kEpoch - 2 * kHour, kEpoch - kHour}})),
      {"--speed", "1"});
  Reader reader(nicd_.Client(), kFlow);
  EXPECT_TRUE(reader.Receives(2));
  EXPECT_TRUE(Contains(nicd_.Nicctl({"list-interfaces"}).out, "its next frame is due in 35"));
}

TEST_F(Playing, AFilesNameAlonePlaysItAndAPipeIsToldTheWay) {
  Write(Encode({}));
  const auto add = [&](const std::string& line) {
    return RunProgram(
        {"env", "-C", nicd_.dir().path(), "sh", "-c", line, Runfile("tools/nicctl/nicctl")},
        nicd_.Client());
  };
  EXPECT_TRUE(Contains(add("$0 add-interface 'my feed.pcap'").out, "driver pcap"));
  EXPECT_TRUE(
      Contains(add("$0 add-interface pcap:- --name input <'my feed.pcap'").out, "driver pcap"));
  EXPECT_TRUE(FailsWith(add("cat my* | $0 add-interface pcap:-"), {"mkfifo"}));
  EXPECT_TRUE(FailsWith(add("cp my* dump; $0 add-interface dump"), {"write pcap:dump"}));
}

TEST_F(Playing, ACutFileDeliversWhatIsWholeAndSaysSo) {
  const std::string whole = Encode(Stream(0, 10));
  Add(Write(whole.substr(0, whole.size() - 5)), {"--loop"});
  const Played played = Read();
  EXPECT_TRUE(played.frames == Stream(0, 9));
  EXPECT_EQ(played.end, NICD_END_INPUT_DAMAGED);
  EXPECT_TRUE(Contains(nicd_.Nicctl({"list-interfaces"}).out, "damaged after 9 packets"));
  EXPECT_TRUE(Contains(nicd_.process().err(), "damaged after 9 packets"));
}

TEST_F(Playing, WaitsForItsReadersAndThenForTheSlowest) {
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

TEST_F(Playing, ALoopsTimeRunsOnAndItPausesWithNoReader) {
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

TEST_F(Playing, ALoopTooLargeForMemoryIsReadAgain) {
  std::vector<Frame> frames(1200, Stream(0, 1, {.dst_port = 1}, 60000, 60000)[0]);
  frames[0] = frames[1199] = Stream(0, 1)[0];
  Add(Write(Encode(frames)), {"--loop"});
  EXPECT_EQ(Read(5).entries.at(4).nanoseconds, kEpoch + 2400 * 1000);
}

TEST_F(Playing, SpeedScalesTheRecordedPace) {
  const std::string path = Write(Encode(Stream(0, 3), {.interval = 1'000'000'000'000}));
  Add(path, {"--speed", "100000"});
  EXPECT_EQ(Read().frames.size(), 3);
  Add(path, {"--speed", "1"});
  Reader reader(nicd_.Client(), kFlow);
  EXPECT_TRUE(reader.Receives(1));
  EXPECT_EQ(nicd_.Stats().flows(0).received_packets(), 1);
}

TEST_F(Playing, ARelativePathIsTheCallers) {
  Write(Encode({}));
  const Outcome outcome =
      RunProgram({"env", "-C", nicd_.dir().path(), Runfile("tools/nicctl/nicctl"), "add-interface",
                  "pcap:my feed.pcap"},
                 nicd_.Client());
  EXPECT_EQ(outcome.status, 0) << outcome;
}

TEST_F(Playing, WhatCannotBePlayedIsNamed) {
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

TEST_F(Playing, RealCapturesCountAsTcpdumpDoes) {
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
