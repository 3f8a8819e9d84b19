#include <dlfcn.h>
#include <gtest/gtest.h>
#include <linux/ethtool.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include <filesystem>
#include <set>

#include "tools/nicsim/embedded.h"
#include "tools/nicsim/tests/frames.h"
#include "tools/nicsim/tests/verbs.h"

namespace nicsim {
namespace {

mlx5dv_context Capabilities(const Options& options) {
  const Embedded sim(options);
  mlx5dv_context out{.comp_mask =
                         MLX5DV_CONTEXT_MASK_STRIDING_RQ | MLX5DV_CONTEXT_MASK_CQE_COMPRESION};
  EXPECT_EQ(mlx5dv_query_device(Nic().context.get(), &out), 0);
  return out;
}

TEST(Device, EachCardHasItsLimits) {
  EXPECT_EQ(Capabilities({.card = Card::kCx4}).striding_rq_caps.supported_qpts, 0);
  const mlx5dv_context lx = Capabilities({.card = Card::kCx4Lx});
  EXPECT_EQ(lx.striding_rq_caps.min_single_wqe_log_num_of_strides, 9);
  EXPECT_EQ(lx.cqe_comp_caps.supported_format, 3);
  EXPECT_FALSE(lx.flags & MLX5DV_CONTEXT_FLAGS_ENHANCED_MPW);
  const mlx5dv_context cx7 = Capabilities({.card = Card::kCx7});
  EXPECT_EQ(cx7.striding_rq_caps.min_single_wqe_log_num_of_strides, 3);
  EXPECT_EQ(cx7.cqe_comp_caps.supported_format, 7);
  EXPECT_TRUE(cx7.flags & MLX5DV_CONTEXT_FLAGS_ENHANCED_MPW);
  EXPECT_EQ(Capabilities({.without = kCompression}).cqe_comp_caps.max_num, 0);
  EXPECT_FALSE(Capabilities({.without = kCqeV1}).flags & MLX5DV_CONTEXT_FLAGS_CQE_V1);
  EXPECT_THROW(Embedded({.max_block = 65}), Error);
}

TEST(Device, IsSeenByAnRdmaCoreBuiltForAnOldGlibc) {
  using Status = struct stat;
  const auto old_stat =
      reinterpret_cast<int (*)(int, const char*, Status*)>(dlsym(RTLD_DEFAULT, "__xstat"));
  const auto old_fstat =
      reinterpret_cast<int (*)(int, int, Status*)>(dlsym(RTLD_DEFAULT, "__fxstat"));
  const Embedded sim;
  const Nic nic;
  Status node = {}, opened = {};
  ASSERT_EQ(old_stat(1, "/dev/infiniband/uverbs0", &node), 0);
  ASSERT_EQ(old_fstat(1, nic.context->cmd_fd, &opened), 0);
  EXPECT_TRUE(S_ISCHR(opened.st_mode));
  EXPECT_EQ(opened.st_rdev, node.st_rdev);
}

TEST(Device, RefusesSmallWqesAndDestroyingWhatIsUsed) {
  Embedded sim({.print_violations = false});
  {
    const Nic nic;
    EXPECT_THROW(StridingRing(nic, {.log_stride_size = 7, .log_strides = 6}), Error);
    StridingRing ring(nic);
    HashQp qp(nic, {&ring});
    qp.Add(Match());
    EXPECT_EQ(ibv_destroy_qp(qp.qp.get()), EBUSY);
    EXPECT_EQ(ibv_destroy_wq(ring.wq.get()), EBUSY);
    EXPECT_EQ(ibv_destroy_cq(ring.cq.get()), EBUSY);
    EXPECT_EQ(ibv_dealloc_pd(nic.pd.get()), EBUSY);
    EXPECT_EQ(sim.GetStats().live(Object::kWq), 1);
  }
  EXPECT_EQ(sim.Violations().size(), 5);
  EXPECT_EQ(sim.GetStats().objects, Stats().objects);
  EXPECT_EQ(sim.GetStats().registered_bytes, 0);
}

TEST(Device, EachCreationCanBeMadeToFail) {
  Embedded sim;
  const auto build = [] {
    const Nic nic;
    StridingRing ring(nic);
    HashQp(nic, {&ring}).Add(Match());
  };
  for (const char* fault : {"no-net-raw", "memlock=65535", "fail-create=context", "fail-create=pd",
                            "fail-create=mr", "fail-create=cq", "fail-create=wq",
                            "fail-create=table", "fail-create=qp", "fail-create=flow"}) {
    sim.Inject(ParseFault(fault).value());
    EXPECT_THROW(build(), Error) << fault;
    EXPECT_EQ(sim.GetStats().objects, Stats().objects) << fault;
    sim.Inject({Fault::kClear});
  }
  sim.Inject(ParseFault("fail-create=wq:2").value());
  build();
  EXPECT_THROW(build(), Error);
  build();
}

TEST(Device, LinkGoesDownAndUp) {
  Embedded sim;
  const Nic nic;
  ibv_port_attr port;
  sim.Inject({Fault::kLinkDown});
  EXPECT_EQ(nic.NextEvent(), IBV_EVENT_PORT_ERR);
  ASSERT_EQ(ibv_query_port(nic.context.get(), 1, &port), 0);
  EXPECT_EQ(port.state, IBV_PORT_DOWN);
  sim.Receive(MakeFrame());
  EXPECT_EQ(sim.GetStats().link_drops, 1);
  sim.Inject({Fault::kLinkUp});
  EXPECT_EQ(nic.NextEvent(), IBV_EVENT_PORT_ACTIVE);
}

TEST(Device, DiesAndReturns) {
  Embedded sim;
  const auto context = Own(OpenDevice("mlx5_0"), ibv_close_device);
  sim.Inject({Fault::kDeviceFatal});
  ibv_async_event event;
  ASSERT_EQ(ibv_get_async_event(context.get(), &event), 0);
  EXPECT_EQ(event.event_type, IBV_EVENT_DEVICE_FATAL);
  EXPECT_EQ(OpenDevice("mlx5_0"), nullptr);
  sim.Inject({Fault::kDeviceReturn});
  EXPECT_EQ(ibv_alloc_pd(context.get()), nullptr);
  EXPECT_EQ(errno, EIO);
  EXPECT_NO_THROW(Nic());
}

TEST(Device, ShowsItsPciAddressNetdevAndPortDrops) {
  Embedded sim;
  const std::string device = std::string(Nic().context->device->ibdev_path) + "/device";
  EXPECT_EQ(std::filesystem::canonical(device).filename(), "0000:51:00.0");
  EXPECT_TRUE(std::filesystem::exists(device + "/net/nicsim0/dev_port"));

  sim.Inject({Fault::kPortDrops, 42});
  const int fd = socket(AF_UNIX, SOCK_DGRAM, 0);
  const auto ask = [&](std::vector<uint32_t> words) {
    words.resize(256);
    ifreq request{.ifr_ifrn = {"nicsim0"}};
    request.ifr_data = reinterpret_cast<char*>(words.data());
    EXPECT_EQ(ioctl(fd, SIOCETHTOOL, &request), 0);
    return words;
  };
  const auto names = ask({ETHTOOL_GSTRINGS, ETH_SS_STATS});
  ASSERT_EQ(names[2], 4);
  EXPECT_STREQ(reinterpret_cast<const char*>(&names[3 + 3 * ETH_GSTRING_LEN / 4]),
               "rx_discards_phy");
  EXPECT_EQ(ask({ETHTOOL_GSTATS})[2 + 3 * 2], 42);
  close(fd);
}

// Posts two no-ops by hand, and writes the start of WQE `rung`, if any, to the register.
std::vector<std::string> ViolationsAfterRinging(std::optional<size_t> rung) {
  Embedded sim({.print_violations = false});
  {
    const Nic nic;
    PlainQp plain(nic);
    mlx5dv_qp raw{};
    mlx5dv_obj objects{.qp = {plain.qp.get(), &raw}};
    EXPECT_EQ(mlx5dv_init_obj(&objects, MLX5DV_OBJ_QP), 0);
    auto* words = static_cast<uint64_t*>(raw.sq.buf);
    for (const uint64_t block : {0, 1}) {
      words[block * 8] = htobe64(block << 40 | uint64_t{plain.qp->qp_num} << 8 | 1);
    }
    raw.dbrec[MLX5_SND_DBR] = htobe32(2);
    if (rung) *static_cast<volatile uint64_t*>(raw.bf.reg) = words[*rung * 8];
    sim.Step();
    EXPECT_EQ(sim.GetStats().registers_rung, rung ? 1U : 0U);
  }
  return sim.Violations();
}

TEST(Device, TheRegisterMustCarryTheLastWqe) {
  EXPECT_TRUE(ViolationsAfterRinging(1).empty());
  EXPECT_NE(ViolationsAfterRinging(0).at(0).find("last WQE"), std::string::npos);
  EXPECT_NE(ViolationsAfterRinging(std::nullopt).at(0).find("not written"), std::string::npos);
}

TEST(Device, ASendQueueTakesNoCompressedCq) {
  Embedded sim({.print_violations = false});
  const Nic nic;
  ibv_cq_init_attr_ex size{.cqe = 63};
  mlx5dv_cq_init_attr direct{.comp_mask = MLX5DV_CQ_INIT_ATTR_MASK_COMPRESSED_CQE,
                             .cqe_comp_res_format = MLX5DV_CQE_RES_FORMAT_HASH};
  const auto cq =
      Own(ibv_cq_ex_to_cq(mlx5dv_create_cq(nic.context.get(), &size, &direct)), ibv_destroy_cq);
  ibv_qp_init_attr attributes{
      .send_cq = cq.get(), .recv_cq = cq.get(), .cap = {4, 0, 1}, .qp_type = IBV_QPT_RAW_PACKET};
  EXPECT_EQ(ibv_create_qp(nic.pd.get(), &attributes), nullptr);
  EXPECT_NE(sim.Violations().at(0).find("compressed"), std::string::npos);
}

TEST(Device, ThreadDomainsGetTheirOwnDoorbells) {
  const Embedded sim;
  const Nic nic;
  PlainQp plain(nic);
  std::vector<Owned<ibv_td>> domains;
  std::set<void*> registers;
  for (int i = 0; i < 96; ++i) {
    ibv_td_init_attr none{};
    domains.push_back(Own(ibv_alloc_td(nic.context.get(), &none), ibv_dealloc_td));
    ibv_parent_domain_init_attr parent{nic.pd.get(), domains.back().get()};
    const auto pd = Own(ibv_alloc_parent_domain(nic.context.get(), &parent), ibv_dealloc_pd);
    ibv_qp_init_attr attributes{.send_cq = plain.cq.get(),
                                .recv_cq = plain.cq.get(),
                                .cap = {4, 0, 1},
                                .qp_type = IBV_QPT_RAW_PACKET};
    const auto qp = Own(ibv_create_qp(pd.get(), &attributes), ibv_destroy_qp);
    mlx5dv_qp raw{};
    mlx5dv_obj objects{.qp = {qp.get(), &raw}};
    ASSERT_EQ(mlx5dv_init_obj(&objects, MLX5DV_OBJ_QP), 0);
    *static_cast<volatile uint64_t*>(raw.bf.reg) = 1;
    registers.insert(raw.bf.reg);
  }
  EXPECT_EQ(registers.size(), 96);
}

TEST(Send, ReachesTheOtherPortWithChecksumsFilledIn) {
  for (const Card card : {Card::kCx4Lx, Card::kCx6Dx}) {
    Embedded sim({.card = card, .ports = 2});
    const Nic first;
    const Nic second("mlx5_1");
    PlainQp sender(first);
    StridingRing ring(second, {.log_strides = 9});
    HashQp receiver(second, {&ring});
    receiver.Add(Match());
    for (const Frame& frame : RandomFrames(300, 200, 1)) {
      Frame blank = frame;
      blank[24] = blank[25] = blank[40] = blank[41] = 0;
      sender.Send(blank, IBV_SEND_SIGNALED | IBV_SEND_IP_CSUM |
                             (frame.size() % 2 == 1 ? IBV_SEND_INLINE : 0));
      ASSERT_EQ(sim.TakeSent(), std::vector<Frame>{frame});
      ASSERT_EQ(ring.PollFrames(), std::vector<Frame>{frame});
      ASSERT_EQ(sender.Poll().at(0).status, IBV_WC_SUCCESS);
    }
    EXPECT_EQ(sim.GetStats().violations, 0);
  }
}

TEST(Send, AnErrorFlushesTheQueueUntilItIsReset) {
  Embedded sim;
  const Nic nic;
  PlainQp qp(nic);
  sim.Inject({Fault::kTxFatal});
  qp.Send(MakeFrame(), 0);
  qp.Send(MakeFrame(), 0);
  EXPECT_EQ(sim.Step(), 0);
  const auto completions = qp.Poll();
  ASSERT_EQ(completions.size(), 2);
  EXPECT_EQ(completions[0].status, IBV_WC_LOC_PROT_ERR);
  EXPECT_EQ(completions[1].status, IBV_WC_WR_FLUSH_ERR);
  qp.Start();
  qp.Send(MakeFrame(), 0);
  EXPECT_EQ(sim.Step(), 1);
  EXPECT_TRUE(qp.Poll().empty());
}

}  // namespace
}  // namespace nicsim
