// A protocol's description, checked and with its defaults filled in.
#pragma once

#include <nicd/streams.h>

namespace nicd::streams {

struct Protocol : nicd_protocol {
  // Returns a status.
  int Read(const nicd_protocol* given, nicd_error* error);

  bool has(uint32_t flag) const { return (flags & flag) != 0; }

  // The number that lies `steps` from the one in `header`, as it would be on the wire.
  uint64_t Advance(const nicd_header& header, int64_t steps) const;

  // The steps from one number to another. A number that wraps may go the short way round.
  int64_t StepsBetween(uint64_t from, const nicd_header& to) const;

  // How many steps it takes to wrap; 0 if it never does, or only after 2^64.
  uint64_t Period(const nicd_header& header) const;

  // The parser of a protocol that is described by its fields. `context` is the Protocol.
  static int ParseFields(void* context, const uint8_t* bytes, size_t available, size_t length,
                         nicd_header* header);

  uint32_t field_bytes = 0;  // Up to the end of the last field.
};

}  // namespace nicd::streams
