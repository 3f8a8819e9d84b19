#include <gtest/gtest.h>

#include "tools/nicsim/embedded.h"
#include "tools/nicsim/tests/frames.h"
#include "tools/nicsim/tests/verbs.h"

namespace nicsim {
namespace {

using Tags = std::vector<uint32_t>;

struct Bench {
  explicit Bench(const Options& options = {.print_violations = false}) : sim(options) {}

  // The tags of the copies of one frame.
  Tags Steer(const FrameSpec& spec) {
    sim.Receive(MakeFrame(spec));
    Tags tags;
    for (const Completion& completion : ring.Poll()) tags.push_back(completion.tag);
    return tags;
  }
  int Refusal(const Match& match) const { return match.Create(qp.qp.get()) == nullptr ? errno : 0; }

  Embedded sim;
  Nic nic;
  StridingRing ring{nic, {.mini_format = MLX5DV_CQE_RES_FORMAT_CSUM_STRIDX}};
  HashQp qp{nic, {&ring}};
};

TEST(Steering, PortRuleMatchesBothFamiliesButNoFragment) {
  Bench b;
  b.qp.Add(Match().Tag(1).Udp(7));
  EXPECT_EQ(b.Steer({}), Tags{1});
  EXPECT_EQ(b.Steer({.vlan = 3}), Tags{1});
  EXPECT_EQ(b.Steer({.src = "fd::1", .dst = "fd::2", .hop_by_hop = true}), Tags{1});
  EXPECT_EQ(b.Steer({.dst_port = 8}), Tags{});
  EXPECT_EQ(b.Steer({.protocol = IPPROTO_TCP}), Tags{});
  EXPECT_EQ(b.Steer({.fragment = true}), Tags{});
  EXPECT_EQ(b.sim.GetStats().to_kernel, 3);
  EXPECT_EQ(b.sim.Rules().at(0).match, "udp dport=7");
  EXPECT_EQ(b.sim.Rules().at(0).packets, 3);

  b.qp.Add(Match().Udp(0, 0x8000).Tag(2));
  b.qp.Add(Match().Udp(0, 0).Ipv6().Tag(3));
  EXPECT_EQ(b.Steer({.fragment = true}), Tags{});
  EXPECT_EQ(b.Steer({.src = "fd::1", .dst = "fd::2", .fragment = true}), Tags{3});
}

TEST(Steering, VlanZeroNeedsATag) {
  Bench b;
  b.qp.Add(Match().Vlan(0).Tag(1));
  EXPECT_EQ(b.Steer({}), Tags{});
  EXPECT_EQ(b.Steer({.vlan = 0xe000}), Tags{1});
  EXPECT_EQ(b.Steer({.vlan = 1}), Tags{});
}

TEST(Steering, PrioritiesAndDontTrap) {
  Bench b;
  b.qp.Add(Match().Priority(2).Tag(1));
  b.qp.Add(Match().Priority(1).Udp(7).Tag(2));
  b.qp.Add(Match().Priority(1, IBV_FLOW_ATTR_FLAGS_DONT_TRAP).Ipv4().Tag(3));
  EXPECT_EQ(b.Steer({}), (Tags{3, 2}));
  EXPECT_EQ(b.Steer({.dst_port = 8}), (Tags{3, 1}));
  b.qp.flows.erase(b.qp.flows.begin());
  EXPECT_EQ(b.Steer({.dst_port = 8}), Tags{3});
  EXPECT_EQ(b.sim.GetStats().to_kernel, 1);
}

TEST(Steering, FirstSpecDecidesOnTheMulticastTable) {
  Bench b;
  b.qp.Add(Match().Priority(15).Tag(1));
  b.qp.Add(Match().Ipv4("239.1.1.1", ~0u).Udp(7).Tag(2));
  EXPECT_EQ(b.Steer({.dst = "239.1.1.1"}), Tags{1});
  b.qp.Add(Match().Udp(7).Ipv4("239.1.1.1", ~0u).Tag(3));
  EXPECT_EQ(b.Steer({.dst = "239.1.1.1"}), Tags{3});
}

TEST(Steering, OverlapGoesToTheOldestOrNewestMask) {
  for (const bool newest : {false, true}) {
    Bench b({.newest_group_wins = newest});
    b.qp.Add(Match().Udp(7).Tag(1));
    b.qp.Add(Match().Ipv4("10.0.0.0", 0xff000000).Tag(2));
    EXPECT_EQ(b.Steer({}), Tags{newest ? 2u : 1u});
  }
}

TEST(Steering, DuplicatesGiveEachQpOneCopy) {
  Bench b;
  HashQp other(b.nic, {&b.ring});
  b.qp.Add(Match().Udp(7).Tag(1));
  b.qp.Add(Match().Udp(7).Tag(1));
  other.Add(Match().Udp(7).Tag(1));
  EXPECT_EQ(b.Steer({}), (Tags{1, 1}));
  EXPECT_EQ(b.Refusal(Match().Udp(7).Tag(2)), EEXIST);
}

TEST(Steering, ThousandsOfRulesKeepTheirTagsThroughCompression) {
  Bench b;
  for (uint16_t port = 1; port <= 5000; ++port) b.qp.Add(Match().Udp(port).Tag(port));
  const Tags ports = {1, 1, 1, 5000, 5000, 77, 1, 1};
  std::vector<Frame> frames;
  for (const uint16_t port : ports) frames.push_back(MakeFrame({.dst_port = port}));
  b.sim.Receive(frames);
  Tags tags;
  for (const Completion& completion : b.ring.Poll()) tags.push_back(completion.tag);
  EXPECT_EQ(tags, ports);
  EXPECT_EQ(b.sim.GetStats().blocks, 3);
}

TEST(Steering, RefusesWhatTheKernelRefuses) {
  Bench b;
  const auto ethertype = [](uint16_t value, uint16_t mask) {
    return Match().Add(ibv_flow_spec_eth{.type = IBV_FLOW_SPEC_ETH,
                                         .val = {.ether_type = htons(value)},
                                         .mask = {.ether_type = htons(mask)}});
  };
  const auto ipv4 = [](ibv_flow_ipv4_ext_filter value, ibv_flow_ipv4_ext_filter mask) {
    return Match().Add(
        ibv_flow_spec_ipv4_ext{.type = IBV_FLOW_SPEC_IPV4_EXT, .val = value, .mask = mask});
  };
  EXPECT_EQ(b.Refusal(Match().Priority(16)), ENOMEM);
  EXPECT_EQ(b.Refusal(Match().Tag(1 << 24)), EINVAL);
  EXPECT_EQ(b.Refusal(Match().Udp(7, 0xfff0)), EINVAL);
  EXPECT_EQ(b.Refusal(ethertype(0x0800, 0xff00).Ipv4()), EINVAL);
  EXPECT_EQ(b.Refusal(ethertype(0x0800, 0xffff).Ipv6()), EINVAL);
  EXPECT_EQ(b.Refusal(ipv4({.proto = IPPROTO_TCP}, {.proto = 0xff}).Udp(7)), EINVAL);
  EXPECT_EQ(b.Refusal(ipv4({}, {.ttl = 1})), EOPNOTSUPP);
  EXPECT_TRUE(b.sim.Rules().empty());
}

TEST(Steering, CountsAndDrops) {
  Bench b;
  const auto counters = [&] {
    ibv_counters_init_attr attributes{};
    return Own(ibv_create_counters(b.nic.context.get(), &attributes), ibv_destroy_counters);
  }();
  for (ibv_counter_attach_attr point :
       {ibv_counter_attach_attr{IBV_COUNTER_BYTES, 0}, {IBV_COUNTER_PACKETS, 1}}) {
    ASSERT_EQ(ibv_attach_counters_point_flow(counters.get(), &point, nullptr), 0);
  }
  b.qp.Add(Match()
               .Udp(7)
               .Add(ibv_flow_spec_action_drop{IBV_FLOW_SPEC_ACTION_DROP})
               .Add(ibv_flow_spec_counter_action{.type = IBV_FLOW_SPEC_ACTION_COUNT,
                                                 .counters = counters.get()}));
  EXPECT_EQ(b.Steer({}), Tags{});
  uint64_t values[2];
  ASSERT_EQ(ibv_read_counters(counters.get(), values, 2, 0), 0);
  EXPECT_EQ(values[0], 100);
  EXPECT_EQ(values[1], 1);
  EXPECT_EQ(b.sim.GetStats().rule_drops, 1);
  b.qp.flows.clear();
}

// The expected hashes are those of Microsoft's RSS verification suite.
TEST(Rss, MatchesThePublishedVectors) {
  const FrameSpec v4{100, 1766, 2794, IPPROTO_TCP, "66.9.149.187", "161.142.100.80"};
  const FrameSpec v6{100, 1766, 2794, IPPROTO_TCP, "3ffe:2501:200:1fff::7", "3ffe:2501:200:3::1"};
  FrameSpec fragment = v4;
  fragment.fragment = true;
  constexpr uint64_t kTcp = IBV_RX_HASH_SRC_PORT_TCP | IBV_RX_HASH_DST_PORT_TCP;
  constexpr uint64_t kV4 = IBV_RX_HASH_SRC_IPV4 | IBV_RX_HASH_DST_IPV4;
  constexpr uint64_t kV6 = IBV_RX_HASH_SRC_IPV6 | IBV_RX_HASH_DST_IPV6;
  const std::tuple<FrameSpec, uint64_t, uint32_t, uint8_t> cases[] = {
      {v4, kV4, 0x323e8fc2, 0x04},
      {v4, kV4 | kTcp, 0x51ccc178, 0x44},
      {v6, kV6, 0x2cc18cd5, 0x08},
      {v6, kV6 | kTcp, 0x40207d3d, 0x48},
      {fragment, kV4 | kTcp, 0x323e8fc2, 0x04},
      {v6, kV4 | kTcp, 0, 0},
  };
  Bench b;
  StridingRing odd(b.nic);
  for (const auto& [spec, fields, hash, type] : cases) {
    HashQp qp(b.nic, {&b.ring, &odd}, fields);
    qp.Add(Match());
    b.sim.Receive(MakeFrame(spec));
    const Completion completion = (hash % 2 == 1 ? odd : b.ring).Poll().at(0);
    EXPECT_EQ(completion.hash, hash);
    EXPECT_EQ(completion.hash_type, type);
  }
  EXPECT_THROW(HashQp(b.nic, {&odd}, kV4 | kV6), Error);
  EXPECT_THROW(HashQp(b.nic, {&odd}, kTcp | IBV_RX_HASH_SRC_PORT_UDP), Error);
  EXPECT_THROW(HashQp(b.nic, {&odd, &odd}, 0), Error);
}

}  // namespace
}  // namespace nicsim
