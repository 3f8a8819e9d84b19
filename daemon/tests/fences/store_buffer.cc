#include "daemon/tests/fences/store_buffer.h"

#include <cstddef>

namespace nicd::test {
namespace {

thread_local Processor* current = nullptr;

}  // namespace

void Processor::Run(const std::function<void()>& code) {
  current = this;
  code();
  current = nullptr;
}

void Processor::Drain() {
  for (const auto& [address, value] : stores) __atomic_store_n(address, value, __ATOMIC_SEQ_CST);
  stores.clear();
}

// What -fsanitize=thread calls. The protocols' words all have 64 bits.
extern "C" {

void __tsan_atomic64_store(volatile uint64_t* address, uint64_t value, int order) {
  if (current == nullptr || order == __ATOMIC_SEQ_CST)
    return __atomic_store_n(address, value, __ATOMIC_SEQ_CST);
  current->stores[address] = value;
}

uint64_t __tsan_atomic64_load(volatile uint64_t* address, int) {
  const bool is_buffered = current != nullptr && current->stores.contains(address);
  return is_buffered ? current->stores[address] : __atomic_load_n(address, __ATOMIC_SEQ_CST);
}

void __tsan_atomic_thread_fence(int order) {
  if (current != nullptr && current->heeds_fences && order == __ATOMIC_SEQ_CST) current->Drain();
}

#define NICD_UNBUFFERED(bits)                                                                     \
  uint##bits##_t __tsan_atomic##bits##_load(volatile uint##bits##_t* address, int) {              \
    return __atomic_load_n(address, __ATOMIC_SEQ_CST);                                            \
  }                                                                                               \
  void __tsan_atomic##bits##_store(volatile uint##bits##_t* address, uint##bits##_t value, int) { \
    __atomic_store_n(address, value, __ATOMIC_SEQ_CST);                                           \
  }
NICD_UNBUFFERED(8)
NICD_UNBUFFERED(32)

uint32_t __tsan_atomic32_fetch_add(volatile uint32_t* address, uint32_t value, int) {
  return __atomic_fetch_add(address, value, __ATOMIC_SEQ_CST);
}

uint32_t __tsan_atomic32_fetch_sub(volatile uint32_t* address, uint32_t value, int) {
  return __atomic_fetch_sub(address, value, __ATOMIC_SEQ_CST);
}

#define NICD_IGNORED(bytes)         \
  void __tsan_read##bytes(void*) {} \
  void __tsan_write##bytes(void*) {}
NICD_IGNORED(1)
NICD_IGNORED(2)
NICD_IGNORED(4)
NICD_IGNORED(8)
NICD_IGNORED(16)
void __tsan_read_range(void*, size_t) {}
void __tsan_write_range(void*, size_t) {}
void __tsan_vptr_update(void**, void*) {}
void __tsan_init() {}
}

}  // namespace nicd::test
