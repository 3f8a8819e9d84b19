// Preloaded: counts each thread's allocations in the file $ALLOCATION_COUNTS, which is an array of
// 64-bit counts indexed by thread id.
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <cstdint>
#include <cstdlib>

namespace {

constexpr size_t kBytes = sizeof(uint64_t) << 22;  // The kernel's limit on ids.
uint64_t* counts;

[[gnu::constructor]] void MapCounts() {
  const char* path = getenv("ALLOCATION_COUNTS");
  const int fd = path != nullptr ? open(path, O_RDWR | O_CREAT, 0600) : -1;
  if (fd < 0 || ftruncate(fd, kBytes) != 0) abort();
  void* mapped = mmap(nullptr, kBytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
  if (mapped == MAP_FAILED) abort();
  counts = static_cast<uint64_t*>(mapped);
  close(fd);
}

void* Counted(void* memory) {
  if (counts != nullptr) ++counts[gettid()];
  return memory;
}

}  // namespace

// NOLINTBEGIN: the names are glibc's.
extern "C" {
void* __libc_malloc(size_t);
void* __libc_calloc(size_t, size_t);
void* __libc_realloc(void*, size_t);
void* __libc_memalign(size_t, size_t);

void* malloc(size_t bytes) { return Counted(__libc_malloc(bytes)); }
void* calloc(size_t count, size_t bytes) { return Counted(__libc_calloc(count, bytes)); }
void* realloc(void* old, size_t bytes) { return Counted(__libc_realloc(old, bytes)); }
void* memalign(size_t align, size_t bytes) { return Counted(__libc_memalign(align, bytes)); }
void* aligned_alloc(size_t align, size_t bytes) { return memalign(align, bytes); }
int posix_memalign(void** memory, size_t align, size_t bytes) {
  *memory = memalign(align, bytes);
  return *memory != nullptr ? 0 : ENOMEM;
}
}
// NOLINTEND
