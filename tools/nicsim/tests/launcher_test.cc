#include <arpa/inet.h>
#include <linux/if_packet.h>
#include <net/if.h>

#include <filesystem>
#include <fstream>

#include "tools/nicsim/tests/frames.h"
#include "tools/nicsim/tests/process.h"

namespace nicsim {
namespace {

class Launcher : public LauncherFixture {
 protected:
  int Trees() const {
    int count = 0;
    for (const auto& entry : std::filesystem::directory_iterator(Path(""))) {
      count += entry.path().filename().string().starts_with("nicsim-");
    }
    return count;
  }

  void WriteCapture(const std::string& name, const std::vector<Frame>& frames) const {
    std::ofstream file(Path(name), std::ios::binary);
    const auto words = [&](std::initializer_list<uint32_t> list) {
      file.write(reinterpret_cast<const char*>(list.begin()), 4 * std::ssize(list));
    };
    words({0xa1b2c3d4, 0x00040002, 0, 0, 65535, 1});
    for (const Frame& frame : frames) {
      const auto size = static_cast<uint32_t>(frame.size());
      words({0, 0, size, size});
      file.write(reinterpret_cast<const char*>(frame.data()), size);
    }
  }

  Remote& StartEcho(const std::string& options = "") {
    Start("--control socket " + options + " -- \"$ECHO\"");
    model_.emplace(Path("socket"));
    EXPECT_TRUE(Eventually([&] { return !model_->Rules().empty(); }));
    return *model_;
  }

  std::optional<Remote> model_;
};

TEST_F(Launcher, AGuestThatCannotWorkIsRefusedBeforeItBoots) {
  for (const auto& [arguments, status, words] :
       std::vector<std::tuple<std::string, int, std::string>>{
           {"--cpus 0", 2, "--cpus takes a number from 1 to 8"},
           {"--kernel-log= --systemd", 2, "--kernel-log needs a value"},
           {"--share missing", 2, "no directory missing"},
           {"--replay a.pcap", 2, "--replay"},
           {"--without rss", 125, "refuse a card without rss"},
           {"--fault no-net-raw", 125, "lies in the kernel"},
           {"--kernel-log missing/log", 125, "cannot write missing/log"}}) {
    EXPECT_EQ(Run("vm " + arguments + " -- true"), status) << arguments;
    EXPECT_TRUE(Said(words)) << Output();
  }
}

TEST_F(Launcher, LosslessInjectionWaitsForBuffers) {
  Remote& model = StartEcho();
  const std::vector<Frame> frames = RandomFrames(5000, 9018, 1);  // Three times the ring.
  EXPECT_EQ(model.ReceiveLossless(frames), frames.size());
  EXPECT_TRUE(AwaitSent(model, frames.size()) == frames);
  EXPECT_GT(model.GetStats().blocks, 0);
  EXPECT_THROW(model.GetStats(1), Error);
  EXPECT_TRUE(model.Violations().empty());
  EXPECT_EQ(Finish(), 0);
  EXPECT_THROW(model.GetStats(), Error);
  EXPECT_EQ(Trees(), 0);
}

TEST_F(Launcher, BecomesTheProgramAndSweepsUpAfterKilledOnes) {
  EXPECT_EQ(Run("-- sh -c 'exit 7'"), 7);
  for (int i = 0; i < 3; ++i) {
    StartEcho();
    EXPECT_EQ(std::filesystem::read_symlink("/proc/" + std::to_string(pid_) + "/exe").filename(),
              "echo");
    kill(pid_, SIGKILL);
    EXPECT_EQ(Finish(), 128 + SIGKILL);
    EXPECT_EQ(Trees(), 1);
  }
}

TEST_F(Launcher, ControlSocketSkipsWrappers) {
  Start("--control socket -- timeout 60 \"$ECHO\"");
  Remote model(Path("socket"));
  EXPECT_TRUE(Eventually([&] { return !model.Rules().empty(); }));
  EXPECT_EQ(Finish(), 0);
}

TEST_F(Launcher, ReplaysAsOftenAsAsked) {
  const std::vector<Frame> frames = RandomFrames(10, 1514, 2);
  WriteCapture("in.pcap", frames);
  const std::vector<Frame> sent = AwaitSent(StartEcho("--replay in.pcap --loops 3"), 30);
  ASSERT_EQ(sent.size(), 30);
  for (size_t i = 0; i < sent.size(); ++i) EXPECT_EQ(sent[i], frames[i % 10]);
  EXPECT_EQ(model_->GetStats().received, 30);
  EXPECT_EQ(Finish(), 0);
  EXPECT_GE(AwaitSent(StartEcho("--replay in.pcap"), 500).size(), 500);
}

TEST_F(Launcher, IsDrivenFromTheShell) {
  WriteCapture("in.pcap", RandomFrames(10, 1514, 3));
  Remote& model = StartEcho();
  EXPECT_EQ(Run("ctl socket inject in.pcap --lossless"), 0);
  EXPECT_TRUE(Eventually([&] { return model.GetStats().sent == 10; }));
  for (const char* command : {"sent out.pcap", "fault port-drops=5", "stats", "rules"}) {
    EXPECT_EQ(Run(std::string("ctl socket ") + command), 0);
  }
  EXPECT_EQ(std::filesystem::file_size(Path("out.pcap")),
            std::filesystem::file_size(Path("in.pcap")));
  EXPECT_TRUE(Said("delivered 10\n") && Said("port_drops 5\n") && Said("udp dport=7"));
  EXPECT_EQ(Run("--control socket -- true"), 125) << "the socket is taken";
}

TEST_F(Launcher, NamesEachMistake) {
  WriteCapture("empty.pcap", {});
  const std::tuple<const char*, int, const char*> mistakes[] = {
      {"--card cx9 -- true", 2, "does not take 'cx9'"},
      {"--fault memlock -- true", 2, "not a fault"},
      {"--rate 0 -- true", 2, "from 1 to"},
      {"--pair --cable lo -- true", 2, "choose one"},
      {"--pair", 2, "name a program"},
      {"--cable missing -- true", 125, "no netdev named missing"},
      {"--replay missing.pcap -- true", 125, "cannot read the capture"},
      {"--replay empty.pcap -- true", 125, "no frames"},
      {"-- ./missing", 127, "cannot run"},
      {"--fault no-net-raw -- \"$ECHO\"", 1, "echo: Operation not permitted"},
      {"--fault memlock=4096 -- \"$ECHO\"", 1, "echo: Cannot allocate memory"},
      {"--fault no-device -- \"$ECHO\"", 1, "echo: No such file"},
  };
  for (const auto& [arguments, status, text] : mistakes) {
    EXPECT_EQ(Run(arguments), status) << arguments;
    EXPECT_TRUE(Said(text)) << text;
    EXPECT_EQ(Trees(), 0) << arguments;
  }
}

TEST_F(Launcher, CableCarriesTagsAndFinishesChecksums) {
  if (!MakeCable()) GTEST_SKIP() << "needs root: makes a veth pair in a network namespace";
  Remote& model = StartEcho("--cable card");
  const int raw = socket(AF_PACKET, SOCK_RAW, 0);
  const sockaddr_ll peer{AF_PACKET, htons(0x0003), static_cast<int>(if_nametoindex("peer"))};
  ASSERT_EQ(bind(raw, reinterpret_cast<const sockaddr*>(&peer), sizeof(peer)), 0);
  const auto send_and_await = [&](const Frame& frame) {
    EXPECT_EQ(send(raw, frame.data(), frame.size(), 0), std::ssize(frame));
    return AwaitSent(model, 1).at(0);
  };
  const Frame jumbo = MakeFrame({.size = 9000});
  EXPECT_EQ(send_and_await(jumbo), jumbo);
  Frame echoed(kMaxFrame);
  ssize_t size = 0;
  ASSERT_TRUE(Eventually(
      [&] { return (size = recv(raw, echoed.data(), echoed.size(), MSG_DONTWAIT)) > 0; }));
  echoed.resize(size);
  EXPECT_EQ(echoed, jumbo);
  EXPECT_EQ(send_and_await(MakeFrame({.vlan = 0x2005})), MakeFrame({.vlan = 0x2005}));
  close(raw);

  // The kernel leaves a UDP checksum to the veth, which leaves it undone.
  ASSERT_EQ(std::system("PATH=$PATH:/usr/sbin:/sbin; ip addr add 10.0.0.1/24 dev peer && ip neigh "
                        "add 10.0.0.2 lladdr 02:00:00:00:00:02 dev peer"),
            0);
  const Frame expected = MakeFrame();
  const int udp = socket(AF_INET, SOCK_DGRAM, 0);
  const sockaddr_in from{AF_INET, htons(9)};
  const sockaddr_in to{AF_INET, htons(7), {inet_addr("10.0.0.2")}};
  ASSERT_EQ(bind(udp, reinterpret_cast<const sockaddr*>(&from), sizeof(from)), 0);
  ASSERT_EQ(sendto(udp, &expected[42], 58, 0, reinterpret_cast<const sockaddr*>(&to), sizeof(to)),
            58);
  const Frame frame = AwaitSent(model, 1).at(0);
  EXPECT_TRUE(std::equal(frame.begin() + 34, frame.end(), expected.begin() + 34, expected.end()));
  close(udp);
}

}  // namespace
}  // namespace nicsim
