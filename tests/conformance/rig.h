// What the conformance suite needs of a source of packets. A new driver joins the suite with a Rig
// and one INSTANTIATE_TEST_SUITE_P; mlx5/conformance_test.cc is an example.
#pragma once

#include <span>

#include "proto/nicd.pb.h"
#include "tests/support/frames.h"

namespace nicd::test {

// What the suite may demand. A driver that reports more must still report it rightly.
struct Abilities {
  size_t longest_frame = 9018;
  bool compress = false;  // The suite's flows ask for compression.
  bool chains = false;    // A frame longer than a stride arrives in links; otherwise whole.
  bool types = true;      // Flags for IPv4, IPv6, TCP, UDP and fragments.
  bool checksums = true;  // Without `types`: only for IPv4 with both checksums right.
  bool rule_ids = true;
  bool hashes = true;  // In every IP packet's descriptor.
  bool queues = true;  // More than one in a flow.
  bool mirrors = true;
  bool matched_counter = true;
};

// It outlives the daemon. Its destructor may check that nothing was misused or left behind.
class Rig {
 public:
  virtual ~Rig() = default;

  virtual Abilities abilities() const = 0;
  virtual v1::InterfaceSpec Interface() const = 0;

  // Sends as many of the first frames as the driver can take without loss; returns that number.
  virtual size_t Offer(std::span<const Frame> frames) = 0;

  // Lets the device do its own work. Returns whether frames are still on their way.
  virtual bool Step() = 0;
};

}  // namespace nicd::test
