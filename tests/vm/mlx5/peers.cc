// Programs that others wrote, as judges of the model: each must return every byte.
#include <fcntl.h>
#include <unistd.h>

#include <cstring>
#include <sstream>

#include "tests/conformance/mlx5/model_rig.h"
#include "tests/support/checks.h"

namespace nicd::test {
namespace {

constexpr Patience kStartPatience = std::chrono::seconds(120);

std::vector<Frame> Echo(GuestRig& rig, const std::vector<Frame>& frames) {
  rig.Offer(frames);
  std::vector<Frame> sent;
  static_cast<void>(WaitUntil([&] {
    std::ranges::move(rig.TakeSent(), std::back_inserter(sent));
    return sent.size() >= frames.size();
  }));
  return sent;
}

TEST(Peers, TestpmdEchoesFromACompressedStridingQueue) {
  GuestRig rig({});
  int ends[2];
  Checked(pipe(ends), "pipe");
  const shm::Fd input(ends[0]);
  const shm::Fd keyboard(ends[1]);
  Process testpmd(
      {"stdbuf", "-oL", "dpdk-testpmd", "--no-huge", "-m", "128", "--no-shconf", "--no-telemetry",
       "-a",
       GuestRig::PciAddress(0) + ",dv_flow_en=0,rxqs_min_mprq=1,rxq_cqe_comp_en=1,mprq_en=1,mprq_"
                                 "log_stride_size=8,mprq_log_stride_num=6",
       "--", "-i", "--no-mlockall", "--total-num-mbufs=4096", "--rxd=1024", "--txd=1024"},
      {.input = input.get()});
  const auto tell = [&](const std::string& line) {
    Checked(write(keyboard.get(), line.data(), line.size()), "write");
  };
  tell("start\nshow rxq info 0 0\n");
  ASSERT_TRUE(WaitUntil([&] { return Contains(testpmd.out(), "Burst mode") || !testpmd.Running(); },
                        kStartPatience));
  ASSERT_TRUE(Contains(testpmd.out(), "Burst mode: MPRQ")) << testpmd.err();

  const nicsim::Stats before = rig.model().GetStats();
  for (int round = 0; round < 20; ++round) {
    const std::vector<Frame> frames = Frames({}, 200, 60, round % 2 == 0 ? 128 : 1514);
    ASSERT_TRUE(Same(Echo(rig, frames), frames)) << "round " << round;
  }
  EXPECT_GT(rig.model().GetStats().compressed, before.compressed + 2000);
  EXPECT_GT(rig.model().GetStats().fillers, before.fillers);
  tell("quit\n");
  EXPECT_EQ(testpmd.Wait(kStartPatience).status, 0);
}

std::string WritableMemoryOf(const Process& process) {
  const std::string directory = "/proc/" + std::to_string(process.pid());
  const shm::Fd memory(Checked(open((directory + "/mem").c_str(), O_RDONLY | O_CLOEXEC), "open"));
  std::istringstream maps(ReadFile(directory + "/maps"));
  std::string bytes;
  for (std::string line; std::getline(maps, line);) {
    if (line.find(" rw-p ") == std::string::npos) continue;
    const uint64_t from = std::stoull(line, nullptr, 16);
    const uint64_t size = std::stoull(line.substr(line.find('-') + 1), nullptr, 16) - from;
    bytes.resize(bytes.size() + size);
    Checked(pread(memory.get(), &bytes[bytes.size() - size], size, static_cast<off_t>(from)),
            "pread");
  }
  return bytes;
}

// With --mac_fwd it keeps each frame in a buffer of its own, and answers it with one from another.
// It checks no bytes, so the test looks for both frames in its memory.
TEST(Peers, PerftestReceivesAndSendsRawEthernet) {
  constexpr size_t kBytes = 1024;  // With the FCS. At other sizes its buffers overlap.
  GuestRig rig({});
  Process perftest({"raw_ethernet_bw", "-d", "mlx5_0", "-F", "--server", "--bidirectional",
                    "--mac_fwd", "-s", std::to_string(kBytes), "-D", "600", "-E",
                    "02:00:00:00:00:01", "-B", "02:00:00:00:00:02"});
  ASSERT_TRUE(WaitUntil([&] { return !rig.model().Rules().empty() || !perftest.Running(); },
                        kStartPatience));
  ASSERT_TRUE(perftest.Running()) << perftest.Wait();
  for (int round = 0; round < 12; ++round) {  // Twice round its ring.
    std::vector<Frame> frames = Frames({}, 100, kBytes - 4, kBytes - 4);
    std::ranges::move(Echo(rig, frames), std::back_inserter(frames));
    ASSERT_EQ(frames.size(), 200) << perftest.out() << perftest.err();
    const std::string memory = WritableMemoryOf(perftest);
    for (const Frame& frame : frames) {
      ASSERT_EQ(frame.size(), kBytes - 4);
      ASSERT_NE(memmem(memory.data(), memory.size(), frame.data(), frame.size()), nullptr) << round;
    }
  }
}

}  // namespace
}  // namespace nicd::test
