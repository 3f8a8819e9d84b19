// The two formats of capture files, as sources of records.
#pragma once

#include <optional>

#include "capture/input.h"

namespace nicd::capture {

struct Record {
  std::span<const uint8_t> bytes;  // Valid until the next read.
  uint32_t wire_bytes = 0;
  uint32_t fcs_bytes = 0;  // At the end of the frame on the wire, if the file says so.
  uint32_t link_type = 0;
  uint64_t nanoseconds = 0;
};

class Format {
 public:
  virtual ~Format() = default;

  // Nothing at the end of the file.
  virtual absl::StatusOr<std::optional<Record>> Next() = 0;
  // Of all its records, where the file's header gives one.
  virtual std::optional<uint32_t> link_type() const { return std::nullopt; }
};

// Each reads the file's header. `input` outlives the result.
absl::StatusOr<std::unique_ptr<Format>> OpenPcap(Input& input);
absl::StatusOr<std::unique_ptr<Format>> OpenPcapng(Input& input);

}  // namespace nicd::capture
