// Where a flow entry sends packets: a TIR, which names one RQ or hashes over a table of them.
#include <rdma/mlx5-abi.h>

#include <bit>

#include "tools/nicsim/pci/firmware/firmware.h"

namespace nicsim {
namespace {

// From the card's selector to the bits of enum mlx5_rx_hash_fields.
uint64_t HashFieldsOf(Bits selector) {
  namespace field = prm::rx_hash_field_select;
  const uint64_t selected = selector[field::selected_fields];
  const uint64_t address =
      selector[field::l3_prot_type] ? MLX5_RX_HASH_SRC_IPV6 : MLX5_RX_HASH_SRC_IPV4;
  const uint64_t port =
      selector[field::l4_prot_type] ? MLX5_RX_HASH_SRC_PORT_UDP : MLX5_RX_HASH_SRC_PORT_TCP;
  // In both, the destination's bit follows the source's.
  return (selected & 3) * address | (selected >> 2 & 3) * port;
}

}  // namespace

void Firmware::CreateRqt(Bits in, Bits out) {
  const Bits context = in.At(prm::create_rqt_in::rqt_context);
  auto rqt = objects_.Make<firmware::Rqt>();
  rqt->capacity = context[prm::rqtc::rqt_max_size];
  Require(rqt->capacity <= 1u << Cap(prm::cmd_hca_cap::log_max_rqt_size), "it is too large");
  Fill(*rqt, context);
  out.Set(kNumber, objects_.Keep(std::move(rqt)));
}

void Firmware::ModifyRqt(Bits in, Bits /*out*/) {
  auto& rqt = objects_.Get<firmware::Rqt>(in[kNumber]);
  Fill(rqt, in.At(prm::modify_rqt_in::ctx));
  objects_.ForEach<firmware::Tir>([&](firmware::Tir& tir) {
    if (tir.rqt == &rqt) tir.destination.table = rqt.queues;
  });
}

void Firmware::Fill(firmware::Rqt& rqt, Bits context) {
  constexpr uint32_t kListAt = prm::rqtc::rq_num.offset;
  const uint32_t size = context[prm::rqtc::rqt_actual_size];
  Require(std::has_single_bit(size) && size <= rqt.capacity,
          "its size must be a power of two that it has room for");
  std::vector<firmware::Rq*> rqs;
  for (uint32_t i = 0; i < size; ++i) {
    rqs.push_back(&objects_.Get<firmware::Rq>(context[{kListAt + 32 * i + 8, 24}]));
  }
  rqt.StopUsing();
  rqt.queues.clear();
  for (firmware::Rq* rq : rqs) rqt.queues.push_back(&*rqt.Use(*rq).queue);
}

void Firmware::CreateTir(Bits in, Bits out) {
  namespace tirc = prm::tirc;
  const Bits context = in.At(prm::create_tir_in::ctx);
  RequireCap(context[tirc::packet_merge_mask], prm::per_protocol_networking_offload_caps::lro_cap,
             "LRO", CapabilityPage::kEthernet);
  auto tir = objects_.Make<firmware::Tir>();
  tir->Use(objects_.Get<firmware::TransportDomain>(context[tirc::transport_domain]));
  tir->destination.qp_number = tir->number;
  tir->destination.tunnel_offloads = context[tirc::tunneled_offload_en];
  if (context[tirc::disp_type] == 0) {
    tir->only_queue = &*tir->Use(objects_.Get<firmware::Rq>(context[tirc::inline_rqn])).queue;
    tir->destination.table = {&tir->only_queue, 1};
  } else {
    tir->rqt = &tir->Use(objects_.Get<firmware::Rqt>(context[tirc::indirect_table]));
    tir->destination.table = tir->rqt->queues;
    SetHash(*tir, context);
  }
  out.Set(kNumber, objects_.Keep(std::move(tir)));
}

void Firmware::ModifyTir(Bits in, Bits /*out*/) {
  auto& tir = objects_.Get<firmware::Tir>(in[kNumber]);
  if (in.At(prm::modify_tir_in::bitmask)[prm::modify_tir_bitmask::hash]) {
    SetHash(tir, in.At(prm::modify_tir_in::ctx));
  }
}

// The model hashes with Toeplitz alone. Under the other function all goes to the first entry.
void Firmware::SetHash(firmware::Tir& tir, Bits context) {
  constexpr uint32_t kToeplitz = 2;
  tir.destination.hash_fields = tir.destination.inner_hash_fields = 0;
  if (context[prm::tirc::rx_hash_fn] != kToeplitz) return;
  Toeplitz::Key key;
  std::ranges::copy(context.Bytes(prm::tirc::rx_hash_toeplitz_key), key.begin());
  tir.destination.toeplitz = hash_tables_.Of(key);
  tir.destination.hash_fields = HashFieldsOf(context.At(prm::tirc::rx_hash_field_selector_outer));
  tir.destination.inner_hash_fields =
      HashFieldsOf(context.At(prm::tirc::rx_hash_field_selector_inner));
}

}  // namespace nicsim
