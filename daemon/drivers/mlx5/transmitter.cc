#include "daemon/drivers/mlx5/transmitter.h"

#include "daemon/util/log.h"

namespace nicd::mlx5 {
namespace {

constexpr uint32_t kSendBlocks = 1024;

}  // namespace

Mlx5Transmitter::~Mlx5Transmitter() {
  Dismantle();
  on_destruction_(this);
}

absl::Status Mlx5Transmitter::BuildObjects(Card& card) {
  ibv_context* context = card.context();
  const std::span<const uint8_t> buffers = sender_.buffers();
  NICD_ASSIGN_OR_RETURN(
      mr_, verbs::Register(card.pd.get(), const_cast<uint8_t*>(buffers.data()), buffers.size(), 0));

  // Never compressed. The library may double the queue to fit its own idea of a WQE.
  ibv_cq_init_attr_ex cq_attributes = {.cqe = 2 * kSendBlocks - 1};
  mlx5dv_cq_init_attr dv = {.comp_mask = MLX5DV_CQ_INIT_ATTR_MASK_CQE_SIZE,
                            .cqe_size = sizeof(Cqe)};
  NICD_ASSIGN_OR_RETURN(
      cq_, verbs::Own<verbs::Cq>(ibv_cq_ex_to_cq(mlx5dv_create_cq(context, &cq_attributes, &dv)),
                                 "mlx5dv_create_cq", context));
  ibv_qp_init_attr_ex attributes = {.send_cq = cq_.get(),
                                    .recv_cq = cq_.get(),
                                    .cap = {.max_send_wr = kSendBlocks, .max_send_sge = 1},
                                    .qp_type = IBV_QPT_RAW_PACKET,
                                    .comp_mask = IBV_QP_INIT_ATTR_PD,
                                    .pd = card.DomainOfPoller(sender_.poller().id())};
  NICD_ASSIGN_OR_RETURN(qp_, verbs::Own<verbs::Qp>(ibv_create_qp_ex(context, &attributes),
                                                   "ibv_create_qp_ex", context));

  mlx5dv_qp qp = {};
  mlx5dv_cq cq = {};
  mlx5dv_obj objects = {.qp = {qp_.get(), &qp}, .cq = {cq_.get(), &cq}};
  NICD_RETURN_IF_ERROR(verbs::Check(mlx5dv_init_obj(&objects, MLX5DV_OBJ_QP | MLX5DV_OBJ_CQ),
                                    "mlx5dv_init_obj", context));
  if (qp.sq.wqe_cnt > cq.cqe_cnt)
    return absl::InternalError("the library made a send queue longer than its CQ");
  ring_ = std::make_unique<SendRing>(
      SendRing::Setup{buffers, mr_->lkey, qp_->qp_num, card.caps.multi_packet_send, alarm_fd_}, qp,
      cq);
  return Start(card);
}

absl::Status Mlx5Transmitter::Start(const Card& card) {
  for (const ibv_qp_state state : {IBV_QPS_INIT, IBV_QPS_RTR, IBV_QPS_RTS}) {
    NICD_RETURN_IF_ERROR(verbs::SetState(qp_.get(), state, card.port.number));
  }
  sender_.poller().Run([this] { sender_.Connect(*ring_); });
  needs_reset_ = needs_rebuild_ = false;
  return absl::OkStatus();
}

absl::Status Mlx5Transmitter::Build(Card& card) {
  absl::Status status = BuildObjects(card);
  if (!status.ok()) Dismantle();
  return status;
}

void Mlx5Transmitter::Dismantle() {
  // The poller must leave the ring before it goes; the card must leave the buffers before they
  // return.
  sender_.poller().Run([this] { sender_.Suspend(); });
  ring_.reset();
  qp_.reset();
  sender_.poller().Run([this] { sender_.Abandon(); });
  cq_.reset();
  mr_.reset();
}

absl::Status Mlx5Transmitter::Reset(const Card& card) {
  sender_.poller().Run([this] { sender_.Suspend(); });
  NICD_RETURN_IF_ERROR(verbs::SetState(qp_.get(), IBV_QPS_RESET, card.port.number));
  ring_->Clear();
  sender_.poller().Run([this] { sender_.Abandon(); });
  return Start(card);
}

void Mlx5Transmitter::SetLink(bool up) {
  sender_.poller().Run([&] { sender_.Pause(!up); });
}

void Mlx5Transmitter::OnObjectError(const void* object) {
  needs_reset_ |= object == qp_.get();
  needs_rebuild_ |= object == cq_.get();
}

bool Mlx5Transmitter::Repair(Card& card) {
  if (ring_ && (needs_reset_ || needs_rebuild_ || ring_->failed())) {
    log::Warn(card.port.device, ": a send queue failed; resetting it");
    if (needs_rebuild_ || !Reset(card).ok()) Dismantle();
  }
  return ring_ != nullptr || Build(card).ok();
}

}  // namespace nicd::mlx5
