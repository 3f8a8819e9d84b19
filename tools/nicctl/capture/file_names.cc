#include "tools/nicctl/capture/file_names.h"

#include <algorithm>
#include <filesystem>
#include <iomanip>
#include <sstream>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"

namespace nicd::ctl {
namespace {

namespace fs = std::filesystem;

// A directory that cannot be listed counts as empty: opening a file in it gives the better error.
// A name still counts with more after its extension, as when it has been compressed.
uint64_t FirstUnusedNumber(const fs::path& path, absl::string_view separator) {
  uint64_t unused = 0;
  std::error_code error;
  for (fs::directory_iterator at(path.has_parent_path() ? path.parent_path() : ".", error), end;
       at != end; at.increment(error)) {
    const std::string name = at->path().filename();
    absl::string_view rest = name;
    if (!absl::ConsumePrefix(&rest, path.stem().string())) continue;
    int64_t number = 0;
    const bool is_plain = separator == "_" && absl::StartsWith(rest, path.extension().string());
    if (absl::ConsumePrefix(&rest, separator)) {
      const size_t digits = std::min(rest.find_first_not_of("0123456789"), rest.size());
      if (!absl::SimpleAtoi(rest.substr(0, digits), &number) ||
          !absl::StartsWith(rest.substr(digits), path.extension().string())) {
        continue;
      }
    } else if (!is_plain) {
      continue;
    }
    unused = std::max(unused, static_cast<uint64_t>(number) + 1);
  }
  return unused;
}

}  // namespace

FileNames::FileNames(std::string pattern) : pattern_(std::move(pattern)) {}

std::string FileNames::Next(std::time_t now) {
  const bool timed = HasTimeFields(pattern_);
  std::tm local = {};
  std::ostringstream base;
  base << std::put_time(localtime_r(&now, &local), pattern_.c_str());
  // After a time it is '_', which sorts after the '.' of the name that has no number.
  const absl::string_view separator = timed ? "_" : "-";
  if (base.str() != base_) number_ = FirstUnusedNumber(base_ = base.str(), separator);

  fs::path path = base_;
  const uint64_t number = number_++;
  if (timed && number == 0) return path;
  return path.replace_filename(absl::StrCat(path.stem().string(), separator,
                                            absl::Dec(number, absl::kZeroPad6),
                                            path.extension().string()));
}

}  // namespace nicd::ctl
