#include "daemon/drivers/mlx5/ring/vector_decode.h"

#if defined(__x86_64__)
#include <immintrin.h>

#include <algorithm>
#include <bit>

#include "shm/ring.h"

#define NICD_AVX2 [[gnu::target("avx2")]]
#define NICD_AVX2_INLINE [[gnu::target("avx2"), gnu::always_inline]] inline

namespace nicd::mlx5 {
namespace {

using shm::Descriptor;
using Vector = __m256i;

constexpr uint32_t kArraysAhead = 8;

// One 32-bit field of eight completions.
using Lanes [[gnu::vector_size(32)]] = uint32_t;
using Pairs [[gnu::vector_size(32)]] = uint64_t;

NICD_AVX2_INLINE Vector Load(const void* from, size_t offset = 0) {
  return _mm256_loadu_si256(
      reinterpret_cast<const Vector*>(static_cast<const uint8_t*>(from) + offset));
}
NICD_AVX2_INLINE void Store(Descriptor* to, Vector descriptor) {
  _mm256_store_si256(reinterpret_cast<Vector*>(to), descriptor);
}
NICD_AVX2_INLINE bool Any(Lanes lanes) {
  return _mm256_testz_si256(Vector(lanes), Vector(lanes)) == 0;
}

NICD_AVX2_INLINE Lanes FromBigEndian(Vector words) {
  const __m128i order = _mm_setr_epi8(3, 2, 1, 0, 7, 6, 5, 4, 11, 10, 9, 8, 15, 14, 13, 12);
  return Lanes(_mm256_shuffle_epi8(words, _mm256_broadcastsi128_si256(order)));
}

NICD_AVX2_INLINE uint32_t Sum(Lanes lanes) {
  uint32_t sum = 0;
  for (uint32_t i = 0; i < kVectorWidth; ++i) sum += lanes[i];
  return sum;
}

// Transposes each 128-bit half of four vectors, as a 4 by 4 matrix of words.
NICD_AVX2_INLINE void TransposeHalves(Vector& a, Vector& b, Vector& c, Vector& d) {
  const Vector ab_low = _mm256_unpacklo_epi32(a, b);
  const Vector ab_high = _mm256_unpackhi_epi32(a, b);
  const Vector cd_low = _mm256_unpacklo_epi32(c, d);
  const Vector cd_high = _mm256_unpackhi_epi32(c, d);
  a = _mm256_unpacklo_epi64(ab_low, cd_low);
  b = _mm256_unpackhi_epi64(ab_low, cd_low);
  c = _mm256_unpacklo_epi64(ab_high, cd_high);
  d = _mm256_unpackhi_epi64(ab_high, cd_high);
}

// Checks eight byte counts and stride indices as DirectRing::TakeStrides does.
class Strides {
 public:
  NICD_AVX2_INLINE explicit Strides(const StrideCursor& cursor)
      : log_bytes_(cursor.log_stride_bytes),
        limit_(Lanes{} + cursor.strides),
        next_(Lanes{} + cursor.stride),
        bytes_{} {}

  // Non-zero in some lane unless all are packets that follow one another within the WQE.
  NICD_AVX2_INLINE Lanes Faults(Lanes byte_counts, Lanes indices) {
    lengths_ = byte_counts & kLengthMask;
    const Lanes strides = byte_counts >> kStridesShift & kStridesMask;
    ends_ = indices + strides;
    const Vector earlier_ends =
        _mm256_permutevar8x32_epi32(Vector(ends_), _mm256_setr_epi32(0, 0, 1, 2, 3, 4, 5, 6));
    const auto starts = Lanes(_mm256_blend_epi32(earlier_ends, Vector(next_), 1));
    // All of these are far below 2^31, so a difference that is negative has its top bit set.
    const Lanes negative =
        byte_counts | (lengths_ - 1) | ((strides << log_bytes_) - lengths_) | (limit_ - ends_);
    return (starts ^ indices) | (negative & kFiller);
  }

  // Moves past the eight that were checked last, and returns their lengths.
  NICD_AVX2_INLINE Lanes Accept() {
    next_ = Lanes(_mm256_permutevar8x32_epi32(Vector(ends_), _mm256_set1_epi32(7)));
    bytes_ += lengths_;
    return lengths_;
  }

  // Likewise for only the first `count`, which is at least 1.
  NICD_AVX2_INLINE Lanes AcceptFirst(uint32_t count) {
    next_ = Lanes(_mm256_permutevar8x32_epi32(Vector(ends_), Vector(Lanes{} + (count - 1))));
    bytes_ += lengths_ & Lanes(Lanes{0, 1, 2, 3, 4, 5, 6, 7} < count);
    return lengths_;
  }

  NICD_AVX2_INLINE Lanes OffsetsOf(Lanes indices) const { return indices << log_bytes_; }

  NICD_AVX2_INLINE void Save(StrideCursor& cursor) const {
    cursor.stride = next_[0];
    cursor.bytes += Sum(bytes_);
  }

 private:
  uint32_t log_bytes_;
  Lanes limit_;
  Lanes next_;
  Lanes bytes_;
  Lanes lengths_ = {};
  Lanes ends_ = {};
};

// A stream mostly has one kind of packet, so one look-up mostly serves all eight.
NICD_AVX2_INLINE Lanes FlagsOfEight(const Cqe* cqes, Lanes statuses) {
  const auto first = Lanes(_mm256_broadcastd_epi32(_mm256_castsi256_si128(Vector(statuses))));
  if (!Any((statuses ^ first) & 0xffff)) return Lanes{} + FlagsOf(cqes[0]);
  return Lanes{FlagsOf(cqes[0]), FlagsOf(cqes[1]), FlagsOf(cqes[2]), FlagsOf(cqes[3]),
               FlagsOf(cqes[4]), FlagsOf(cqes[5]), FlagsOf(cqes[6]), FlagsOf(cqes[7])};
}

// 16 bytes of a CQE, and the same of the fourth after it.
NICD_AVX2_INLINE Vector LoadTwo(const Cqe* cqe, size_t offset) {
  const auto* low =
      reinterpret_cast<const __m128i*>(reinterpret_cast<const uint8_t*>(cqe) + offset);
  return _mm256_inserti128_si256(_mm256_castsi128_si256(_mm_loadu_si128(low)),
                                 _mm_loadu_si128(low + 16), 1);
}

// Hash, hash type, status and byte count: bytes 12, 16, 28 and 44 of those two CQEs.
NICD_AVX2_INLINE Vector LoadFront(const Cqe* cqe) {
  const Vector near = _mm256_blend_epi32(_mm256_blend_epi32(Load(cqe, 12), Load(cqe, 20), 0x04),
                                         Load(cqe, 32), 0x08);
  const auto* behind = reinterpret_cast<const uint8_t*>(cqe + 4) - 16;  // Lands in the high half.
  const Vector far = _mm256_blend_epi32(
      _mm256_blend_epi32(Load(behind, 12), Load(behind, 20), 0x40), Load(behind, 32), 0x80);
  return _mm256_blend_epi32(near, far, 0xf0);
}

// Descriptor k of four whose offsets are in the low half of `fields`, and lengths in the high.
template <int k>
NICD_AVX2_INLINE Vector Fill(Vector fields, Vector shared) {
  constexpr int kWord = 0x03020100 + k * 0x04040404;
  return _mm256_add_epi64(
      shared, _mm256_shuffle_epi8(fields, _mm256_setr_epi32(kWord, -1, -1, -1, kWord, -1, -1, -1)));
}

NICD_AVX2_INLINE void StoreFour(Descriptor* out, Vector fields, Vector shared) {
  shm::PrefetchForWriting(out + shm::kWriteAhead);
  shm::PrefetchForWriting(out + shm::kWriteAhead + 2);
  Store(out, Fill<0>(fields, shared));
  Store(out + 1, Fill<1>(fields, shared));
  Store(out + 2, Fill<2>(fields, shared));
  Store(out + 3, Fill<3>(fields, shared));
}

NICD_AVX2 uint32_t Cqes(CompletionRing& cq, const DeviceClock& clock, bool invalidate,
                        uint32_t salt, StrideCursor& cursor, Descriptor* out, uint32_t most) {
  const DeviceClock::Line line = clock.line();
  const uint32_t time_flag = clock.valid() ? shm::kTimeValid : 0;
  // With the low words compared as they are, a run ends where the high word changes.
  const auto base_ticks = static_cast<uint32_t>(line.ticks);
  const uint32_t fresh_ticks = std::min<uint64_t>(DeviceClock::kFreshTicks - 1, ~base_ticks);
  constexpr uint8_t kSolicited = 2;
  const uint8_t expected = kOpcodeReceived << 4 | cq.owner();

  Strides strides(cursor);
  Cqe* cqes = &cq.Slot();
  most = std::min(most, cq.SlotsToEnd());
  uint32_t count = 0;
  for (uint32_t good = kVectorWidth; good == kVectorWidth && count + kVectorWidth <= most;
       count += good, cqes += kVectorWidth, out += kVectorWidth) {
    // The card writes in order, so the seven before a finished CQE are finished.
    if ((*static_cast<volatile uint8_t*>(&cqes[7].op_own) & ~kSolicited) != expected) break;
    AfterReadingOwner();

    Vector stamp_high = LoadTwo(cqes, 48), stamp_low = LoadTwo(cqes + 1, 48);
    Vector tags = LoadTwo(cqes + 2, 48), tails = LoadTwo(cqes + 3, 48);
    TransposeHalves(stamp_high, stamp_low, tags, tails);
    Vector hashes = LoadFront(cqes), hash_types = LoadFront(cqes + 1);
    Vector statuses = LoadFront(cqes + 2), byte_counts = LoadFront(cqes + 3);
    TransposeHalves(hashes, hash_types, statuses, byte_counts);

    const Lanes tail = FromBigEndian(tails);  // Stride index, signature, op_own.
    const Lanes indices = tail >> 16;
    const Lanes ticks = FromBigEndian(stamp_low) - base_ticks;
    const Lanes faults = strides.Faults(FromBigEndian(byte_counts), indices) |
                         ((tail & (0xff & ~kSolicited)) ^ expected) |
                         (Lanes(stamp_high) ^ htobe32(line.ticks >> 32)) |
                         Lanes(ticks > fresh_ticks);
    if (Any(faults)) [[unlikely]] {
      good = std::countr_one(
          static_cast<uint32_t>(_mm256_movemask_ps(_mm256_castsi256_ps(Vector(faults == 0)))));
      if (good == 0) break;
    }

    const Lanes rules = (FromBigEndian(tags) & kFlowTagMask) ^ salt;
    const Lanes flags = FlagsOfEight(cqes, Lanes(statuses)) | time_flag |
                        (Lanes(rules != 0) & uint32_t{shm::kRuleValid}) |
                        (Lanes((Lanes(hash_types) & 0xff) != 0) & uint32_t{shm::kHashValid});
    auto d0 = Vector(good == kVectorWidth ? strides.Accept() : strides.AcceptFirst(good)),
         d1 = Vector(FromBigEndian(hashes)), d2 = Vector(rules), d3 = Vector(flags);
    TransposeHalves(d0, d1, d2, d3);  // Now the second halves of descriptors k and k + 4.

    const Vector multiplier = _mm256_set1_epi32(static_cast<int>(line.multiplier));
    const Vector odd_ticks = _mm256_srli_epi64(Vector(ticks), 32);
    const auto even_times = Vector(
        ((Pairs(_mm256_mul_epu32(Vector(ticks), multiplier)) + line.fraction) >> line.shift) +
        line.nanoseconds);
    const auto odd_times =
        Vector(((Pairs(_mm256_mul_epu32(odd_ticks, multiplier)) + line.fraction) >> line.shift) +
               line.nanoseconds);
    const auto offsets = Pairs(strides.OffsetsOf(indices));
    const auto even_offsets = Vector((offsets & 0xffffffff) + cursor.wqe_offset);
    const auto odd_offsets = Vector((offsets >> 32) + cursor.wqe_offset);
    const Vector firsts[] = {_mm256_unpacklo_epi64(even_offsets, even_times),
                             _mm256_unpacklo_epi64(odd_offsets, odd_times),
                             _mm256_unpackhi_epi64(even_offsets, even_times),
                             _mm256_unpackhi_epi64(odd_offsets, odd_times)};
    const Vector seconds[] = {d0, d1, d2, d3};
#pragma GCC unroll 4
    for (int k = 0; k < 4; ++k) {
      shm::PrefetchForWriting(out + 2 * k + shm::kWriteAhead);
      Store(out + k, _mm256_inserti128_si256(firsts[k], _mm256_castsi256_si128(seconds[k]), 1));
      Store(out + k + 4, _mm256_permute2x128_si256(firsts[k], seconds[k], 0x31));
    }
    if (invalidate) {
      for (uint32_t k = 0; k < good; ++k) cqes[k].op_own = kInvalidOpOwn;
    }
  }
  strides.Save(cursor);
  cq.Advance(count);
  return count;
}

NICD_AVX2 uint32_t Minis(CompletionRing& ring, uint32_t ahead, const Descriptor& shared,
                         StrideCursor& cursor, Descriptor* out, uint32_t most) {
  const auto base = Vector(Pairs(Load(&shared)) + Pairs{cursor.wqe_offset, 0, 0, 0});
  CompletionRing cq = ring;  // A copy stays in registers, whatever the stores below may alias.
  Strides strides(cursor);
  uint32_t count = 0;
  for (; count + kVectorWidth <= most; count += kVectorWidth, ahead = 0, cq.Advance(kVectorWidth)) {
    Cqe& array = cq.Slot(ahead);
    __builtin_prefetch(
        &cq.Slot(kArraysAhead * kMinisPerSlot));  // Too far apart for the processor to guess.
    // Entries 0, 1, 4, 5 and 2, 3, 6, 7, so that picking within halves puts them in order.
    const __m256 a =
        _mm256_castsi256_ps(_mm256_permute2x128_si256(Load(&array), Load(&array, 32), 0x20));
    const __m256 b =
        _mm256_castsi256_ps(_mm256_permute2x128_si256(Load(&array), Load(&array, 32), 0x31));
    const Lanes indices =
        FromBigEndian(_mm256_castps_si256(_mm256_shuffle_ps(a, b, 0x88))) & 0xffff;
    const Lanes byte_counts = FromBigEndian(_mm256_castps_si256(_mm256_shuffle_ps(a, b, 0xdd)));
    if (Any(strides.Faults(byte_counts, indices))) break;

    const auto lengths = Vector(strides.Accept());
    const auto offsets = Vector(strides.OffsetsOf(indices));
    StoreFour(out + count, _mm256_permute2x128_si256(offsets, lengths, 0x20), base);
    StoreFour(out + count + 4, _mm256_permute2x128_si256(offsets, lengths, 0x31), base);
    array.op_own = kInvalidOpOwn;
  }
  strides.Save(cursor);
  ring.Advance(count);
  return count;
}

}  // namespace

bool HasVectorDecoder() { return __builtin_cpu_supports("avx2"); }

uint32_t DecodeCqes(CompletionRing& cq, const DeviceClock& clock, bool invalidate, uint32_t salt,
                    StrideCursor& cursor, Descriptor* out, uint32_t most) {
  return Cqes(cq, clock, invalidate, salt, cursor, out, most);
}

uint32_t DecodeMinis(CompletionRing& cq, uint32_t ahead, const Descriptor& shared,
                     StrideCursor& cursor, Descriptor* out, uint32_t most) {
  return Minis(cq, ahead, shared, cursor, out, most);
}

}  // namespace nicd::mlx5

#else

namespace nicd::mlx5 {

bool HasVectorDecoder() { return false; }

uint32_t DecodeCqes(CompletionRing&, const DeviceClock&, bool, uint32_t, StrideCursor&,
                    shm::Descriptor*, uint32_t) {
  return 0;
}

uint32_t DecodeMinis(CompletionRing&, uint32_t, const shm::Descriptor&, StrideCursor&,
                     shm::Descriptor*, uint32_t) {
  return 0;
}

}  // namespace nicd::mlx5

#endif
