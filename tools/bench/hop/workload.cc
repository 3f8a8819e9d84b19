#include "tools/bench/hop/workload.h"

namespace nicd::bench {

void WriteBurst(const Filling& filling, shm::Descriptor* descriptors, uint32_t count) {
  const auto [memory, start, pitch, bytes, first, claims] = filling;
  uint64_t offset = start;
  for (uint32_t i = 0; i < count; ++i, offset += pitch) {
    WritePayload(memory + offset, bytes, first + i, memory + offset + kPrefetchDistance * pitch);
    if (claims && i % 2 == 0) shm::PrefetchForWriting(descriptors + i + shm::kWriteAhead);
    using Half [[gnu::vector_size(16), gnu::may_alias]] = uint64_t;
    reinterpret_cast<Half*>(descriptors + i)[0] = Half{offset};
    reinterpret_cast<Half*>(descriptors + i)[1] = Half{LengthOf(first + i, bytes)};
  }
}

}  // namespace nicd::bench
