#include "tools/nicsim/pci/firmware/firmware.h"

#include <algorithm>

namespace nicsim {
namespace {

// Offsets in a UAR page: Linux's MLX5_CQ_DOORBELL, MLX5_EQ_DOORBEL_OFFSET and MLX5_BF_OFFSET.
constexpr uint32_t kArmCq = 0x20;
constexpr uint32_t kArmEq = 0x40;
constexpr uint32_t kUpdateEq = 0x48;
constexpr uint32_t kFirstSendRegister = 0x800;
constexpr uint32_t kSendRegisterBytes = 0x100;

constexpr size_t kLongestFixedReply = 8192;
constexpr size_t kDefaultMtu = 1500;

}  // namespace

struct Firmware::Command {
  uint16_t opcode;
  const char* name;
  void (Firmware::*run)(Bits in, Bits out);
  Stage needs = Stage::kRunning;
};

const Firmware::Command* Firmware::FindCommand(uint16_t opcode) {
  using namespace firmware;  // NOLINT(google-build-using-namespace)
#define COMMAND(name, ...) \
  { prm::op::name, #name, &Firmware::__VA_ARGS__ }
  static constexpr Command kCommands[] = {
      COMMAND(ENABLE_HCA, EnableHca, Stage::kDisabled),
      COMMAND(DISABLE_HCA, DisableHca, Stage::kEnabled),
      COMMAND(QUERY_ISSI, QueryIssi, Stage::kEnabled),
      COMMAND(SET_ISSI, Accept, Stage::kEnabled),
      COMMAND(QUERY_PAGES, Accept, Stage::kEnabled),  // It needs none of the host's memory.
      COMMAND(MANAGE_PAGES, Accept, Stage::kEnabled),
      COMMAND(QUERY_HCA_CAP, QueryHcaCap, Stage::kEnabled),
      COMMAND(SET_HCA_CAP, SetHcaCap, Stage::kEnabled),
      COMMAND(ACCESS_REG, AccessRegister, Stage::kEnabled),
      COMMAND(INIT_HCA, InitHca, Stage::kEnabled),
      COMMAND(TEARDOWN_HCA, TeardownHca),
      COMMAND(QUERY_ADAPTER, QueryAdapter, Stage::kEnabled),
      COMMAND(NOP, Accept, Stage::kEnabled),

      COMMAND(QUERY_VPORT_STATE, QueryVportState),
      COMMAND(MODIFY_VPORT_STATE, Accept),
      COMMAND(QUERY_NIC_VPORT_CONTEXT, QueryVportContext),
      COMMAND(MODIFY_NIC_VPORT_CONTEXT, Accept),
      COMMAND(QUERY_HCA_VPORT_PKEY, QueryPkey),
      COMMAND(SET_ROCE_ADDRESS, Accept),
      COMMAND(QUERY_VPORT_COUNTER, Accept),
      COMMAND(QUERY_CONG_STATISTICS, Accept),
      COMMAND(QUERY_VNIC_ENV, Accept),
      COMMAND(SET_DELAY_DROP_PARAMS, SetDelayDrop),
      COMMAND(ADD_VXLAN_UDP_DPORT, Accept),
      COMMAND(DELETE_VXLAN_UDP_DPORT, Accept),
      COMMAND(CREATE_LAG, CreateLag),
      COMMAND(MODIFY_LAG, ModifyLag),
      COMMAND(DESTROY_LAG, DestroyLag),
      COMMAND(CREATE_VPORT_LAG, CreateVportLag),
      COMMAND(DESTROY_VPORT_LAG, DestroyVportLag),

      COMMAND(ALLOC_UAR, Allocate<Uar>),
      COMMAND(DEALLOC_UAR, Destroy<Uar>),
      COMMAND(ALLOC_PD, Allocate<Pd>),
      COMMAND(DEALLOC_PD, Destroy<Pd>),
      COMMAND(ALLOC_XRCD, Allocate<XrcDomain>),
      COMMAND(DEALLOC_XRCD, Destroy<XrcDomain>),
      COMMAND(ALLOC_TRANSPORT_DOMAIN, Allocate<TransportDomain>),
      COMMAND(DEALLOC_TRANSPORT_DOMAIN, Destroy<TransportDomain>),
      COMMAND(CREATE_RMP, Allocate<SharedRq>),
      COMMAND(DESTROY_RMP, Destroy<SharedRq>),
      COMMAND(CREATE_XRC_SRQ, Allocate<SharedRq>),
      COMMAND(DESTROY_XRC_SRQ, Destroy<SharedRq>),
      COMMAND(ALLOC_Q_COUNTER, Allocate<QueueCounter>),
      COMMAND(QUERY_Q_COUNTER, QueryQueueCounter),
      COMMAND(DEALLOC_Q_COUNTER, Destroy<QueueCounter>),

      COMMAND(QUERY_SPECIAL_CONTEXTS, Accept),
      COMMAND(CREATE_MKEY, CreateMkey),
      COMMAND(DESTROY_MKEY, Destroy<Mkey>),

      COMMAND(CREATE_EQ, CreateEq),
      COMMAND(DESTROY_EQ, Destroy<Eq>),
      COMMAND(CREATE_CQ, CreateCq),
      COMMAND(MODIFY_CQ, ModifyCq),
      COMMAND(DESTROY_CQ, Destroy<Cq>),
      COMMAND(CREATE_RQ, CreateRq),
      COMMAND(MODIFY_RQ, ModifyRq),
      COMMAND(QUERY_RQ, QueryRq),
      COMMAND(DESTROY_RQ, Destroy<Rq>),
      COMMAND(CREATE_TIS, CreateTis),
      COMMAND(MODIFY_TIS, ModifyTis),
      COMMAND(DESTROY_TIS, Destroy<Tis>),
      COMMAND(CREATE_SQ, CreateSq),
      COMMAND(MODIFY_SQ, ModifySq),
      COMMAND(QUERY_SQ, QuerySq),
      COMMAND(DESTROY_SQ, Destroy<Sq>),

      COMMAND(CREATE_QP, CreateQp),
      COMMAND(RST2INIT_QP, ModifyQp),
      COMMAND(INIT2INIT_QP, ModifyQp),
      COMMAND(INIT2RTR_QP, ModifyQp),
      COMMAND(RTR2RTS_QP, ModifyQp),
      COMMAND(RTS2RTS_QP, ModifyQp),
      COMMAND(TO_ERR_QP, ModifyQp),
      COMMAND(TO_RST_QP, ModifyQp),
      COMMAND(QUERY_QP, QueryQp),
      COMMAND(DESTROY_QP, Destroy<Qp>),

      COMMAND(CREATE_RQT, CreateRqt),
      COMMAND(MODIFY_RQT, ModifyRqt),
      COMMAND(DESTROY_RQT, Destroy<Rqt>),
      COMMAND(CREATE_TIR, CreateTir),
      COMMAND(MODIFY_TIR, ModifyTir),
      COMMAND(DESTROY_TIR, Destroy<Tir>),

      COMMAND(CREATE_FLOW_TABLE, CreateFlowTable),
      COMMAND(MODIFY_FLOW_TABLE, ModifyFlowTable),
      COMMAND(DESTROY_FLOW_TABLE, DestroyFlowTable),
      COMMAND(SET_FLOW_TABLE_ROOT, SetRoot),
      COMMAND(CREATE_FLOW_GROUP, CreateFlowGroup),
      COMMAND(DESTROY_FLOW_GROUP, DestroyFlowGroup),
      COMMAND(SET_FLOW_TABLE_ENTRY, SetEntry),
      COMMAND(DELETE_FLOW_TABLE_ENTRY, DeleteEntry),
      COMMAND(ALLOC_FLOW_COUNTER, AllocFlowCounter),
      COMMAND(QUERY_FLOW_COUNTER, QueryFlowCounter),
      COMMAND(DEALLOC_FLOW_COUNTER, Destroy<FlowCounter>),
  };
#undef COMMAND
  const Command* found = std::ranges::find(kCommands, opcode, &Command::opcode);
  return found != std::end(kCommands) ? found : nullptr;
}

Firmware::Firmware(const Setup& setup)
    : setup_(setup),
      hardware_(setup.port.hardware()),
      greatest_(Capabilities(hardware_.options, hardware_.profile)),
      current_(greatest_),
      objects_(hardware_) {
  setup_.port.longest_received = setup_.port.longest_sent = kDefaultMtu + kLinkHeaderBytes;
}

Firmware::~Firmware() {
  Steering& steering = setup_.port.steering();
  steering = {.bond = steering.bond};
  setup_.other_port.steering().bond = nullptr;
  hardware_.stats.objects[static_cast<size_t>(Object::kFlow)] = 0;
}

Frame Firmware::Execute(Frame& request, size_t reply_bytes) {
  Frame reply(std::max(reply_bytes, kLongestFixedReply));
  const uint16_t opcode = Load16(request.data());
  const Command* command = FindCommand(opcode);
  try {
    Require(command != nullptr, "the card announces nothing that needs it", Refusal::kBadOpcode);
    Require(stage_ >= command->needs, "the function is not ready for it", Refusal::kBadSystemState);
    (this->*command->run)(Bits(request), Bits(reply));
  } catch (const Refusal& refusal) {
    std::ranges::fill(reply, 0);
    reply[0] = refusal.status;
    if (refusal.status != Refusal::kLimit) {
      hardware_.violations.Add("%s (0x%x) on function %d: %s",
                               command != nullptr ? command->name : "a command", opcode,
                               setup_.index, refusal.why.c_str());
    }
  }
  return reply;
}

uint64_t Firmware::Cap(Field field, CapabilityPage page) { return Bits(current_[page])[field]; }

void Firmware::RequireCap(bool asked, Field field, const char* what, CapabilityPage page) {
  if (asked && Cap(field, page) == 0) {
    throw Refusal{Refusal::kBadParameter, std::string("the card does not announce ") + what};
  }
}

uint32_t* Firmware::Record(uint64_t address) const {
  uint8_t* record = setup_.memory.Find(address, 8);
  Require(record != nullptr && address % 4 == 0, "its doorbell record is not in memory");
  return reinterpret_cast<uint32_t*>(record);
}

// A page's size is given relative to 4 KiB, and the offset in 64ths of a page.
Pages Firmware::Ring(Bits addresses, uint32_t log_page_size, uint32_t page_offset,
                     uint64_t bytes) const {
  const uint64_t page = uint64_t{4096} << log_page_size;
  const uint64_t start = page / 64 * page_offset;
  std::vector<uint8_t*> pages;
  for (uint64_t at = 0; at < start + bytes; at += page) {
    const uint64_t address = addresses[{static_cast<uint32_t>(64 * pages.size()), 64}];
    pages.push_back(setup_.memory.Find(address, std::min(page, start + bytes - at)));
    Require(pages.back() != nullptr && address % 4096 == 0, "a page of its ring is not in memory");
  }
  return {std::move(pages), 12 + log_page_size, start};
}

void Firmware::WriteUar(uint32_t offset, uint32_t first, uint32_t second) {
  try {
    RingDoorbell(offset / kUarBytes, offset % kUarBytes, first, second);
  } catch (const Refusal& refusal) {
    hardware_.violations.Add("the doorbell at 0x%x of function %d: %s", offset, setup_.index,
                             refusal.why.c_str());
  }
}

void Firmware::RingDoorbell(uint32_t uar, uint32_t offset, uint32_t first, uint32_t second) {
  const auto owned = [&](auto& object) -> auto& {
    Require(object.uar == uar, "its queue has another UAR");
    return *object.queue;
  };
  if (offset == kArmCq) {
    owned(objects_.Get<firmware::Cq>(second & 0xffffff)).Arm(first);
  } else if (offset == kArmEq || offset == kUpdateEq) {
    owned(objects_.Get<firmware::Eq>(first >> 24)).Consume(first & 0xffffff, offset == kArmEq);
  } else if (offset < kFirstSendRegister) {
    throw Refusal{Refusal::kBadParameter, "there is no such register"};
  } else if (offset % kSendRegisterBytes == 0) {  // The rest is a copy of the WQE, for speed.
    if (auto* qp = objects_.Find<firmware::Qp>(second >> 8); qp != nullptr && qp->queue) {
      return owned(*qp).Ring();
    }
    owned(objects_.Get<firmware::Sq>(second >> 8)).Ring();
  }
}

bool Firmware::HasQueueFor(Event::Type type) const {
  bool found = false;
  objects_.ForEach<firmware::Eq>([&](const firmware::Eq& eq) { found |= eq.types >> type & 1; });
  return found;
}

void Firmware::Raise(const Event& event) {
  objects_.ForEach<firmware::Eq>([&](firmware::Eq& eq) {
    if (eq.types >> event.type & 1) Post(eq, event);
  });
}

void Firmware::Post(firmware::Eq& eq, const Event& event) {
  if (!eq.queue->Post(event)) hardware_.violations.Add("EQ %u overran", eq.number);
}

}  // namespace nicsim
