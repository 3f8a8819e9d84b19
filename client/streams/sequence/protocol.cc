#include "client/streams/sequence/protocol.h"

#include "client/streams/abi.h"
#include "client/streams/sequence/bytes.h"

namespace nicd::streams {
namespace {

using Wide = __int128;

constexpr uint32_t kLongestPayload = 65535;
constexpr uint64_t kLongestGap = uint64_t{1} << 40;
constexpr uint32_t kMostParts = 1 << 24;

uint64_t Load(const nicd_field& field, const uint8_t* bytes, size_t available) {
  const size_t first = field.bit_offset / 8;
  const uint32_t shift = field.bit_offset % 8;
  const bool little = field.order == NICD_LITTLE_ENDIAN;
  if (first + 8 <= available && shift + field.bits <= 64) [[likely]] {
    return little ? Little<uint64_t>(bytes + first) >> shift & LowBits(field.bits)
                  : Big64(bytes + first) << shift >> (64 - field.bits);
  }
  const uint32_t count = (shift + field.bits + 7) / 8;
  Wide value = 0;
  for (uint32_t i = 0; i < count; ++i)
    value = value << 8 | bytes[first + (little ? count - 1 - i : i)];
  return static_cast<uint64_t>(value >> (little ? shift : 8 * count - shift - field.bits)) &
         LowBits(field.bits);
}

const char* FindFlaw(const Protocol& protocol) {
  if (protocol.flags >= 2 * NICD_REQUIRE_CHECKSUM) return kBadSize;
  if (protocol.number.bits < 2) return "the protocol's number needs a width of 2 to 64 bits";
  if (protocol.count.bits > 32 || protocol.part.bits > 32)
    return "a count or a part has at most 32 bits";
  if (protocol.field_bytes > kLongestPayload ||
      uint64_t{protocol.header_bytes} + protocol.trailer_bytes > kLongestPayload) {
    return "a field, header or trailer lies beyond the longest UDP payload";
  }
  if (protocol.has(NICD_HAS_COUNT) && protocol.has(NICD_HAS_PARTS))
    return "a protocol has a count or parts, not both";
  if (!protocol.has(NICD_HAS_PARTS) && (protocol.parts != 0 || protocol.has(NICD_PART_IS_OFFSET)))
    return "this protocol's numbers have no parts";
  if (protocol.parts != 0 && protocol.has(NICD_PART_IS_OFFSET))
    return "this protocol places parts by their offsets, so it takes no number of parts";
  if (protocol.parts > kMostParts) return "a number has at most 16,777,216 parts";
  if (protocol.has(NICD_ONE_SESSION) && !protocol.has(NICD_HAS_SESSION))
    return "this protocol has no sessions to choose from";
  if (protocol.step > LowBits(protocol.number.bits) / 4 + 1)
    return "the step is too large for the number's width";
  if (protocol.has(NICD_SKIPS_ZERO) && !protocol.has(NICD_WRAPS))
    return "only a number that wraps can skip zero";
  return nullptr;
}

// The count of values on the wire, for a number that wraps.
Wide Modulus(const Protocol& protocol, const nicd_header& header) {
  return Wide{LowBits(header.bits)} + (protocol.has(NICD_SKIPS_ZERO) ? 0 : 1);
}

}  // namespace

int Protocol::Read(const nicd_protocol* given, nicd_error* error) {
  if (given == nullptr) return Refuse(error, "a protocol is required");
  if (!ReadSized<nicd_protocol>(given, *this)) return Refuse(error, kBadSize);
  for (const nicd_field& field : {number, count, session, part, type}) {
    if (field.bits > 64 || field.order > NICD_LITTLE_ENDIAN)
      return Refuse(error, "a field has at most 64 bits, and is big- or little-endian");
    if (field.bits != 0)
      field_bytes =
          std::max<uint32_t>(field_bytes, (uint64_t{field.bit_offset} + field.bits + 7) / 8);
  }
  if (parser == nullptr) {
    flags &= ~(NICD_HAS_COUNT | NICD_HAS_SESSION | NICD_HAS_PARTS);
    if (count.bits != 0) flags |= NICD_HAS_COUNT;
    if (session.bits != 0) flags |= NICD_HAS_SESSION;
    if (part.bits != 0) flags |= NICD_HAS_PARTS;
    if (header_bytes == 0) header_bytes = field_bytes;
  }
  step = std::max<uint64_t>(step, 1);
  longest_gap = longest_gap == 0 ? kLongestGap : std::min(longest_gap, kLongestGap);
  const char* const flaw = FindFlaw(*this);
  return flaw == nullptr ? NICD_OK : Refuse(error, flaw);
}

uint64_t Protocol::Advance(const nicd_header& header, int64_t steps) const {
  const Wide moved = Wide{header.number} + Wide{steps} * step;
  if (!has(NICD_WRAPS)) return static_cast<uint64_t>(moved);
  const Wide modulus = Modulus(*this, header);
  const int lowest = has(NICD_SKIPS_ZERO) ? 1 : 0;
  return static_cast<uint64_t>(((moved - lowest) % modulus + modulus) % modulus + lowest);
}

int64_t Protocol::StepsBetween(uint64_t from, const nicd_header& to) const {
  Wide distance = Wide{to.number} - from;
  if (has(NICD_WRAPS)) {
    // With a few bits, a loss that is long for them is more likely than so much reordering.
    const Wide modulus = Modulus(*this, to);
    const Wide behind = to.bits <= 8 ? modulus / 4 : modulus / 2;
    if (distance < -behind) distance += modulus;
    if (distance >= modulus - behind) distance -= modulus;
  }
  if (step != 1) distance = (distance + (distance < 0 ? -1 : 1) * Wide{step / 2}) / step;
  constexpr int64_t kFar = int64_t{1} << 60;
  return static_cast<int64_t>(std::clamp<Wide>(distance, -kFar, kFar));
}

uint64_t Protocol::Period(const nicd_header& header) const {
  return has(NICD_WRAPS) ? static_cast<uint64_t>(Modulus(*this, header)) / step : 0;
}

int Protocol::ParseFields(void* context, const uint8_t* bytes, size_t available, size_t length,
                          nicd_header* header) {
  const auto& protocol = *static_cast<const Protocol*>(context);
  const auto load = [=](const nicd_field& field) { return Load(field, bytes, available); };
  if (protocol.type.bits != 0) {  // Packets of other types may be shorter than the rest.
    if (protocol.type.bit_offset + protocol.type.bits > 8 * available) return NICD_E_TRUNCATED;
    if (load(protocol.type) != protocol.data_type) return NICD_KIND_OTHER;
  }
  if (available < protocol.field_bytes) return NICD_E_TRUNCATED;
  if (length < protocol.header_bytes + protocol.trailer_bytes) return NICD_E_MALFORMED;
  header->number = load(protocol.number);
  if (protocol.session.bits != 0) header->session = load(protocol.session);
  if (protocol.count.bits != 0) header->count = load(protocol.count);
  if (protocol.part.bits != 0) {
    const uint64_t part = load(protocol.part);
    if (part < protocol.first_part) return NICD_E_MALFORMED;
    header->part = part - protocol.first_part;
  }
  header->offset = protocol.header_bytes;
  header->length = length - protocol.header_bytes - protocol.trailer_bytes;
  return header->count == 0 ? NICD_KIND_HEARTBEAT : NICD_KIND_DATA;
}

}  // namespace nicd::streams
