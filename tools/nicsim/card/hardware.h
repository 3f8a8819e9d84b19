// The state that all queues of one port share.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "tools/nicsim/simulator.h"

namespace nicsim {

class CompletionQueue;

// A card's limits, less the capabilities withheld.
struct Profile {
  explicit Profile(const Options& options);
  bool Has(Capability capability) const { return (missing & capability) == 0; }

  uint16_t pci_device = 0;
  uint16_t firmware_major = 0;
  uint32_t missing = 0;
  uint32_t min_log_strides = 3;
  uint32_t min_inline = 0;
};

class ViolationLog {
 public:
  explicit ViolationLog(bool print) : print_(print) {}

  [[gnu::cold, gnu::format(printf, 2, 3)]] void Add(const char* format, ...);

  uint64_t count() const { return count_; }
  const std::vector<std::string>& messages() const { return messages_; }

 private:
  static constexpr size_t kMaxMessages = 1000;

  bool print_;
  uint64_t count_ = 0;
  std::vector<std::string> messages_;
};

// Faults that each wait for one packet.
struct PendingFaults {
  uint32_t rx_errors = 0;
  uint32_t rx_fatals = 0;
  uint32_t tx_fatals = 0;
  uint32_t cq_overruns = 0;
};

struct Hardware {
  const Options& options;
  const Profile& profile;
  ViolationLog& violations;
  Stats stats;
  PendingFaults faults;
  std::vector<CompletionQueue*> unfinished;  // Written to in this batch.
  std::vector<CompletionQueue*> unread;      // Would raise an event if they were armed now.
};

}  // namespace nicsim
