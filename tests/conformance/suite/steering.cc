// Which flow gets which packet.
#include <arpa/inet.h>

#include <random>

#include "absl/strings/str_format.h"
#include "tests/conformance/suite/conformance.h"
#include "tests/support/one_line.h"

namespace nicd::test {
namespace {

TEST_P(Conformance, EachKindOfRuleTakesItsPacketsAndNoOthers) {
  struct Case {
    std::string rule;
    std::vector<Headers> in;
    std::vector<Headers> out;
  };
  const std::string v6 = "2001:db8::2";
  const Mac mac = {2, 1, 2, 3, 4, 5};
  const Case cases[] = {
      {UdpRule(12345),
       {{}, {.vlans = {9}}, {.vlans = {8, 9}}, {.dst = v6}},
       {{.protocol = kTcp},
        {.src_port = 12345, .dst_port = 1},
        {.fragment = Fragment::kFirst},
        {.fragment = Fragment::kLater},
        {.dst = v6, .fragment = Fragment::kFirst}}},
      {"protocol: 'tcp' dst_ports {first: 1001 last: 2049}",
       {{.protocol = kTcp, .dst_port = 1001},
        {.protocol = kTcp, .dst_port = 1536},
        {.dst = v6, .protocol = kTcp, .dst_port = 2049}},
       {{.protocol = kTcp, .dst_port = 1000},
        {.protocol = kTcp, .dst_port = 2050},
        {.dst_port = 1536}}},
      {"protocol: 'udp' src_ports {first: 65535}", {{.src_port = 65535}}, {{.dst_port = 65535}}},
      {"dst: '198.51.100.64/27'",
       {{.dst = "198.51.100.64"}, {.dst = "198.51.100.95", .fragment = Fragment::kLater}},
       {{.dst = "198.51.100.63"}, {.dst = "198.51.100.96"}, {.src = "198.51.100.64"}}},
      {"src: '2001:db8:8000::/33'",
       {{.src = "2001:db8:ffff::1"}},
       {{.src = "2001:db8:7fff::1"}, {}}},
      {"dst: '233.252.0.1' no_join: true",
       {{.dst = "233.252.0.1"}},
       {{.dst = "233.252.0.2"}, {.dst = "233.252.0.1", .protocol = kIgmp}}},
      {"vlan: 5",
       {{.vlans = {5}}, {.vlans = {0xe005}, .dst = v6}, {.vlans = {5}, .ethertype = 0x88b5}},
       {{}, {.vlans = {6}}}},
      {"vlan: 0", {{.vlans = {0}}}, {{}}},
      {"dst_mac: '02:01:02:03:04:05'", {{.dst_mac = mac}}, {{.src_mac = mac}}},
      {"src_mac: '02:01:02:03:04:05'", {{.src_mac = mac, .ethertype = 0x88b5}}, {{.dst_mac = mac}}},
      {"ethertype: 0x88f7",
       {{.ethertype = 0x88f7}, {.vlans = {3}, .ethertype = 0x88f7}},
       {{}, {.ethertype = 0x88f8}}},
      {"ethertype: 0x86dd", {{.dst = v6}}, {{}}},
  };
  Tap& tap = nicd_.Open("f", UdpFlow(1));
  nicd_.RemoveRule("f", 1);
  for (const Case& one : cases) {
    SCOPED_TRACE(one.rule);
    const uint32_t id = Must(nicd_.AddRule("f", one.rule));
    std::vector<Frame> in;
    for (const Headers& headers : one.in) in.push_back(Frames(headers, 1)[0]);
    for (const Headers& headers : one.out) nicd_.Send(Frames(headers, 1));
    nicd_.Send(in);
    for (const Received& packet : tap.packets) {
      ASSERT_EQ((packet.last().flags & NICD_RULE_VALID) != 0, can_.rule_ids);
      EXPECT_EQ(packet.last().rule, can_.rule_ids ? id : 0);
    }
    EXPECT_TRUE(Same(tap.Take(), in));
    nicd_.RemoveRule("f", id);
  }
}

TEST_P(Conformance, ServiceTagsAreTags) {
  if (!can_.service_tags) return;
  Tap& tap = nicd_.Open("f", "rules {vlan: 100 " + UdpRule(12345) + "}");
  std::vector<Frame> frames;
  for (const uint16_t type : {0x88a8, 0x9100}) {
    for (const Headers& headers :
         {Headers{.vlans = {100}}, {.vlans = {100, 7}}, {.vlans = {7, 100}}}) {
      Frame& frame = frames.emplace_back(Frames(headers, 1)[0]);
      frame[12] = type >> 8;
      frame[13] = type & 0xff;
    }
  }
  nicd_.Send(frames);
  EXPECT_TRUE(Same(tap.Take(), {frames[0], frames[1], frames[3], frames[4]}));
}

TEST_P(Conformance, OverlapIsRefusedByNameAndChangesNothing) {
  Tap& tap = nicd_.Open("owner", "rules {protocol: 'udp' dst_ports {first: 100 last: 200}}");
  EXPECT_TRUE(Says(nicd_.AddFlow("b", UdpFlow(300) + UdpFlow(200)), "flow owner"));
  EXPECT_TRUE(Says(nicd_.AddFlow("b", "rules {vlan: 4}"), "flow owner"));
  Tap& other = nicd_.Open("b", UdpFlow(201));
  EXPECT_TRUE(Says(nicd_.AddRule("b", UdpRule(100)), "flow owner"));
  for (const uint16_t port : {100, 200, 201, 300}) nicd_.Send(Frames({.dst_port = port}, 1));
  EXPECT_EQ(tap.packets.size(), 2);
  EXPECT_EQ(other.packets.size(), 1);
}

TEST_P(Conformance, MirrorsEachGetOneCopyAndTakeNothing) {
  if (!can_.mirrors) {
    EXPECT_TRUE(Says(nicd_.AddFlow("m", "mirror: true " + UdpFlow(1)), "mirror"));
    return;
  }
  std::vector<Tap*> taps = {
      &nicd_.Open("all", "mirror: true rules {all: true}"),
      &nicd_.Open("owner", "rules {dst_mac: '01:00:5e:7c:00:01'}"),
      &nicd_.Open("twice", "mirror: true rules {protocol: 'udp'}" + UdpFlow(12345))};
  for (uint32_t i = 2; i < 8; ++i) {
    taps.push_back(&nicd_.Open(absl::StrCat("m", i), "mirror: true " + UdpFlow(12345)));
  }
  EXPECT_TRUE(Says(nicd_.AddFlow("ninth", "mirror: true " + UdpFlow(12345)), "8 mirrors"));
  const std::vector<Frame> frames = Frames({.dst = "233.252.0.1"}, 40);
  nicd_.Send(frames);
  for (Tap* tap : taps) EXPECT_TRUE(Same(tap->Take(), frames));
}

TEST_P(Conformance, AMirrorsFramesReachTheKernelUnmarkedAndItsReaderWithTheirRules) {
  if (!can_.mirrors) return;
  const std::optional<KernelCopies> before = rig_->CountKernelCopies();
  Tap& tap = nicd_.Open("m", "mirror: true " + UdpFlow(1) + UdpFlow(2) + UdpFlow(3));
  nicd_.RemoveRule("m", 1);
  Must(nicd_.AddRule("m", UdpRule(4)));
  for (const uint16_t port : {2, 3, 4}) nicd_.Send(Frames({.dst_port = port}, 3));
  ASSERT_EQ(tap.packets.size(), 9);
  for (uint32_t i = 0; i < 9; ++i)
    EXPECT_EQ(tap.packets[i].last().rule, can_.rule_ids ? 2 + i / 3 : 0);
  if (!before) return;
  nicd_.Await("the kernel",
              [&] { return rig_->CountKernelCopies()->frames >= before->frames + 9; });
  EXPECT_EQ(rig_->CountKernelCopies()->frames, before->frames + 9);
  // Version 0 of the CQE has the queue's number where mlx5e looks for the tag.
  if (can_.rule_ids) {
    EXPECT_EQ(rig_->CountKernelCopies()->marked, 0);
  }
}

TEST_P(Conformance, ChangingRulesLosesNoPacketOfAnotherRuleOrFlow) {
  Tap& changing = nicd_.Open("changing", UdpFlow(1));
  Tap& bystander = nicd_.Open("bystander", "rules {dst: '192.0.2.2' " + UdpRule(2) + "}");
  const auto with_frames_in_flight = [&](const std::function<void()>& change) {
    const std::vector<Frame> ones = Frames({.dst_port = 1}, 8);
    const std::vector<Frame> twos = Frames({.dst_port = 2}, 8);
    rig_->Offer(std::span(ones).first(4));
    rig_->Offer(std::span(twos).first(4));
    change();
    nicd_.Send(std::span(ones).subspan(4));
    nicd_.Send(std::span(twos).subspan(4));
    EXPECT_TRUE(Same(changing.Take(), ones));
    EXPECT_TRUE(Same(bystander.Take(), twos));
  };
  uint32_t id = 0;
  with_frames_in_flight([&] { id = Must(nicd_.AddRule("changing", UdpRule(3))); });
  with_frames_in_flight([&] { nicd_.RemoveRule("changing", id); });
  with_frames_in_flight([&] { Must(nicd_.AddRule("changing", UdpRule(1))); });
  with_frames_in_flight([&] { nicd_.RemoveRule("changing", 1); });  // Its twin carries on.
  with_frames_in_flight([&] { Must(nicd_.AddRule("changing", "dst: '198.51.100.1'")); });
  with_frames_in_flight([&] { Must(nicd_.AddFlow("third", "rules {ethertype: 0x88b5}")); });
  with_frames_in_flight([&] { nicd_.RemoveFlow("third"); });
  EXPECT_TRUE(changing.gaps.empty());
}

bool Within(const std::string& address, const std::string& prefix) {
  if (prefix.empty()) return true;
  const int family = prefix.find(':') == std::string::npos ? AF_INET : AF_INET6;
  const size_t slash = prefix.find('/');
  std::array<uint8_t, 16> a = {}, b = {};
  if (inet_pton(family, address.c_str(), a.data()) != 1) return false;
  inet_pton(family, prefix.substr(0, slash).c_str(), b.data());
  int bits = family == AF_INET ? 32 : 128;
  if (slash != std::string::npos) bits = std::stoi(prefix.substr(slash + 1));
  for (int bit = 0; bit < bits; ++bit) {
    if (((a[bit / 8] ^ b[bit / 8]) & 0x80 >> bit % 8) != 0) return false;
  }
  return true;
}

bool Is(const Mac& m, const std::string& text) {
  return text.empty() || text == absl::StrFormat("%02x:%02x:%02x:%02x:%02x:%02x", m[0], m[1], m[2],
                                                 m[3], m[4], m[5]);
}

// The meaning of a rule, with no masks and no code of the daemon's.
bool Matches(const v1::Rule& rule, const Headers& h) {
  const bool ip = h.ethertype == 0;
  const uint32_t ethertype = !ip ? h.ethertype : Within(h.dst, "::/0") ? 0x86dd : 0x0800;
  const auto has_port = [&](const v1::PortRange& range, uint16_t port) {
    return h.fragment == Fragment::kNone && range.first() <= port && port <= range.last();
  };
  if (!ip && !(rule.protocol() + rule.dst() + rule.src()).empty()) return false;
  return (rule.protocol().empty() || h.protocol == (rule.protocol() == "tcp" ? kTcp : kUdp)) &&
         (!rule.has_dst_ports() || has_port(rule.dst_ports(), h.dst_port)) &&
         (!rule.has_src_ports() || has_port(rule.src_ports(), h.src_port)) &&
         Within(h.dst, rule.dst()) && Within(h.src, rule.src()) &&
         (!rule.has_vlan() || (!h.vlans.empty() && h.vlans[0] == rule.vlan())) &&
         (!rule.has_ethertype() || rule.ethertype() == ethertype) &&
         Is(*h.dst_mac, rule.dst_mac()) && Is(h.src_mac, rule.src_mac());
}

// Draws from so few values that rules and packets often meet.
class Dice {
 public:
  explicit Dice(uint32_t seed) : random_(seed) {}

  uint8_t Below(uint32_t bound) { return random_() % bound; }

  v1::Rule Rule() {
    v1::Rule rule;
    const bool ipv6 = Below(2) == 0;
    if (Below(3) != 0) {
      rule.set_protocol(Below(2) == 0 ? "udp" : "tcp");
      if (Below(4) != 0) Ports(*rule.mutable_dst_ports());
      if (Below(4) == 0) Ports(*rule.mutable_src_ports());
    }
    if (Below(2) == 0) rule.set_dst(Network(ipv6));
    if (Below(4) == 0) rule.set_src(Network(ipv6));
    if (rule.ByteSizeLong() == 0 && Below(2) == 0) rule.set_ethertype(ipv6 ? 0x86dd : 0x88b5);
    if (Below(3) == 0) rule.set_vlan(Below(3));
    if (Below(6) == 0) rule.set_dst_mac(absl::StrCat("02:00:00:00:00:0", Below(2)));
    if (Below(6) == 0) rule.set_src_mac(absl::StrCat("02:00:00:00:00:0", Below(2)));
    rule.set_all(rule.ByteSizeLong() == 0);
    return rule;
  }

  Headers Packet() {
    const bool ipv6 = Below(2) == 0;
    Headers h = {.dst_mac = Mac{2, 0, 0, 0, 0, Below(2)},
                 .src_mac = {2, 0, 0, 0, 0, Below(2)},
                 .src = Address(ipv6, Below(8)),
                 .dst = Address(ipv6, Below(8)),
                 .protocol = std::array{kUdp, kUdp, kTcp, kTcp, kIcmp}[Below(5)],
                 .src_port = Port(),
                 .dst_port = Port()};
    if (Below(3) != 0) h.vlans = {Below(3)};
    if (Below(10) == 0) h.ethertype = 0x88b5;
    if (Below(8) == 0) h.fragment = Below(2) == 0 ? Fragment::kFirst : Fragment::kLater;
    return h;
  }

 private:
  static std::string Address(bool ipv6, int host) {
    return absl::StrCat(ipv6 ? "2001:db8::" : "192.0.2.", host);
  }
  std::string Network(bool ipv6) {
    const int host_bits = Below(4);
    return absl::StrCat(Address(ipv6, Below(8) >> host_bits << host_bits), "/",
                        (ipv6 ? 128 : 32) - host_bits);
  }
  uint16_t Port() { return 1016 + Below(16); }
  void Ports(v1::PortRange& range) {
    range.set_first(Port());
    range.set_last(range.first() + Below(10));
  }

  std::mt19937 random_;
};

TEST_P(Conformance, RandomRulesAgreeWithAReferenceMatcher) {
  struct Subject {
    std::string name;
    Tap& tap;
    std::map<uint32_t, v1::Rule> rules;
  };
  // Each rig tries other rules, and always the same ones.
  const std::string& rig = GetParam().name;
  uint32_t seed = 0;
  for (const char c : rig) seed = seed * 31 + c;
  Dice dice(seed);
  std::vector<Subject> flows;
  for (int i = 0; i < (can_.mirrors ? 6 : 4); ++i) {
    const std::string name = absl::StrCat("f", i);
    flows.push_back(
        {name,
         nicd_.Open(name, UdpFlow(i + 1) + (i < 4 ? "" : "mirror: true hash_addresses: true")),
         {}});
    nicd_.RemoveRule(name, 1);
  }
  size_t hits = 0;
  for (int round = 0; round < 8 || (hits <= 200 && round < 32); ++round) {
    for (Subject& flow : flows) {
      if (!flow.rules.empty())
        nicd_.RemoveRule(flow.name, flow.rules.extract(flow.rules.begin()).key());
      for (int attempt = 0; attempt < 2; ++attempt) {
        const v1::Rule rule = dice.Rule();
        const absl::StatusOr<uint32_t> id = nicd_.AddRule(flow.name, OneLine(rule));
        if (id.ok()) flow.rules[*id] = rule;
        ASSERT_TRUE(id.ok() || Says(id, "overlap") || Says(id, "repeats")) << id.status();
      }
    }
    std::vector<Headers> headers;
    std::vector<Frame> frames;
    for (int i = 0; i < 150; ++i)
      frames.push_back(Frames(headers.emplace_back(dice.Packet()), 1)[0]);
    nicd_.Send(frames);

    for (Subject& flow : flows) {
      SCOPED_TRACE(nicd_.Flow(flow.name).ShortDebugString());
      std::vector<Frame> expected;
      for (size_t i = 0; i < frames.size(); ++i) {
        const auto takes = [&](const auto& entry) { return Matches(entry.second, headers[i]); };
        if (std::ranges::none_of(flow.rules, takes)) continue;
        if (can_.rule_ids && expected.size() < flow.tap.packets.size()) {
          ASSERT_TRUE(
              Matches(flow.rules.at(flow.tap.packets[expected.size()].last().rule), headers[i]));
        }
        expected.push_back(frames[i]);
      }
      hits += expected.size();
      ASSERT_TRUE(Same(flow.tap.Take(), expected));
    }
  }
  EXPECT_GT(hits, 200);
}

}  // namespace
}  // namespace nicd::test
