#include <fcntl.h>
#include <gtest/gtest.h>

#include <fstream>
#include <random>

#include "capture/names.h"
#include "capture/reader.h"
#include "capture/timeline.h"
#include "tests/support/capture_file.h"
#include "tests/support/files.h"
#include "tests/support/process.h"

namespace nicd::capture {
namespace {

using Frames = std::vector<test::Frame>;

struct Contents {
  Frames frames;
  std::vector<uint32_t> wire_bytes;
  absl::Status status;
};

class ReaderTest : public testing::Test {
 protected:
  Contents Read(const std::string& bytes) {
    std::ofstream(path_) << bytes;
    const shm::Fd fd(open(path_.c_str(), O_RDONLY | O_CLOEXEC));
    absl::StatusOr<Reader> reader = Reader::Open(fd.get(), "f");
    Contents contents = {.status = reader.status()};
    while (contents.status.ok()) {
      const absl::StatusOr<std::optional<Frame>> next = reader->Next();
      contents.status = next.status();
      const std::optional<Frame> frame = next.value_or(std::nullopt);
      if (!frame) break;
      frame->CopyTo(contents.frames.emplace_back(frame->size()));
      contents.wire_bytes.push_back(frame->wire_bytes);
    }
    return contents;
  }

  std::string Compress(const char* program, const std::string& bytes) {
    std::ofstream(path_) << bytes;
    return test::RunProgram({program, "-c", path_}).out;
  }

  const test::TempDir dir_;
  const std::string path_ = dir_ / "f";
  const Frames frames_ = {test::FrameBuilder().Numbered(0, 700),
                          test::FrameBuilder().Numbered(1, 1514)};
};

TEST_F(ReaderTest, ADeclaredFcsIsLeftOut) {
  Frames with_fcs = frames_;
  for (test::Frame& frame : with_fcs) frame.insert(frame.end(), {1, 2, 3, 4});
  for (const bool ng : {false, true}) {
    EXPECT_EQ(Read(test::Encode(with_fcs, {.ng = ng, .fcs_bytes = 4})).frames, frames_);
    const Contents snapped = Read(test::Encode(with_fcs, {.ng = ng, .snap = 702, .fcs_bytes = 4}));
    EXPECT_EQ(snapped.frames.at(0), frames_[0]);
    EXPECT_EQ(snapped.frames.at(1).size(), 702U);
    EXPECT_EQ(snapped.wire_bytes, (std::vector<uint32_t>{700, 1514}));
  }
}

TEST_F(ReaderTest, AHeadersSnapLengthCutsNothing) {
  for (const bool ng : {false, true})
    EXPECT_EQ(Read(test::Encode(frames_, {.ng = ng, .snap = 256, .keeps_to_snap = false})).frames,
              frames_);
}

TEST_F(ReaderTest, SectionsMayDifferInEverything) {
  const test::Frame group = test::FrameBuilder({.src_mac = {}, .dst = "239.1.2.3"}).Numbered(0, 99);
  const Contents contents = Read(test::Encode({frames_[0]}, {.ng = true}) +
                                 test::Encode({{group.begin() + 14, group.end()}},
                                              {.ng = true, .big_endian = true, .link_type = 101}));
  EXPECT_EQ(contents.frames, (Frames{frames_[0], group}));
}

TEST_F(ReaderTest, CompressedFilesAreReadAndACutOneIsDamaged) {
  Frames many;
  for (uint64_t i = 0; i < 500; ++i) many.push_back(test::FrameBuilder().Numbered(i, 1000));
  for (const char* program : {"gzip", "zstd", "xz"}) {
    const std::string whole = Compress(program, test::Encode(many));
    const Contents contents = Read(whole);
    EXPECT_TRUE(contents.frames == many && contents.status.ok()) << program;
    const Contents cut = Read(whole.substr(0, whole.size() * 3 / 4));
    EXPECT_TRUE(absl::IsDataLoss(cut.status)) << program << cut.status;
    EXPECT_GT(cut.frames.size(), 100U) << program;
  }
}

TEST_F(ReaderTest, DamageNeverGivesMoreThanTheFileHas) {
  std::mt19937 random(1);
  const Frames small = {test::FrameBuilder().Numbered(0, 60), test::FrameBuilder().Numbered(1, 61)};
  for (int i = 0; i < 3000; ++i) {
    std::string bytes =
        test::Encode(small, {.ng = i % 3 != 0, .link_type = i % 2 == 0 ? 1U : 113U});
    for (int changes = 0; changes < 3; ++changes)
      bytes[random() % bytes.size()] = random() % 2 == 0 ? random() % 8 : random();
    const Contents contents = Read(bytes);
    for (size_t n = 0; n < contents.frames.size(); ++n)
      ASSERT_LE(contents.frames[n].size(), std::min<size_t>(bytes.size(), contents.wire_bytes[n]));
  }
  const std::string whole = test::Encode(frames_, {.ng = true});
  const Contents cut = Read(whole.substr(0, whole.size() - 1));
  EXPECT_TRUE(cut.frames == Frames{frames_[0]} && absl::IsDataLoss(cut.status));
  EXPECT_EQ(Read("").status.message(), "'f' is not a pcap or pcapng file: it is empty");
}

// In milliseconds.
std::vector<uint64_t> Due(const std::vector<uint64_t>& times) {
  Timeline timeline;
  std::vector<uint64_t> due(times.size());
  std::ranges::transform(times, due.begin(), [&](uint64_t time) {
    return timeline.Advance(time * kMillisecond) / kMillisecond;
  });
  return due;
}

TEST(Timeline, StepsTakeNoTimeAndPausesDo) {
  using Times = std::vector<uint64_t>;
  constexpr uint64_t kNow = 1'700'000'000'000;
  constexpr uint64_t kHour = 3'600'000;
  EXPECT_EQ(Due({kNow, kNow + 10, kNow + 5, kNow + 20, kNow + kHour}),
            (Times{0, 10, 10, 20, kHour}));
  EXPECT_EQ(Due({kNow, kNow + 10, kNow - kHour, kNow - kHour + 10}), (Times{0, 10, 10, 20}));
  EXPECT_EQ(Due({0, kNow, kNow + 10}), (Times{0, 0, 10}));
  // Two interfaces, one of whose clocks is an hour slow.
  EXPECT_EQ(Due({kNow, kNow - kHour, kNow + 10, kNow - kHour, kNow + 20}),
            (Times{0, 0, 10, 10, 20}));
}

TEST(Names, OnlyWhatCannotBeADeviceIsAFile) {
  EXPECT_EQ(FileOfDevice("PCAP:x"), "x");
  for (const char* file : {"feed.pcap", "Feed.PCAPNG.zst", "./feed"})
    EXPECT_EQ(FileOfDevice(file), file);
  for (const char* device : {"eth0.100", "0000:3b:00.0", "mlx5_0"})
    EXPECT_EQ(FileOfDevice(device), std::nullopt);
  EXPECT_EQ(InterfaceNameFor("/data/feed A.pcap.gz"), "feed-A");
}

}  // namespace
}  // namespace nicd::capture
