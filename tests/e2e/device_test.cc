// Network devices that filter, have other names, or cannot be used for a while.
#include <linux/if_xdp.h>
#include <net/if.h>
#include <sys/mman.h>

#include "tests/e2e/control.h"

namespace nicd::test {
namespace {

// Another program's socket on one queue.
class Squatter {
 public:
  Squatter(const char* device, uint32_t queue)
      : socket_(Checked(socket(AF_XDP, SOCK_RAW | SOCK_CLOEXEC, 0), "socket")) {
    xdp_umem_reg umem;
    std::memset(&umem, 0, sizeof umem);
    umem.addr = reinterpret_cast<uintptr_t>(memory_.data());
    umem.len = umem.chunk_size = memory_.size();
    Checked(setsockopt(socket_.get(), SOL_XDP, XDP_UMEM_REG, &umem, sizeof umem), "XDP_UMEM_REG");
    const int entries = 1;
    for (const int ring : {XDP_RX_RING, XDP_UMEM_FILL_RING, XDP_UMEM_COMPLETION_RING})
      Checked(setsockopt(socket_.get(), SOL_XDP, ring, &entries, sizeof entries), "making a ring");
    const sockaddr_xdp address = {AF_XDP, XDP_COPY, if_nametoindex(device), queue};
    EXPECT_TRUE(WaitUntil([&] {
      return bind(socket_.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0;
    }));
  }

 private:
  alignas(4096) std::array<char, 4096> memory_;
  shm::Fd socket_;
};

class Device : public OnVeth {
 protected:
  static std::string Show(const char* device) {
    return RunProgram({"ip", "-d", "link", "show", device}).out;
  }

  // Its other end is "out".
  static void AddDeviceWithRoomFor(const std::string& queues) {
    Network::Ip({"link", "add", "in", "numrxqueues", queues, "numtxqueues", queues, "type", "veth",
                 "peer", "name", "out"});
    for (const char* device : {"in", "out"}) Network::Ip({"link", "set", device, "up"});
    SetQueues("2");
  }
  static void SetQueues(const char* queues) {
    ASSERT_EQ(RunProgram({"ethtool", "-L", "in", "rx", queues}).status, 0);
  }

  testing::AssertionResult Becomes(const std::string& state) {
    std::string listing;
    const bool found = WaitUntil([&] {
      return Contains(listing = Do({"--json", "list-interfaces"}), state);
    });
    return testing::AssertionResult(found) << listing;
  }

  // How often the daemon has attached a program since Trace.
  static size_t CountAttachments(Process& tracer) {
    const std::string calls = tracer.err();
    size_t count = 0;
    for (size_t at = 0; (at = calls.find("BPF_LINK_CREATE", at + 1)) != std::string::npos;) ++count;
    return count;
  }
  Process& Trace() {
    Process& tracer = tracer_.emplace(
        Args{"strace", "-f", "-e", "trace=bpf,bind", "-p", std::to_string(nicd().process().pid())});
    EXPECT_TRUE(WaitUntil([&] { return Contains(tracer.err(), "attached"); }));
    return tracer;
  }

  std::optional<Process> tracer_;
};

TEST_F(Device, AMacFilterIsOpenForAsLongAsAFlowNeedsIt) {
  Network::Ip({"link", "add", "link", Network::kNear, "name", "mv", "up", "type", "macvlan"});
  Do({"add-interface", "mv"});
  const Headers group = {.dst = "239.1.2.3"};
  const Headers ptp = {.dst_mac = Mac{0x01, 0x1b, 0x19, 0, 0, 0}};
  const std::pair<Args, Headers> cases[] = {{{"--dst", "239.1.2.3", "--no-join"}, group},
                                            {{"--dst", "239.1.2.0/24", "--no-join"}, group},
                                            {{"--dst-mac", "01:1b:19:00:00:00"}, ptp},
                                            {{"--udp", "12345"}, group},
                                            {{"--all"}, ptp}};
  const auto filter = [] {
    return Show("mv") + RunProgram({"ip", "-0", "maddr", "show", "mv"}).out;
  };
  for (const auto& [match, headers] : cases) {
    nicd().AddFlow(Join({"--name", "f", "--buffer", "2M"}, match));
    Reader& reader = Read("f");
    Offer(Stream(0, 5, headers));
    EXPECT_TRUE(reader.Receives(5)) << match[1 % match.size()];
    nicd().RemoveFlow("f");
    for (const char* opening : {"promiscuity 1", "allmulti 1", "01:00:5e:01:02:03", "01:1b:19"})
      EXPECT_FALSE(Contains(filter(), opening));
  }
  EXPECT_TRUE(Contains(Do({"add-flow", "--all"}), "add its parent device"));
}

TEST_F(Device, PromiscuousLastsUntilItsLastFlowOrTheDaemonGoes) {
  Do({"add-interface", Network::kNear});
  for (const char* port : {"1", "2", "3"})
    nicd().AddFlow(
        Join({"--udp", port, "--buffer", "1M"}, *port == '3' ? Args{} : Args{"--promiscuous"}));
  nicd().RemoveFlow("udp-1");
  EXPECT_TRUE(Contains(Show(Network::kNear), "promiscuity 1"));
  nicd().Kill();
  EXPECT_TRUE(Contains(Show(Network::kNear), "promiscuity 0"));
  nicd().Start();
  EXPECT_TRUE(WaitUntil([&] { return FlowsUp() == 2; }));
  EXPECT_TRUE(Contains(Show(Network::kNear), "promiscuity 1"));
  nicd().RemoveFlow("udp-2");
  EXPECT_TRUE(Contains(Show(Network::kNear), "promiscuity 0"));
}

TEST_F(Device, AnAltnameIsItsDeviceWithTheSameDriver) {
  const Args altnames = {"enp1s0", "enP129s0f0np0v1234"};
  for (const std::string& altname : altnames)
    Network::Ip({"link", "property", "add", "dev", Network::kNear, "altname", altname});
  for (const bool model : {false, true}) {
    if (model) nicd_.emplace(DaemonOptions{.nicsim = {"--cable", Network::kNear}});
    for (const std::string& altname : altnames) {
      const auto interface = nicd().Call<v1::Interface>({"add-interface", altname});
      EXPECT_EQ(interface.driver(), model ? "mlx5" : "xdp");
      EXPECT_EQ(interface.netdev(), Network::kNear);
      EXPECT_TRUE(FailsWith(nicd().Nicctl({"add-interface", Network::kNear}), {"already"}));
      Do({"remove-interface", altname});
      EXPECT_FALSE(Contains(nicd().Nicctl({"doctor", altname}).out, "has this name"));
    }
    StartWith("[[interface]]\ndevice = '" + altnames[1] + "'\n");
    EXPECT_TRUE(Becomes(R"("state":"up")"));
  }
}

TEST_F(Device, APortIsAttachedOnceForEachTimeThatItCanBeUsed) {
  AddDeviceWithRoomFor("300");
  Do({"add-interface", "in"});
  nicd().AddFlow({"--name", "f", "--udp", "12345", "--buffer", "2M"});
  Process& tracer = Trace();
  SetQueues("4");
  EXPECT_TRUE(WaitUntil([&] { return nicd().Stats().flows(0).queues(0).resets() == 1; }));
  EXPECT_EQ(CountAttachments(tracer), 0);

  SetQueues("300");
  EXPECT_TRUE(Becomes("the limit is 256"));
  // Each is a link event, and so a chance to try again.
  for (int mtu = 1400; mtu < 1410; ++mtu)
    Network::Ip({"link", "set", "in", "mtu", std::to_string(mtu)});
  EXPECT_TRUE(Becomes(R"("mtu":1409)"));
  EXPECT_EQ(CountAttachments(tracer), 0);

  std::optional<Squatter> squatter(std::in_place, "in", 1);
  ASSERT_TRUE(WaitUntil([] { return RunProgram({"ethtool", "-L", "in", "rx", "2"}).status == 0; }));
  EXPECT_TRUE(Becomes("socket on its queue 1"));
  EXPECT_EQ(CountAttachments(tracer), 0);
  squatter.reset();
  EXPECT_TRUE(Becomes(R"("state":"up")"));
  EXPECT_TRUE(WaitUntil([&] { return CountAttachments(tracer) == 1; }));
}

TEST_F(Device, AQueueThatIsKnownToBeAnothersIsAskedForOnceInATry) {
  AddDeviceWithRoomFor("2");
  const Squatter squatter("in", 1);
  EXPECT_TRUE(FailsWith(nicd().Nicctl({"add-interface", "in"}), {"socket on its queue 1"}));
  Process& tracer = Trace();
  EXPECT_TRUE(FailsWith(nicd().Nicctl({"add-interface", "in"}), {"socket on its queue 1"}));
  EXPECT_TRUE(WaitUntil([&] { return Contains(tracer.err(), "+++ exited"); }));
  const std::string calls = tracer.err();
  EXPECT_TRUE(Contains(calls, "EBUSY"));
  EXPECT_EQ(calls.find("EBUSY"), calls.rfind("EBUSY"));
  EXPECT_FALSE(Contains(calls, "BPF_LINK_CREATE"));
}

}  // namespace
}  // namespace nicd::test
