// Flows that a client backs with a dma-buf, for which the model takes a memfd.
#include <nicd/nicd.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include <csignal>
#include <filesystem>
#include <fstream>
#include <set>
#include <sstream>

#include "tests/e2e/fixture.h"

namespace nicd::test {
namespace {

constexpr uint64_t kOffset = 3 * 4096 + 256;
constexpr uint64_t kBytes = 16 << 20;
constexpr uintptr_t kBase = uintptr_t{1} << 60;  // Following an entry's `data` would fault.
constexpr char kName[] = "device-memory";

class DmaBuf : public EndToEnd {
 protected:
  explicit DmaBuf(DaemonOptions options = {}) : EndToEnd(std::move(options)) {
    Checked(ftruncate(memory_.get(), kOffset + kBytes), "ftruncate");
  }
  ~DmaBuf() override { Detach(); }

  int Attach(nicd_reader** reader, uint64_t bytes = kBytes) {
    const nicd_dmabuf dmabuf = {sizeof dmabuf, memory_.get(), kOffset, bytes,
                                reinterpret_cast<void*>(kBase)};
    return nicd_attach_dmabuf(kFlow, &options_, &dmabuf, reader, &error_);
  }
  testing::AssertionResult Attach() {
    return testing::AssertionResult(Attach(&reader_) == NICD_OK) << error_.message;
  }
  void Detach() { nicd_detach(std::exchange(reader_, nullptr)); }

  // Offers the frames, and returns what arrives. `links_` has each packet's entries.
  std::vector<Frame> RoundTrip(const std::vector<Frame>& frames) {
    Offer(frames);
    links_.clear();
    std::vector<Frame> got;
    nicd_entry entries[64];
    while (got.size() < frames.size()) {
      const int count = nicd_receive_wait(reader_, entries, 64, 20'000'000'000);
      if (count <= 0 || (entries[0].flags & NICD_NOTICE) != 0) break;
      for (const nicd_entry* first = entries; first < entries + count;
           first += nicd_packet_links(first)) {
        Frame& frame = got.emplace_back();
        for (const nicd_entry& link : links_.emplace_back(first, first + nicd_packet_links(first)))
          Append(link, frame);
      }
      nicd_release_all(reader_);
    }
    return got;
  }

  void Append(const nicd_entry& link, Frame& frame) const {
    if (link.memory == NICD_MEMORY_HOST) {
      frame.insert(frame.end(), link.data, link.data + link.length);
      return;
    }
    frame.resize(frame.size() + link.length);
    const uint64_t offset = kOffset + reinterpret_cast<uintptr_t>(link.data) - kBase;
    EXPECT_EQ(pread(memory_.get(), &*(frame.end() - link.length), link.length, offset),
              link.length);
  }

  // The model, which lives in the daemon's process, maps what is registered with it.
  uint64_t MappedInDaemon() {
    std::istringstream maps(ReadFile(Proc() + "/maps"));
    uint64_t bytes = 0;
    for (std::string line; std::getline(maps, line);) {
      if (Contains(line, kName))
        bytes += std::stoull(line.substr(line.find('-') + 1), nullptr, 16) -
                 std::stoull(line, nullptr, 16);
    }
    return bytes;
  }

  bool NothingLeft() {
    for (const auto& fd : std::filesystem::directory_iterator(Proc() + "/fd")) {
      std::error_code closed_meanwhile;
      if (Contains(std::filesystem::read_symlink(fd, closed_meanwhile), kName)) return false;
    }
    return MappedInDaemon() == 0 && nicd_.model().GetStats().registered_bytes == 0 &&
           nicd_.model().Rules().empty();
  }

  std::string Proc() { return "/proc/" + std::to_string(nicd_.process().pid()); }

  const shm::Fd memory_{memfd_create(kName, MFD_CLOEXEC)};
  const std::string run_dir_ = nicd_.run_dir();
  const nicd_options options_ = {.size = sizeof options_, .run_dir = run_dir_.c_str()};
  nicd_reader* reader_ = nullptr;
  nicd_error error_ = {};
  std::vector<std::vector<nicd_entry>> links_;
};

TEST_F(DmaBuf, WholeFramesArriveInEveryModeAndOnlyTheCardMapsThem) {
  for (const std::string mode : {"striding", "striding-scatter", "legacy", "verbs"}) {
    SCOPED_TRACE(mode);
    const auto interface =
        nicd_.Call<v1::Interface>({"add-interface", "mlx5_0", "--rx-mode", mode});
    EXPECT_EQ(AddFlow({"--dmabuf"}).state(), "down");
    ASSERT_TRUE(Attach());
    EXPECT_EQ(MappedInDaemon(), kBytes + getpagesize());  // Once, from an unaligned offset.
    for (int round = 0; round < 25; ++round) {            // Past the end of the memory.
      const std::vector<Frame> frames = Stream(round * 200, 200, {}, 60, 9014);
      ASSERT_TRUE(RoundTrip(frames) == frames) << round;
    }
    EXPECT_EQ(links_[0][0].memory, NICD_MEMORY_DEVICE);
    Detach();
    EXPECT_TRUE(NothingLeft());  // Without waiting.
    nicd_.RemoveFlow(kFlow);
    ASSERT_EQ(nicd_.Nicctl({"remove-interface", interface.name()}).status, 0);
  }
}

TEST_F(DmaBuf, ASplitCutsOnlyWhatIsLongerThanIt) {
  AddFlow({"--dmabuf", "--split", "100"});
  ASSERT_TRUE(Attach());
  for (int round = 0; round < 20; ++round) {
    std::vector<Frame> frames = Stream(round * 200, 200, {}, 60, 9014);
    for (const size_t bytes : {60, 99, 100, 101})
      frames.push_back(FrameBuilder().Numbered(0, bytes));
    ASSERT_TRUE(RoundTrip(frames) == frames) << round;
    for (size_t i = 0; i < frames.size(); ++i) {
      ASSERT_EQ(links_[i].size(), frames[i].size() > 100 ? 2 : 1);
      ASSERT_EQ(links_[i][0].length, std::min<size_t>(frames[i].size(), 100));
      ASSERT_EQ(links_[i][0].memory, NICD_MEMORY_HOST);
      ASSERT_EQ(links_[i].back().memory == NICD_MEMORY_DEVICE, frames[i].size() > 100);
    }
  }
}

TEST_F(DmaBuf, EachQueueHasItsOwnPart) {
  for (const Args& split : {Args{}, Args{"--split", "42"}}) {
    AddFlow(Join({"--dmabuf", "--queues", "4"}, split));
    ASSERT_TRUE(Attach());
    std::vector<Frame> frames;
    for (uint16_t port = 1; port <= 64; ++port)
      frames.push_back(FrameBuilder({.src_port = port}).Numbered(port, 500));
    EXPECT_TRUE(std::ranges::is_permutation(RoundTrip(frames), frames));
    std::set<int> queues;
    for (const std::vector<nicd_entry>& links : links_) {
      queues.insert(links.back().queue);
      EXPECT_EQ((reinterpret_cast<uintptr_t>(links.back().data) - kBase) / (kBytes / 4),
                links.back().queue);
    }
    EXPECT_EQ(queues.size(), 4);
    Detach();
    nicd_.RemoveFlow(kFlow);
  }
}

TEST_F(DmaBuf, MemoryThatItsExporterMovesIsRegisteredAgain) {
  for (const Args& split : {Args{}, Args{"--split", "42"}}) {
    AddFlow(Join({"--dmabuf"}, split));
    ASSERT_TRUE(Attach());
    nicd_.model().Inject({nicsim::Fault::kDmabufMove});
    nicd_.model().Receive(Stream(0, 1, {}, 500, 500));
    ASSERT_TRUE(WaitUntil([&] { return Contains(nicd_.process().err(), "rebuilding"); }));
    ASSERT_EQ(nicd_.Call<v1::ListFlowsResponse>({"list-flows"}).flows(0).state(), "up");
    nicd_entry gap = {};
    while (nicd_receive(reader_, &gap, 1) > 0) EXPECT_NE(gap.flags & NICD_NOTICE, 0);
    EXPECT_TRUE(RoundTrip(Stream(0, 50)) == Stream(0, 50));
    Detach();
    nicd_.Stop();
    nicd_.Start();
    nicd_.RemoveFlow(kFlow);
  }
}

TEST_F(DmaBuf, AKilledClientStopsTheCardAndAnotherTakesItsPlace) {
  AddFlow({"--dmabuf"});
  const pid_t child = Checked(fork(), "fork");
  if (child == 0) {
    if (Attach()) raise(SIGKILL);
    _exit(1);
  }
  int status = 0;
  ASSERT_EQ(waitpid(child, &status, 0), child);
  ASSERT_TRUE(WIFSIGNALED(status));
  ASSERT_TRUE(WaitUntil([&] { return NothingLeft(); }));
  ASSERT_TRUE(Attach());
  EXPECT_TRUE(RoundTrip(Stream(0, 50)) == Stream(0, 50));
}

TEST_F(DmaBuf, OthersAreRefusedAndDisturbNothing) {
  AddFlow({"--dmabuf"});
  nicd_reader* other = nullptr;
  EXPECT_EQ(Attach(&other, 4096), NICD_E_ARGUMENT);
  EXPECT_LT(Attach(&other, 2 * kBytes), 0);  // Longer than the dma-buf.
  EXPECT_EQ(nicd_attach_dmabuf(kFlow, &options_, nullptr, &other, &error_), NICD_E_ARGUMENT);
  ASSERT_TRUE(Attach());
  EXPECT_EQ(Attach(&other), NICD_E_LIMIT);
  EXPECT_EQ(nicd_attach(kFlow, &options_, &other, &error_), NICD_E_ARGUMENT);
  EXPECT_TRUE(Contains(error_.message, "takes a dma-buf"));
  EXPECT_TRUE(RoundTrip(Stream(0, 50)) == Stream(0, 50));

  nicd_.RemoveFlow(kFlow);
  EXPECT_TRUE(NothingLeft());
  AddFlow();
  EXPECT_EQ(Attach(&other), NICD_E_ARGUMENT);
  EXPECT_TRUE(Contains(error_.message, "--dmabuf"));
}

TEST_F(DmaBuf, OnlyAnMlx5InterfaceTakesOne) {
  const std::string path = nicd_.dir() / "empty.pcap";
  const uint32_t header[] = {0xa1b2c3d4, 0x00040002, 0, 0, 65535, 1};
  std::ofstream(path).write(reinterpret_cast<const char*>(header), sizeof header);
  nicd_.Call<v1::Interface>({"add-interface", "pcap:" + path});
  EXPECT_TRUE(FailsWith(nicd_.Nicctl({"add-flow", "--interface", "empty", "--all", "--dmabuf"}),
                        {"only an mlx5 interface"}));
}

struct RefusingCard : DmaBuf {
  RefusingCard() : DmaBuf({.nicsim = {"--without", "dmabuf"}}) {}
};

TEST_F(RefusingCard, SaysSoAndLeavesNothingBehind) {
  AddFlow({"--dmabuf", "--split", "42"});
  const auto objects = nicd_.model().GetStats().objects;
  EXPECT_FALSE(Attach());
  EXPECT_TRUE(Contains(error_.message, "dma-buf"));
  EXPECT_TRUE(NothingLeft());
  EXPECT_EQ(nicd_.model().GetStats().objects, objects);
}

}  // namespace
}  // namespace nicd::test
