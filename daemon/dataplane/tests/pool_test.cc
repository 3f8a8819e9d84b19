// Pools on kernels older than this one, which the system calls below imitate.
#include "daemon/dataplane/pool.h"

#include <fcntl.h>
#include <gtest/gtest.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <cstdarg>

namespace {
bool ignores_write_seal = false;
bool lacks_populate = false;
}  // namespace

// NOLINTBEGIN(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
// Small pages stand in for huge ones, which few machines have free.
extern "C" int memfd_create(const char* name, unsigned flags) noexcept {
  return static_cast<int>(
      syscall(SYS_memfd_create, name, flags & (MFD_CLOEXEC | MFD_ALLOW_SEALING)));
}

extern "C" int fcntl(int fd, int command, ...) {
  va_list arguments;
  va_start(arguments, command);
  long argument = va_arg(arguments, long);
  va_end(arguments);
  if (command == F_ADD_SEALS && ignores_write_seal) argument &= ~F_SEAL_FUTURE_WRITE;
  return static_cast<int>(syscall(SYS_fcntl, fd, command, argument));
}

extern "C" int madvise(void* address, size_t bytes, int advice) noexcept {
  const bool unknown = lacks_populate && advice == MADV_POPULATE_WRITE;
  return static_cast<int>(syscall(SYS_madvise, address, bytes, unknown ? -1 : advice));
}
// NOLINTEND(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)

namespace nicd {
namespace {

TEST(Pool, RefusesHugePagesThatReadersCouldWrite) {
  EXPECT_TRUE(Pool::Create({4 << 20, 4096, 1}, {.huge_pages = true}).ok());
  ignores_write_seal = true;
  EXPECT_TRUE(
      absl::IsFailedPrecondition(Pool::Create({4 << 20, 4096, 1}, {.huge_pages = true}).status()));
  ignores_write_seal = false;
}

TEST(Pool, AReaderFindsTheTablesWhereverTheyAre) {
  for (const bool huge_pages : {false, true}) {
    Pool pool =
        *Pool::Create({huge_pages ? 4U << 20 : 300'000, 4096, 16}, {.huge_pages = huge_pages});
    EXPECT_EQ(pool.table_fd() != pool.fd(), huge_pages);
    while (pool.free_blocks() > 0) pool.OpenTable(pool.Take()).back().hash = 7;
    const shm::Mapping seen =
        shm::Mapping::Of(pool.table_fd(), pool.table_bytes(), shm::Mapping::Access::kRead,
                         shm::Mapping::Pages::kPopulated, pool.table_offset());
    ASSERT_TRUE(seen);
    EXPECT_EQ(reinterpret_cast<const shm::Descriptor*>(seen.data() + seen.size())[-1].hash, 7U);
  }
}

TEST(Pool, IsWhollyFaultedInWithOrWithoutTheAdvice) {
  for (const bool lacks : {true, false}) {
    lacks_populate = lacks;
    const absl::StatusOr<Pool> pool = Pool::Create({5 << 20, 4096, 1}, {});
    struct stat file = {};
    ASSERT_TRUE(pool.ok() && fstat(pool->fd(), &file) == 0);
    EXPECT_GE(file.st_blocks * 512, 5 << 20);
  }
}

}  // namespace
}  // namespace nicd
