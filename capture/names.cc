#include "capture/names.h"

#include <algorithm>
#include <filesystem>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "shm/attach.h"

namespace nicd::capture {
namespace {

bool EndsWithOneOf(const std::string& path, std::initializer_list<const char*> suffixes) {
  return std::ranges::any_of(
      suffixes, [&](const char* suffix) { return absl::EndsWithIgnoreCase(path, suffix); });
}

std::string Uncompressed(const std::string& path) {
  return HasCompressedSuffix(path) ? path.substr(0, path.rfind('.')) : path;
}

}  // namespace

std::optional<std::string> FileOfDevice(const std::string& device) {
  if (absl::StartsWithIgnoreCase(device, "pcap:")) return device.substr(5);
  const bool file = absl::StrContains(device, '/') ||
                    EndsWithOneOf(Uncompressed(device), {".pcap", ".pcapng", ".cap"});
  return file ? std::optional(device) : std::nullopt;
}

bool HasCompressedSuffix(const std::string& path) {
  return EndsWithOneOf(path, {".gz", ".zst", ".xz", ".bz2", ".lz4"});
}

std::string InterfaceNameFor(const std::string& path) {
  std::string name;
  for (const char c : std::filesystem::path(Uncompressed(path)).stem().string()) {
    if (absl::ascii_isalnum(c)) {
      name += c;
    } else if (!name.empty() && absl::ascii_isalnum(name.back())) {
      name += c == '.' || c == '_' ? c : '-';
    }
  }
  return name.empty() ? "pcap" : name.substr(0, shm::kMaxNameBytes);
}

}  // namespace nicd::capture
