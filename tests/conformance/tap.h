// A reader of one queue, through libnicd, that copies out all it is given.
#pragma once

#include <nicd/nicd.hpp>
#include <optional>
#include <vector>

#include "tests/support/checks.h"

namespace nicd::test {

struct Received {
  Frame bytes;
  std::vector<nicd_entry> links;

  const nicd_entry& last() const { return links.back(); }
};

class Tap {
 public:
  Tap(const std::string& flow, const client::ReaderOptions& options) : reader_(flow, options) {}

  void Drain();

  // The bytes of the packets read since the last call.
  std::vector<Frame> Take();

  nicd_info info() const { return reader_.info(); }
  uint64_t OffsetInPool(const nicd_entry& link) const;

  bool stopped = false;  // Drain then does nothing.
  std::vector<Received> packets;
  std::vector<Gap> gaps;
  std::optional<uint32_t> end;

 private:
  client::Reader reader_;
};

}  // namespace nicd::test
