// The protocols that have a name. docs/guide/streams.md lists each one's fields.
#include <strings.h>

#include "client/streams/abi.h"
#include "client/streams/sequence/parsers.h"

namespace nicd::streams {
namespace {

struct Preset {
  const char* name;
  nicd_parser parser;
  uint16_t bits;
  uint32_t flags;
  uint64_t longest_gap = 0;
};

// RFC 3550's MAX_DROPOUT. With 16 bits, half of all restarts look like a jump forward.
constexpr uint64_t kLongestDropout = 3000;
constexpr uint32_t kMessages = NICD_HAS_COUNT | NICD_HAS_SESSION | NICD_KNOWN_START;
constexpr Preset kPresets[] = {
    {"moldudp64", ParseMoldUdp64, 64, kMessages},
    {"mdp3", ParseMdp3, 32, NICD_WRAPS},
    {"iextp", ParseIexTp, 64, kMessages},
    {"rtp", ParseRtp, 16, NICD_WRAPS | NICD_HAS_SESSION, kLongestDropout},
    {"vita49", ParseVita49, 4, NICD_WRAPS | NICD_HAS_SESSION},
    {"spead", ParseSpead, 48, NICD_WRAPS | NICD_HAS_PARTS | NICD_PART_IS_OFFSET},
    {"sls", ParseSls, 64, NICD_HAS_PARTS | NICD_HAS_SESSION},
    {"gvsp", ParseGvsp, 16, NICD_WRAPS | NICD_SKIPS_ZERO | NICD_HAS_PARTS, kLongestDropout},
};

}  // namespace
}  // namespace nicd::streams

using nicd::streams::kPresets;

const char* nicd_protocol_name(uint32_t index) {
  return index < std::size(kPresets) ? kPresets[index].name : nullptr;
}

int nicd_get_protocol(const char* name, nicd_protocol* protocol, nicd_error* error) {
  using namespace nicd::streams;
  char message[sizeof error->message] = "there is no such protocol; choose from";
  for (const Preset& preset : kPresets) {
    if (name != nullptr && strcasecmp(name, preset.name) == 0) {
      const nicd_protocol found = {.flags = preset.flags,
                                   .parser = preset.parser,
                                   .number = {.bits = preset.bits},
                                   .first_number = 1,
                                   .longest_gap = preset.longest_gap};
      return WriteSized(found, protocol) == NICD_OK ? NICD_OK : Refuse(error, kBadSize);
    }
    const size_t used = strlen(message);
    snprintf(message + used, sizeof message - used, "%s %s", &preset == kPresets ? "" : ",",
             preset.name);
  }
  return Refuse(error, message);
}

int nicd_message_offset(const nicd_protocol* protocol, const nicd_event* event, uint32_t index) {
  using namespace nicd::streams;
  if (protocol == nullptr ||
      (protocol->parser != ParseMoldUdp64 && protocol->parser != ParseIexTp) || event == nullptr ||
      event->kind != NICD_KIND_DATA || index > event->header.count) {
    return NICD_E_ARGUMENT;
  }
  uint32_t offset = 0;
  for (uint8_t length[2] = {}; index != 0 && offset <= event->header.length; --index) {
    nicd_packet_copy(event->packet, event->frame_offset + offset, length, sizeof length);
    offset +=
        sizeof length + (protocol->parser == ParseIexTp ? Little<uint16_t>(length) : Big16(length));
  }
  return offset <= event->header.length ? static_cast<int>(offset) : NICD_E_MALFORMED;
}
