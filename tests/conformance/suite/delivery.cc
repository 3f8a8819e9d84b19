// Bytes, order, flags, loss and counters.
#include "tests/conformance/suite/conformance.h"

namespace nicd::test {
namespace {

// Every length that borders on a multiple of some stride, among runs of small frames.
std::vector<Frame> AwkwardFrames(size_t longest) {
  std::vector<Frame> frames;
  const auto add = [&](size_t count, size_t least, size_t most) {
    std::ranges::move(Frames({}, count, least, most), std::back_inserter(frames));
  };
  for (size_t length = 64; length < longest; length += length < 1024 ? 64 : 256) {
    for (const size_t near : {length - 1, length, length + 1}) add(1, near, near);
    add(50, 60, 200);
  }
  add(300, 60, longest);
  add(3, longest, longest);
  add(3, 60, 60);
  return frames;
}

TEST_P(Conformance, FramesArriveWholeAndInOrderPastEveryWrap) {
  Tap& first = nicd_.Open("f", UdpFlow(12345));
  Tap& second = nicd_.Attach("f");
  const std::vector<Frame> frames = AwkwardFrames(can_.longest_frame);
  for (int lap = 0; lap < 2; ++lap) {
    nicd_.Send(frames);
    nicd_.Send(Frames({.dst_port = 12346}, 5));
    EXPECT_TRUE(Same(first.Take(), frames));
    EXPECT_TRUE(Same(second.Take(), frames));
  }
  EXPECT_TRUE(first.gaps.empty());
}

TEST_P(Conformance, LinksStayWithinTheirBuffersAndRepeatThePacketsFields) {
  for (const uint32_t asked : {0, 4096}) {
    const v1::Flow flow = Must(nicd_.AddFlow(
        "f", absl::StrCat(UdpFlow(12345), "buffer_bytes: 0x1000000 stride_bytes: ", asked)));
    const uint32_t stride = flow.spec().stride_bytes();
    const uint64_t block = nicd_.QueueStats("f").block_bytes();
    Tap& tap = nicd_.Attach("f");
    const std::vector<Frame> frames = Frames({}, 100, 60, can_.longest_frame);
    nicd_.Send(frames);
    for (const Received& packet : tap.packets) {
      ASSERT_EQ(packet.links.size(), can_.chains ? (packet.bytes.size() - 1) / stride + 1 : 1);
      for (const nicd_entry& link : packet.links) {
        ASSERT_LE(link.length, can_.chains ? stride : block);
        ASSERT_EQ((tap.OffsetInPool(link) + link.length - 1) / block,
                  tap.OffsetInPool(packet.links[0]) / block);
        ASSERT_EQ(link.flags & ~NICD_MORE, packet.last().flags);
        ASSERT_EQ(link.nanoseconds, packet.last().nanoseconds);
        ASSERT_EQ(link.hash, packet.last().hash);
        ASSERT_EQ(link.rule, packet.last().rule);
      }
    }
    EXPECT_TRUE(Same(tap.Take(), frames));
    nicd_.RemoveFlow("f");
  }
}

TEST_P(Conformance, FlagsTellTypesAndChecksums) {
  constexpr int kV4 = NICD_IPV4, kV6 = NICD_IPV6, kIp = NICD_IP_CHECKSUM_OK,
                kL4 = NICD_L4_CHECKSUM_OK;
  constexpr int kTypes = kV4 | kV6 | NICD_TCP | NICD_UDP | NICD_FRAGMENT;
  struct Case {
    Headers headers;
    int flags;
    size_t damage_at = 0;
  };
  const Case cases[] = {
      {{}, kV4 | NICD_UDP | kIp | kL4},
      {{}, kV4 | NICD_UDP | kIp, 90},
      {{}, kV4 | NICD_UDP | kL4, 24},
      {{.vlans = {7}, .protocol = kTcp}, kV4 | NICD_TCP | kIp | kL4},
      {{.protocol = kIcmp}, kV4 | kIp},
      {{.fragment = Fragment::kFirst}, kV4 | NICD_FRAGMENT | kIp},
      {{.dst = "2001:db8::2"}, kV6 | NICD_UDP | kL4},
      {{.dst = "2001:db8::2", .protocol = kTcp}, kV6 | NICD_TCP, 90},
      {{.dst = "2001:db8::2", .fragment = Fragment::kLater}, kV6 | NICD_FRAGMENT},
      {{.ethertype = 0x0806}, 0},
  };
  Tap& tap = nicd_.Open("f", "rules {all: true}");
  std::vector<Frame> frames;
  for (const Case& one : cases) {
    for (Frame& frame : Frames(one.headers, 3)) {
      if (one.damage_at != 0) frame[one.damage_at] ^= 1;
      frames.push_back(frame);
    }
  }
  nicd_.Send(frames);
  ASSERT_EQ(tap.packets.size(), frames.size());
  for (size_t i = 0; i < frames.size(); ++i) {
    const int truth = cases[i / 3].flags;
    const int told = tap.packets[i].last().flags & (kTypes | kIp | kL4);
    const bool checked = can_.checksums && (can_.types || (truth & (kIp | kL4)) == (kIp | kL4));
    const int owed = truth & ((can_.types ? kTypes : 0) | (checked ? kIp | kL4 : 0));
    EXPECT_EQ(told & ~truth, 0) << "case " << i / 3;
    EXPECT_EQ(told & owed, owed) << "case " << i / 3;
  }
}

TEST_P(Conformance, AStoppedReaderKeepsMostOfThePoolLosesAloneAndIsToldExactlyWhere) {
  // Large frames use up the quota first, small ones in a large pool the ring.
  for (const auto reason : {shm::GapReason::kQuota, shm::GapReason::kRingFull}) {
    const bool quota = reason == shm::GapReason::kQuota;
    Tap& keen = nicd_.Open("f", UdpFlow(12345) + (quota ? "" : "buffer_bytes: 0x2000000"));
    Tap& slow = nicd_.Attach("f", {.quota_bytes = quota ? 512U << 10 : 0});
    std::vector<Frame> frames =
        Frames({}, quota ? 4000 : 1200, quota ? 1400 : 60, quota ? 1500 : 64);
    slow.stopped = true;
    nicd_.Send(frames);
    const v1::QueueStats paused = nicd_.QueueStats("f");
    if (quota) {
      EXPECT_GE(paused.history_packets() * 2048, paused.total_blocks() * paused.block_bytes() / 2);
      EXPECT_LE(paused.driver_blocks(), paused.total_blocks() / 4);
    }
    slow.stopped = false;
    uint64_t lost = 0;
    nicd_.Await("the backlog", [&] {
      lost = 0;
      for (const Gap& gap : slow.gaps) lost += gap.lost;
      return slow.packets.size() + lost >= frames.size();
    });
    EXPECT_TRUE(Same(keen.Take(), frames));

    EXPECT_EQ(lost != 0, quota);
    for (const Gap& gap : slow.gaps) {
      EXPECT_EQ(gap.reason, reason);
      const auto first = frames.begin() + gap.packets_before;
      frames.erase(first, first + gap.lost);
    }
    EXPECT_TRUE(Same(slow.Take(), frames));

    const v1::QueueStats stats = nicd_.QueueStats("f");
    uint64_t dropped = 0;
    for (const v1::ReaderStats& reader : stats.readers()) {
      const uint64_t own = quota ? reader.dropped_quota_packets() : reader.dropped_ring_packets();
      EXPECT_EQ(reader.delivered_packets() + own, stats.received_packets());
      dropped += own;
    }
    EXPECT_EQ(dropped, lost);

    const std::vector<Frame> later = Frames({}, 10);
    nicd_.Send(later);
    EXPECT_TRUE(Same(slow.Take(), later));
    nicd_.RemoveFlow("f");
  }
}

TEST_P(Conformance, CountersAddUpAndEveryBlockComesBack) {
  Must(nicd_.AddFlow("f", UdpFlow(12345)));
  nicd_.Send(Frames({}, 7, 100, 100));
  Tap& tap = nicd_.Attach("f");
  nicd_.Send(Frames({}, 500, 1001, 1001));
  nicd_.Send(Frames({.dst_port = 1}, 9));

  const v1::FlowStats stats = nicd_.FlowStats("f");
  EXPECT_EQ(stats.received_packets(), 507);
  EXPECT_EQ(stats.received_bytes(), 700 + 500 * 1001);
  EXPECT_EQ(stats.has_matched_packets(), can_.matched_counter);
  EXPECT_EQ(stats.matched_packets(), can_.matched_counter ? 507 : 0);
  const v1::QueueStats& queue = stats.queues(0);
  EXPECT_EQ(queue.unread_packets(), 7);
  EXPECT_EQ(queue.readers(0).delivered_packets(), 500);
  EXPECT_EQ(queue.readers(0).held_blocks(), 0);
  EXPECT_GE(queue.free_blocks() + queue.driver_blocks(), queue.total_blocks());
  EXPECT_EQ(tap.packets.size(), 500);
}

TEST_P(Conformance, RemovingAFlowEndsItsReadersAfterWhatHadArrived) {
  Tap& tap = nicd_.Open("f", UdpFlow(12345));
  tap.stopped = true;
  const std::vector<Frame> frames = Frames({}, 3);
  nicd_.Send(frames);
  nicd_.RemoveFlow("f");
  Tap& next = nicd_.Open("f", UdpFlow(12345));
  nicd_.Send(Frames({}, 200));
  tap.stopped = false;
  tap.Drain();
  EXPECT_TRUE(Same(tap.Take(), frames));
  EXPECT_EQ(tap.end, NICD_END_FLOW_REMOVED);
  EXPECT_EQ(next.packets.size(), 200);
}

TEST_P(Conformance, AReaderIsToldWhetherAClearChecksumFlagMeansABadPacket) {
  Tap& tap = nicd_.Open("f", UdpFlow(12345));
  std::vector<Frame> frames = Frames({.dst = "2001:db8::2"}, 2);
  frames[1].back() ^= 1;
  nicd_.Send(frames);
  const bool verified = (tap.info().flags & NICD_VERIFIES_CHECKSUMS) != 0;
  EXPECT_EQ(verified, can_.checksums && can_.types);
  EXPECT_EQ(nicd_.Flow("f").verifies_checksums(), verified);
  EXPECT_EQ((tap.packets.at(0).last().flags & NICD_L4_CHECKSUM_OK) != 0, verified);
  EXPECT_EQ(tap.packets.at(1).last().flags & NICD_L4_CHECKSUM_OK, 0);
}

}  // namespace
}  // namespace nicd::test
