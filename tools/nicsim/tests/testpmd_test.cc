// Checks the model against a driver that others wrote: DPDK's testpmd must echo every byte.
#include <random>

#include "tools/nicsim/tests/frames.h"
#include "tools/nicsim/tests/process.h"

namespace nicsim {
namespace {

struct Mode {
  const char* name;
  const char* model_options;
  const char* device_arguments;
  const char* burst_mode;  // As DPDK names the receive function that it chose.
  bool striding = true;
  size_t max_size = 1514;
};

class Testpmd : public LauncherFixture, public testing::WithParamInterface<Mode> {};

TEST_P(Testpmd, EchoesEveryByte) {
  const Mode& mode = GetParam();
  if (access("/usr/bin/dpdk-testpmd", X_OK) != 0) GTEST_SKIP() << "needs Debian's dpdk-dev";
  if (!MakeCable()) GTEST_SKIP() << "needs root: makes a veth pair in a network namespace";
  setenv("RUNTIME_DIRECTORY", Path("").c_str(), 1);
  Start(std::string("--cable card --control socket --16-bit-cq-index ") + mode.model_options +
        " -- stdbuf -oL dpdk-testpmd --no-huge -m 256 --no-shconf --no-telemetry --lcores '(0,1)@" +
        std::to_string(sched_getcpu()) +
        "' -a 0000:51:00.0,dv_flow_en=0,rxqs_min_mprq=1,rxq_cqe_comp_en=1,mprq_en=" +
        std::to_string(mode.striding) + "," + mode.device_arguments +
        " -- -i --no-mlockall --total-num-mbufs=8192 --rxd=2048 --txd=2048" +
        (mode.max_size > 1514 ? " --mbuf-size=10240 --max-pkt-len=9018" : ""));
  Tell("start\nshow rxq info 0 0\n");
  Remote model(Path("socket"), std::chrono::seconds(30));
  ASSERT_TRUE(Eventually([&] { return Said("Burst mode") || Said("Failed to import IB device"); }));
  if (!Said("Burst mode"))
    GTEST_SKIP() << "needs DPDK 22.11: this one calls ibv_import_device, which the model lacks";
  EXPECT_TRUE(Said(std::string("Burst mode: ") + mode.burst_mode));

  // Rounds are smaller than the send ring, as testpmd drops what does not fit there.
  std::mt19937 random(1);
  size_t total = 0;
  while (total < 20'000) {
    const auto frames =
        RandomFrames(1 + random() % 400, random() % 2 == 0 ? 128 : mode.max_size, random());
    ASSERT_EQ(model.ReceiveLossless(frames), frames.size());
    ASSERT_TRUE(AwaitSent(model, frames.size()) == frames) << "after " << total << " frames";
    total += frames.size();
  }
  const Stats stats = model.GetStats();
  EXPECT_GT(stats.compressed, total / 2);
  EXPECT_EQ(stats.fillers > 0, mode.striding);
  EXPECT_EQ(model.Violations(), std::vector<std::string>());
  Tell("quit\n");
  EXPECT_EQ(Finish(), 0);
}

INSTANTIATE_TEST_SUITE_P(
    Modes, Testpmd,
    testing::Values(Mode{"striding_scalar", "--cross-ring-end",
                         "rx_vec_en=0,mprq_log_stride_size=8,mprq_log_stride_num=6",
                         "Multi-Packet RQ"},
                    Mode{"striding_vector", "",
                         "rx_vec_en=1,mprq_log_stride_size=8,mprq_log_stride_num=6", "MPRQ Vector"},
                    Mode{"striding_jumbo", "--card cx5",
                         "rx_vec_en=0,mprq_log_stride_size=11,mprq_log_stride_num=6",
                         "Multi-Packet RQ", true, 9014},
                    Mode{"cyclic_scalar", "--card cx4", "rx_vec_en=0", "Scalar", false},
                    Mode{"cyclic_vector", "", "rx_vec_en=1", "Vector", false}),
    [](const auto& info) { return info.param.name; });

}  // namespace
}  // namespace nicsim
