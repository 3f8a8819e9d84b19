// The real nicperf on the card model, with both ends in one process.
#include <google/protobuf/struct.pb.h>
#include <google/protobuf/util/json_util.h>

#include "tests/support/daemon.h"

namespace nicd::test {
namespace {

Outcome Perf(const Args& flags, const Args& model = {}) {
  const Args launcher = Join(Join({Runfile("tools/nicsim/nicsim")}, model),
                             {"--", Runfile("tools/nicperf/nicperf"), "--self"});
  return RunProgram(Join(launcher, flags),
                    {.environment = {"LD_LIBRARY_PATH=" + Runfile("client/gpu/testing")}});
}

// The first result's field, after a verified run that the model did not complain of.
double Verified(const Args& flags, const std::string& field = "operations",
                const Args& model = {}) {
  const Outcome outcome = Perf(Join(flags, {"--verify", "--json"}), model);
  EXPECT_EQ(outcome.status, 0) << outcome;
  EXPECT_FALSE(Contains(outcome.err, "nicsim: ")) << outcome;
  google::protobuf::Struct root;
  if (!google::protobuf::util::JsonStringToMessage(outcome.out, &root).ok()) return -1;
  return root.fields()
      .at("results")
      .list_value()
      .values(0)
      .struct_value()
      .fields()
      .at(field)
      .number_value();
}

TEST(Nicperf, EveryOperationMovesItsBytesInEveryDirection) {
  for (const char* op : {"write", "read", "send", "cas", "faa"}) {
    SCOPED_TRACE(op);
    const Args flags = {"--op", op, "-n", "101", "--depth", "8", "--threads", "2"};
    EXPECT_EQ(Verified(flags), 202);
    EXPECT_EQ(Verified(Join(flags, {"--reverse"})), 202);
    EXPECT_EQ(Verified(Join(flags, {"--bidirectional"})), 404);
    EXPECT_GT(Verified({"--op", op, "-n", "20", "--latency"}, "latency_median_ns"), 0);
  }
}

TEST(Nicperf, AShortLastBatchCountsAsShortAndNoBatchHangsIt) {
  for (const char* batch : {"1", "7", "128", "600"}) {
    EXPECT_EQ(
        Verified({"--size", "33", "-n", "1001", "--signal-every", batch, "-d", "mlx5_0,mlx5_1"},
                 "operations", {"--pair"}),
        1001)
        << batch;
  }
  EXPECT_EQ(Verified({"--size", "33", "-n", "100", "--throttle", "3"}), 100);
  EXPECT_GT(Verified({"--size", "33", "--duration", "0.2", "--throttle", "auto"}, "throttle_limit"),
            0);
}

TEST(Nicperf, SweepsSizesInlineWhereTheyFit) {
  const Outcome outcome =
      Perf({"--size", "all", "--inline", "--op", "send", "-n", "3", "--verify"});
  EXPECT_EQ(outcome.status, 0) << outcome;
  EXPECT_EQ(std::ranges::count(outcome.out, '\n'), 24);
  EXPECT_TRUE(Contains(outcome.out, "4194304"));
}

TEST(Nicperf, UsesGpuMemoryAProxyAndOnDemandPaging) {
  for (const char* memory : {"cuda", "level-zero"}) {
    for (const char* op : {"write", "read", "send", "faa"})
      EXPECT_EQ(Verified({"--memory", memory, "--op", op, "-n", "20"}), 20) << memory << op;
    EXPECT_EQ(Verified({"--memory", memory, "--proxy", "4K", "--size", "100001", "-n", "20",
                        "--depth", "4"}),
              20)
        << memory;
  }
  EXPECT_EQ(Verified({"--odp", "-n", "20"}, "operations", {"--fault", "memlock=4096"}), 20);
  EXPECT_TRUE(FailsWith(Perf({}, {"--fault", "memlock=4096"}), {"locked memory"}));
  EXPECT_TRUE(FailsWith(Perf({"--memory", "cuda"}, {"--without", "dmabuf"}), {"dma-buf"}));
}

// The card would put so short a message in its CQE, for the CPU to copy.
TEST(Nicperf, SendsShortMessagesIntoGpuMemory) {
  for (const char* memory : {"host", "cuda", "level-zero"})
    EXPECT_EQ(Verified({"--memory", memory, "--op", "send", "--size", "16", "-n", "20"}), 20);
}

TEST(Nicperf, DoesWithoutRelaxedOrdering) {
  EXPECT_EQ(Verified({"-n", "5", "--no-relaxed-ordering", "--tclass", "104"}), 5);
  EXPECT_EQ(Verified({"-n", "5"}, "operations", {"--without", "relaxed-ordering"}), 5);
}

TEST(Nicperf, AContendedCounterEndsExactAndReportsItsRetries) {
  const Args contended = {"--op", "cas", "--threads", "4", "--depth", "4", "-n", "50"};
  EXPECT_GT(Verified(contended, "retries_per_success"), 0);
  EXPECT_EQ(Verified(Join(contended, {"--backoff", "auto"})), 200);
}

TEST(Nicperf, ASweepDrawsEachTechniqueAndWarnsOfTooManyThreads) {
  const std::string many = std::to_string(std::min(1024L, sysconf(_SC_NPROCESSORS_ONLN) + 1));
  const Outcome outcome =
      Perf({"--sweep", "--op", "cas", "--threads", "1," + many, "--depth", "1,2", "-n", "5"});
  EXPECT_EQ(outcome.status, 0) << outcome;
  EXPECT_TRUE(Contains(outcome.err, "outnumber"));
  for (const char* part :
       {"Mop/s, 8 bytes, plain", "8 bytes, doorbell+throttle+backoff", "depth 2", "|####"})
    EXPECT_TRUE(Contains(outcome.out, part));
}

TEST(Nicperf, FailuresAreNamedAndExitNonZero) {
  EXPECT_TRUE(FailsWith(Perf({"--verify", "-n", "4"}, {"--fault", "rx-error"}),
                        {"data mismatch", "byte 32768"}));
  EXPECT_TRUE(FailsWith(Perf({}, {"--fault", "tx-fatal"}), {"a request on mlx5_0 failed"}));
  EXPECT_TRUE(FailsWith(Perf({}, {"--fault", "no-device"}), {"no RDMA device"}));
  EXPECT_TRUE(FailsWith(Perf({"--signal-every", "0"}), {"--signal-every"}));
  EXPECT_TRUE(FailsWith(Perf({"--tclass", "256"}), {"--tclass", "255"}));
  EXPECT_TRUE(FailsWith(Perf({"--size", "2G"}), {"--size"}));
  EXPECT_TRUE(FailsWith(Perf({"--proxy", "64K"}), {"GPU memory"}));
  EXPECT_TRUE(FailsWith(Perf({"--memory", "cuda", "--inline", "--size", "8"}), {"--inline"}));
  EXPECT_TRUE(FailsWith(Perf({"--gid-index", "9"}), {"GID"}));
}

}  // namespace
}  // namespace nicd::test
