// The directory that stands in for /sys.
#pragma once

#include <cstdint>
#include <string>

#include "tools/nicsim/options.h"

namespace nicsim {

std::string DeviceName(int port);
std::string NetdevName(const Options& options, int port);
std::string PciAddress(int port);
inline constexpr int kPortMtu = 9000;  // Of a port without a real netdev.

// The number that the RDMA device gives the port. As in Linux, the uplink comes last.
uint8_t UplinkPort(const Options& options, int port);
std::string RepresentorName(uint32_t number);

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

  int Mtu() const;

  void SetDevice(const std::string& name);  // Empty for none.
  void SetNetdev(const std::string& name);
  void SetBonded(bool bonded) const;
  void SetLink(bool up);
  void SetOutOfBuffer(uint32_t count);

 private:
  std::string NetdevPath() const;
  void WritePort() const;

  std::string root_;
  int port_;
  uint8_t uplink_;
  std::string device_;
  std::string netdev_;
  bool link_up_ = true;
  uint32_t link_losses_ = 0;
  uint32_t out_of_buffer_ = 0;
};

}  // namespace nicsim
