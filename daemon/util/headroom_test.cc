#include "daemon/util/headroom.h"

#include <gmock/gmock.h>

#include <filesystem>
#include <fstream>

#include "tests/support/files.h"

namespace nicd {
namespace {

constexpr uint64_t kMiB = 1 << 20;

class Limits : public testing::Test {
 protected:
  Limits() { Put("proc/meminfo", "MemTotal: 9999999 kB\nMemAvailable:  4194304 kB"); }

  void Put(const std::string& path, const absl::AlphaNum& text) {
    std::filesystem::create_directories(std::filesystem::path(root_ / path).parent_path());
    std::ofstream(root_ / path) << text.Piece() << "\n";
  }
  absl::StatusOr<size_t> Take(size_t pools, uint64_t bytes) {
    return Headroom::Measure(root_.path())->Take({.pools = std::vector(pools, bytes)}, "it");
  }
  std::string Refusal(size_t pools, uint64_t bytes) { return Message(Take(pools, bytes).status()); }

  test::TempDir root_;
};

TEST_F(Limits, PoolsAreAddedUp) {
  EXPECT_EQ(Refusal(63, 64 * kMiB), "");
  EXPECT_THAT(Refusal(64, 64 * kMiB), testing::HasSubstr("available memory"));
}

TEST_F(Limits, ACgroupAboveOursCountsButItsCachedFilesDoNot) {
  Put("proc/self/cgroup", "0::/slice/nicd");
  Put("sys/fs/cgroup/slice/nicd/memory.max", "max");
  Put("sys/fs/cgroup/slice/memory.max", 1024 * kMiB);
  Put("sys/fs/cgroup/slice/memory.current", 900 * kMiB);
  Put("sys/fs/cgroup/slice/memory.stat", absl::StrCat("anon 1\ninactive_file ", 400 * kMiB));
  EXPECT_EQ(Refusal(1, 500 * kMiB), "");
  EXPECT_THAT(Refusal(1, 520 * kMiB), testing::HasSubstr("memory.max of cgroup '/slice'"));
}

TEST_F(Limits, AContainerOnCgroupsVersion1HasItsGroupAtTheTop) {
  Put("proc/self/cgroup", "5:cpu,cpuacct:/x\n4:memory:/pods/abc");
  Put("sys/fs/cgroup/memory/memory.limit_in_bytes", 256 * kMiB);
  EXPECT_THAT(Refusal(4, 64 * kMiB), testing::HasSubstr("memory.limit_in_bytes"));
}

TEST_F(Limits, HugePagesServeAsFarAsTheCgroupAllows) {
  Put("sys/kernel/mm/hugepages/hugepages-2048kB/free_hugepages", 4096);
  EXPECT_EQ(Take(5, 2048 * kMiB).value(), 4U);
  EXPECT_EQ(Take(1, 3 * kMiB).value(), 0U);
  Put("proc/self/cgroup", "0::/pod");
  Put("sys/fs/cgroup/pod/hugetlb.2MB.max", 0);
  EXPECT_EQ(Take(1, 64 * kMiB).value(), 0U);
}

}  // namespace
}  // namespace nicd
