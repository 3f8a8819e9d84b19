// Which of a flow's queues gets a packet.
#include <arpa/inet.h>

#include <bit>
#include <cmath>
#include <random>

#include "tests/conformance/suite/conformance.h"

namespace nicd::test {
namespace {

// Bit by bit, as Toeplitz hashing is defined, with a key of 6d 5a repeated.
uint32_t Toeplitz(const Headers& headers, bool ports) {
  const bool ipv6 = headers.src.find(':') != std::string::npos;
  std::vector<uint8_t> input(ipv6 ? 32 : 8);
  inet_pton(ipv6 ? AF_INET6 : AF_INET, headers.src.c_str(), &input[0]);
  inet_pton(ipv6 ? AF_INET6 : AF_INET, headers.dst.c_str(), &input[input.size() / 2]);
  for (const uint16_t port : {headers.src_port, headers.dst_port}) {
    if (ports) input.insert(input.end(), {uint8_t(port >> 8), uint8_t(port)});
  }
  uint32_t hash = 0;
  uint32_t window = 0x6d5a6d5a;
  for (size_t bit = 0; bit < 8 * input.size(); ++bit, window = std::rotl(window, 1)) {
    if ((input[bit / 8] & 0x80 >> bit % 8) != 0) hash ^= window;
  }
  return hash;
}

std::vector<Headers> Connections(size_t count) {
  std::mt19937 random(1);
  std::vector<Headers> connections;
  for (size_t i = 0; i < count; ++i) {
    const auto address = [&] {
      return i % 2 == 0 ? absl::StrCat("198.18.", random() % 256, ".", random() % 256)
                        : absl::StrCat("2001:db8::", absl::Hex(random() % 0x10000));
    };
    connections.push_back({.src = address(),
                           .dst = address(),
                           .protocol = i % 4 < 2 ? kUdp : kTcp,
                           .src_port = uint16_t(random()),
                           .dst_port = uint16_t(random())});
  }
  return connections;
}

class Spread {
 public:
  Spread(Station& nicd, uint32_t queues, const std::string& rules) : nicd_(nicd), can_(nicd.can()) {
    Must(nicd.AddFlow("f", absl::StrCat(queues > 8 ? "buffer_bytes: 0x100000 " : "",
                                        "readers: 1 queues: ", queues, " ", rules)));
    for (uint32_t queue = 0; queue < queues; ++queue)
      taps.push_back(&nicd.Attach("f", {.queue = queue}));
  }
  ~Spread() { nicd_.RemoveFlow("f"); }

  // Sends each connection's packet, and its reply with a tag. Returns how many each queue got.
  std::vector<size_t> Check(const std::vector<Headers>& connections, bool ports) {
    std::vector<Frame> frames;
    std::vector<std::vector<Frame>> expected(taps.size());
    std::vector<std::vector<uint32_t>> hashes(taps.size());
    for (const Headers& there : connections) {
      Headers back = there;
      std::swap(back.src, back.dst);
      std::swap(back.src_port, back.dst_port);
      back.vlans = {42};
      const uint32_t hash = Toeplitz(there, ports);
      const size_t queue = hash % 2048 % taps.size();
      for (const Headers& headers : {there, back}) {
        expected[queue].push_back(frames.emplace_back(Frames(headers, 1)[0]));
        hashes[queue].push_back(hash);
      }
    }
    nicd_.Send(frames);
    std::vector<size_t> counts;
    for (size_t queue = 0; queue < taps.size(); ++queue) {
      const std::vector<Received>& packets = taps[queue]->packets;
      for (size_t i = 0; i < std::min(packets.size(), hashes[queue].size()); ++i) {
        const bool valid = (packets[i].last().flags & NICD_HASH_VALID) != 0;
        if (valid ? packets[i].last().hash == hashes[queue][i] : !can_.hashes) continue;
        ADD_FAILURE() << "packet " << i << " of queue " << queue << " has a wrong hash, or none";
        break;
      }
      counts.push_back(packets.size());
      EXPECT_TRUE(Same(taps[queue]->Take(), expected[queue])) << "queue " << queue;
    }
    return counts;
  }

  std::vector<Tap*> taps;

 private:
  Station& nicd_;
  const Abilities can_;
};

TEST_P(Conformance, RssIsToeplitzSymmetricBlindToVlansAndEven) {
  for (const uint32_t queues : {1, 2, 3, 7, 64}) {
    SCOPED_TRACE(queues);
    if (queues > 1 && !can_.queues) {
      EXPECT_TRUE(
          Says(nicd_.AddFlow("f", absl::StrCat(UdpFlow(1), "queues: ", queues)), "--queues"));
      continue;
    }
    Spread spread(nicd_, queues, "rules {protocol: 'udp'} rules {protocol: 'tcp'}");
    const size_t each = queues < 64 ? 60 : 25;
    for (const size_t packets : spread.Check(Connections(each * queues), /*ports=*/true)) {
      EXPECT_NEAR(packets / 2.0, each, 4 * std::sqrt(each));  // Four standard deviations.
    }
  }
}

TEST_P(Conformance, ARuleWithoutAProtocolTakesPortsOutOfTheHash) {
  Spread spread(nicd_, can_.queues ? 3 : 1, "rules {protocol: 'udp'} rules {protocol: 'tcp'}");
  spread.Check(Connections(50), /*ports=*/true);
  Must(nicd_.AddRule("f", "ethertype: 0x88b5"));
  spread.Check(Connections(50), /*ports=*/false);
}

TEST_P(Conformance, AllTrafficSpreadsByAddressAndNonIpGoesToQueue0) {
  Spread spread(nicd_, can_.queues ? 7 : 1, "rules {all: true}");
  std::vector<Headers> connections = Connections(90);
  for (size_t i = 0; i < connections.size(); i += 3) {
    connections[i].fragment = Fragment::kLater;
    connections[i + 1].protocol = kIcmp;
  }
  spread.Check(connections, /*ports=*/false);
  const std::vector<Frame> frames = Frames({.ethertype = 0x0806}, 20);
  nicd_.Send(frames);
  EXPECT_TRUE(Same(spread.taps[0]->Take(), frames));
}

// Linux puts a new group in the first hole of a table, so a younger entry can precede an older one.
TEST_P(Conformance, AMirrorSpreadsWhateverTheOrderOfItsEntries) {
  if (!can_.mirrors) return;
  Spread spread(nicd_, can_.queues ? 4 : 1,
                "mirror: true hash_addresses: true rules {vlan: 6 " + UdpRule(9) + "}");
  Must(nicd_.AddRule("f", "vlan: 7 ethertype: 0x800"));
  nicd_.RemoveRule("f", 1);
  Must(nicd_.AddRule("f", "src_mac: '02:00:00:00:00:01'"));
  spread.Check(Connections(40), /*ports=*/false);

  std::vector<Frame> others;
  for (int bit = 0; bit < 16; ++bit) {
    for (const uint16_t ip : {0x0800, 0x86dd}) {
      const uint16_t type = ip ^ 1 << bit;
      if (type >= 0x600) others.push_back(Frames({.ethertype = type}, 1)[0]);
    }
  }
  nicd_.Send(others);
  EXPECT_TRUE(Same(spread.taps[0]->Take(), others));
}

}  // namespace
}  // namespace nicd::test
