// The names of a series of capture files. None is that of a file which is already there.
#pragma once

#include <cstdint>
#include <ctime>
#include <string>

namespace nicd::ctl {

class FileNames {
 public:
  // a.pcap gives a-000000.pcap and so on. With strftime fields, a name has a number only when
  // those alone would not make it new.
  explicit FileNames(std::string pattern);

  static bool HasTimeFields(const std::string& pattern) {
    return pattern.find('%') != pattern.npos;
  }

  std::string Next(std::time_t now);

 private:
  const std::string pattern_;
  std::string base_;  // The pattern, with the time of the last name.
  uint64_t number_ = 0;
};

}  // namespace nicd::ctl
