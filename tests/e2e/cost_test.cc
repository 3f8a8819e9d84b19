// What the daemon and a reader cost: system calls, allocations, wake-ups and memory.
#include <sched.h>
#include <sys/syscall.h>

#include <fstream>

#include "tests/e2e/fixture.h"
#include "tests/e2e/observe/observe.h"

namespace nicd::test {
namespace {

using Calls = std::vector<uint64_t>;

class SteadyState : protected AllocationCounter, public EndToEnd {
 protected:
  SteadyState()
      : EndToEnd(
            {.flags = {"--cores", std::to_string(sched_getcpu())}, .environment = environment()}),
        poller_(nicd_.process().Thread("nicd-poller-0")) {}

  void SetUp() override {
    if (!SystemCallsDuring(poller_, [] {})) GTEST_SKIP() << "needs ptrace";
  }

  // What the poller and a reader do while several pools' worth of packets pass.
  struct Cost {
    Calls poller_calls;
    Calls reader_calls;
    uint64_t poller_allocations = 0;
    uint64_t reader_allocations = 0;
  };

  Cost Measure(const ReaderOptions& options, size_t packets) {
    ProcessOptions client = nicd_.Client();
    client.environment = Join(client.environment, environment());
    Reader reader(client, kFlow, options);
    const pid_t pid = reader.process().pid();
    EXPECT_TRUE(SendTo(reader, 10));

    Cost cost = {.poller_allocations = Of(poller_), .reader_allocations = Of(pid)};
    // Not AccountsFor, whose waitpid would take the tracer's events.
    const auto traffic = [&] {
      for (const uint64_t end = sent_ + packets; sent_ < end;) {
        Send(500);
        ASSERT_TRUE(WaitUntil([&] { return reader.tally().accounted == sent_; }));
      }
    };
    cost.poller_calls = SystemCallsDuring(poller_, [&] {
                          cost.reader_calls = SystemCallsDuring(pid, traffic).value();
                        }).value();
    cost.poller_allocations = Of(poller_) - cost.poller_allocations;
    cost.reader_allocations = Of(pid) - cost.reader_allocations;
    EXPECT_TRUE(reader.Receives(sent_));
    return cost;
  }

  const pid_t poller_;
};

TEST_F(SteadyState, ASpinningReaderAndItsPollerNeitherCallNorAllocate) {
  for (const Args& flags : {Args{}, Args{"--compress"}}) {
    AddFlow(Join({"--buffer", "8M", "--readers", "2"}, flags));
    const Cost cost = Measure({.spin = true}, 20'000);
    EXPECT_EQ(cost.poller_calls, Calls{});
    EXPECT_EQ(cost.reader_calls, Calls{});
    EXPECT_EQ(cost.poller_allocations, 0);
    EXPECT_EQ(cost.reader_allocations, 0);
    nicd_.RemoveFlow(kFlow);
    sent_ = 0;
  }
}

TEST_F(SteadyState, TheObserversSeeCallsAndAllocationsThatDoHappen) {
  const uint64_t control_allocations = Of(nicd_.process().pid());
  AddFlow();
  EXPECT_GT(Of(nicd_.process().pid()), control_allocations);

  // This reader sleeps, so the poller must wake it, and it keeps a list of what it holds.
  const Cost cost = Measure({.hold = true}, 4000);
  EXPECT_GT(std::ranges::count(cost.poller_calls, SYS_sendto), 0);
  EXPECT_FALSE(cost.reader_calls.empty());
  EXPECT_GE(cost.reader_allocations, 4000);
}

using Idle = EndToEnd;

TEST_F(Idle, ThePollerSleepsUntilThereIsWork) {
  AddFlow();
  Reader reader(nicd_.Client(), kFlow);
  const pid_t poller = nicd_.process().Thread("nicd-poller-0");
  const auto switches = [&] {
    return ProcStatus(poller, "voluntary_ctxt_switches") + " " +
           ProcStatus(poller, "nonvoluntary_ctxt_switches");
  };
  // A poller that spins or ticks never passes this, however slow the machine.
  const auto stands_still = [&] {
    const std::string before = switches();
    std::this_thread::sleep_for(std::chrono::milliseconds(500));
    return ProcStatus(poller, "State").starts_with('S') && switches() == before;
  };
  ASSERT_TRUE(SendTo(reader, 1000));
  ASSERT_TRUE(WaitUntil(stands_still));
  const uint64_t sleeps = nicd_.Stats().pollers(0).sleeps();
  EXPECT_GT(sleeps, 0);
  ASSERT_TRUE(WaitUntil(stands_still));
  // Asking wakes it: once for the queue's counters, once for its own, and so on.
  EXPECT_LE(nicd_.Stats().pollers(0).sleeps() - sleeps, 5);
  EXPECT_TRUE(SendTo(reader, 1));
}

using Memory = EndToEnd;

TEST_F(Memory, AnIdleDaemonIsSmallBeyondItsPools) {
  const auto resident = [&] {
    return std::stoull(ProcStatus(nicd_.process().pid(), "VmRSS")) << 10;
  };
  EXPECT_LT(resident(), 40'000'000);
  const v1::Flow flow = AddFlow();
  EXPECT_LE(flow.spec().buffer_bytes(), 64 << 20);
  const uint64_t pool = flow.huge_pages() ? 0 : flow.spec().buffer_bytes();  // VmRSS omits those.
  EXPECT_LT(resident() - pool, 40'000'000);
  RecordProperty("resident_bytes_beyond_pool", std::to_string(resident() - pool));

  const v1::FlowSpec spread = nicd_.AddFlow({"--udp", "1", "--queues", "4"}).spec();
  EXPECT_LE(spread.queues() * spread.buffer_bytes(), 64 << 20);
}

// Adds to the machine's huge pages for as long as it lives, if it may.
class ExtraHugePages {
 public:
  explicit ExtraHugePages(int count) : before_(std::atoi(ReadFile(kSetting).c_str())) {
    std::ofstream(kSetting) << before_ + count;
  }
  ExtraHugePages(const ExtraHugePages&) = delete;
  ExtraHugePages& operator=(const ExtraHugePages&) = delete;
  ~ExtraHugePages() { std::ofstream(kSetting) << before_; }

  static int Free() {
    return std::atoi(ReadFile("/sys/kernel/mm/hugepages/hugepages-2048kB/free_hugepages").c_str());
  }

 private:
  static constexpr char kSetting[] = "/sys/kernel/mm/hugepages/hugepages-2048kB/nr_hugepages";
  const int before_;
};

TEST_F(Memory, APoolTakesHugePagesWhenThereAreSome) {
  const ExtraHugePages extra(7);
  if (ExtraHugePages::Free() < 7) GTEST_SKIP() << "needs huge pages";
  EXPECT_TRUE(AddFlow({"--buffer", "14M", "--readers", "2"}).huge_pages());
  const auto held = [&] { return ProcStatus(nicd_.process().pid(), "HugetlbPages"); };
  EXPECT_EQ(held(), "14336 kB");
  Reader reader(nicd_.Client(), kFlow, {.write_pool = true});
  EXPECT_TRUE(SendTo(reader, 20'000));
  EXPECT_EQ(reader.tally().lost, 0);
  EXPECT_EQ(reader.tally().refused_writes, kWaysToWrite);
  nicd_.RemoveFlow(kFlow);
  EXPECT_EQ(held(), "0 kB");
}

}  // namespace
}  // namespace nicd::test
