// Event and completion queues, and the receive and send queues of Ethernet.
#include <rdma/mlx5-abi.h>

#include "tools/nicsim/pci/firmware/firmware.h"

namespace nicsim {
namespace {

namespace cap = prm::cmd_hca_cap;
namespace wq = prm::wq;

// Linux's MLX5_WQ_TYPE_*.
constexpr uint32_t kCyclic = 1;
constexpr uint32_t kCyclicStriding = 3;

// MLX5_RQC_STATE_* and MLX5_SQC_STATE_*, in the order of QueueState.
constexpr uint32_t kStates[] = {0, 1, 3};

QueueState StateOf(uint64_t number) {
  const uint32_t* found = std::ranges::find(kStates, number);
  Require(found != std::end(kStates), "there is no such state");
  return static_cast<QueueState>(found - kStates);
}

uint32_t NumberOf(QueueState state) { return kStates[static_cast<size_t>(state)]; }

QueueState CheckedChange(QueueState actual, uint64_t named, uint64_t wanted) {
  const char* flaw = FlawOfChange(actual, StateOf(named), StateOf(wanted));
  Require(flaw == nullptr, flaw, Refusal::kBadResourceState);
  return StateOf(wanted);
}

uint8_t MiniFormatOf(uint64_t number) {
  constexpr uint8_t kFormats[] = {MLX5_IB_CQE_RES_FORMAT_HASH, MLX5_IB_CQE_RES_FORMAT_CSUM, 0,
                                  MLX5_IB_CQE_RES_FORMAT_CSUM_STRIDX};
  Require(kFormats[number] != 0, "there is no such format of mini CQE");
  return kFormats[number];
}

}  // namespace

void Firmware::CreateEq(Bits in, Bits out) {
  namespace eqc = prm::eqc;
  const Bits context = in.At(prm::create_eq_in::eq_context_entry);
  Require(context[eqc::log_eq_size] <= Cap(cap::log_max_eq_sz), "it has too many entries");
  Require(context[eqc::intr] < ConfigSpace::kVectors, "there is no such vector");
  const uint32_t entries = 1u << context[eqc::log_eq_size];
  auto eq = objects_.Make<firmware::Eq>();
  eq->uar = eq->Use(objects_.Get<firmware::Uar>(context[eqc::uar_page])).number;
  eq->types = in[{prm::create_eq_in::event_bitmask.offset, 64}];
  eq->queue.emplace(Ring(in.At(prm::create_eq_in::pas), context[eqc::log_page_size],
                         context[eqc::page_offset], uint64_t{entries} * EventQueue::kEntryBytes),
                    entries, setup_.config, context[eqc::intr]);
  out.Set(kNumber, objects_.Keep(std::move(eq)));
}

void Firmware::CreateCq(Bits in, Bits out) {
  namespace cqc = prm::cqc;
  const Bits context = in.At(prm::create_cq_in::cq_context);
  Require(context[cqc::log_cq_size] <= Cap(cap::log_max_cq_sz), "it has too many entries");
  Require(context[cqc::cqe_sz] <= 1, "a CQE has 64 or 128 bytes");
  const bool compresses = context[cqc::cqe_comp_en];
  const uint8_t format = compresses ? MiniFormatOf(context[cqc::mini_cqe_res_format]) : 0;
  RequireCap(compresses, cap::cqe_compression, "compression");
  RequireCap(compresses && context[cqc::cqe_sz], cap::cqe_compression_128, "such compression");
  RequireCap(format == MLX5_IB_CQE_RES_FORMAT_CSUM_STRIDX, cap::mini_cqe_resp_stride_index,
             "stride indices in mini CQEs");

  auto cq = objects_.Make<firmware::Cq>();
  const uint32_t number = cq->number;
  const uint32_t entries = 1u << context[cqc::log_cq_size];
  const uint32_t entry_size = sizeof(Cqe) << context[cqc::cqe_sz];
  auto& eq = cq->Use(objects_.Get<firmware::Eq>(context[cqc::c_eqn_or_apu_element]));
  cq->uar = cq->Use(objects_.Get<firmware::Uar>(context[cqc::uar_page])).number;
  cq->compresses = compresses;
  constexpr uint32_t kOverrun = 1;  // MLX5_CQ_ERROR_SYNDROME_CQ_OVERRUN.
  cq->queue.emplace(
      hardware_,
      CompletionQueue::Config{
          .number = number,
          .ring = Ring(in.At(prm::create_cq_in::pas), context[cqc::log_page_size],
                       context[cqc::page_offset], uint64_t{entries} * entry_size),
          .record = Record(context[cqc::dbr_addr]),
          .entries = entries,
          .entry_size = entry_size,
          .mini_format = format,
          .ignore_overrun = context[cqc::oi] != 0,
          .sees_register = true,
          .on_completion =
              [this, &eq, number] {
                Post(eq, {.type = Event::kCompletion, .words = {0, 0, 0, 0, 0, 0, number}});
              },
          .on_overrun =
              [this, number] {
                Raise({.type = Event::kCqError, .words = {number, 0, kOverrun}});
              },
      });
  out.Set(kNumber, objects_.Keep(std::move(cq)));
}

// Moderation is accepted and has no effect, since the model has no timing.
void Firmware::ModifyCq(Bits in, Bits /*out*/) {
  objects_.Get<firmware::Cq>(in[kNumber]);
  RequireCap(in[kOpMod] != 0, cap::cq_resize, "resizing");
}

WorkRing Firmware::RingOf(Resource& queue, Bits wq, uint32_t cq, uint32_t user_index,
                          int record_word) {
  Require(wq[wq::log_wq_sz] <= Cap(cap::log_max_wq_sz), "it has too many WQEs");
  RequireCap(wq[wq::wq_signature], cap::wq_signature, "signatures");
  return {.number = queue.number,
          .user_index = Cap(cap::cqe_version) ? user_index : 0,
          .domain = static_cast<uint32_t>(wq[wq::pd]),
          .entries = Ring(wq.At(wq::pas), wq[wq::log_wq_pg_sz], wq[wq::page_offset],
                          uint64_t{1} << (wq[wq::log_wq_sz] + wq[wq::log_wq_stride])),
          .count = 1u << wq[wq::log_wq_sz],
          .record = Record(wq[wq::dbr_addr]) + record_word,
          .cq = &*queue.Use(objects_.Get<firmware::Cq>(cq)).queue,
          .keys = &setup_.port.keys()};
}

void Firmware::CreateRq(Bits in, Bits out) {
  namespace rqc = prm::rqc;
  const Bits context = in.At(prm::create_rq_in::ctx);
  const Bits ring = context.At(rqc::wq);
  const bool striding = ring[wq::wq_type] == kCyclicStriding;
  Require(striding || ring[wq::wq_type] == kCyclic, "the card announces only cyclic rings");
  Require(context[rqc::mem_rq_type] == 0, "the model has no shared RQs");
  Require(StateOf(context[rqc::state]) == QueueState::kReset, "a queue begins in RESET");
  Require(ring[wq::log_wq_stride] >= 4 && 1u << ring[wq::log_wq_stride] <= Cap(cap::max_wqe_sz_rq),
          "the size of its WQEs is out of range");
  RequireCap(striding, cap::striding_rq, "striding RQs");
  RequireCap(context[rqc::delay_drop_en], cap::rq_delay_drop, "delay drop");
  // mlx5e asks for padding without looking, so a card that lacks it must pass over the field.
  ReceiveQueue::Format format{.wqe_size = 1u << ring[wq::log_wq_stride],
                              .strip_vlan = !context[rqc::vsd],
                              .keep_fcs = context[rqc::scatter_fcs] != 0,
                              .end_padding = ring[wq::end_padding_mode] && Cap(cap::end_pad),
                              .delay_drop = context[rqc::delay_drop_en] != 0,
                              .cqe_v1 = Cap(cap::cqe_version) != 0};
  if (striding) {
    // The field is relative to 2^9 strides, and wraps round for fewer.
    format.strides = 8u << (ring[wq::log_wqe_num_of_strides] + 6) % 16;
    format.log_stride_size = 6 + ring[wq::log_wqe_stride_size];
    format.two_byte_shift = ring[wq::two_byte_shift_en];
  }
  const char* flaw = ReceiveQueue::Flaw(hardware_.profile, format, 1u << ring[wq::log_wq_sz]);
  Require(flaw == nullptr, flaw);

  auto rq = objects_.Make<firmware::Rq>();
  // mlx5e's drop RQ never runs, and names no PD.
  if (ring[wq::pd] != 0) rq->Use(objects_.Get<firmware::Pd>(ring[wq::pd]));
  rq->queue.emplace(hardware_, RingOf(*rq, ring, context[rqc::cqn], context[rqc::user_index], 0),
                    format);
  SetCounter(*rq, context[rqc::counter_set_id]);
  out.Set(kNumber, objects_.Keep(std::move(rq)));
}

void Firmware::SetCounter(firmware::Rq& rq, uint32_t number) {
  auto* counter = number != 0 ? &rq.Use(objects_.Get<firmware::QueueCounter>(number)) : nullptr;
  if (auto* before = std::exchange(rq.counter, counter)) rq.StopUsing(*before);
  rq.queue->CountDropsIn(counter != nullptr ? &counter->out_of_buffer : nullptr);
}

void Firmware::ModifyRq(Bits in, Bits /*out*/) {
  // MLX5_MODIFY_RQ_IN_MODIFY_BITMASK_*.
  enum : uint64_t { kStripping = 1 << 1, kFcs = 1 << 2, kCounter = 1 << 3 };
  auto& rq = objects_.Get<firmware::Rq>(in[kNumber]);
  const Bits context = in.At(prm::modify_rq_in::ctx);
  const uint64_t changes = in[prm::modify_rq_in::modify_bitmask];
  const QueueState state =
      CheckedChange(rq.queue->state(), in[prm::modify_rq_in::rq_state], context[prm::rqc::state]);
  if (changes & kCounter) SetCounter(rq, context[prm::rqc::counter_set_id]);
  if (changes & kStripping) rq.queue->StripVlan(!context[prm::rqc::vsd]);
  if (changes & kFcs) rq.queue->KeepFcs(context[prm::rqc::scatter_fcs]);
  rq.queue->SetState(state);
}

void Firmware::QueryRq(Bits in, Bits out) {
  out.At(prm::query_rq_out::rq_context)
      .Set(prm::rqc::state, NumberOf(objects_.Get<firmware::Rq>(in[kNumber]).queue->state()));
}

void Firmware::CreateTis(Bits in, Bits out) {
  const Bits context = in.At(prm::create_tis_in::ctx);
  auto tis = objects_.Make<firmware::Tis>();
  tis->Use(objects_.Get<firmware::TransportDomain>(context[prm::tisc::transport_domain]));
  tis->strict = context[prm::tisc::strict_lag_tx_port_affinity];
  tis->affinity = context[prm::tisc::lag_tx_port_affinity];
  out.Set(kNumber, objects_.Keep(std::move(tis)));
}

void Firmware::ModifyTis(Bits in, Bits /*out*/) {
  auto& tis = objects_.Get<firmware::Tis>(in[kNumber]);
  if (!in.At(prm::modify_tis_in::bitmask)[prm::modify_tis_bitmask::lag_tx_port_affinity]) return;
  tis.affinity = in.At(prm::modify_tis_in::ctx)[prm::tisc::lag_tx_port_affinity];
  ChoosePorts();
}

void Firmware::CreateSq(Bits in, Bits out) {
  namespace sqc = prm::sqc;
  const Bits context = in.At(prm::create_sq_in::ctx);
  const Bits ring = context.At(sqc::wq);
  Require(ring[wq::wq_type] == kCyclic && ring[wq::log_wq_stride] == 6,
          "a send ring is cyclic, with blocks of 64 bytes");
  Require(StateOf(context[sqc::state]) == QueueState::kReset, "a queue begins in RESET");
  Require(!objects_.Get<firmware::Cq>(context[sqc::cqn]).compresses,
          "a send queue's CQ must not be compressed");
  auto sq = objects_.Make<firmware::Sq>();
  sq->Use(objects_.Get<firmware::Pd>(ring[wq::pd]));
  sq->uar = sq->Use(objects_.Get<firmware::Uar>(ring[wq::uar_page])).number;
  if (context[sqc::tis_lst_sz] > 0) {
    sq->tis = &sq->Use(objects_.Get<firmware::Tis>(context[sqc::tis_num_0]));
  }
  sq->queue.emplace(hardware_, RingOf(*sq, ring, context[sqc::cqn], context[sqc::user_index], 1),
                    nullptr, nullptr);
  out.Set(kNumber, objects_.Keep(std::move(sq)));
  ChoosePorts();
}

void Firmware::ModifySq(Bits in, Bits /*out*/) {
  SendQueue& queue = *objects_.Get<firmware::Sq>(in[kNumber]).queue;
  RequireCap(in[prm::modify_sq_in::modify_bitmask] != 0, cap::qos, "rate limits");
  queue.SetState(CheckedChange(queue.state(), in[prm::modify_sq_in::sq_state],
                               in.At(prm::modify_sq_in::ctx)[prm::sqc::state]));
}

void Firmware::QuerySq(Bits in, Bits out) {
  out.At(prm::query_sq_out::sq_context)
      .Set(prm::sqc::state, NumberOf(objects_.Get<firmware::Sq>(in[kNumber]).queue->state()));
}

}  // namespace nicsim
