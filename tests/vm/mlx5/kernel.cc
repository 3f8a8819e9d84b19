// What happens to a port in the kernel, under a live flow.
#include <arpa/inet.h>
#include <sys/socket.h>

#include <fstream>
#include <future>
#include <regex>

#include "absl/strings/str_cat.h"
#include "tests/conformance/mlx5/model_rig.h"
#include "tests/conformance/station.h"
#include "tests/support/network.h"

namespace nicd::test {
namespace {

using nicsim::Fault;
using shm::GapReason;

void Write(const std::string& path, const std::string& text) {
  if (!(std::ofstream(path) << text << std::flush))
    throw std::runtime_error("cannot write " + path);
}

void Rebind(const std::string& driver, const std::string& device) {
  for (const char* action : {"/unbind", "/bind"}) Write(driver + action, device);
}

testing::AssertionResult Receives(Station& nicd, Tap& tap, const Headers& headers = {}) {
  nicd.Await("the flow",
             [&] { return nicd.Flow("f").state() == "up" && nicd.Interface().state() == "up"; });
  const std::vector<Frame> frames = Frames(headers, 10);
  nicd.Send(frames);
  return Same(tap.Take(), frames);
}

bool Joined(const std::string& netdev) {
  return Contains(RunProgram({"ip", "maddr", "show", netdev}).out, "239.1.2.3");
}

const Headers kGroup = {.dst = "239.1.2.3"};
constexpr char kGroupFlow[] = "rules {dst: '239.1.2.3'}";

TEST(Kernel, TheFirstLossOfALinkThatWasUpBeforeMlx5IbIsShown) {
  GuestRig rig({});
  Rebind("/sys/bus/auxiliary/drivers/mlx5_ib.rdma", "mlx5_core.rdma.0");
  Station nicd(rig);
  Tap& tap = nicd.Open("f", UdpFlow(12345));
  rig.model().Inject({Fault::kLinkDown});
  nicd.Await("the gap", [&] { return !tap.gaps.empty(); });
  EXPECT_EQ(tap.gaps[0].reason, GapReason::kLinkDown);
  EXPECT_EQ(nicd.Interface().state(), "down");
  rig.model().Inject({Fault::kLinkUp});
  EXPECT_TRUE(Receives(nicd, tap));
}

TEST(Kernel, AfterARebindAndARenameTheNetdevAndItsGroupsAreBack) {
  GuestRig rig({});
  Station nicd(rig);
  Tap& tap = nicd.Open("f", kGroupFlow);
  Rebind("/sys/bus/pci/drivers/mlx5_core", GuestRig::PciAddress(0));
  nicd.Await("the device", [&] { return nicd.Interface().netdev().starts_with("eth"); });
  GuestRig::Configure(0);
  EXPECT_TRUE(Receives(nicd, tap, kGroup));
  const v1::Interface interface = nicd.Interface();
  EXPECT_EQ(interface.netdev(), "port0");
  EXPECT_EQ(interface.mac(), "02:00:00:00:51:00");
  EXPECT_EQ(interface.mtu(), GuestRig::kMtu);
  EXPECT_TRUE(nicd.Stats().interfaces(0).has_dropped_port_packets());
  EXPECT_TRUE(Joined("port0"));
  EXPECT_EQ(tap.gaps.at(0).reason, GapReason::kDeviceFailure);
}

TEST(Kernel, ABondTakesOverTheSecondPortsFlowFailsOverAndGivesItBack) {
  GuestRig rig({.device = "port1"});
  Station nicd(rig);
  Tap& tap = nicd.Open("f", kGroupFlow);
  const auto arrives_from = [&](int port) {
    const std::vector<Frame> frames = Frames(kGroup, 5);
    rig.model().Receive(frames, port);
    nicd.Settle();
    return tap.Take() == frames;
  };
  const auto is = [&](const char* netdev) {
    nicd.Await(netdev, [&] {
      const v1::Interface interface = nicd.Interface();
      return interface.netdev() == netdev && interface.state() == "up" &&
             nicd.Flow("f").state() == "up";
    });
  };
  Network::Ip({"link", "add", "name", "lag", "mtu", "9100", "type", "bond", "mode", "active-backup",
               "miimon", "100"});
  for (const char* port : {"port0", "port1"}) {
    Network::Ip({"link", "set", port, "down"});
    Network::Ip({"link", "set", port, "master", "lag"});
  }
  Network::Ip({"link", "set", "lag", "up"});
  is("lag");
  EXPECT_EQ(nicd.Interface().device(), "mlx5_bond_0");
  EXPECT_TRUE(arrives_from(0));
  EXPECT_TRUE(arrives_from(1));
  EXPECT_TRUE(Joined("lag"));
  EXPECT_TRUE(Contains(nicd.daemon().Nicctl({"doctor"}).out, "one device of port0 and port1"));

  {
    client::Sender sender = nicd.OpenSender();
    const Frame frame = Frames({}, 1)[0];
    const auto leaves_by = [&](int port) {
      sender.SendCopy(frame);
      sender.Flush(kPatience);
      return std::ranges::count(rig.model().TakeSent(port), frame) > 0;
    };
    EXPECT_TRUE(leaves_by(0));
    rig.model().Inject({Fault::kLinkDown});
    nicd.Await("the failover", [&] { return leaves_by(1); });
    EXPECT_EQ(nicd.Interface().state(), "up");
    rig.model().Inject({Fault::kLinkUp});
  }

  Network::Ip({"link", "delete", "lag"});
  for (const int port : {0, 1}) GuestRig::Configure(port);
  is("port1");
  EXPECT_TRUE(arrives_from(1));
  EXPECT_FALSE(arrives_from(0));
}

shm::Fd TcpSocketOn(const std::string& netdev) {
  shm::Fd fd(Checked(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0), "socket"));
  Checked(setsockopt(fd.get(), SOL_SOCKET, SO_BINDTODEVICE, netdev.c_str(), netdev.size()),
          "SO_BINDTODEVICE");
  const timeval patience = {.tv_sec = 20};
  for (const int option : {SO_RCVTIMEO, SO_SNDTIMEO})
    setsockopt(fd.get(), SOL_SOCKET, option, &patience, sizeof patience);
  return fd;
}

// The kernel's traffic has its tags inserted and stripped, and its TCP segmented, by the card.
TEST(Kernel, VlanDevicesKeepTheirTrafficBesideAFlowAndUnderAMirror) {
  GuestRig rig({});
  Station nicd(rig);
  Tap& tap = nicd.Open("f", "rules {vlan: 5 " + UdpRule(12345) + "}");
  Must(nicd.AddFlow("m", "mirror: true buffer_bytes: 0x1000000 rules {vlan: 5}"));
  for (const std::string i : {"0", "1"}) {
    Network::Ip(
        {"link", "add", "link", "port" + i, "name", "vlan" + i, "up", "type", "vlan", "id", "5"});
    Network::Ip({"address", "add", "192.0.2.1" + i + "/24", "dev", "vlan" + i});
    Write("/proc/sys/net/ipv4/conf/vlan" + i + "/accept_local", "1");
  }
  EXPECT_TRUE(Receives(nicd, tap, {.vlans = {5}}));

  const sockaddr_in address = {AF_INET, htons(5000), {inet_addr("192.0.2.10")}};
  const auto* where = reinterpret_cast<const sockaddr*>(&address);
  const shm::Fd listener = TcpSocketOn("vlan0");
  const shm::Fd client = TcpSocketOn("vlan1");
  Checked(bind(listener.get(), where, sizeof address), "bind");
  Checked(listen(listener.get(), 1), "listen");
  Checked(connect(client.get(), where, sizeof address), "connect");
  const shm::Fd server(Checked(accept(listener.get(), nullptr, nullptr), "accept"));
  Frame sent(1 << 20);
  Frame got(sent.size());
  FillNumbered(sent, 1);
  auto sending = std::async([&] { return send(client.get(), sent.data(), sent.size(), 0); });
  EXPECT_EQ(recv(server.get(), got.data(), got.size(), MSG_WAITALL), got.size());
  EXPECT_TRUE(got == sent);
  EXPECT_GT(nicd.FlowStats("m").received_bytes(), sent.size());
  EXPECT_TRUE(std::regex_search(RunProgram({"ethtool", "-S", "port1"}).out,
                                std::regex(" tx_tso_packets: [1-9]")));
  for (const char* device : {"vlan0", "vlan1"}) Network::Ip({"link", "delete", device});
}

// Without a table of its own, the second flow would get ENOSPC at about 9,200 rules.
TEST(Masks, AFlowHasRoomForAllItsRulesAfterAPortRange) {
  GuestRig rig({});
  Station nicd(rig);
  Must(nicd.AddFlow("range",
                    "rules {protocol: 'udp' dst: '192.0.2.1' dst_ports {first: 1000 last: 2000}}"));
  Tap& tap = nicd.Open("f", "rules {dst: '198.18.255.255'}");
  for (int block = 0; block < 40; ++block) {
    v1::AddRulesRequest request;
    request.set_flow("f");
    for (int host = 0; host < 256; ++host)
      request.add_rules()->set_dst(absl::StrCat("198.18.", block, ".", host));
    Must(nicd.api().Call(request));
  }
  EXPECT_TRUE(Receives(nicd, tap, {.dst = "198.18.39.255"}));
  nicd.RemoveFlow("f");
}

}  // namespace
}  // namespace nicd::test
