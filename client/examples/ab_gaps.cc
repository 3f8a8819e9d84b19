// Finds the messages that both lines of an A/B multicast feed lost.
//
//   nicctl add-flow --name feed --dst 239.1.1.1,239.1.1.2 --udp 30001
//   ab_gaps feed 239.1.1.1 239.1.1.2
//
// Each datagram starts with a 64-bit big-endian sequence number, and each line is in order.
#include <arpa/inet.h>
#include <endian.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <iostream>
#include <nicd/nicd.hpp>
#include <set>

namespace {

class Arbiter {
 public:
  void Add(size_t line, uint64_t sequence) {
    if (!next_) next_ = sequence;
    ++received_[line];
    highest_[line] = std::max(highest_[line], sequence);
    if (sequence >= *next_ && early_.insert(sequence).second) ++first_[line];
    // A hole is final once both lines have passed it, or when one line has been silent too long.
    while (!early_.empty() &&
           (*early_.begin() == *next_ || *early_.begin() <= std::ranges::min(highest_) ||
            early_.size() > kMaxEarly)) {
      DeliverOldest();
    }
  }

  void Finish() {
    while (!early_.empty()) DeliverOldest();
    for (const size_t line : {0, 1}) {
      std::cout << "AB"[line] << ": " << received_[line] << " received, " << first_[line]
                << " first\n";
    }
    std::cout << first_[0] + first_[1] << " messages, " << missing_ << " missing\n";
  }

 private:
  static constexpr size_t kMaxEarly = 65536;

  void DeliverOldest() {
    const uint64_t sequence = early_.extract(early_.begin()).value();
    if (sequence != *next_) {
      std::cout << "gap: " << *next_ << " to " << sequence - 1 << std::endl;
      missing_ += sequence - *next_;
    }
    next_ = sequence + 1;
  }

  std::optional<uint64_t> next_;
  std::set<uint64_t> early_;  // Those that wait behind a hole.
  std::array<uint64_t, 2> highest_ = {}, received_ = {}, first_ = {};
  uint64_t missing_ = 0;
};

using Address = std::array<uint8_t, 4>;

void Inspect(nicd::Packet packet, const std::array<Address, 2>& groups, Arbiter& arbiter) {
  constexpr size_t kIpv4Destination = 16;
  std::array<uint8_t, 8> sequence;
  const std::optional<nicd_udp> udp = packet.udp();
  if (!udp || udp->ip_version != 4 || udp->length < sequence.size()) return;
  Address group;
  packet.CopyTo(group, udp->ip_offset + kIpv4Destination);
  packet.CopyTo(sequence, udp->offset);
  uint64_t big_endian;
  std::memcpy(&big_endian, sequence.data(), sizeof big_endian);
  for (const size_t line : {0, 1}) {
    if (group == groups[line]) arbiter.Add(line, be64toh(big_endian));
  }
}

}  // namespace

int main(int argc, char** argv) try {
  std::array<Address, 2> groups;
  if (argc != 4 || inet_pton(AF_INET, argv[2], groups[0].data()) != 1 ||
      inet_pton(AF_INET, argv[3], groups[1].data()) != 1) {
    std::cerr << "usage: ab_gaps FLOW IPV4_GROUP_A IPV4_GROUP_B\n";
    return 2;
  }
  nicd::Reader reader(argv[1]);
  std::cerr << "listening on " << argv[1] << "\n";
  Arbiter arbiter;
  while (!reader.ended()) {
    for (const nicd::Packet packet : reader.Receive()) {
      if (packet.is_gap()) {  // This host's loss, which must not be blamed on the feed.
        std::cout << "local loss of " << packet.lost() << ": " << packet.reason_name() << std::endl;
      } else if (packet.is_reset()) {
        std::cout << "local loss: nicd restarted" << std::endl;
      } else if (packet.is_end()) {
        std::cerr << "end: " << packet.reason_name() << "\n";
      } else {
        Inspect(packet, groups, arbiter);
      }
    }
    reader.ReleaseAll();
  }
  arbiter.Finish();
  return reader.end_reason() != NICD_END_FLOW_REMOVED && reader.end_reason() != NICD_END_OF_INPUT;
} catch (const nicd::Error& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
