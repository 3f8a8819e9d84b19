#include "daemon/drivers/mlx5/ring/vector_decode.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "shm/ring.h"

#if defined(__x86_64__)
#include <immintrin.h>
#endif

namespace nicd::mlx5 {

VectorDecoder::VectorDecoder(const Layout& layout, const DeviceClock& clock, uint32_t salt) {
  constants_.strides.fill(layout.strides_per_wqe);
  constants_.log_stride_bytes.fill(std::countr_zero(layout.stride_bytes));
  constants_.salt.fill(salt);
  constants_.time_flag.fill(clock.valid() ? shm::kTimeValid : 0);
  Follow(clock);
}

void VectorDecoder::Follow(const DeviceClock& clock) {
  const DeviceClock::Line& line = clock.line();
  // With the low words compared as they are, a run ends where the high word changes.
  const auto low = static_cast<uint32_t>(line.ticks);
  constants_.ticks_high.fill(htobe32(line.ticks >> 32));
  constants_.ticks_low.fill(low);
  constants_.fresh_ticks.fill(std::min<uint64_t>(DeviceClock::kFreshTicks - 1, ~low));
  constants_.multiplier.fill(line.multiplier);
  constants_.fraction.fill(line.fraction);
  constants_.shift.fill(line.shift);
  constants_.nanoseconds.fill(line.nanoseconds);
}

#if defined(__x86_64__)
#define NICD_AVX2 [[gnu::target("avx2")]]
#define NICD_AVX2_INLINE [[gnu::target("avx2"), gnu::always_inline]] inline

namespace {

using shm::Descriptor;
using Vector = __m256i;
using Constants = VectorDecoder::Constants;

constexpr uint32_t kArraysAhead = 8;

// One 32-bit field of eight completions.
using Lanes [[gnu::vector_size(32), gnu::may_alias]] = uint32_t;
using Pairs [[gnu::vector_size(32), gnu::may_alias]] = uint64_t;

// A flag of kFlagsOfStatus is set if two halves of the status both allow it, and a byte shuffle can
// look up four bits. The flags are shifted down to fit a byte.
constexpr int kFlagsShift = std::countr_zero(uint32_t{shm::kIpv4});
constexpr uint8_t FlagsOf(uint32_t status) { return kFlagsOfStatus[status >> 2] >> kFlagsShift; }
constexpr auto kFlagTables = [] {
  std::array<std::array<uint8_t, 32>, 2> tables = {};
  for (uint32_t transport = 0; transport < 16; ++transport) {  // Bits 7:4.
    for (uint32_t network = 0; network < 16; ++network) {      // Bits 3:2, then 10:9.
      const uint8_t flags = FlagsOf(transport << 4 | (network & 0xc) | (network & 3) << 9);
      tables[0][transport] = tables[0][16 + transport] |= flags;
      tables[1][network] = tables[1][16 + network] |= flags;
    }
  }
  return tables;
}();

struct alignas(32) Literals {
  decltype(kFlagTables) flag_tables = kFlagTables;
  Lanes swap_words = {0x00010203, 0x04050607, 0x08090a0b, 0x0c0d0e0f,
                      0x00010203, 0x04050607, 0x08090a0b, 0x0c0d0e0f};
  // Shuffles that also clear what they do not pick.
  Lanes pick_first_half = Lanes{0, 4, 8, 12, 0, 4, 8, 12} * 0x101 + 0x80800001;
  Lanes pick_second_half = Lanes{0, 4, 8, 12, 0, 4, 8, 12} * 0x101 + 0x80800203;
  Lanes pick_tag = Lanes{0, 4, 8, 12, 0, 4, 8, 12} * 0x10101 + 0x80010203;
  Lanes rotate = {7, 0, 1, 2, 3, 4, 5, 6};
  Lanes numbers = {0, 1, 2, 3, 4, 5, 6, 7};
  Lanes ones = Lanes{} + 1;
  Lanes low_2_bits = Lanes{} + 3;
  Lanes next_2_bits = Lanes{} + 0xc;
  Lanes low_4_bits = Lanes{} + 0xf;
  Lanes low_byte = Lanes{} + 0xff;
  Lanes rule_valid = Lanes{} + uint32_t{shm::kRuleValid};
  Lanes hash_valid = Lanes{} + uint32_t{shm::kHashValid};
  Lanes kind_bits = {0, 0, 0, 0xff, 0, 0, 0xffff, 0};
  Lanes op_own_bits = Lanes{} + (uint32_t{kOrdinaryMask} << 24);
  // By the lap's owner bit.
  Lanes op_own[2] = {Lanes{} + (uint32_t{kOpcodeReceived} << 28),
                     Lanes{} + (uint32_t{kOpcodeReceived} << 28 | 1 << 24)};
};

// The compiler would build each of these afresh in every call, and then run out of registers.
[[gnu::always_inline]] inline const Literals& HiddenLiterals() {
  static constexpr Literals kLiterals;
  const Literals* literals = &kLiterals;
  asm("" : "+r"(literals));
  return *literals;
}

NICD_AVX2_INLINE Vector Load(const void* from, size_t offset = 0) {
  return _mm256_loadu_si256(
      reinterpret_cast<const Vector*>(static_cast<const uint8_t*>(from) + offset));
}
NICD_AVX2_INLINE Lanes LanesOf(const Constants::Words& words) { return Lanes(Load(&words)); }
NICD_AVX2_INLINE Pairs PairsOf(const Constants::Pairs& pairs) { return Pairs(Load(&pairs)); }
NICD_AVX2_INLINE void Store(Descriptor* to, Vector descriptor) {
  _mm256_store_si256(reinterpret_cast<Vector*>(to), descriptor);
}
NICD_AVX2_INLINE bool Any(Lanes lanes) {
  return _mm256_testz_si256(Vector(lanes), Vector(lanes)) == 0;
}
NICD_AVX2_INLINE Lanes Shuffle(Vector bytes, Lanes order) {
  return Lanes(_mm256_shuffle_epi8(bytes, Vector(order)));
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
  NICD_AVX2_INLINE Strides(const Constants& constants, const Literals& literals, uint32_t stride)
      : constants_(constants), literals_(literals), next_(Lanes{stride}) {}

  // Non-zero in some lane unless all are packets that follow one another within the WQE. The byte
  // counts are as the card wrote them.
  NICD_AVX2_INLINE Lanes Faults(Vector byte_counts, Lanes indices) {
    lengths_ = Shuffle(byte_counts, literals_.pick_second_half);
    // With the filler's bit, which makes it too many.
    const Lanes strides = Shuffle(byte_counts, literals_.pick_first_half);
    const Lanes ends = indices + strides;
    earlier_ends_ = Lanes(_mm256_permutevar8x32_epi32(Vector(ends), Vector(literals_.rotate)));
    starts_ = Lanes(_mm256_blend_epi32(Vector(earlier_ends_), Vector(next_), 1));
    // All of these are far below 2^31, so a difference that is negative has its top bit set.
    const Lanes negative = (lengths_ - literals_.ones) | (OffsetsOf(strides) - lengths_) |
                           (LanesOf(constants_.strides) - ends);
    return (starts_ ^ indices) | negative >> 31;
  }

  // Moves past the eight that were checked last, and returns their lengths.
  NICD_AVX2_INLINE Lanes Accept() {
    next_ = earlier_ends_;
    bytes_ += lengths_;
    return lengths_;
  }

  // Makes Accept move past only the first `count`, which is below 8.
  NICD_AVX2_INLINE void Keep(uint32_t count) {
    const Lanes counts = Lanes{} + count;
    earlier_ends_ = Lanes(_mm256_permutevar8x32_epi32(Vector(starts_), Vector(counts)));
    lengths_ &= Lanes(_mm256_cmpgt_epi32(Vector(counts), Vector(literals_.numbers)));
  }

  NICD_AVX2_INLINE Lanes OffsetsOf(Lanes indices) const {
    return indices << LanesOf(constants_.log_stride_bytes);
  }

  NICD_AVX2_INLINE void Save(BlockCursor& cursor) const {
    cursor.stride = next_[0];
    uint32_t bytes = 0;
    for (uint32_t i = 0; i < kVectorWidth; ++i) bytes += bytes_[i];
    cursor.bytes += bytes;
  }

 private:
  const Constants& constants_;
  const Literals& literals_;
  Lanes next_;  // In its first lane.
  Lanes bytes_ = {};
  Lanes lengths_ = {};
  Lanes starts_ = {};
  Lanes earlier_ends_ = {};  // The first lane has the last one's end.
};

// The flags that eight CQEs' statuses and hash types stand for, as kFlagsOfStatus gives them.
NICD_AVX2_INLINE Lanes MixedFlags(const Literals& literals, const Cqe* cqes) {
  Vector words[4];  // Bytes 16 to 31 of CQEs k and k + 4.
#pragma GCC unroll 4
  for (int k = 0; k < 4; ++k)
    words[k] = _mm256_blend_epi32(Load(cqes + k, 16), Load(cqes + k + 4), 0xf0);
  TransposeHalves(words[0], words[1], words[2], words[3]);
  const auto hash_types = Lanes(words[0]) & literals.low_byte;
  const auto statuses = Lanes(words[3]);
  const Lanes transport = statuses >> 12 & literals.low_4_bits;
  const Lanes network =
      (statuses >> 8 & literals.next_2_bits) | (statuses >> 1 & literals.low_2_bits);
  const Lanes flags = Shuffle(Load(&literals.flag_tables[0]), transport) &
                      Shuffle(Load(&literals.flag_tables[1]), network);
  return flags << kFlagsShift | (~Lanes(hash_types == 0) & literals.hash_valid);
}

// The fields of eight CQEs, as the card wrote them.
struct Fields {
  Vector hashes, byte_counts, ticks_high, ticks_low, tags, tails;
  Lanes differences;  // Non-zero unless all have the same status and hash type.
};

NICD_AVX2_INLINE Fields LoadFields(const Literals& literals, const Cqe* cqes) {
  // From byte 4, the hash is the third word, the hash type the fourth and the status the seventh.
  const Vector first = Load(cqes, 4);
  Vector differences = {};
  // From byte 32, the byte count is the fourth word, and all the rest are the second half.
  const auto gather = [&] NICD_AVX2(const Cqe* cqe) {
    const Vector front = Load(cqe, 4);
    differences |= front ^ first;
    return _mm256_blend_epi32(Load(cqe, 32), front, 1 << 2);
  };
  Vector fronts[4], backs[4];  // Of CQEs k and k + 4.
#pragma GCC unroll 4
  for (int k = 0; k < 4; ++k) {
    const Vector near = gather(cqes + k), far = gather(cqes + k + 4);
    fronts[k] = _mm256_permute2x128_si256(near, far, 0x20);
    backs[k] = _mm256_permute2x128_si256(near, far, 0x31);
  }
  TransposeHalves(fronts[0], fronts[1], fronts[2], fronts[3]);
  TransposeHalves(backs[0], backs[1], backs[2], backs[3]);
  return {fronts[2],
          fronts[3],
          backs[0],
          backs[1],
          backs[2],
          backs[3],
          Lanes(differences) & literals.kind_bits};
}

NICD_AVX2_INLINE Vector Nanoseconds(const Constants& constants, Vector even_ticks) {
  const auto scaled = Pairs(_mm256_mul_epu32(even_ticks, Load(&constants.multiplier)));
  return Vector(((scaled + PairsOf(constants.fraction)) >> PairsOf(constants.shift)) +
                PairsOf(constants.nanoseconds));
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

NICD_AVX2 void Cqes(const Constants& constants, CompletionRing& cq, BlockCursor& cursor,
                    uint32_t most) {
  const Literals& literals = HiddenLiterals();
  const Lanes& op_own = literals.op_own[cq.owner()];
  const uint8_t ordinary = cq.ordinary();
  Strides strides(constants, literals, cursor.stride);
  const Cqe* cqes = &cq.Slot();
  Descriptor* out = cursor.next;
  // The card writes in order, so the seven before a finished CQE are finished.
  for (const Cqe* end = cqes + (std::min(most, cq.SlotsToEnd()) & ~(kVectorWidth - 1));
       cqes < end && cqes[7].Is(ordinary);) {
    AfterReadingOwner();
    const Fields fields = LoadFields(literals, cqes);
    const Lanes indices = Shuffle(fields.tails, literals.pick_first_half);
    const Lanes ticks =
        Shuffle(fields.ticks_low, literals.swap_words) - LanesOf(constants.ticks_low);
    const Lanes faults =
        ((Lanes(fields.tails) & literals.op_own_bits) ^ op_own) |
        (Lanes(fields.ticks_high) ^ LanesOf(constants.ticks_high)) |
        (Lanes(_mm256_min_epu32(Vector(ticks), Load(&constants.fresh_ticks))) ^ ticks) |
        strides.Faults(fields.byte_counts, indices);
    // A stream mostly has one kind of packet, so one look-up mostly serves all eight.
    Lanes flags =
        Lanes{} + uint32_t(mlx5::FlagsOf(*cqes) | (cqes->hash_type != 0 ? shm::kHashValid : 0));
    uint32_t good = kVectorWidth;
    if (Any(faults | fields.differences)) [[unlikely]] {
      flags = MixedFlags(literals, cqes);
      if (Any(faults)) {
        good = std::countr_one(
            static_cast<uint32_t>(_mm256_movemask_ps(_mm256_castsi256_ps(Vector(faults == 0)))));
        strides.Keep(good);
        end = cqes;
      }
    }

    const Lanes rules = Shuffle(fields.tags, literals.pick_tag) ^ LanesOf(constants.salt);
    flags |= LanesOf(constants.time_flag) | (~Lanes(rules == 0) & literals.rule_valid);
    auto d0 = Vector(strides.Accept()), d1 = Vector(Shuffle(fields.hashes, literals.swap_words)),
         d2 = Vector(rules), d3 = Vector(flags);
    TransposeHalves(d0, d1, d2, d3);  // Now the second halves of descriptors k and k + 4.

    const Vector even_times = Nanoseconds(constants, Vector(ticks));
    const Vector odd_times = Nanoseconds(constants, _mm256_srli_epi64(Vector(ticks), 32));
    const auto offsets = Vector(strides.OffsetsOf(indices));
    const Pairs block = Pairs{} + cursor.offset;
    const auto even_offsets = Vector(Pairs(_mm256_blend_epi32(offsets, Vector{}, 0xaa)) + block);
    const auto odd_offsets = Vector((Pairs(offsets) >> 32) + block);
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
    cqes += good;
    out += good;
  }
  strides.Save(cursor);
  cq.Advance(out - std::exchange(cursor.next, out));
}

NICD_AVX2 void Minis(const Constants& constants, CompletionRing& ring, BlockCursor& cursor,
                     uint32_t most, uint32_t ahead, const Descriptor& shared) {
  const Literals& literals = HiddenLiterals();
  const auto base = Vector(Pairs(Load(&shared)) + Pairs{cursor.offset, 0, 0, 0});
  const CompletionRing cq = ring;  // A copy stays in registers, whatever the stores may alias.
  Strides strides(constants, literals, cursor.stride);
  Descriptor* const out = cursor.next;
  uint32_t count = 0;
  for (; count + kVectorWidth <= most; count += kVectorWidth, ahead = count) {
    Cqe& array = cq.Slot(ahead);
    // Too far apart for the processor to guess.
    __builtin_prefetch(&cq.Slot(count + kArraysAhead * kMinisPerSlot));
    // Entries 0, 1, 4, 5 and 2, 3, 6, 7, so that picking within halves puts them in order.
    const __m256 a =
        _mm256_castsi256_ps(_mm256_permute2x128_si256(Load(&array), Load(&array, 32), 0x20));
    const __m256 b =
        _mm256_castsi256_ps(_mm256_permute2x128_si256(Load(&array), Load(&array, 32), 0x31));
    const Lanes indices =
        Shuffle(_mm256_castps_si256(_mm256_shuffle_ps(a, b, 0x88)), literals.pick_second_half);
    if (Any(strides.Faults(_mm256_castps_si256(_mm256_shuffle_ps(a, b, 0xdd)), indices))) break;

    const auto lengths = Vector(strides.Accept());
    const auto offsets = Vector(strides.OffsetsOf(indices));
    StoreFour(out + count, _mm256_permute2x128_si256(offsets, lengths, 0x20), base);
    StoreFour(out + count + 4, _mm256_permute2x128_si256(offsets, lengths, 0x31), base);
    array.op_own = kInvalidOpOwn;
  }
  strides.Save(cursor);
  cursor.next += count;
  ring.Advance(count);
}

}  // namespace

bool HasVectorDecoder() { return __builtin_cpu_supports("avx2"); }

void VectorDecoder::DecodeCqes(CompletionRing& cq, BlockCursor& cursor, uint32_t most) const {
  Cqes(constants_, cq, cursor, most);
}

void VectorDecoder::DecodeMinis(CompletionRing& cq, BlockCursor& cursor, uint32_t most,
                                uint32_t ahead, const Descriptor& shared) const {
  Minis(constants_, cq, cursor, most, ahead, shared);
}

#else

bool HasVectorDecoder() { return false; }
void VectorDecoder::DecodeCqes(CompletionRing&, BlockCursor&, uint32_t) const {}
void VectorDecoder::DecodeMinis(CompletionRing&, BlockCursor&, uint32_t, uint32_t,
                                const shm::Descriptor&) const {}

#endif

}  // namespace nicd::mlx5
