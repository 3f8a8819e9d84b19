#include <fcntl.h>
#include <gtest/gtest.h>
#include <poll.h>
#include <sys/mman.h>

#include <fstream>

#include "tools/nicsim/embedded.h"
#include "tools/nicsim/tests/frames.h"
#include "tools/nicsim/tests/verbs.h"

namespace nicsim {
namespace {

constexpr uint8_t kStridx = MLX5DV_CQE_RES_FORMAT_CSUM_STRIDX;

// A model and a striding ring that gets every frame.
struct Bench {
  explicit Bench(const Options& options = {}, const RingShape& shape = {})
      : sim(options), ring(nic, shape) {
    qp.Add(Match());
  }
  Completion Only(const Frame& frame) {
    sim.Receive(frame);
    return ring.Poll().at(0);
  }
  void ExpectViolation(const char* text) {
    ASSERT_EQ(sim.Violations().size(), 1);
    EXPECT_NE(sim.Violations()[0].find(text), std::string::npos) << sim.Violations()[0];
  }

  Embedded sim;
  Nic nic;
  StridingRing ring;
  HashQp qp{nic, {&ring}};
};

struct Case {
  const char* name;
  Options options;
  RingShape shape;
};

class Striding : public testing::TestWithParam<Case> {};

TEST_P(Striding, DeliversEveryByteInOrderPastEveryWrap) {
  Bench b(GetParam().options, GetParam().shape);
  for (const size_t max_size : {100, 1514, 9018}) {
    const std::vector<Frame> frames = RandomFrames(3000, max_size, max_size);
    const std::vector<FrameView> views(frames.begin(), frames.end());
    std::vector<Frame> received;
    for (size_t sent = 0, rounds = 0; sent < frames.size(); ++rounds) {
      ASSERT_LT(rounds, frames.size());
      sent += b.sim.ReceiveLossless(std::span(views).subspan(sent), 0, {});
      for (Frame& frame : b.ring.PollFrames()) received.push_back(std::move(frame));
    }
    ASSERT_TRUE(received == frames);
  }
  const Stats stats = b.sim.GetStats();
  EXPECT_EQ(stats.received, 9000);
  EXPECT_EQ(stats.delivered, 9000);
  EXPECT_GT(stats.fillers, 0);
  EXPECT_EQ(stats.blocks > 0, GetParam().shape.mini_format != 0);
  EXPECT_LE(stats.compressed, stats.blocks * GetParam().options.max_block);
  EXPECT_EQ(stats.violations, 0);
}

INSTANTIATE_TEST_SUITE_P(
    Shapes, Striding,
    testing::Values(
        Case{"plain"}, Case{"stridx", {}, {.mini_format = kStridx}},
        Case{"hash", {}, {.mini_format = MLX5DV_CQE_RES_FORMAT_HASH}},
        Case{
            "crossing", {.max_block = 19, .blocks_cross_ring_end = true}, {.mini_format = kStridx}},
        Case{"wasteful", {.extra_strides = 2}, {.mini_format = kStridx}},
        Case{"scatter", {}, {11, 3, 8, true, kStridx}},
        Case{"cx4lx", {.card = Card::kCx4Lx}, {7, 9, 2, false, MLX5DV_CQE_RES_FORMAT_CSUM, 1024}}),
    [](const auto& info) { return info.param.name; });

TEST(Receive, CountsFramesWithNoBufferInSysfs) {
  Bench b;
  b.sim.Receive(std::vector<Frame>(300, MakeFrame()));
  int count = 0;
  std::ifstream(b.sim.sysfs_path() +
                "/class/infiniband/mlx5_0/ports/1/hw_counters/out_of_buffer") >>
      count;
  EXPECT_EQ(count, 300 - 256);
  EXPECT_EQ(b.ring.Poll().size(), 256);
  EXPECT_EQ(b.Only(MakeFrame()).frame, MakeFrame());
}

TEST(Receive, ComputesTypesAndChecksums) {
  Bench b;
  const auto damaged = [](size_t at) {
    Frame frame = MakeFrame({.size = 101});
    frame[at] ^= 1;
    return frame;
  };
  EXPECT_EQ(b.Only(MakeFrame({.size = 101})).flags, 0x728);
  EXPECT_EQ(b.Only(damaged(100)).flags, 0x328);
  EXPECT_EQ(b.Only(damaged(22)).flags, 0x528);
  EXPECT_EQ(b.Only(damaged(13)).flags, 0x100);
  EXPECT_EQ(b.Only(MakeFrame({.protocol = IPPROTO_TCP, .vlan = 5})).flags, 0x718);
  EXPECT_EQ(b.Only(MakeFrame({.fragment = true})).flags, 0x388);
  EXPECT_EQ(b.Only(MakeFrame({.src = "fd::1", .dst = "fd::2", .hop_by_hop = true})).flags, 0x726);
}

TEST(Receive, TakesEveryTruncationOfAFrame) {
  Bench b;
  for (const Frame& whole : {MakeFrame({.protocol = IPPROTO_TCP, .vlan = 1}),
                             MakeFrame({.src = "fd::1", .dst = "fd::2", .hop_by_hop = true})}) {
    for (size_t size = kMinFrame; size < whole.size(); ++size) {
      const Frame frame(whole.begin(), whole.begin() + size);
      const Completion completion = b.Only(frame);
      EXPECT_EQ(completion.frame, frame);
      EXPECT_EQ(completion.flags & 0x400, 0);
    }
  }
  EXPECT_THROW(b.sim.Receive(Frame(13)), Error);
}

TEST(Receive, TimestampsConvertToTheTimeSet) {
  for (const uint32_t khz : {1'000, 156'250, 4'000'000}) {
    Bench b({.clock_khz = khz});
    const auto time = [&] {
      const uint64_t tick = b.Only(MakeFrame()).tick;
      mlx5dv_clock_info info;
      EXPECT_EQ(mlx5dv_get_clock_info(b.nic.context.get(), &info), 0);
      return mlx5dv_ts_to_ns(&info, tick);
    };
    EXPECT_NEAR(time() / 1e9, std::time(nullptr), 60);
    constexpr uint64_t kStart = 1'700'000'000'123'456'789;
    b.sim.SetClock(kStart);
    EXPECT_EQ(time(), kStart);
    b.sim.AdvanceClock(36'000'000'064'000);
    EXPECT_EQ(time(), kStart + 36'000'000'064'000);
  }
}

TEST(Strictness, BadSegmentsStopTheQueueUntilItIsReset) {
  const std::pair<const char*, void (*)(mlx5_wqe_data_seg&)> mistakes[] = {
      {"lkey", [](mlx5_wqe_data_seg& s) { s.lkey = __builtin_bswap32(s.lkey); }},
      {"outside", [](mlx5_wqe_data_seg& s) { s.addr = htobe64(be64toh(s.addr) - 1); }},
      {"2 GiB", [](mlx5_wqe_data_seg& s) { s.byte_count = 0; }},
      {"bytes of strides", [](mlx5_wqe_data_seg& s) { s.byte_count = htobe32(8192); }},
  };
  for (const auto& [text, make] : mistakes) {
    Bench b({.print_violations = false});
    make(b.ring.Segment(0));
    b.ring.repost = false;
    b.sim.Receive(std::vector<Frame>(2, MakeFrame()));
    const auto completions = b.ring.Poll();
    ASSERT_EQ(completions.size(), 1 + 4);
    EXPECT_NE(completions[0].syndrome, 0);
    EXPECT_EQ(completions[4].syndrome, MLX5_CQE_SYNDROME_WR_FLUSH_ERR);
    EXPECT_EQ(b.sim.GetStats().queue_down, 1);
    b.ExpectViolation(text);
    EXPECT_THROW(b.ring.SetState(IBV_WQS_ERR, IBV_WQS_RDY), Error);
    b.ring.SetState(IBV_WQS_ERR, IBV_WQS_RESET);
    b.ring.Start();
    EXPECT_EQ(b.Only(MakeFrame()).frame, MakeFrame());
  }
}

TEST(Strictness, DoorbellThatCountsStrides) {
  Bench b({.print_violations = false});
  *b.ring.raw_wq.dbrec = htobe32(256);
  EXPECT_EQ(b.Only(MakeFrame()).syndrome, MLX5_CQE_SYNDROME_LOCAL_QP_OP_ERR);
  b.ExpectViolation("doorbell");
}

TEST(Strictness, SmallCqOverruns) {
  Bench b({.print_violations = false}, {.cq_entries = 15});
  b.sim.Receive(std::vector<Frame>(16, MakeFrame()));
  EXPECT_EQ(b.nic.NextEvent(), -1);
  b.sim.Receive(MakeFrame());
  EXPECT_EQ(b.nic.NextEvent(), IBV_EVENT_CQ_ERR);
  EXPECT_EQ(b.ring.Poll().size(), 16);
  b.ExpectViolation("overran");
}

TEST(Faults, ErrorCompletionsAndOverrun) {
  Bench b({}, {.mini_format = kStridx});
  b.sim.Inject({Fault::kRxError});
  EXPECT_EQ(b.Only(MakeFrame()).syndrome, MLX5_CQE_SYNDROME_LOCAL_LENGTH_ERR);
  EXPECT_EQ(b.Only(MakeFrame()).frame, MakeFrame());

  b.sim.Inject({Fault::kRxFatal});
  EXPECT_EQ(b.Only(MakeFrame()).syndrome, MLX5_CQE_SYNDROME_LOCAL_PROT_ERR);
  b.sim.Step();
  EXPECT_EQ(b.ring.Poll().size(), 4) << "WQEs posted to a failed queue are flushed";
  b.ring.SetState(IBV_WQS_ERR, IBV_WQS_RESET);
  b.ring.Start();
  EXPECT_EQ(b.Only(MakeFrame()).frame, MakeFrame());

  // The event is left unread: destroying the CQ must not wait for it.
  b.sim.Inject({Fault::kCqOverrun});
  b.sim.Receive(MakeFrame());
  EXPECT_TRUE(b.ring.Poll().empty());
  EXPECT_EQ(b.sim.GetStats().violations, 0);
}

TEST(PlainVerbs, ScattersAndSurvivesALengthError) {
  for (const uint32_t without : {0u, uint32_t{kCqeV1}}) {
    Embedded sim({.card = Card::kCx4, .without = without});
    const Nic nic;
    PlainQp qp(nic);
    qp.ReceiveAll();
    qp.Post({qp.Piece(0, 99)});
    qp.Post({qp.Piece(1000, 42), qp.Piece(2000, 100)});
    const Frame frame = MakeFrame();
    sim.Receive(std::vector<Frame>(2, frame));
    const auto completions = qp.Poll();
    ASSERT_EQ(completions.size(), 2);
    EXPECT_EQ(completions[0].status, IBV_WC_LOC_LEN_ERR);
    EXPECT_EQ(completions[1].status, IBV_WC_SUCCESS);
    EXPECT_EQ(completions[1].byte_len, 100);
    EXPECT_TRUE(completions[1].wc_flags & IBV_WC_IP_CSUM_OK);
    EXPECT_TRUE(std::equal(frame.begin(), frame.begin() + 42, &qp.memory[1000]));
    EXPECT_TRUE(std::equal(frame.begin() + 42, frame.end(), &qp.memory[2000]));
  }
}

TEST(PlainVerbs, OneArmingGivesOneEvent) {
  Embedded sim;
  const Nic nic;
  const auto channel = Own(ibv_create_comp_channel(nic.context.get()), ibv_destroy_comp_channel);
  fcntl(channel->fd, F_SETFL, O_NONBLOCK);
  PlainQp qp(nic, channel.get());
  qp.ReceiveAll();
  const auto arrive = [&] {
    qp.Post({qp.Piece(0, 100)});
    sim.Receive(MakeFrame());
  };
  const auto events = [&] {
    ibv_cq* cq = nullptr;
    void* context = nullptr;
    int count = 0;
    for (; ibv_get_cq_event(channel.get(), &cq, &context) == 0; ++count) ibv_ack_cq_events(cq, 1);
    return count;
  };
  for (int round = 0; round < 6; ++round) {
    ibv_req_notify_cq(qp.cq.get(), 0);
    sim.Step();
    EXPECT_EQ(events(), 0);
    arrive();
    arrive();
    EXPECT_EQ(events(), 1);
    ibv_req_notify_cq(qp.cq.get(), 0);
    sim.Step();
    EXPECT_EQ(events(), 1) << "armed with completions unread";
    EXPECT_EQ(qp.Poll().size(), 2);
  }
  ibv_req_notify_cq(qp.cq.get(), 0);
  arrive();  // Its event is left unread: destroying the CQ must not wait for it.
}

TEST(PlainVerbs, WritesIntoADmabuf) {
  Embedded sim;
  const Nic nic;
  PlainQp qp(nic);
  qp.ReceiveAll();
  const int fd = memfd_create("dmabuf", 0);
  ASSERT_EQ(ftruncate(fd, 1 << 20), 0);
  EXPECT_EQ(ibv_reg_dmabuf_mr(nic.pd.get(), 0, 2 << 20, 0, fd, IBV_ACCESS_LOCAL_WRITE), nullptr);
  const auto mr =
      Own(ibv_reg_dmabuf_mr(nic.pd.get(), 0x10010, 4096, 0x770010, fd, IBV_ACCESS_LOCAL_WRITE),
          ibv_dereg_mr);
  qp.Post({{0x770020, 200, mr->lkey}});
  sim.Receive(MakeFrame());
  Frame written(100);
  EXPECT_EQ(pread(fd, written.data(), 100, 0x10020), 100);
  EXPECT_EQ(written, MakeFrame());
  close(fd);
}

}  // namespace
}  // namespace nicsim
