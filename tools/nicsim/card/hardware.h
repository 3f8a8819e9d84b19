// The state that all queues of one port share.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <unordered_set>
#include <vector>

#include "tools/nicsim/simulator.h"

namespace nicsim {

class CompletionQueue;
class ReceiveQueue;
class SendQueue;

// A card's limits, less the capabilities withheld.
struct Profile {
  explicit Profile(const Options& options);
  bool Has(Capability capability) const { return (missing & capability) == 0; }

  // The limits that all generations share.
  static constexpr uint32_t kLogMaxWqes = 15;
  static constexpr uint32_t kLogMaxCqEntries = 22;
  static constexpr uint32_t kLogMaxRssTable = 11;
  static constexpr uint32_t kLogMinStrideBytes = 6;
  static constexpr uint32_t kLogMaxStrideBytes = 13;
  static constexpr uint32_t kLogMaxStrides = 16;
  static constexpr uint32_t kLogMinStridingWqeBytes = 14;

  uint16_t pci_device = 0;
  uint16_t firmware_major = 0;
  uint32_t missing = 0;
  uint32_t min_log_strides = 3;
  uint32_t min_inline = 0;
};

std::array<uint8_t, 6> MacAddress(int port);
uint64_t NodeGuid(int port);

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

// Creations that are to fail, on any port.
struct FailingCreations {
  // Counts one creation, and returns whether it is the one to fail.
  bool Fails(Object kind) {
    uint64_t& countdown = countdowns[static_cast<size_t>(kind)];
    return countdown > 0 && --countdown == 0;
  }

  std::array<uint64_t, kObjectKinds> countdowns{};
};

struct Hardware {
  const Options& options;
  const Profile& profile;
  ViolationLog& violations;
  FailingCreations& creations;
  Stats stats;
  PendingFaults faults;
  std::vector<SendQueue*> send_queues;
  std::unordered_set<ReceiveQueue*> flushing;  // In the error state.
  std::vector<CompletionQueue*> unfinished;    // Written to in this batch.
  std::vector<CompletionQueue*> unread;        // Would raise an event if they were armed now.
};

}  // namespace nicsim
