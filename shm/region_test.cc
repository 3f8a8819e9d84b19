#include "shm/region.h"

#include <fcntl.h>
#include <gtest/gtest.h>
#include <sys/mman.h>
#include <sys/wait.h>

namespace nicd::shm {
namespace {

using Access = Mapping::Access;
constexpr size_t kBytes = 1 << 16;

int PunchHole(const Fd& fd) {
  return fallocate(fd.get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, kBytes);
}

TEST(RegionTest, SizeIsFixedFromTheStartButHolesAreNot) {
  const Fd fd = CreateRegion("test", kBytes);
  ASSERT_TRUE(fd);
  EXPECT_NE(ftruncate(fd.get(), 0), 0);
  EXPECT_NE(ftruncate(fd.get(), 2 * kBytes), 0);
  EXPECT_EQ(PunchHole(fd), 0);
}

TEST(RegionTest, OnlyEarlierMappingsCanChangeASealedRegion) {
  const Fd fd = CreateRegion("test", kBytes);
  const Mapping writer = Mapping::Of(fd.get(), kBytes, Access::kReadWrite);
  ASSERT_TRUE(SealRegion(fd.get()));
  const Mapping reader = Mapping::Of(fd.get(), kBytes, Access::kRead);
  ASSERT_TRUE(reader);
  writer.data()[0] = 42;

  EXPECT_FALSE(Mapping::Of(fd.get(), kBytes, Access::kReadWrite));
  EXPECT_NE(mprotect(reader.data(), kBytes, PROT_READ | PROT_WRITE), 0);
  EXPECT_EQ(pwrite(fd.get(), "x", 1, 0), -1);
  EXPECT_NE(PunchHole(fd), 0);
  EXPECT_NE(madvise(reader.data(), kBytes, MADV_REMOVE), 0);
  EXPECT_NE(madvise(writer.data(), kBytes, MADV_REMOVE), 0);
  EXPECT_FALSE(SealRegion(fd.get()));
  EXPECT_EQ(reader.data()[0], 42);
}

TEST(RegionTest, ChildInheritsNoMapping) {
  const Mapping mapping = Mapping::Of(CreateRegion("test", kBytes).get(), kBytes, Access::kRead);
  ASSERT_EQ(msync(mapping.data(), kBytes, MS_ASYNC), 0);
  const pid_t child = fork();
  if (child == 0) _exit(msync(mapping.data(), kBytes, MS_ASYNC) == 0);
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

}  // namespace
}  // namespace nicd::shm
