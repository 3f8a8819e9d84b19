#include "daemon/drivers/mlx5/query_tap.h"

#include <netinet/in.h>

#include "daemon/drivers/mlx5/flow_request.h"

namespace nicd::mlx5 {
namespace {

constexpr uint32_t kSlots = 256;
// Each slot keeps this much of a frame. All of them share one buffer for the rest.
constexpr uint32_t kSlotBytes = 256;
constexpr uint32_t kRestBytes = 16 << 10;

// Each priority has a table for copies and then one for owners. No mirror uses this one's.
constexpr uint16_t kPriority = kMirrorRanks;

}  // namespace

QueryTap::QueryTap(Take take)
    : take_(std::move(take)), buffers_(kSlots * kSlotBytes + kRestBytes) {}

absl::StatusOr<std::unique_ptr<QueryTap>> QueryTap::Open(const Card& card, EventLoop& loop,
                                                         Take take) {
  std::unique_ptr<QueryTap> tap(new QueryTap(std::move(take)));
  NICD_RETURN_IF_ERROR(tap->MakeQueue(card));
  NICD_RETURN_IF_ERROR(tap->AddRules(card));
  NICD_ASSIGN_OR_RETURN(
      tap->watch_, loop.Watch(tap->channel_->fd, [self = tap.get()] { self->OnCompletions(); }));
  return tap;
}

absl::Status QueryTap::MakeQueue(const Card& card) {
  ibv_context* const context = card.context();
  NICD_ASSIGN_OR_RETURN(mr_, verbs::Register(card.pd.get(), buffers_.data(), buffers_.size(),
                                             IBV_ACCESS_LOCAL_WRITE));
  NICD_ASSIGN_OR_RETURN(channel_, verbs::CreateChannel(context));
  NICD_ASSIGN_OR_RETURN(
      cq_, verbs::Own<verbs::Cq>(ibv_create_cq(context, kSlots, nullptr, channel_.get(), 0),
                                 "ibv_create_cq", context));
  ibv_qp_init_attr attributes = {.send_cq = cq_.get(),
                                 .recv_cq = cq_.get(),
                                 .cap = {.max_recv_wr = kSlots, .max_recv_sge = 2},
                                 .qp_type = IBV_QPT_RAW_PACKET};
  NICD_ASSIGN_OR_RETURN(qp_, verbs::Own<verbs::Qp>(ibv_create_qp(card.pd.get(), &attributes),
                                                   "ibv_create_qp", context));
  for (const ibv_qp_state state : {IBV_QPS_INIT, IBV_QPS_RTR})
    NICD_RETURN_IF_ERROR(verbs::SetState(qp_.get(), state, card.port.number));
  for (uint64_t slot = 0; slot < kSlots; ++slot) Post(slot);
  return verbs::Check(ibv_req_notify_cq(cq_.get(), 0), "ibv_req_notify_cq", context);
}

// MLD comes after a hop-by-hop header, which a card may or may not look past.
absl::Status QueryTap::AddRules(const Card& card) {
  const ibv_flow_attr attributes = {.type = IBV_FLOW_ATTR_NORMAL,
                                    .priority = kPriority,
                                    .port = card.port.number,
                                    .flags = IBV_FLOW_ATTR_FLAGS_DONT_TRAP};
  const std::array<std::pair<uint16_t, uint8_t>, 3> kinds = {{{kEthertypeIpv4, IPPROTO_IGMP},
                                                              {kEthertypeIpv6, IPPROTO_ICMPV6},
                                                              {kEthertypeIpv6, IPPROTO_HOPOPTS}}};
  for (const auto& [ethertype, protocol] : kinds) {
    Pattern pattern =
        WithEthertype({.value = {.protocol = protocol}, .mask = {.protocol = 0xff}}, ethertype);
    pattern.value.dst_mac[0] = pattern.mask.dst_mac[0] = 1;
    ibv_flow* const flow =
        ibv_create_flow(qp_.get(), FlowRequest(attributes, pattern, std::nullopt, nullptr).get());
    NICD_ASSIGN_OR_RETURN(verbs::Flow owned,
                          verbs::Own<verbs::Flow>(flow, "ibv_create_flow", card.context()));
    flows_.push_back(std::move(owned));
  }
  return absl::OkStatus();
}

void QueryTap::Post(uint64_t slot) {
  const auto base = reinterpret_cast<uintptr_t>(buffers_.data());
  std::array<ibv_sge, 2> parts = {{{base + slot * kSlotBytes, kSlotBytes, mr_->lkey},
                                   {base + uint64_t{kSlots} * kSlotBytes, kRestBytes, mr_->lkey}}};
  ibv_recv_wr request = {.wr_id = slot, .sg_list = parts.data(), .num_sge = parts.size()};
  ibv_recv_wr* refused = nullptr;
  failed_ |= ibv_post_recv(qp_.get(), &request, &refused) != 0;
}

void QueryTap::OnCompletions() {
  ibv_cq* cq = nullptr;
  void* unused = nullptr;
  if (ibv_get_cq_event(channel_.get(), &cq, &unused) == 0) {
    ibv_ack_cq_events(cq, 1);
  } else {
    failed_ |= errno != EAGAIN;
  }
  // Armed first, so that one batch as large as the queue leaves nothing behind without an event.
  failed_ |= ibv_req_notify_cq(cq_.get(), 0) != 0;
  std::array<ibv_wc, kSlots> completions;
  const int count = ibv_poll_cq(cq_.get(), kSlots, completions.data());
  for (const ibv_wc& completion : std::span(completions).first(std::max(count, 0))) {
    failed_ |= completion.status != IBV_WC_SUCCESS;
    if (failed_) break;
    take_({&buffers_[completion.wr_id * kSlotBytes], std::min(completion.byte_len, kSlotBytes)});
    Post(completion.wr_id);
  }
  failed_ |= count < 0;
  if (failed_) watch_ = {};
}

}  // namespace nicd::mlx5
