// Starting and stopping the function, its port and counters, and bonding.
#include "tools/nicsim/pci/firmware/firmware.h"

namespace nicsim {
namespace {

constexpr size_t kFcsBytes = 4;
constexpr uint32_t kLargestPortMtu = 10000;

// Linux's MLX5_REG_*.
enum Register { kPmtu = 0x5003, kPtys = 0x5004, kPaos = 0x5006, kPpcnt = 0x5008 };

// Each is a high word and a low word.
void SetCount(Bits counters, Field high, uint64_t count) { counters.Set({high.offset, 64}, count); }

void ReadPortCounters(Bits reg, const Stats& stats) {
  constexpr uint32_t kIeee8023 = 0;
  constexpr uint32_t kRfc2863 = 1;
  const Bits counters = reg.At(prm::ppcnt_reg::counter_set);
  if (reg[prm::ppcnt_reg::grp] == kIeee8023) {
    namespace count = prm::eth_802_3_cntrs_grp_data_layout;
    SetCount(counters, count::a_frames_received_ok_high,
             stats.received - stats.link_drops - stats.oversized);
    SetCount(counters, count::a_frames_transmitted_ok_high, stats.sent);
  } else if (reg[prm::ppcnt_reg::grp] == kRfc2863) {
    SetCount(counters, prm::eth_2863_cntrs_grp_data_layout::if_in_discards_high, stats.port_drops);
  }
}

}  // namespace

void Firmware::EnableHca(Bits /*in*/, Bits /*out*/) { stage_ = std::max(stage_, Stage::kEnabled); }

void Firmware::InitHca(Bits /*in*/, Bits /*out*/) {
  Require(stage_ == Stage::kEnabled, "the function already runs", Refusal::kBadSystemState);
  stage_ = Stage::kRunning;
}

void Firmware::TeardownHca(Bits /*in*/, Bits /*out*/) { stage_ = Stage::kEnabled; }
void Firmware::DisableHca(Bits /*in*/, Bits /*out*/) { stage_ = Stage::kDisabled; }

void Firmware::QueryIssi(Bits /*in*/, Bits out) {
  out.Set(prm::query_issi_out::supported_issi_dw0, 1 << 1);
}

void Firmware::QueryAdapter(Bits /*in*/, Bits out) {
  const Bits adapter = out.At(prm::query_adapter_out::query_adapter_struct);
  adapter.Set(prm::query_adapter_param_block::ieee_vendor_id, 0x2c9);
  adapter.Set(prm::query_adapter_param_block::vsd_vendor_id, 0x15b3);
  std::ranges::copy(std::string_view("NICSIM"),
                    adapter.At(prm::query_adapter_param_block::vsd_contd_psid).bytes().begin());
}

void Firmware::QueryHcaCap(Bits in, Bits out) {
  const auto& pages = in[kOpMod] & 1 ? current_ : greatest_;
  const auto page = pages.find(static_cast<CapabilityPage>(in[kOpMod] >> 1));
  if (page == pages.end()) return;
  std::ranges::copy(page->second, out.At(prm::query_hca_cap_out::capability).bytes().begin());
}

// Of all that a driver writes back, only the number of QPs is for it to choose.
void Firmware::SetHcaCap(Bits in, Bits /*out*/) {
  Require(stage_ == Stage::kEnabled, "the function already runs", Refusal::kBadSystemState);
  if (static_cast<CapabilityPage>(in[kOpMod] >> 1) != CapabilityPage::kGeneral) return;
  constexpr Field kQps = prm::cmd_hca_cap::log_max_qp;
  const uint64_t asked = in.At(prm::set_hca_cap_in::capability)[kQps];
  Require(asked <= Bits(greatest_[CapabilityPage::kGeneral])[kQps], "that is too many QPs");
  Bits(current_[CapabilityPage::kGeneral]).Set(kQps, asked);
}

// A register that is not named here reads as it was asked for.
void Firmware::AccessRegister(Bits in, Bits out) {
  const bool writes = in[kOpMod] == 0;
  const Bits reg = out.At(prm::access_register_out::register_data);
  const std::span<uint8_t> given = in.At(prm::access_register_in::register_data).bytes();
  Require(given.size() <= reg.bytes().size(), "it is too long", Refusal::kBadInputLength);
  std::ranges::copy(given, reg.bytes().begin());
  Port& port = setup_.port;
  switch (in[prm::access_register_in::register_id]) {
    case kPmtu:
      if (writes) {
        const uint64_t mtu = reg[prm::pmtu_reg::admin_mtu];
        Require(mtu >= 64 && mtu <= kLargestPortMtu, "the MTU is out of range");
        port.longest_received = port.longest_sent = mtu - kFcsBytes;
      }
      reg.Set(prm::pmtu_reg::max_mtu, kLargestPortMtu);
      reg.Set(prm::pmtu_reg::admin_mtu, port.longest_sent + kFcsBytes);
      return reg.Set(prm::pmtu_reg::oper_mtu, port.longest_sent + kFcsBytes);
    case kPtys: {
      constexpr uint32_t k100GigabitCopper = 1 << 20;  // MLX5E_100GBASE_CR4.
      reg.Set(prm::ptys_reg::eth_proto_capability, k100GigabitCopper);
      reg.Set(prm::ptys_reg::eth_proto_admin, k100GigabitCopper);
      return reg.Set(prm::ptys_reg::eth_proto_oper, port.link_up() ? k100GigabitCopper : 0);
    }
    case kPaos:
      reg.Set(prm::paos_reg::admin_status, 1);
      return reg.Set(prm::paos_reg::oper_status, port.link_up() ? 1 : 2);
    case kPpcnt:
      return ReadPortCounters(reg, hardware_.stats);
    default:
      return;
  }
}

void Firmware::QueryVportState(Bits /*in*/, Bits out) {
  out.Set(prm::query_vport_state_out::admin_state, 1);
  out.Set(prm::query_vport_state_out::state, setup_.port.link_up());
}

void Firmware::AnnounceLink() {
  constexpr uint8_t kDown = 1;
  constexpr uint8_t kActive = 4;
  constexpr uint32_t kFirstPort = 1 << 28;
  Raise({Event::kPortChange, setup_.port.link_up() ? kActive : kDown, {0, 0, kFirstPort}});
}

void Firmware::QueryVportContext(Bits /*in*/, Bits out) {
  namespace field = prm::nic_vport_context;
  const Bits context = out.At(prm::query_nic_vport_context_out::nic_vport_context);
  context.Set(field::mtu, setup_.port.longest_sent + kFcsBytes);
  context.Set(field::system_image_guid, NodeGuid(0));
  context.Set(field::node_guid, NodeGuid(setup_.index));
  context.Set(field::port_guid, NodeGuid(setup_.index));
  std::ranges::copy(MacAddress(setup_.index), context.Bytes(field::permanent_address).begin() + 2);
}

void Firmware::QueryPkey(Bits /*in*/, Bits out) {
  out.At(prm::query_hca_vport_pkey_out::pkey).Set(prm::pkey::pkey, 0xffff);
}

void Firmware::QueryQueueCounter(Bits in, Bits out) {
  out.Set(prm::query_q_counter_out::out_of_buffer,
          objects_.Get<firmware::QueueCounter>(in[prm::query_q_counter_in::counter_set_id])
              .out_of_buffer);
}

void Firmware::CountOutOfBuffer(uint32_t packets) {
  objects_.ForEach<firmware::QueueCounter>([&](auto& one) { one.out_of_buffer += packets; });
}

void Firmware::SetDelayDrop(Bits /*in*/, Bits /*out*/) {
  RequireCap(true, prm::cmd_hca_cap::rq_delay_drop, "delay drop");
}

void Firmware::CreateLag(Bits in, Bits /*out*/) {
  Require(setup_.index == 0 && !lag_, "only the first function can bond, and once",
          Refusal::kBadResourceState);
  SetRemap(in.At(prm::create_lag_in::ctx));
}

void Firmware::ModifyLag(Bits in, Bits /*out*/) {
  Require(lag_.has_value(), "there is no bond", Refusal::kBadResource);
  SetRemap(in.At(prm::modify_lag_in::ctx));
}

void Firmware::DestroyLag(Bits /*in*/, Bits /*out*/) {
  Require(lag_.has_value(), "there is no bond", Refusal::kBadResource);
  Require(setup_.other_port.steering().bond == nullptr, "the vports are still bonded",
          Refusal::kBadResourceState);
  lag_.reset();
  ChoosePorts();
}

void Firmware::CreateVportLag(Bits /*in*/, Bits /*out*/) {
  Require(lag_.has_value(), "there is no bond", Refusal::kBadResource);
  setup_.other_port.steering().bond = &setup_.port.steering();
}

void Firmware::DestroyVportLag(Bits /*in*/, Bits /*out*/) {
  Require(std::exchange(setup_.other_port.steering().bond, nullptr) != nullptr,
          "the vports are not bonded", Refusal::kBadResource);
}

void Firmware::SetRemap(Bits context) {
  const std::array<uint32_t, 2> ports = {
      static_cast<uint32_t>(context[prm::lagc::tx_remap_affinity_1]),
      static_cast<uint32_t>(context[prm::lagc::tx_remap_affinity_2])};
  Require(ports[0] - 1 < 2 && ports[1] - 1 < 2, "there is no such port");
  lag_ = ports;
  ChoosePorts();
}

void Firmware::ChoosePorts() {
  objects_.ForEach<firmware::Sq>([this](firmware::Sq& sq) {
    sq.queue->crosses_over =
        lag_ && sq.tis != nullptr && !sq.tis->strict && (*lag_)[sq.tis->affinity == 2] == 2;
  });
}

}  // namespace nicsim
