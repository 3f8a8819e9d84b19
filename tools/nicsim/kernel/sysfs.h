// The directory that stands in for /sys.
#pragma once

#include <array>
#include <cstdint>
#include <string>

#include "tools/nicsim/options.h"

namespace nicsim {

std::string NetdevName(const Options& options, int port);
std::string PciAddress(int port);
std::array<uint8_t, 6> MacAddress(int port);  // Of a port without a real netdev.
inline constexpr int kPortMtu = 9000;         // Likewise.
uint64_t NodeGuid(int port);

// A new, empty directory in $TMPDIR, named after this process. Trees whose processes have ended
// are removed first, so that those killed outright do not pile up. Throws Error.
std::string MakeTreeDirectory();

// Fills `root` afresh, and points $SYSFS_PATH and $SYSFS_PCI_DEVICES at it. Throws Error.
void BuildTree(const std::string& root, const Options& options);

// Does nothing unless this process made the directory.
void RemoveTree(const std::string& root);

// Keeps the changing parts of one port's files current, as far as permissions allow.
class PortFiles {
 public:
  PortFiles(const std::string& root, const Options& options, int port);

  void SetPresent(bool present) const;
  void SetLink(bool up) const;
  void SetOutOfBuffer(uint64_t count);

 private:
  std::string root_;
  int port_;
  std::string netdev_;
  uint64_t out_of_buffer_ = 0;
};

}  // namespace nicsim
