#include "tools/nicperf/engine/lane.h"

#include <infiniband/mlx5dv.h>

#include <algorithm>
#include <cstring>

namespace nicperf {
namespace {

constexpr uint64_t kStagingBytes = 64 << 20;
constexpr size_t kPieceBytes = 1 << 20;  // Of filling and checking.

uint32_t ReceiveDepth(const Test& test, const Nic& nic) {
  return std::min<uint32_t>(4 * test.depth() + 64, nic.limits.max_qp_wr);
}

uint32_t ReadsInFlight(const Nic& nic) {
  return std::clamp(std::min(nic.limits.max_qp_rd_atom, nic.limits.max_qp_init_rd_atom), 1, 128);
}

// Never 0, which is what an untouched sink holds.
void FillPattern(std::span<uint8_t> bytes, uint64_t seed, uint64_t offset) {
  for (uint8_t& byte : bytes) byte = 1 + ((seed << 40 ^ ++offset) * 0x9e3779b97f4a7c15 >> 32) % 255;
}

// An mlx5 card puts a short message in its CQE, and the library then copies it to the buffer with
// the CPU, which cannot reach GPU memory.
absl::StatusOr<verbs::Qp> CreateQp(ibv_context* context, ibv_qp_init_attr_ex attributes,
                                   bool on_gpu) {
  mlx5dv_qp_init_attr dv = {.comp_mask = MLX5DV_QP_INIT_ATTR_MASK_QP_CREATE_FLAGS,
                            .create_flags = MLX5DV_QP_CREATE_DISABLE_SCATTER_TO_CQE};
  if (on_gpu && mlx5dv_is_supported(context->device)) {
    return verbs::Own<verbs::Qp>(mlx5dv_create_qp(context, &attributes, &dv), "mlx5dv_create_qp",
                                 context);
  }
  return verbs::Own<verbs::Qp>(ibv_create_qp_ex(context, &attributes), "ibv_create_qp_ex", context);
}

}  // namespace

absl::StatusOr<Registered> Registered::Create(const Nic& nic, MemoryKind kind, uint32_t gpu,
                                              const LocalOptions& options, uint64_t bytes,
                                              int access) {
  Registered made;
  NICD_ASSIGN_OR_RETURN(made.memory,
                        Memory::Allocate(kind, gpu, options.peer_memory || access == 0, bytes));
  made.address = made.memory->address();
  if (access == 0) return made;
  if (options.odp) access |= IBV_ACCESS_ON_DEMAND;
  if (options.relaxed_ordering) access |= IBV_ACCESS_RELAXED_ORDERING;
  NICD_ASSIGN_OR_RETURN(made.mr, made.memory->Register(nic.pd.get(), access));
  return made;
}

absl::StatusOr<std::unique_ptr<Lane>> Lane::Create(const Setup& setup) {
  const auto& [nic, pd, options, test, gpu, initiates, is_target] = setup;
  std::unique_ptr<Lane> lane(new Lane{nic, test, Slots(test)});
  ibv_context* context = nic.context.get();
  const bool proxied = initiates && options.proxy_block_bytes != 0;
  if (proxied && test.operation() != Test::WRITE)
    return nicd::Invalid("--proxy applies only to --op write");
  if (initiates && options.on_gpu() && test.send_inline())
    return nicd::Invalid("--inline would have the CPU read GPU memory; leave it out");
  if (test.depth() > static_cast<uint32_t>(nic.limits.max_qp_wr))
    return nicd::Invalid(context->device->name, " takes a --depth of at most ",
                         nic.limits.max_qp_wr);
  if (IsAtomic(test) && nic.limits.atomic_cap == IBV_ATOMIC_NONE)
    return nicd::Refused(context->device->name, " has no atomics");

  // The CPU must read what an atomic returns, so only their counter is in GPU memory.
  const MemoryKind kind = IsAtomic(test) ? MemoryKind::kHost : options.memory;
  const int access = proxied && !is_target ? 0
                                           : IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ |
                                                 IBV_ACCESS_REMOTE_WRITE;
  NICD_ASSIGN_OR_RETURN(lane->buffer,
                        Registered::Create(nic, kind, gpu, options, lane->slots.bytes(), access));
  if (proxied) {
    lane->staging_blocks = std::min<uint64_t>(
        test.depth(), std::max<uint64_t>(2, kStagingBytes / options.proxy_block_bytes));
    NICD_ASSIGN_OR_RETURN(lane->staging,
                          Registered::Create(nic, MemoryKind::kHost, 0, options,
                                             lane->staging_blocks * options.proxy_block_bytes,
                                             IBV_ACCESS_LOCAL_WRITE));
  }

  const uint32_t receives =
      is_target && test.operation() == Test::SEND ? ReceiveDepth(test, nic) : 1;
  NICD_ASSIGN_OR_RETURN(lane->send_cq, verbs::Own<verbs::Cq>(ibv_create_cq(context, test.depth(),
                                                                           nullptr, nullptr, 0),
                                                             "ibv_create_cq", context));
  NICD_ASSIGN_OR_RETURN(lane->receive_cq,
                        verbs::Own<verbs::Cq>(ibv_create_cq(context, receives, nullptr, nullptr, 0),
                                              "ibv_create_cq", context));
  const ibv_qp_init_attr_ex attributes = {
      .send_cq = lane->send_cq.get(),
      .recv_cq = lane->receive_cq.get(),
      .cap = {test.depth(), receives, 1, 1, test.send_inline() ? test.bytes() : 0},
      .qp_type = IBV_QPT_RC,
      .comp_mask = IBV_QP_INIT_ATTR_PD,
      .pd = pd};
  NICD_ASSIGN_OR_RETURN(lane->qp, CreateQp(context, attributes, options.on_gpu()));
  ibv_qp_attr init = {.qp_state = IBV_QPS_INIT,
                      .qp_access_flags = IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE |
                                         (IsAtomic(test) ? unsigned{IBV_ACCESS_REMOTE_ATOMIC} : 0),
                      .port_num = nic.port};
  NICD_RETURN_IF_ERROR(verbs::Check(
      ibv_modify_qp(lane->qp.get(), &init,
                    IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS),
      "ibv_modify_qp", context));
  if (is_target && test.operation() == Test::SEND)
    NICD_RETURN_IF_ERROR(lane->PostReceives(receives));
  return lane;
}

wire::Endpoint Lane::Describe(const Registered* counter) const {
  const Registered& exposed = counter != nullptr ? *counter : buffer;
  wire::Endpoint endpoint;
  endpoint.set_qp_number(qp->qp_num);
  endpoint.set_lid(nic.attributes.lid);
  endpoint.set_gid(nic.gid.raw, sizeof nic.gid.raw);
  endpoint.set_mtu(nic.mtu);
  endpoint.set_reads_in_flight(ReadsInFlight(nic));
  if (exposed.mr) {
    endpoint.set_address(exposed.address);
    endpoint.set_rkey(exposed.mr->rkey);
  }
  return endpoint;
}

absl::Status Lane::Connect(const wire::Endpoint& remote) {
  if (remote.qp_number() >= 1 << 24 || remote.lid() > 0xffff ||
      remote.gid().size() != sizeof(ibv_gid) || remote.mtu() < IBV_MTU_256 ||
      remote.mtu() > IBV_MTU_4096 || remote.reads_in_flight() == 0) {
    return absl::DataLossError("the peer described an impossible connection");
  }
  peer = remote;
  const auto reads = static_cast<uint8_t>(std::min(ReadsInFlight(nic), remote.reads_in_flight()));
  ibv_qp_attr attributes = {
      .qp_state = IBV_QPS_RTR,
      .path_mtu = std::min(nic.mtu, static_cast<ibv_mtu>(remote.mtu())),
      .dest_qp_num = remote.qp_number(),
      .ah_attr = {.grh = {.sgid_index = static_cast<uint8_t>(nic.gid_index),
                          .hop_limit = 64,
                          .traffic_class = nic.traffic_class},
                  .dlid = static_cast<uint16_t>(remote.lid()),
                  .is_global = static_cast<uint8_t>(
                      nic.attributes.link_layer == IBV_LINK_LAYER_ETHERNET || remote.lid() == 0),
                  .port_num = nic.port},
      .max_rd_atomic = reads,
      .max_dest_rd_atomic = reads,
      .min_rnr_timer = 8,  // 0.16 ms.
      .timeout = 15,       // 134 ms.
      .retry_cnt = 7,
      .rnr_retry = 7};  // For ever.
  std::memcpy(attributes.ah_attr.grh.dgid.raw, remote.gid().data(), sizeof(ibv_gid));
  constexpr int kToReceive = IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
                             IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
  constexpr int kToSend = IBV_QP_STATE | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
                          IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC;
  NICD_RETURN_IF_ERROR(
      nicd::WithContext("reaching the peer's GID (see --device and --gid-index)",
                        verbs::Check(ibv_modify_qp(qp.get(), &attributes, kToReceive),
                                     "ibv_modify_qp", qp->context)));
  attributes.qp_state = IBV_QPS_RTS;
  return verbs::Check(ibv_modify_qp(qp.get(), &attributes, kToSend), "ibv_modify_qp", qp->context);
}

absl::Status Lane::PostReceives(uint32_t count) {
  for (; count > 0; --count) {
    ibv_sge segment = buffer.Segment(slots.Sink(receives_posted++), test.bytes());
    ibv_recv_wr request = {.sg_list = &segment, .num_sge = 1};
    ibv_recv_wr* refused = nullptr;
    NICD_RETURN_IF_ERROR(
        verbs::Check(ibv_post_recv(qp.get(), &request, &refused), "ibv_post_recv", qp->context));
  }
  return absl::OkStatus();
}

// The sinks are cleared too: GPU memory may hold the last test's pattern.
absl::Status Lane::FillSources(uint64_t seed) {
  const uint64_t half = slots.Sink(0);
  std::vector<uint8_t> piece;
  for (uint64_t offset = 0; offset < half; offset += piece.size()) {
    piece.assign(std::min<uint64_t>(kPieceBytes, half - offset), 0);
    NICD_RETURN_IF_ERROR(buffer.memory->Write(half + offset, piece));
    FillPattern(piece, seed, offset);
    NICD_RETURN_IF_ERROR(buffer.memory->Write(offset, piece));
  }
  return absl::OkStatus();
}

absl::Status Lane::CheckSinks(uint64_t peer_seed, uint64_t messages) const {
  std::vector<uint8_t> got;
  std::vector<uint8_t> expected;
  for (uint64_t slot = 0; slot < std::min(messages, slots.count); ++slot) {
    for (uint64_t offset = 0; offset < test.bytes(); offset += got.size()) {
      got.resize(std::min<uint64_t>(kPieceBytes, test.bytes() - offset));
      expected.resize(got.size());
      NICD_RETURN_IF_ERROR(buffer.memory->Read(slots.Sink(slot) + offset, got));
      FillPattern(expected, peer_seed, slots.Source(slot) + offset);
      if (const auto [is, should] = std::ranges::mismatch(got, expected); is != got.end()) {
        return absl::DataLossError(absl::StrCat("data mismatch in slot ", slot, " at byte ",
                                                offset + (is - got.begin()), ": 0x", absl::Hex(*is),
                                                " for 0x", absl::Hex(*should)));
      }
    }
  }
  return absl::OkStatus();
}

}  // namespace nicperf
