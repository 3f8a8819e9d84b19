// Ordering between the CPU and a card, which is outside the domain of C++'s fences on arm64.
#pragma once

namespace nicd::mlx5 {

#if defined(__x86_64__)
// Loads and stores to cached memory keep their order, so only the compiler needs telling.
inline void AfterReadingOwner() { asm volatile("" ::: "memory"); }
inline void BeforeDoorbellRecord() { asm volatile("" ::: "memory"); }
inline void AroundRegisterWrite() { asm volatile("sfence" ::: "memory"); }
#elif defined(__aarch64__)
// The CQE's body and the packet must not be read before the byte that says they are there.
inline void AfterReadingOwner() { asm volatile("dmb oshld" ::: "memory"); }
// The card must see the new WQEs, and we must have finished reading the CQEs, before the record
// lets it use either. That takes loads too, so oshst would not do.
inline void BeforeDoorbellRecord() { asm volatile("dmb osh" ::: "memory"); }
// Before: the record reaches memory first. After: the write leaves the combining buffer.
inline void AroundRegisterWrite() { asm volatile("dsb st" ::: "memory"); }
#else
#error "the mlx5 driver has barriers for x86-64 and arm64 only"
#endif

}  // namespace nicd::mlx5
