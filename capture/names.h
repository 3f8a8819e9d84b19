// The names of capture files.
#pragma once

#include <optional>
#include <string>

namespace nicd::capture {

// The file that a device's name stands for: pcap:FILE, or a name that can only be a file's, such as
// feed.pcap or /data/feed.
std::optional<std::string> FileOfDevice(const std::string& device);

bool HasCompressedSuffix(const std::string& path);

// A valid interface name: "/data/feed A.pcap.gz" gives "feed-A".
std::string InterfaceNameFor(const std::string& path);

}  // namespace nicd::capture
