// A filter in tcpdump's language.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>

#include "absl/status/statusor.h"

struct bpf_program;

namespace nicd::ctl {

class Filter {
 public:
  static absl::StatusOr<Filter> Compile(const std::string& expression);

  bool Accepts(std::span<const uint8_t> frame, uint32_t wire_bytes) const;

 private:
  struct Free {
    void operator()(bpf_program* program) const;
  };
  std::unique_ptr<bpf_program, Free> program_;
};

}  // namespace nicd::ctl
