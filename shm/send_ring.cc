#include "shm/send_ring.h"

#include <cstring>

namespace nicd::shm {
namespace {

// One 32-bit word of each field of one descriptor, or of two.
using OneDescriptor [[gnu::vector_size(16)]] = uint32_t;
using TwoDescriptors [[gnu::vector_size(32)]] = uint32_t;
enum Word { kOffset, kOffsetHigh, kLength, kFlags, kWords };

// It looks only at the extremes of each field, which takes no branch for a descriptor.
template <typename Words>
[[gnu::always_inline]] inline uint64_t Measure(std::span<const SendDescriptor> descriptors,
                                               uint64_t buffer_bytes, uint32_t longest_frame) {
  constexpr size_t kAtOnce = sizeof(Words) / sizeof(SendDescriptor);
  Words least = ~Words{};
  Words most = {};
  Words any = {};
  Words sum = {};
  for (size_t i = 0; i < descriptors.size(); i += kAtOnce) {
    Words words;
    std::memcpy(&words, &descriptors[i], sizeof words);
    least = words < least ? words : least;
    most = words > most ? words : most;
    any |= words;
    sum += words;
  }
  uint64_t bytes = 0;
  bool plain = true;
#pragma GCC unroll 2
  for (size_t at = 0; at < kAtOnce * kWords; at += kWords) {
    plain &= (any[at + kOffsetHigh] | (any[at + kFlags] & ~uint32_t{kSendChecksums})) == 0 &&
             least[at + kLength] >= kMinSendFrameBytes && most[at + kLength] <= longest_frame &&
             uint64_t{most[at + kOffset]} + most[at + kLength] <= buffer_bytes;
    bytes += sum[at + kLength];
  }
  return plain ? bytes : 0;
}

#if defined(__x86_64__)
[[gnu::target("avx2")]] uint64_t MeasureWithAvx2(std::span<const SendDescriptor> descriptors,
                                                 uint64_t buffer_bytes, uint32_t longest_frame) {
  const size_t odd = descriptors.size() % 2;
  const uint64_t first =
      odd != 0 ? Measure<OneDescriptor>(descriptors.first(1), buffer_bytes, longest_frame) : 0;
  if (descriptors.size() == odd || (odd != 0 && first == 0)) return first;
  const uint64_t rest =
      Measure<TwoDescriptors>(descriptors.subspan(odd), buffer_bytes, longest_frame);
  return rest != 0 ? first + rest : 0;
}
#endif

}  // namespace

uint64_t BytesOfPlainPackets(std::span<const SendDescriptor> descriptors, uint64_t buffer_bytes,
                             uint32_t longest_frame) {
#if defined(__x86_64__)
  if (__builtin_cpu_supports("avx2"))
    return MeasureWithAvx2(descriptors, buffer_bytes, longest_frame);
#endif
  return Measure<OneDescriptor>(descriptors, buffer_bytes, longest_frame);
}

}  // namespace nicd::shm
