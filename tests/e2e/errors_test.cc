// Each mistake has its own message and a non-zero status, and leaves nothing half-built.
#include <filesystem>

#include "tests/e2e/fixture.h"

namespace nicd::test {
namespace {

using nicsim::Fault;
using nicsim::Object;

class Errors : public EndToEnd {
 protected:
  // All that the daemon and the card hold.
  std::string Inventory() {
    std::string all = nicd_.Nicctl({"list-interfaces", "--json"}).out +
                      nicd_.Nicctl({"list-flows", "--json"}).out;
    const nicsim::Stats card = nicd_.model().GetStats();
    for (const uint64_t count : card.objects) all += std::to_string(count) + " ";
    all += std::to_string(card.registered_bytes);
    const std::string proc = "/proc/" + std::to_string(nicd_.process().pid());
    for (const auto& fd : std::filesystem::directory_iterator(proc + "/fd")) {
      std::error_code closed;
      const std::string target = std::filesystem::read_symlink(fd, closed);
      if (target.starts_with("/memfd:nicd-")) all += target;
    }
    return all;
  }

  void ExpectRefused(const Args& command, const Args& message) {
    const std::string before = Inventory();
    EXPECT_TRUE(FailsWith(nicd_.Nicctl(command), message));
    EXPECT_EQ(Inventory(), before);
  }

  const Args add_ = {"add-flow", "--udp", "12345"};
};

TEST_F(Errors, NoDaemon) {
  nicd_.Stop();
  const Args message = {"nicd is not running", nicd_.run_dir()};
  EXPECT_TRUE(FailsWith(nicd_.Nicctl(add_), message));
  EXPECT_TRUE(FailsWith(Reader(nicd_.Client(), kFlow).process().Wait(), message));
}

TEST_F(Errors, ASecondDaemon) {
  EXPECT_TRUE(FailsWith(
      RunProgram({Runfile("daemon/nicd"), "--state-dir", nicd_.dir() / "other"}, nicd_.Client()),
      {"already running", nicd_.run_dir()}));
  AddFlow();
  EXPECT_TRUE(Reader(nicd_.Client(), kFlow).tally().attached);
}

TEST_F(Errors, UnknownFlow) {
  const Args message = {"unknown flow", "absent"};
  ExpectRefused({"remove-flow", "absent"}, message);
  ExpectRefused({"capture", "absent", "-w", nicd_.dir() / "out.pcap"}, message);
  EXPECT_FALSE(std::filesystem::exists(nicd_.dir() / "out.pcap"));
  EXPECT_TRUE(FailsWith(Reader(nicd_.Client(), "absent").process().Wait(), message));
}

TEST_F(Errors, Port70000) { ExpectRefused({"add-flow", "--udp", "70000"}, {"70000", "65535"}); }

TEST_F(Errors, OverlappingFlow) {
  AddFlow();
  ExpectRefused({"add-flow", "--udp", "1,12000-13000"}, {"overlap", kFlow});
}

TEST_F(Errors, NoDevice) {
  ExpectRefused({"add-interface", "mlx5_7"}, {"no device", "mlx5_7", "mlx5_0"});
  nicd_.model().Inject({Fault::kNoDevice});
  ExpectRefused(add_, {"no mlx5 device"});
}

TEST(BareDaemon, NamesADeviceThatIsNotThere) {
  const Daemon nicd({.model = false});
  EXPECT_TRUE(FailsWith(nicd.Nicctl({"add-interface", "mlx5_999"}), {"no device", "mlx5_999"}));
  EXPECT_EQ(nicd.Stats().interfaces_size(), 0);
}

TEST_F(Errors, TooLittleLockedMemory) {
  nicd_.model().Inject({Fault::kMemlock, 12 << 20});
  ExpectRefused(add_, {"too little locked memory", "ulimit -l"});
  ExpectRefused(Join(add_, {"--queues", "2", "--buffer", "8M"}), {"too little locked memory"});
  AddFlow({"--buffer", "8M"});
}

TEST_F(Errors, NoCapability) {
  nicd_.model().Inject({Fault::kNoNetRaw});
  ExpectRefused(add_, {"CAP_NET_RAW"});
}

TEST_F(Errors, ARuleThatFailsTakesTheEarlierOnesWithIt) {
  nicd_.model().Inject({Fault::kFailCreate, 3, Object::kFlow});
  ExpectRefused({"add-flow", "--udp", "1,3,5"}, {"ibv_create_flow"});
}

TEST_F(Errors, RemovingEverythingLeavesNothing) {
  const std::string before = Inventory();
  AddFlow({"--queues", "3"});
  Reader reader(nicd_.Client(), kFlow);
  EXPECT_NE(Inventory(), before);
  ExpectRefused({"remove-interface", "mlx5_0"}, {kFlow, "--force"});
  EXPECT_EQ(nicd_.Nicctl({"remove-interface", "mlx5_0", "--force"}).status, 0);
  EXPECT_TRUE(reader.EndsWith(NICD_END_FLOW_REMOVED));
  EXPECT_EQ(Inventory(), before);
}

}  // namespace
}  // namespace nicd::test
