#include "daemon/drivers/mlx5/receive_queue.h"

#include <bit>

#include "daemon/drivers/mlx5/ring/direct_ring.h"
#include "daemon/drivers/mlx5/ring/verbs_ring.h"

namespace nicd::mlx5 {

absl::StatusOr<std::unique_ptr<ReceiveQueue>> ReceiveQueue::Create(const Card& card,
                                                                   const Setup& setup,
                                                                   Queue& queue) {
  const Layout& layout = setup.layout;
  // A kernel or card that lacks relaxed ordering passes over the flag. A CQE still follows its
  // packet's bytes, since the CQ's memory is not relaxed.
  const int access =
      IBV_ACCESS_LOCAL_WRITE | (setup.relaxed_ordering ? IBV_ACCESS_RELAXED_ORDERING : 0);
  std::unique_ptr<ReceiveQueue> self(new ReceiveQueue(card, queue));
  const Pool& pool = queue.pool();
  if (pool.data() != nullptr) {
    NICD_ASSIGN_OR_RETURN(self->mr_,
                          verbs::Register(card.pd.get(), pool.data(), pool.bytes(), access));
  }
  if (const std::optional<DeviceRegion>& device = pool.device()) {
    NICD_ASSIGN_OR_RETURN(
        self->device_mr_,
        verbs::RegisterDmaBuf(card.pd.get(), device->fd, device->offset, device->bytes, access));
  }
  if (!queue.poller().core()) {
    NICD_ASSIGN_OR_RETURN(self->channel_, verbs::CreateChannel(card.context()));
  }
  NICD_RETURN_IF_ERROR(self->CreateCq(layout, setup.mini_cqe_format));
  NICD_RETURN_IF_ERROR(card.caps.rss_table_entries > 0 ? self->CreateWq(layout, setup.wq_flags)
                                                       : self->CreateQp(layout));
  const RxRing::Setup ring = {.queue = queue,
                              .layout = layout,
                              .lkey = (self->mr_ ? self->mr_ : self->device_mr_)->lkey,
                              .clock_context = card.caps.clock ? card.context() : nullptr,
                              .channel = self->channel_.get(),
                              .alarm_fd = setup.alarm_fd,
                              .tags = setup.tags,
                              .payload_lkey = self->device_mr_ ? self->device_mr_->lkey : 0};
  NICD_RETURN_IF_ERROR(self->CreateRing(ring, setup.mini_cqe_format != 0));
  NICD_RETURN_IF_ERROR(queue.poller().Add(*self->ring_));
  self->polled_ = true;
  NICD_RETURN_IF_ERROR(self->Start());
  return self;
}

ReceiveQueue::~ReceiveQueue() {
  if (!polled_) return;
  Poller& poller = queue_.poller();
  poller.Run([this] { ring_->Halt(); });
  poller.Remove(*ring_);
  // The card must have let go of the blocks before anyone else can have them.
  wq_.reset();
  qp_.reset();
  poller.Run([this] { ring_->Clear(); });
  ibv_ack_cq_events(cq_.get(), ring_->events());
}

absl::Status ReceiveQueue::CreateCq(const Layout& layout, uint8_t mini_cqe_format) {
  ibv_context* context = card_.context();
  // Queues share the card's interrupt vectors by poller.
  const uint32_t vector = queue_.poller().id() % std::max(1, context->num_comp_vectors);
  if (!card_.caps.mlx5) {
    ibv_cq* cq = ibv_create_cq(context, static_cast<int>(layout.most_completions()), nullptr,
                               channel_.get(), static_cast<int>(vector));
    NICD_ASSIGN_OR_RETURN(cq_, verbs::Own<verbs::Cq>(cq, "ibv_create_cq", context));
    return absl::OkStatus();
  }
  ibv_cq_init_attr_ex attributes = {
      .cqe = layout.most_completions() - 1,  // The library adds one.
      .channel = channel_.get(),
      .comp_vector = vector,
      .wc_flags = IBV_WC_EX_WITH_BYTE_LEN | IBV_WC_EX_WITH_FLOW_TAG,
      .comp_mask = IBV_CQ_INIT_ATTR_MASK_FLAGS,
      .flags = IBV_CREATE_CQ_ATTR_SINGLE_THREADED,
  };
  // Asking for timestamps also makes the kernel choose ticks over the real-time format.
  if (card_.caps.clock) attributes.wc_flags |= IBV_WC_EX_WITH_COMPLETION_TIMESTAMP;
  // Without an explicit size, MLX5_CQE_SIZE in the environment would decide.
  mlx5dv_cq_init_attr dv = {.comp_mask = MLX5DV_CQ_INIT_ATTR_MASK_CQE_SIZE,
                            .cqe_comp_res_format = mini_cqe_format,
                            .cqe_size = sizeof(Cqe)};
  if (mini_cqe_format != 0) dv.comp_mask |= MLX5DV_CQ_INIT_ATTR_MASK_COMPRESSED_CQE;
  extended_cq_ = mlx5dv_create_cq(context, &attributes, &dv);
  NICD_ASSIGN_OR_RETURN(
      cq_, verbs::Own<verbs::Cq>(ibv_cq_ex_to_cq(extended_cq_), "mlx5dv_create_cq", context));
  return absl::OkStatus();
}

absl::Status ReceiveQueue::CreateWq(const Layout& layout, uint32_t flags) {
  ibv_context* context = card_.context();
  ibv_wq_init_attr attributes = {.wq_type = IBV_WQT_RQ,
                                 .max_wr = layout.wqes(),
                                 .max_sge = layout.segments_per_wqe(),
                                 .pd = card_.pd.get(),
                                 .cq = cq_.get(),
                                 .comp_mask = flags != 0 ? uint32_t{IBV_WQ_INIT_ATTR_FLAGS} : 0,
                                 .create_flags = flags};
  if (!layout.striding()) {
    NICD_ASSIGN_OR_RETURN(
        wq_, verbs::Own<verbs::Wq>(ibv_create_wq(context, &attributes), "ibv_create_wq", context));
    return absl::OkStatus();
  }
  mlx5dv_wq_init_attr dv = {.comp_mask = MLX5DV_WQ_INIT_ATTR_MASK_STRIDING_RQ};
  dv.striding_rq_attrs.single_stride_log_num_of_bytes = std::countr_zero(layout.stride_bytes);
  dv.striding_rq_attrs.single_wqe_log_num_of_strides = std::countr_zero(layout.strides_per_wqe);
  NICD_ASSIGN_OR_RETURN(wq_, verbs::Own<verbs::Wq>(mlx5dv_create_wq(context, &attributes, &dv),
                                                   "mlx5dv_create_wq", context));
  // Unlike ibv_create_wq, that call leaves what ibv_destroy_wq and events use uninitialised.
  wq_->events_completed = 0;
  pthread_mutex_init(&wq_->mutex, nullptr);
  pthread_cond_init(&wq_->cond, nullptr);
  return absl::OkStatus();
}

absl::Status ReceiveQueue::CreateQp(const Layout& layout) {
  ibv_qp_init_attr attributes = {
      .send_cq = cq_.get(),
      .recv_cq = cq_.get(),
      .cap = {.max_recv_wr = layout.wqes(), .max_recv_sge = layout.segments_per_wqe()},
      .qp_type = IBV_QPT_RAW_PACKET};
  NICD_ASSIGN_OR_RETURN(qp_, verbs::Own<verbs::Qp>(ibv_create_qp(card_.pd.get(), &attributes),
                                                   "ibv_create_qp", card_.context()));
  return absl::OkStatus();
}

absl::Status ReceiveQueue::CreateRing(const RxRing::Setup& setup, bool compressed) {
  if (setup.layout.mode == RxMode::kVerbs) {
    ring_ = std::make_unique<VerbsRing>(
        setup, VerbsRing::Objects{cq_.get(), extended_cq_, wq(), qp(), card_.caps.direct});
    return absl::OkStatus();
  }
  mlx5dv_cq cq = {};
  mlx5dv_rwq rwq = {};
  mlx5dv_obj objects = {.cq = {cq_.get(), &cq}, .rwq = {wq(), &rwq}};
  NICD_RETURN_IF_ERROR(verbs::Check(mlx5dv_init_obj(&objects, MLX5DV_OBJ_CQ | MLX5DV_OBJ_RWQ),
                                    "mlx5dv_init_obj", card_.context()));
  if (rwq.wqe_cnt != setup.layout.wqes() || cq.cqe_cnt < setup.layout.most_completions()) {
    return Refused("the library made rings of ", rwq.wqe_cnt, " WQEs and ", cq.cqe_cnt,
                   " CQEs where ", setup.layout.wqes(), " and ", setup.layout.most_completions(),
                   " were asked for; use a larger --buffer");
  }
  ring_ = std::make_unique<DirectRing>(setup, cq, rwq, compressed);
  return absl::OkStatus();
}

// Leaving RESET zeroes the doorbell record, so posting comes second.
absl::Status ReceiveQueue::Start() {
  if (wq_) {
    NICD_RETURN_IF_ERROR(verbs::SetState(wq(), IBV_WQS_RESET, IBV_WQS_RDY));
  } else {
    NICD_RETURN_IF_ERROR(verbs::SetState(qp(), IBV_QPS_INIT, card_.port.number));
    NICD_RETURN_IF_ERROR(verbs::SetState(qp(), IBV_QPS_RTR, card_.port.number));
  }
  queue_.poller().Run([this] {
    ring_->Start();
    queue_.poller().Wake(*ring_);
  });
  marked_failed_ = false;
  return absl::OkStatus();
}

absl::Status ReceiveQueue::Stop() {
  if (!wq_) return verbs::SetState(qp(), IBV_QPS_RESET, card_.port.number);
  // A queue that we have given up on may fail by itself at any moment.
  const bool in_error = marked_failed_ || ring_->stopped_by_card();
  if (!in_error && verbs::SetState(wq(), IBV_WQS_RDY, IBV_WQS_RESET).ok()) return absl::OkStatus();
  return verbs::SetState(wq(), IBV_WQS_ERR, IBV_WQS_RESET);
}

absl::Status ReceiveQueue::Reset() {
  queue_.poller().Run([this] {
    ring_->Halt();
    queue_.ReportLoss(shm::GapReason::kQueueReset);
  });
  NICD_RETURN_IF_ERROR(Stop());
  queue_.poller().Run([this] { ring_->Clear(); });
  return Start();
}

}  // namespace nicd::mlx5
