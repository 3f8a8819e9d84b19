// Completion channels, CQs, WQs and indirection tables.
#include <infiniband/verbs.h>

#include <bit>

#include "tools/nicsim/kernel/context.h"
#include "tools/nicsim/kernel/interpose.h"

namespace nicsim {

int Context::CreateChannel(const Call& call) {
  if (const int error = Admit(Object::kChannel)) return error;
  auto channel = std::make_unique<Channel>(device());
  Fd file = channel->pipe->Open();
  if (!file) return errno;
  if (!MarkFile(file.get(), FileKind::kChannel)) return EMFILE;
  channels_[file.get()] = std::move(channel);
  call.Reply(ib_uverbs_create_comp_channel_resp{static_cast<uint32_t>(file.Release())});
  return 0;
}

int Context::CreateCq(const Call& call) {
  constexpr char kCall[] = "ibv_create_cq";
  const ib_uverbs_ex_create_cq request = {
      .user_handle = call.In<uint64_t>(UVERBS_ATTR_CREATE_CQ_USER_HANDLE),
      .cqe = call.In<uint32_t>(UVERBS_ATTR_CREATE_CQ_CQE),
      .comp_vector = call.In<uint32_t>(UVERBS_ATTR_CREATE_CQ_COMP_VECTOR),
      .comp_channel = call.Descriptor(UVERBS_ATTR_CREATE_CQ_COMP_CHANNEL),
      .flags = call.In<uint32_t>(UVERBS_ATTR_CREATE_CQ_FLAGS)};
  const auto driver = call.Driver<mlx5_ib_create_cq>();
  if (request.cqe >= kMaxCqEntries) return Refuse(EINVAL, kCall, "too many entries");
  if (request.comp_vector >= kCompletionVectors) {
    return Refuse(EINVAL, kCall, "there is no such completion vector");
  }
  if (request.comp_channel >= 0 && !HasChannel(request.comp_channel)) {
    return Refuse(EBADF, kCall, "there is no such completion channel");
  }
  if (driver.cqe_size != 64 && driver.cqe_size != 128) return Refuse(EINVAL, kCall, "bad CQE size");
  if (driver.flags != 0) return EOPNOTSUPP;
  if (driver.cqe_comp_en) {
    if (!std::has_single_bit(driver.cqe_comp_res_format)) {
      return Refuse(EINVAL, kCall, "compression takes exactly one format");
    }
    if (driver.cqe_size != 64 || !(driver.cqe_comp_res_format & MiniFormats())) return EOPNOTSUPP;
  }
  if (const int error = Admit(Object::kCq)) return error;

  auto owner = std::make_unique<Cq>(device());
  Cq& cq = *owner;
  cq.compresses = driver.cqe_comp_en != 0;
  cq.wants_ticks = request.flags & IB_UVERBS_CQ_FLAGS_TIMESTAMP_COMPLETION;
  cq.user_handle = request.user_handle;
  CompletionQueue::Config config{
      .number = device().next_number++,
      .ring = Pages(UserPointer<uint8_t>(driver.buf_addr)),
      .record = UserPointer<uint32_t>(driver.db_addr),
      .entries = std::bit_ceil(request.cqe + 1),
      .entry_size = driver.cqe_size,
      .mini_format = driver.cqe_comp_en ? driver.cqe_comp_res_format : uint8_t{0},
      .ignore_overrun = (request.flags & IB_UVERBS_CQ_FLAGS_IGNORE_OVERRUN) != 0,
      .on_overrun =
          [this, &cq] { cq.async_events += async_events_.Post(cq.user_handle, IBV_EVENT_CQ_ERR); },
  };
  if (request.comp_channel >= 0) {
    cq.channel = channels_[request.comp_channel]->pipe;
    config.on_completion = [&cq] { cq.completion_events += cq.channel->Post(cq.user_handle); };
  }
  cq.queue.emplace(device().port.hardware(), config);

  call.DriverReply(mlx5_ib_create_cq_resp{.cqn = config.number});
  call.Out(UVERBS_ATTR_CREATE_CQ_RESP_CQE, uint32_t{config.entries - 1});
  call.SetHandle(UVERBS_ATTR_CREATE_CQ_HANDLE, Adopt(std::move(owner)));
  return 0;
}

int Context::DestroyCq(const Call& call) {
  const uint32_t handle = call.Core<ib_uverbs_destroy_cq>().cq_handle;
  if (const int error = CheckDestroy(Object::kCq, handle)) return error;
  Cq& cq = *Find<Cq>(handle);
  if (cq.completion_events > 0) cq.completion_events -= cq.channel->Withdraw(cq.user_handle);
  if (cq.async_events > 0) cq.async_events -= async_events_.Withdraw(cq.user_handle);
  call.Reply(ib_uverbs_destroy_cq_resp{cq.completion_events, cq.async_events});
  objects_.erase(handle);
  return 0;
}

int Context::CreateWq(const Call& call) {
  constexpr char kCall[] = "ibv_create_wq";
  const auto request = call.Core<ib_uverbs_ex_create_wq>();
  const auto driver = call.Driver<mlx5_ib_create_wq>();
  Pd* pd = Find<Pd>(request.pd_handle);
  Cq* cq = Find<Cq>(request.cq_handle);
  if (pd == nullptr || cq == nullptr) return Refuse(EINVAL, kCall, "there is no such PD or CQ");
  const uint32_t known_flags = IBV_WQ_FLAGS_CVLAN_STRIPPING | IBV_WQ_FLAGS_SCATTER_FCS |
                               (Has(kDelayDrop) ? IBV_WQ_FLAGS_DELAY_DROP : 0) |
                               (Has(kEndPadding) ? IBV_WQ_FLAGS_PCI_WRITE_END_PADDING : 0);
  if (!Has(kRss) || driver.flags != 0 || (request.create_flags & ~known_flags) || !CanStamp(*cq)) {
    return EOPNOTSUPP;
  }

  ReceiveQueue::Format format{
      .wqe_size = 1u << driver.rq_wqe_shift,
      .strip_vlan = (request.create_flags & IBV_WQ_FLAGS_CVLAN_STRIPPING) != 0,
      .keep_fcs = (request.create_flags & IBV_WQ_FLAGS_SCATTER_FCS) != 0,
      .end_padding = (request.create_flags & IBV_WQ_FLAGS_PCI_WRITE_END_PADDING) != 0,
      .delay_drop = (request.create_flags & IBV_WQ_FLAGS_DELAY_DROP) != 0,
      .cqe_v1 = cqe_v1_,
  };
  if (driver.comp_mask & MLX5_IB_CREATE_WQ_STRIDING_RQ) {
    if (!Has(kStriding)) return EOPNOTSUPP;
    format.strides = 1u << std::min(driver.single_wqe_log_num_of_strides, 31u);
    format.log_stride_size = driver.single_stride_log_num_of_bytes;
    format.two_byte_shift = driver.two_byte_shift_en != 0;
  }
  if (const char* flaw = ReceiveQueue::Flaw(device().profile(), format, driver.rq_wqe_count)) {
    return Refuse(EINVAL, kCall, flaw);
  }
  if (const int error = Admit(Object::kWq)) return error;

  const WorkRing ring{
      .number = device().next_number++,
      .user_index = driver.user_index,
      .domain = pd->number,
      .entries = Pages(UserPointer<uint8_t>(driver.buf_addr)),
      .count = driver.rq_wqe_count,
      .record = UserPointer<uint32_t>(driver.db_addr),
      .cq = &*cq->queue,
      .keys = &device().port.keys(),
  };
  auto wq = std::make_unique<Wq>(device(), ring, format);
  wq->Use(*pd);
  wq->Use(*cq);
  call.DriverReply(mlx5_ib_create_wq_resp{.response_length = sizeof(mlx5_ib_create_wq_resp)});
  call.Reply(ib_uverbs_ex_create_wq_resp{
      .response_length = sizeof(ib_uverbs_ex_create_wq_resp),
      .wq_handle = Adopt(std::move(wq)),
      .max_wr = request.max_wr,
      .max_sge = request.max_sge,
      .wqn = ring.number,
  });
  return 0;
}

int Context::ModifyWq(const Call& call) {
  constexpr char kCall[] = "ibv_modify_wq";
  const auto request = call.Core<ib_uverbs_ex_modify_wq>();
  Wq* wq = Find<Wq>(request.wq_handle);
  if (wq == nullptr || request.attr_mask == 0) {
    return Refuse(EINVAL, kCall, "there is no such WQ, or nothing to change");
  }
  const bool sets_flags = request.attr_mask & IBV_WQ_ATTR_FLAGS;
  if (sets_flags && (request.flags_mask & ~IBV_WQ_FLAGS_CVLAN_STRIPPING)) return EOPNOTSUPP;

  if (request.attr_mask & IBV_WQ_ATTR_STATE) {
    // Unless the program names the present state, Linux tells firmware the last that it set.
    const uint32_t from =
        request.attr_mask & IBV_WQ_ATTR_CURR_STATE ? request.curr_wq_state : wq->state;
    if (std::max(from, request.wq_state) > IBV_WQS_ERR) {
      return Refuse(EINVAL, kCall, "there is no such state");
    }
    constexpr QueueState kStates[] = {QueueState::kReset, QueueState::kReady, QueueState::kError};
    if (const char* flaw =
            FlawOfChange(wq->queue.state(), kStates[from], kStates[request.wq_state])) {
      return Refuse(EINVAL, kCall, flaw);
    }
    wq->state = request.wq_state;
    wq->queue.SetState(kStates[wq->state]);
  }
  if (sets_flags && request.flags_mask != 0)
    wq->queue.StripVlan(request.flags & request.flags_mask);
  return 0;
}

int Context::CreateTable(const Call& call) {
  constexpr char kCall[] = "ibv_create_rwq_ind_table";
  using Request = ib_uverbs_ex_create_rwq_ind_table;
  const uint32_t log_size = call.Core<Request>().log_ind_tbl_size;
  if (log_size > Profile::kLogMaxRssTable) return Refuse(EINVAL, kCall, "more than 2048 entries");
  if (const int error = Admit(Object::kTable)) return error;

  const auto handles = call.Input(UVERBS_ATTR_CORE_IN).subspan(sizeof(Request));
  auto table = std::make_unique<Table>(device());
  for (size_t i = 0; i < size_t{1} << log_size; ++i) {
    Wq* wq = Find<Wq>(ReadStruct<uint32_t>(handles.subspan(std::min(i * 4, handles.size()))));
    if (wq == nullptr) return Refuse(EINVAL, kCall, "there is no such WQ");
    table->Use(*wq);
    table->queues.push_back(&wq->queue);
  }
  call.Reply(ib_uverbs_ex_create_rwq_ind_table_resp{
      .response_length = sizeof(ib_uverbs_ex_create_rwq_ind_table_resp),
      .ind_tbl_handle = Adopt(std::move(table)),
      .ind_tbl_num = device().next_number++,
  });
  return 0;
}

}  // namespace nicsim
