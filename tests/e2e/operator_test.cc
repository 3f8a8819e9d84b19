// What an operator looks through: stats --watch, top, doctor and --remote.
#include <netinet/in.h>
#include <sys/socket.h>

#include <algorithm>
#include <csignal>

#include "tests/e2e/fixture.h"

namespace nicd::test {
namespace {

Args Nicctl(const Args& arguments) { return Join({Runfile("tools/nicctl/nicctl")}, arguments); }

bool Prints(const Process& process, const std::string& text) {
  return WaitUntil([&] { return Contains(process.out(), text); });
}

using Operator = EndToEnd;

TEST_F(Operator, WatchPrintsAnObjectALineUntilTheDaemonStops) {
  AddFlow();
  const Outcome three = nicd_.Nicctl({"stats", kFlow, "--watch", "0.01", "-n", "3", "--json"});
  EXPECT_EQ(three.status, 0) << three;
  EXPECT_EQ(std::ranges::count(three.out, '\n'), 3);
  EXPECT_TRUE(Contains(nicd_.Nicctl({"stats", "--watch", "-n", "1"}).out, kFlow));
  EXPECT_TRUE(FailsWith(nicd_.Nicctl({"stats", "absent", "--watch"}), {"absent"}));
  EXPECT_TRUE(FailsWith(nicd_.Nicctl({"stats", "--watch", "nan"}), {"0.01 to 3600"}));

  Process watch(Nicctl({"stats", "--watch", "0.02", "--json"}), nicd_.Client());
  ASSERT_TRUE(Prints(watch, R"("received_packets":0,)"));
  Send(25);
  EXPECT_TRUE(Prints(watch, R"("received_packets":25,)"));
  nicd_.Stop();
  EXPECT_TRUE(FailsWith(watch.Wait(), {"nicd has stopped"}));
}

TEST_F(Operator, TopPrintsPlainFramesOffATerminal) {
  AddFlow();
  Reader reader(nicd_.Client(), kFlow);
  ASSERT_TRUE(SendTo(reader, 10));
  const Outcome top = nicd_.Nicctl({"top", "-n", "2", "-d", "0.01"});
  EXPECT_EQ(top.status, 0) << top;
  EXPECT_TRUE(Contains(top.out, " " + std::to_string(reader.process().pid()) + "  udp-12345/0"));
  EXPECT_NE(top.out.find("LOAD"), top.out.rfind("LOAD"));
  EXPECT_FALSE(Contains(top.out, "\x1b"));
}

TEST_F(Operator, TopOutlivesTheDaemon) {
  Process top(Nicctl({"top", "-d", "0.02"}), nicd_.Client());
  ASSERT_TRUE(Prints(top, "LOAD"));
  nicd_.Kill();
  EXPECT_TRUE(FailsWith(nicd_.Nicctl({"top"}), {"not running"}));
  nicd_.Start();
  AddFlow();
  EXPECT_TRUE(Prints(top, kFlow));
  top.Signal(SIGINT);
  EXPECT_EQ(top.Wait().status, 0);
}

TEST_F(Operator, DoctorExaminesTheRunningDaemon) {
  AddFlow();
  const Outcome doctor = nicd_.Nicctl({"doctor", "--json"});
  EXPECT_EQ(doctor.status, 0) << doctor;
  EXPECT_TRUE(Contains(doctor.out, R"("daemon_pid":)" + std::to_string(nicd_.process().pid())));
  EXPECT_TRUE(Contains(doctor.out, R"("check":"link","device":"mlx5_0","verdict":"ok")"));
}

TEST(Doctor, PassesTheModelWithoutADaemon) {
  const TempDir empty;
  const Outcome doctor = RunProgram(Join({Runfile("tools/nicsim/nicsim"), "--"},
                                         Nicctl({"doctor", "--json", "--run-dir", empty.path()})));
  EXPECT_EQ(doctor.status, 0) << doctor;
  EXPECT_TRUE(Contains(doctor.out, R"("daemon_pid":null,"passed":true)"));
  for (const std::string check : {"device", "capabilities", "link", "mtu"}) {
    EXPECT_TRUE(Contains(doctor.out, check + R"(","device":"mlx5_0","verdict":"ok")"));
  }
}

TEST(Doctor, SaysWhatAVirtualFunctionAnUplinkOrABondWillNotSee) {
  const TempDir empty;
  for (const auto& [card, words] : std::vector<std::pair<Args, std::string>>{
           {{"--function", "vf"}, "trust on"},
           {{"--function", "switchdev"}, "the uplink"},
           {{"--pair", "--fault", "bond"}, "one device of nicsim0 and nicsim1"}}) {
    const Outcome doctor =
        RunProgram(Join(Join({Runfile("tools/nicsim/nicsim")}, card),
                        Join({"--"}, Nicctl({"doctor", "--run-dir", empty.path()}))));
    EXPECT_EQ(doctor.status, 0) << doctor;
    EXPECT_TRUE(Contains(doctor.out, words));
    EXPECT_FALSE(Contains(doctor.out, "representor"));
  }
}

TEST(Doctor, FailsForAMissingDeviceAndStillChecksTheMachine) {
  const TempDir empty;
  const Outcome doctor = RunProgram(Nicctl({"doctor", "no\x1bne", "--run-dir", empty.path()}));
  EXPECT_TRUE(FailsWith(doctor, {"would stop nicd"}));
  for (const char* part :
       {"no\\x1bne", "ibv_devices", "locked-memory", "huge-pages", "core-isolation"}) {
    EXPECT_TRUE(Contains(doctor.out, part));
  }
}

std::string FreeLoopbackAddress() {
  const shm::Fd fd(Checked(socket(AF_INET, SOCK_STREAM, 0), "socket"));
  sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  socklen_t size = sizeof address;
  Checked(bind(fd.get(), reinterpret_cast<sockaddr*>(&address), size), "bind");
  Checked(getsockname(fd.get(), reinterpret_cast<sockaddr*>(&address), &size), "getsockname");
  return "127.0.0.1:" + std::to_string(ntohs(address.sin_port));
}

TEST(Remote, NeedsBothCertificatesAndCarriesOnlyControl) {
  const TempDir keys;
  for (const std::string name : {"server", "client", "other"}) {
    const Outcome made = RunProgram({"openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt",
                                     "ec_paramgen_curve:P-256", "-nodes", "-subj", "/CN=" + name,
                                     "-addext", "subjectAltName=IP:127.0.0.1", "-keyout",
                                     keys / (name + ".key"), "-out", keys / name});
    ASSERT_EQ(made.status, 0) << made;
  }
  const std::string address = FreeLoopbackAddress();
  const Daemon nicd(
      {.flags = {"--remote-listen", address, "--tls-cert", keys / "server", "--tls-key",
                 keys / "server.key", "--tls-client-ca", keys / "client"}});
  const auto run = [&](const Args& command, const std::string& ca = "server",
                       const std::string& cert = "client", const std::string& key = "") {
    return RunProgram(
        Nicctl(Join(command, {"--run-dir", keys.path(), "--remote", address, "--tls-ca", keys / ca,
                              "--tls-cert", keys / cert, "--tls-key",
                              keys / (key.empty() ? cert + ".key" : key)})));
  };
  const Outcome added = run({"add-flow", "--udp", "12345"});
  ASSERT_EQ(added.status, 0) << added;
  EXPECT_TRUE(Contains(run({"top", "-n", "1", "-d", "0.01"}).out, kFlow));

  EXPECT_TRUE(FailsWith(run({"remove-flow", kFlow}, "other"), {address, "--tls-ca"}));
  EXPECT_TRUE(FailsWith(run({"remove-flow", kFlow}, "server", "other"), {"--tls-client-ca"}));
  EXPECT_TRUE(FailsWith(run({"top"}, "server", "other"), {"--tls-client-ca"}));
  EXPECT_TRUE(FailsWith(run({"stats"}, "server", "client", "other.key"), {"fits --tls-key"}));
  EXPECT_TRUE(FailsWith(run({"stats"}, "server", "client", "client"), {"PRIVATE KEY"}));
  EXPECT_TRUE(FailsWith(run({"stats"}, "absent"), {"--tls-ca", "No such file"}));
  EXPECT_TRUE(FailsWith(run({"capture", kFlow, "-w", "-"}), {"on nicd's host"}));
  EXPECT_TRUE(FailsWith(nicd.Nicctl({"--remote", address, "stats"}), {"needs --tls-ca"}));
  EXPECT_TRUE(FailsWith(nicd.Nicctl({"--remote", "127.0.0.1", "stats"}), {"HOST:PORT"}));
  EXPECT_TRUE(FailsWith(nicd.Nicctl({"--tls-ca", keys / "server", "stats"}), {"need --remote"}));
  EXPECT_EQ(nicd.Stats().flows_size(), 1);
}

}  // namespace
}  // namespace nicd::test
