// What assemble and arbitrate say of a stream.
#pragma once

#include <string>
#include <vector>

#include "tools/nicctl/streams/merger.h"
#include "tools/nicctl/streams/payload_file.h"

namespace nicd::ctl {

class StreamSummary {
 public:
  // Later gaps and restarts are only counted.
  static constexpr size_t kMostListed = 1000;

  StreamSummary(const StreamOptions& options, const Merger& merger, bool json)
      : options_(options), merger_(merger), json_(json) {}

  // Reports a gap, a restart or a session's end as it happens.
  void Note(const nicd_event& event);

  void PrintAssembled(const PayloadFile::Counts& file) const;
  void PrintArbitrated(uint64_t written_frames) const;

 private:
  const char* unit() const;
  std::string JsonOfLoss(uint64_t lost_in_nicd) const;
  std::string TextOfLoss(uint64_t lost_in_nicd) const;
  void Print(const std::string& summary) const;

  const StreamOptions& options_;
  const Merger& merger_;
  const bool json_;
  size_t noted_ = 0;
  std::vector<std::string> gaps_;  // As JSON.
};

}  // namespace nicd::ctl
