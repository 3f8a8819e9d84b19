// Which of a flow's queues gets a packet.
#include <arpa/inet.h>

#include <bit>
#include <cmath>
#include <random>
#include <set>

#include "tests/conformance/suite/conformance.h"

namespace nicd::test {
namespace {

// Bit by bit, as Toeplitz hashing is defined, with a key of 6d 5a repeated.
uint32_t Toeplitz(const std::vector<uint8_t>& input) {
  uint32_t hash = 0;
  uint32_t window = 0x6d5a6d5a;
  for (size_t bit = 0; bit < 8 * input.size(); ++bit, window = std::rotl(window, 1)) {
    if ((input[bit / 8] & 0x80 >> bit % 8) != 0) hash ^= window;
  }
  return hash;
}

uint32_t Toeplitz(const Headers& headers, bool ports) {
  const bool ipv6 = headers.src.find(':') != std::string::npos;
  std::vector<uint8_t> input(ipv6 ? 32 : 8);
  inet_pton(ipv6 ? AF_INET6 : AF_INET, headers.src.c_str(), &input[0]);
  inet_pton(ipv6 ? AF_INET6 : AF_INET, headers.dst.c_str(), &input[input.size() / 2]);
  for (const uint16_t port : {headers.src_port, headers.dst_port}) {
    if (ports) input.insert(input.end(), {uint8_t(port >> 8), uint8_t(port)});
  }
  return Toeplitz(input);
}

// The queue for each value of a hash's low 11 bits. The hash of each 11-bit number leads to the sum
// of its digits in base `queues`, or to their exclusive or where that is a power of two.
std::vector<size_t> QueueTable(size_t queues) {
  std::vector<size_t> table(2048);
  for (size_t number = 0; number < table.size() && queues > 1; ++number) {
    size_t& queue = table[Toeplitz({uint8_t(number >> 8), uint8_t(number)}) % table.size()];
    for (size_t rest = number; rest != 0; rest /= queues) {
      const size_t digit = rest % queues;
      queue = std::has_single_bit(queues) ? queue ^ digit : (queue + digit) % queues;
    }
  }
  return table;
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
    legacy_ = queues == 1 || rules.find("legacy") != std::string::npos;
    Must(nicd.AddFlow("f", absl::StrCat(queues > 8 ? "buffer_bytes: 0x100000 " : "",
                                        "readers: 1 queues: ", queues, " ", rules)));
    for (uint32_t queue = 0; queue < queues; ++queue)
      taps.push_back(&nicd.Attach("f", {.queue = queue}));
  }
  ~Spread() { nicd_.RemoveFlow("f"); }

  // Sends each connection's packet, and its reply with a tag. Returns how many each queue got.
  std::vector<size_t> Check(const std::vector<Headers>& connections, bool ports) {
    const std::vector<size_t> table = QueueTable(taps.size());
    std::vector<Frame> frames;
    std::vector<std::vector<Frame>> expected(taps.size());
    std::vector<std::vector<uint32_t>> hashes(taps.size());
    for (const Headers& there : connections) {
      Headers back = there;
      std::swap(back.src, back.dst);
      std::swap(back.src_port, back.dst_port);
      back.vlans = {42};
      const uint32_t hash =
          Toeplitz(there, ports && there.protocol != kIcmp && there.fragment == Fragment::kNone);
      const size_t queue = legacy_ ? hash % 2048 % taps.size() : table[hash % 2048];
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

  // Sends the frames, and returns the queue that got each.
  std::vector<size_t> QueuesOf(const std::vector<Frame>& frames) {
    nicd_.Send(frames);
    std::map<Frame, size_t> found;
    for (size_t queue = 0; queue < taps.size(); ++queue) {
      for (const Frame& frame : taps[queue]->Take())
        EXPECT_TRUE(found.emplace(frame, queue).second);
    }
    std::vector<size_t> queues(frames.size());
    std::ranges::transform(frames, queues.begin(),
                           [&](const Frame& frame) { return found.at(frame); });
    return queues;
  }

  // How many queues get the frames with the headers for 0 to `count` - 1.
  size_t CountUsed(int count, const std::function<Headers(int)>& headers) {
    std::vector<Frame> frames(count);
    for (int i = 0; i < count; ++i) frames[i] = Frames(headers(i), 1)[0];
    const std::vector<size_t> queues = QueuesOf(frames);
    return std::set(queues.begin(), queues.end()).size();
  }

  std::vector<Tap*> taps;

 private:
  Station& nicd_;
  const Abilities can_;
  bool legacy_;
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

TEST_P(Conformance, ARuleWithoutAProtocolTakesPortsOutOfALegacyHash) {
  Spread spread(nicd_, can_.queues ? 3 : 1,
                "hash: 'legacy' rules {protocol: 'udp'} rules {protocol: 'tcp'}");
  spread.Check(Connections(50), /*ports=*/true);
  Must(nicd_.AddRule("f", "ethertype: 0x88b5"));
  spread.Check(Connections(50), /*ports=*/false);
}

TEST_P(Conformance, AllTrafficSpreadsByConnectionAndNonIpGoesToQueue0) {
  Spread spread(nicd_, can_.queues ? 7 : 1, "rules {all: true}");
  std::vector<Headers> connections = Connections(90);
  for (size_t i = 0; i < connections.size(); i += 3) {
    connections[i].fragment = Fragment::kLater;
    connections[i + 1].protocol = kIcmp;
  }
  spread.Check(connections, /*ports=*/can_.queues);
  const std::vector<Frame> frames = Frames({.ethertype = 0x0806}, 20);
  nicd_.Send(frames);
  EXPECT_TRUE(Same(spread.taps[0]->Take(), frames));
}

std::string Counted(const char* prefix, int i) { return absl::StrCat(prefix, i); }

TEST_P(Conformance, RunsOfPortsAndAddressesGoRoundAllTheQueues) {
  if (!can_.queues) return;
  const std::pair<const char*, std::function<Headers(int)>> runs[] = {
      {"ports", [](int i) { return Headers{.dst_port = uint16_t(5000 + i)}; }},
      {"even ports",
       [](int i) { return Headers{.protocol = kTcp, .src_port = uint16_t(40000 + 2 * i)}; }},
      {"hosts", [](int i) { return Headers{.src = Counted("10.0.0.", i)}; }},
      {"groups", [](int i) { return Headers{.dst = Counted("239.1.2.", i)}; }},
      {"a group's ports",
       [](int i) { return Headers{.dst = "239.1.2.3", .dst_port = uint16_t(5000 + i)}; }},
      {"a group's sources",
       [](int i) { return Headers{.src = Counted("10.0.0.", i), .dst = "239.1.2.3"}; }},
      {"feeds",
       [](int i) { return Headers{.src = Counted("10.0.0.", i), .dst = Counted("239.1.2.", i)}; }},
      {"IPv6 feeds", [](int i) {
         return Headers{.src = absl::StrCat("fd00::", absl::Hex(i)),
                        .dst = absl::StrCat("ff15::", absl::Hex(i))};
       }}};
  for (const char* rules : {"rules {all: true}", "mirror: true rules {all: true}"}) {
    if (rules[0] == 'm' && !can_.mirrors) continue;
    Spread spread(nicd_, 16, rules);
    for (const auto& [name, run] : runs)
      EXPECT_EQ(spread.CountUsed(16, run), 16U) << rules << ": " << name;
    spread.Check({{.src = "10.0.0.1", .dst = "10.0.0.9", .protocol = kIcmp}}, /*ports=*/true);
  }
}

TEST_P(Conformance, UnicastIsHashedOneWayUntilARuleGivesItAWayBack) {
  if (!can_.queues) return;
  Spread spread(nicd_, 8, "rules {protocol: 'udp' src: '10.0.0.0/24' dst: '10.1.0.0/24'}");
  const auto feed = [](int i) {
    return Headers{.src = Counted("10.0.0.", i), .dst = Counted("10.1.0.", i)};
  };
  EXPECT_EQ(spread.CountUsed(8, feed), 8U);
  const uint32_t back =
      Must(nicd_.AddRule("f", "protocol: 'udp' src: '10.1.0.0/24' dst: '10.0.0.0/24'"));
  spread.Check({feed(1), feed(2), feed(3)}, /*ports=*/true);
  nicd_.RemoveRule("f", back);
  EXPECT_EQ(nicd_.Flow("f").spec().hash(), "symmetric");
}

TEST_P(Conformance, APinnedRuleKeepsToItsQueue) {
  if (!can_.queues) return;
  Spread spread(
      nicd_, 4,
      "rules {queue: 3 vlan: 5} rules {queue: 2 vlan: 6 protocol: 'udp'} rules {vlan: 7}");
  std::vector<Frame> frames = Frames({.vlans = {5}, .ethertype = 0x88b5}, 1);
  for (Headers headers : Connections(8)) {
    headers.vlans = {uint16_t(headers.protocol == kUdp ? 6 : 5)};
    frames.push_back(Frames(headers, 1)[0]);
  }
  EXPECT_EQ(spread.QueuesOf(frames), (std::vector<size_t>{3, 2, 2, 3, 3, 2, 2, 3, 3}));
  EXPECT_EQ(
      spread.CountUsed(4, [](int i) { return Headers{.vlans = {7}, .dst_port = uint16_t(i)}; }),
      4U);
  EXPECT_TRUE(Says(nicd_.AddRule("f", "queue: 4 vlan: 8"), "more --queues"));
  EXPECT_TRUE(Says(nicd_.AddRule("f", "queue: 1 vlan: 7 protocol: 'tcp'"), "overlaps --vlan 7"));
}

TEST_P(Conformance, ATunnelsPacketsCanSpreadAsTheyWouldOutsideIt) {
  if (!can_.queues) return;
  Spread spread(nicd_, 8, "hash_inner: true rules {all: true}");
  std::vector<Frame> inner;
  for (Headers headers : Connections(24)) {
    if (inner.size() % 5 == 0) headers.protocol = kIcmp;
    inner.push_back(Frames(headers, 1)[0]);
  }
  const std::vector<size_t> expected = spread.QueuesOf(inner);
  constexpr uint8_t kGre = 47;
  struct Tunnel {
    Headers outer;
    Frame header;
    size_t left_out;  // Of the inner frame.
  };
  for (const Tunnel& tunnel :
       {Tunnel{{.dst_port = 4789}, {8, 0, 0, 0, 0, 0, 1, 0}, 0},
        {{.dst = "2001:db8::2", .protocol = kGre}, {0x20, 0, 0x65, 0x58, 0, 0, 0, 1}, 0},
        {{.protocol = kGre}, {0, 0}, 12}}) {
    std::vector<Frame> frames;
    for (const Frame& frame : inner) {
      Frame payload = tunnel.header;
      payload.insert(payload.end(), frame.begin() + tunnel.left_out, frame.end());
      frames.push_back(FrameBuilder(tunnel.outer).With(payload));
    }
    EXPECT_EQ(spread.QueuesOf(frames), expected) << int{tunnel.outer.protocol};
  }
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
