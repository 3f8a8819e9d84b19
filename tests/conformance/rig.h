// What the conformance suite needs of a source of packets. A new driver joins the suite with a Rig
// and one INSTANTIATE_TEST_SUITE_P; xdp/conformance_test.cc is an example.
#pragma once

#include <span>

#include "tests/support/daemon.h"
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
  bool card_counts = false;  // That counter is the card's, and so runs ahead of the poller.
  bool sends = true;
  bool service_tags = false;  // A rule on a VLAN matches an outer 802.1ad or 0x9100 tag too.
};

// Frames that the interface's own kernel has got.
struct KernelCopies {
  uint64_t frames = 0;
  uint64_t marked = 0;
};

// It outlives the daemon.
class Rig {
 public:
  virtual ~Rig() = default;

  virtual DaemonOptions HowToStart() const { return {.model = false}; }
  virtual void Started(Daemon& /*daemon*/) {}
  virtual v1::InterfaceSpec Interface() const = 0;
  virtual Abilities abilities(const v1::Interface& interface) const = 0;

  // Returns once the frames have reached the device. They are few enough for its buffers.
  virtual void Offer(std::span<const Frame> frames) = 0;

  // What has left the interface since the last call.
  virtual std::vector<Frame> TakeSent() { return {}; }

  // Counted from the first call. Nothing where there is no kernel behind the interface.
  virtual std::optional<KernelCopies> CountKernelCopies() { return std::nullopt; }
};

}  // namespace nicd::test
