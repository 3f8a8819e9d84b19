// What users do with the programs, from end to end.
#include <fcntl.h>
#include <linux/udmabuf.h>
#include <pcap/pcap.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <filesystem>

#include "absl/strings/str_cat.h"
#include "shm/region.h"
#include "tests/conformance/mlx5/model_rig.h"
#include "tests/conformance/station.h"
#include "tests/support/capture_file.h"
#include "tests/support/network.h"

namespace nicd::test {
namespace {

// The Ethernet frames of a capture that a port with jumbo frames can carry.
void AppendCapture(const std::string& path, std::vector<Frame>& frames) {
  char error[PCAP_ERRBUF_SIZE];
  const Pcap file(pcap_open_offline(path.c_str(), error), pcap_close);
  if (!file || pcap_datalink(file.get()) != DLT_EN10MB) return;
  pcap_pkthdr header;
  while (const uint8_t* bytes = pcap_next(file.get(), &header)) {
    if (header.caplen <= GuestRig::kMtu + 14) frames.emplace_back(bytes, bytes + header.caplen);
  }
}

class Jobs : public testing::Test {
 protected:
  Jobs() {
    for (const char* device : {"mlx5_0", "mlx5_1"}) {
      nicd_.Call<v1::Interface>({"add-interface", device, "--allow-send-user", "nobody"});
    }
  }

  GuestRig rig_{{}};
  Daemon nicd_{{.model = false}};
};

TEST_F(Jobs, AnUnprivilegedUserCapturesRealTrafficAndSendsItBackUnchanged) {
  std::vector<Frame> frames = Frames({}, 300, 60, 9000);
  if (const char* captures = getenv("NICD_CAPTURES")) {
    for (const auto& file : std::filesystem::directory_iterator(captures)) {
      AppendCapture(file.path(), frames);
    }
    ASSERT_GT(frames.size(), 1000) << "NICD_CAPTURES holds no captures";
  }
  const std::string in = nicd_.dir() / "in.pcap";
  const std::string out = nicd_.dir() / "out.pcap";
  WriteCapture(in, frames);
  Checked(chmod(nicd_.dir().path().c_str(), 0777), "chmod");

  nicd_.AddFlow(
      {"--name", "all", "--interface", "mlx5_0", "--all", "--compress", "--allow-user", "nobody"});
  Process capture({Runfile("tools/nicctl/nicctl"), "capture", "all", "-c",
                   std::to_string(frames.size()), "-w", out},
                  nicd_.Client(Nobody()));
  ASSERT_TRUE(WaitUntil([&] { return Contains(capture.err(), "listening on"); }));
  const nicsim::Stats before = rig_.model().GetStats();
  Outcome outcome = nicd_.Nicctl({"send", "mlx5_1", "-r", in}, Nobody());
  ASSERT_EQ(outcome.status, 0) << outcome;
  outcome = capture.Wait();
  ASSERT_EQ(outcome.status, 0) << outcome;
  EXPECT_GT(rig_.model().GetStats().compressed, before.compressed + frames.size() / 2);

  outcome = nicd_.Nicctl({"send", "mlx5_0", "-r", out}, Nobody());
  ASSERT_EQ(outcome.status, 0) << outcome;
  for (Frame& frame : frames) frame.resize(std::max<size_t>(frame.size(), 60));
  EXPECT_TRUE(Same(rig_.TakeSent(), frames));
  std::cout << frames.size() << " frames went down the cable and came back\n";
}

TEST_F(Jobs, LoopbackPassesBothWaysWithJumboFrames) {
  for (const Args& flags : {Args{"mlx5_0", "mlx5_1"}, {"mlx5_1", "mlx5_0", "--size", "9114"}}) {
    const Outcome outcome = nicd_.Nicctl(Join({"loopback", "--count", "200"}, flags));
    EXPECT_EQ(outcome.status, 0) << outcome;
  }
}

TEST_F(Jobs, ASecondDaemonIsRefusedTheSamePatternAndNoOther) {
  nicd_.AddFlow({"--interface", "mlx5_0", "--buffer", "1M", "--dst", "192.0.2.9,192.0.2.10"});
  const Daemon other({.model = false});
  other.Call<v1::Interface>({"add-interface", "mlx5_0"});
  const auto add = [&](const char* address) {
    return other.Nicctl({"add-flow", "--buffer", "1M", "--dst", address});
  };
  EXPECT_TRUE(FailsWith(add("192.0.2.9"), {"another program"}));
  EXPECT_TRUE(FailsWith(add("192.0.2.10"), {"another program"}));
  EXPECT_EQ(add("192.0.2.11").status, 0);
}

TEST(Tuning, TheCardIsAskedForEachFeatureUnlessToldOtherwise) {
  for (const bool relaxed : {true, false}) {
    GuestRig rig({.more = relaxed ? "" : "no_relaxed_ordering: true"});
    Station nicd(rig);
    const nicsim::Stats before = rig.model().GetStats();
    Tap& tap =
        nicd.Open("f", UdpFlow(12345) + (relaxed ? "delay_drop: true end_padding: true" : ""));
    const std::vector<Frame> frames = Frames({}, 50, 60, 3000);
    nicd.Send(frames);
    EXPECT_TRUE(Same(tap.Take(), frames));
    const nicsim::Stats after = rig.model().GetStats();
    EXPECT_EQ(after.relaxed_regions - before.relaxed_regions, relaxed);
    EXPECT_EQ(after.delay_drop_queues - before.delay_drop_queues, relaxed);
    EXPECT_EQ(after.padding_queues - before.padding_queues, relaxed);
  }
}

// For a card without compression, a free-running clock, delay drop and end padding.
TEST(Lacking, AFlowThatAsksForEverythingStillReceives) {
  GuestRig rig({.compress = true});
  Station nicd(rig);
  Tap& tap = nicd.Open("f", UdpFlow(12345) + "delay_drop: true end_padding: true");
  const std::vector<Frame> frames = Frames({}, 50, 60, 3000);
  nicd.Send(frames);
  nicd.Await("the frames", [&] { return tap.packets.size() >= frames.size(); });
  EXPECT_EQ(tap.packets[0].last().flags & (NICD_TIME_VALID | NICD_TIME_SHARED), 0);
  EXPECT_TRUE(Same(tap.Take(), frames));
  EXPECT_EQ(nicd.Flow("f").notes().size(), 3);
}

TEST(Rdma, NicperfMovesItsBytesBetweenThePorts) {
  GuestRig rig({});
  for (const std::string i : {"0", "1"})
    Network::Ip({"address", "add", "192.0.2.1" + i + "/24", "dev", "port" + i});
  for (const char* op : {"write", "read", "send", "faa"}) {
    const Outcome outcome = RunProgram(
        {Runfile("tools/nicperf/nicperf"), "--self", "--verify", "-d", "mlx5_0,mlx5_1", "--op", op,
         "--size", op == std::string("faa") ? "8" : "16,5000", "-n", "20", "--tclass", "104"});
    EXPECT_EQ(outcome.status, 0) << outcome;
  }
  EXPECT_EQ(rig.model().GetStats().traffic_class, 104);
  for (const char* port : {"port0", "port1"}) Network::Ip({"address", "flush", port});
}

// Debian builds udmabuf into 6.12, but not into 6.1.
TEST(Udmabuf, TakesWholeFramesAndSplitOnes) {
  constexpr size_t kBytes = 16 << 20;
  const shm::Fd memory(memfd_create("payloads", MFD_CLOEXEC | MFD_ALLOW_SEALING));
  Checked(ftruncate(memory.get(), kBytes), "ftruncate");
  Checked(fcntl(memory.get(), F_ADD_SEALS, F_SEAL_SHRINK), "fcntl");
  const shm::Mapping mapping = shm::Mapping::Of(memory.get(), kBytes, shm::Mapping::Access::kRead);
  const shm::Fd device(Checked(open("/dev/udmabuf", O_RDWR | O_CLOEXEC), "opening /dev/udmabuf"));
  udmabuf_create request = {static_cast<uint32_t>(memory.get()), UDMABUF_FLAGS_CLOEXEC, 0, kBytes};
  const shm::Fd dmabuf(Checked(ioctl(device.get(), UDMABUF_CREATE, &request), "UDMABUF_CREATE"));

  GuestRig rig({});
  Station nicd(rig);
  for (const uint32_t split : {0, 42}) {
    Must(nicd.AddFlow(
        "f", absl::StrCat(UdpFlow(12345), "dmabuf: true readers: 1 split_bytes: ", split)));
    const std::string run_dir = nicd.daemon().run_dir();
    const nicd_options options = {
        .size = sizeof options, .run_dir = run_dir.c_str(), .timeout_ns = 60'000'000'000};
    const nicd_dmabuf range = {sizeof range, dmabuf.get(), 0, kBytes, mapping.data()};
    nicd_reader* reader = nullptr;
    nicd_error error;
    ASSERT_EQ(nicd_attach_dmabuf("f", &options, &range, &reader, &error), NICD_OK) << error.message;
    const std::unique_ptr<nicd_reader, decltype(&nicd_detach)> owner(reader, nicd_detach);

    const std::vector<Frame> frames = Frames({}, 100, 60, 9000);
    nicd.Send(frames);
    std::vector<nicd_entry> links(2 * frames.size());
    links.resize(Checked(nicd_receive(reader, links.data(), links.size()), "nicd_receive"));
    std::vector<Frame> got(1);
    for (const nicd_entry& link : links) {
      EXPECT_EQ(link.memory == NICD_MEMORY_HOST, split != 0 && got.back().empty());
      got.back().insert(got.back().end(), link.data, link.data + link.length);
      if ((link.flags & NICD_MORE) == 0) got.emplace_back();
    }
    got.pop_back();
    EXPECT_TRUE(Same(got, frames)) << "split at " << split;
    nicd.RemoveFlow("f");
  }
}

}  // namespace
}  // namespace nicd::test
