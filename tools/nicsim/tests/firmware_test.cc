// The PCI card refuses a driver's mistakes. Linux's drivers make none, so these tests do.
#include "tools/nicsim/pci/firmware/firmware.h"

#include <gtest/gtest.h>

#include "tools/nicsim/card/board.h"

namespace nicsim {
namespace {

constexpr Field kNumber{0x48, 24};
constexpr uint64_t kRamBytes = 16 << 20;

struct Request {
  explicit Request(uint16_t opcode, uint32_t number = 0) {
    bits.Set({0, 16}, opcode);
    bits.Set(kNumber, number);
  }
  Request(const Request&) = delete;

  Frame bytes = Frame(4096);
  Bits bits{bytes};
};

// A function that a driver has started, with RAM that is all zero.
class Function final : public Board {
 public:
  explicit Function(Options options = {}) : Board(WithTwoPorts(std::move(options))) {
    EXPECT_EQ(ftruncate(ram_.get(), kRamBytes), 0);
    memory_.Remap({{GuestMemory::Range{0, kRamBytes, 0, ram_.get()}}});
    Run(Request(prm::op::ENABLE_HCA));
    Run(Request(prm::op::INIT_HCA));
    pd = Run(Request(prm::op::ALLOC_PD));
    uar = Run(Request(prm::op::ALLOC_UAR));
    Request request(prm::op::CREATE_EQ);
    request.bits.At(prm::create_eq_in::eq_context_entry).Set(prm::eqc::uar_page, uar);
    eq = Run(request);
  }

  // Returns the number of the object made, if any.
  uint32_t Run(const Request& request) {
    Frame bytes = request.bytes;
    Frame reply = firmware.Execute(bytes, 16);
    status_ = reply[0];
    return Bits(reply)[kNumber];
  }

  uint32_t CreateCq(std::initializer_list<std::pair<Field, uint64_t>> fields = {}) {
    Request request(prm::op::CREATE_CQ);
    const Bits context = request.bits.At(prm::create_cq_in::cq_context);
    context.Set(prm::cqc::uar_page, uar);
    context.Set(prm::cqc::c_eqn_or_apu_element, eq);
    for (const auto& [field, value] : fields) context.Set(field, value);
    return Run(request);
  }

  // A striding one, with 512 strides of 64 bytes unless `fields` say otherwise.
  uint32_t CreateRq(uint32_t cq, std::initializer_list<std::pair<Field, uint64_t>> fields = {}) {
    Request request(prm::op::CREATE_RQ);
    const Bits context = request.bits.At(prm::create_rq_in::ctx);
    context.Set(prm::rqc::cqn, cq);
    const Bits ring = context.At(prm::rqc::wq);
    ring.Set(prm::wq::wq_type, 3);
    ring.Set(prm::wq::pd, pd);
    ring.Set(prm::wq::log_wq_stride, 5);
    ring.Set(prm::wq::log_wq_sz, 1);
    for (const auto& [field, value] : fields) ring.Set(field, value);
    return Run(request);
  }

  void ModifyRq(uint32_t rq, uint32_t from, uint32_t to) {
    Request request(prm::op::MODIFY_RQ, rq);
    request.bits.Set(prm::modify_rq_in::rq_state, from);
    request.bits.At(prm::modify_rq_in::ctx).Set(prm::rqc::state, to);
    Run(request);
  }

  testing::AssertionResult Accepted() {
    const std::vector<std::string> all = Violations();
    return testing::AssertionResult(status_ == 0 && all.size() == seen_)
           << testing::PrintToString(all);
  }

  // The last command had this status, and was the only new violation.
  testing::AssertionResult Refused(Refusal::Status status, const std::string& why) {
    const std::vector<std::string> all = Violations();
    const bool one = all.size() == std::exchange(seen_, all.size()) + 1;
    return testing::AssertionResult(status_ == status && one &&
                                    all.back().find(why) != std::string::npos)
           << "status " << int{status_} << ", " << testing::PrintToString(all);
  }

 private:
  static Options WithTwoPorts(Options options) {
    options.ports = 2;
    return options;
  }

  bool Alive(int /*port*/) const override { return true; }
  void OnFault(const Fault& /*fault*/) override {}
  void AfterActivity() override {}
  std::vector<Rule> ListRules(int /*port*/) const override { return {}; }

  const Fd ram_{memfd_create("ram", MFD_CLOEXEC)};
  GuestMemory memory_;
  ConfigSpace config_{0, [](uint64_t, uint32_t) {}};
  uint8_t status_ = 0;
  size_t seen_ = 0;

 public:
  Firmware firmware{{0, *ports_[0], *ports_[1], memory_, config_}};
  uint32_t pd;
  uint32_t uar;
  uint32_t eq;
};

TEST(Firmware, RefusesDeadObjectsAndKeepsThoseInUse) {
  Function f;
  const uint32_t cq = f.CreateCq();
  const uint32_t rq = f.CreateRq(cq);
  ASSERT_TRUE(f.Accepted());
  for (const auto& [opcode, number] : {std::pair<uint16_t, uint32_t>(prm::op::DESTROY_CQ, cq),
                                       {prm::op::DEALLOC_PD, f.pd},
                                       {prm::op::DESTROY_EQ, f.eq}}) {
    f.Run(Request(opcode, number));
    EXPECT_TRUE(f.Refused(Refusal::kBadResourceState, "still uses"));
  }
  f.Run(Request(prm::op::DESTROY_RQ, rq));
  f.Run(Request(prm::op::DESTROY_CQ, cq));
  EXPECT_TRUE(f.Accepted());

  f.CreateCq();  // It does not get the dead one's number.
  f.Run(Request(prm::op::DESTROY_CQ, cq));
  EXPECT_TRUE(f.Refused(Refusal::kBadResource, "there is no CQ"));
  f.CreateRq(cq);
  EXPECT_TRUE(f.Refused(Refusal::kBadResource, "there is no CQ"));
  f.Run(Request(prm::op::DEALLOC_PD, f.pd));
  EXPECT_TRUE(f.Accepted()) << "a refused command must hold on to nothing";
}

TEST(Firmware, RefusesBadChangesOfState) {
  enum : uint32_t { kReset = 0, kReady = 1, kError = 3 };
  Function f;
  const uint32_t rq = f.CreateRq(f.CreateCq());
  f.ModifyRq(rq, kReady, kReset);
  EXPECT_TRUE(f.Refused(Refusal::kBadResourceState, "MODIFY_RQ"));
  f.ModifyRq(rq, kReset, kReady);
  f.ModifyRq(rq, kReady, kError);
  EXPECT_TRUE(f.Accepted());
  f.ModifyRq(rq, kError, kReady);
  EXPECT_TRUE(f.Refused(Refusal::kBadResourceState, "MODIFY_RQ"));

  f.Run(Request(prm::op::INIT_HCA));
  EXPECT_TRUE(f.Refused(Refusal::kBadSystemState, "already runs"));
  f.Run(Request(prm::op::TEARDOWN_HCA));
  f.Run(Request(prm::op::ALLOC_PD));
  EXPECT_TRUE(f.Refused(Refusal::kBadSystemState, "not ready"));
}

TEST(Firmware, RefusesWhatItHasNotAnnounced) {
  Function f({.card = Card::kCx4Lx, .without = kCompression});
  const uint32_t cq = f.CreateCq();
  f.CreateCq({{prm::cqc::cqe_comp_en, 1}});
  EXPECT_TRUE(f.Refused(Refusal::kBadParameter, "does not announce compression"));
  f.CreateCq({{prm::cqc::log_cq_size, 23}});
  EXPECT_TRUE(f.Refused(Refusal::kBadParameter, "too many entries"));
  f.CreateCq({{prm::cqc::dbr_addr, kRamBytes}});
  EXPECT_TRUE(f.Refused(Refusal::kBadParameter, "not in memory"));
  f.CreateRq(cq, {{prm::wq::log_wqe_num_of_strides, 15}});  // 256 strides.
  EXPECT_TRUE(f.Refused(Refusal::kBadParameter, "out of range"));
  f.Run(Request(0x7fff));
  EXPECT_TRUE(f.Refused(Refusal::kBadOpcode, "0x7fff"));

  Function oldest({.card = Card::kCx4});
  oldest.CreateRq(oldest.CreateCq());
  EXPECT_TRUE(oldest.Refused(Refusal::kBadParameter, "does not announce striding"));
}

TEST(Firmware, ADoorbellMustBeOnItsQueuesOwnPage) {
  Function f;
  const uint32_t cq = f.CreateCq();
  const uint32_t other = f.Run(Request(prm::op::ALLOC_UAR));
  f.firmware.WriteUar(f.uar * Firmware::kUarBytes + 0x20, 0, cq);
  EXPECT_TRUE(f.Accepted());
  f.firmware.WriteUar(other * Firmware::kUarBytes + 0x20, 0, cq);
  EXPECT_EQ(f.Violations().size(), 1);
}

}  // namespace
}  // namespace nicsim
