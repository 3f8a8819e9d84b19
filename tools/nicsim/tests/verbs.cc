#include "tools/nicsim/tests/verbs.h"

#include <arpa/inet.h>
#include <poll.h>

#include <atomic>
#include <bit>

namespace nicsim {
namespace {

void Check(bool condition, const char* what) {
  if (!condition) throw Error(what);
}

Owned<ibv_mr> Register(const Nic& nic, std::vector<uint8_t>& memory) {
  return Own(ibv_reg_mr(nic.pd.get(), memory.data(), memory.size(), IBV_ACCESS_LOCAL_WRITE),
             ibv_dereg_mr);
}

ibv_cq* CreateCq(const Nic& nic, const RingShape& shape) {
  ibv_cq_init_attr_ex attributes{.cqe = static_cast<uint32_t>(shape.cq_entries)};
  mlx5dv_cq_init_attr direct{.cqe_comp_res_format = shape.mini_format};
  if (shape.mini_format != 0) direct.comp_mask = MLX5DV_CQ_INIT_ATTR_MASK_COMPRESSED_CQE;
  return ibv_cq_ex_to_cq(mlx5dv_create_cq(nic.context.get(), &attributes, &direct));
}

ibv_wq* CreateWq(const Nic& nic, ibv_cq* cq, const RingShape& shape) {
  ibv_wq_init_attr attributes{.wq_type = IBV_WQT_RQ,
                              .max_wr = shape.wqes,
                              .max_sge = shape.scatter ? 1u << shape.log_strides : 1,
                              .pd = nic.pd.get(),
                              .cq = cq};
  mlx5dv_wq_init_attr direct{MLX5DV_WQ_INIT_ATTR_MASK_STRIDING_RQ,
                             {shape.log_stride_size, shape.log_strides}};
  return mlx5dv_create_wq(nic.context.get(), &attributes, &direct);
}

ibv_rwq_ind_table* CreateTable(const Nic& nic, const std::vector<StridingRing*>& rings) {
  std::vector<ibv_wq*> wqs;
  for (StridingRing* ring : rings) wqs.push_back(ring->wq.get());
  ibv_rwq_ind_table_init_attr attributes{static_cast<uint32_t>(std::countr_zero(wqs.size())),
                                         wqs.data()};
  return ibv_create_rwq_ind_table(nic.context.get(), &attributes);
}

ibv_qp* CreateHashQp(const Nic& nic, ibv_rwq_ind_table* table, uint64_t fields) {
  uint8_t key[] = {0x6d, 0x5a, 0x56, 0xda, 0x25, 0x5b, 0x0e, 0xc2, 0x41, 0x67,
                   0x25, 0x3d, 0x43, 0xa3, 0x8f, 0xb0, 0xd0, 0xca, 0x2b, 0xcb,
                   0xae, 0x7b, 0x30, 0xb4, 0x77, 0xcb, 0x2d, 0xa3, 0x80, 0x30,
                   0xf2, 0x0c, 0x6a, 0x42, 0xb7, 0x3b, 0xbe, 0xac, 0x01, 0xfa};
  ibv_qp_init_attr_ex attributes{
      .qp_type = IBV_QPT_RAW_PACKET,
      .comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_IND_TABLE | IBV_QP_INIT_ATTR_RX_HASH,
      .pd = nic.pd.get(),
      .rwq_ind_tbl = table,
      .rx_hash_conf = {IBV_RX_HASH_FUNC_TOEPLITZ, sizeof(key), key, fields},
  };
  return ibv_create_qp_ex(nic.context.get(), &attributes);
}

ibv_qp* CreatePlainQp(const Nic& nic, ibv_cq* cq) {
  ibv_qp_init_attr attributes{
      .send_cq = cq, .recv_cq = cq, .cap = {16, 16, 2, 4, 200}, .qp_type = IBV_QPT_RAW_PACKET};
  return ibv_create_qp(nic.pd.get(), &attributes);
}

}  // namespace

ibv_context* OpenDevice(const std::string& name) {
  ibv_device** list = ibv_get_device_list(nullptr);
  ibv_context* context = nullptr;
  for (ibv_device** device = list; *device != nullptr; ++device) {
    if (name == ibv_get_device_name(*device)) context = ibv_open_device(*device);
  }
  ibv_free_device_list(list);
  return context;
}

Nic::Nic(const std::string& name)
    : context(Own(OpenDevice(name), ibv_close_device)),
      pd(Own(ibv_alloc_pd(context.get()), ibv_dealloc_pd)) {}

int Nic::NextEvent() const {
  pollfd file{context->async_fd, POLLIN};
  ibv_async_event event;
  if (poll(&file, 1, 0) != 1 || ibv_get_async_event(context.get(), &event) != 0) return -1;
  ibv_ack_async_event(&event);
  return event.event_type;
}

Match& Match::Vlan(uint16_t id) {
  return Add(ibv_flow_spec_eth{.type = IBV_FLOW_SPEC_ETH,
                               .val = {.vlan_tag = htons(id)},
                               .mask = {.vlan_tag = htons(0xfff)}});
}

Match& Match::Ipv4(const char* dst, uint32_t mask) {
  return Add(ibv_flow_spec_ipv4{.type = IBV_FLOW_SPEC_IPV4,
                                .val = {.dst_ip = inet_addr(dst)},
                                .mask = {.dst_ip = htonl(mask)}});
}

Match& Match::Ipv6() { return Add(ibv_flow_spec_ipv6{.type = IBV_FLOW_SPEC_IPV6}); }

Match& Match::Udp(uint16_t port, uint16_t mask) {
  return Add(ibv_flow_spec_tcp_udp{
      .type = IBV_FLOW_SPEC_UDP, .val = {htons(port)}, .mask = {htons(mask)}});
}

Match& Match::Tag(uint32_t tag) {
  return Add(ibv_flow_spec_action_tag{.type = IBV_FLOW_SPEC_ACTION_TAG, .tag_id = tag});
}

Match& Match::Priority(uint16_t priority, uint32_t flags) {
  attributes_.priority = priority;
  attributes_.flags = flags;
  return *this;
}

ibv_flow* Match::Create(ibv_qp* qp) const {
  std::vector<uint8_t> bytes(sizeof(attributes_) + specs_.size());
  std::memcpy(bytes.data(), &attributes_, sizeof(attributes_));
  std::copy(specs_.begin(), specs_.end(), bytes.begin() + sizeof(attributes_));
  return ibv_create_flow(qp, reinterpret_cast<ibv_flow_attr*>(bytes.data()));
}

StridingRing::StridingRing(const Nic& nic, const RingShape& shape)
    : shape(shape),
      memory(size_t{shape.wqes} << shape.log_strides << shape.log_stride_size),
      mr(Register(nic, memory)),
      cq(Own(CreateCq(nic, shape), ibv_destroy_cq)),
      wq(Own(CreateWq(nic, cq.get(), shape), ibv_destroy_wq)) {
  mlx5dv_obj objects{.cq = {cq.get(), &raw_cq}, .rwq = {wq.get(), &raw_wq}};
  Check(mlx5dv_init_obj(&objects, MLX5DV_OBJ_CQ | MLX5DV_OBJ_RWQ) == 0, "mlx5dv_init_obj");
  Start();
}

void StridingRing::SetState(ibv_wq_state from, ibv_wq_state to) const {
  ibv_wq_attr attributes{.attr_mask = IBV_WQ_ATTR_STATE | IBV_WQ_ATTR_CURR_STATE,
                         .wq_state = to,
                         .curr_wq_state = from};
  Check(ibv_modify_wq(wq.get(), &attributes) == 0, "ibv_modify_wq");
}

void StridingRing::Start() {
  SetState(IBV_WQS_RESET, IBV_WQS_RDY);
  wqe_ = stride_ = 0;
  const uint32_t segments = shape.scatter ? 1 << shape.log_strides : 1;
  for (uint32_t wqe = 0; wqe < shape.wqes; ++wqe) {
    for (uint32_t i = 0; i < segments; ++i) {
      mlx5dv_set_data_seg(&Segment(wqe, i), memory.size() / shape.wqes / segments, mr->lkey,
                          reinterpret_cast<uintptr_t>(Stride(wqe, i)));
    }
  }
  std::atomic_ref(*raw_wq.dbrec) = htobe32(shape.wqes);
}

mlx5_wqe_data_seg& StridingRing::Segment(uint32_t wqe, uint32_t index) const {
  return reinterpret_cast<mlx5_wqe_data_seg*>(static_cast<uint8_t*>(raw_wq.buf) +
                                              size_t{wqe} * raw_wq.stride)[1 + index];
}

// Scattered strides lie in reverse, so that a model that ignored the list would be caught.
uint8_t* StridingRing::Stride(uint32_t wqe, uint32_t stride) {
  if (shape.scatter) stride = (1 << shape.log_strides) - 1 - stride;
  return &memory[((wqe % shape.wqes << shape.log_strides) + stride) << shape.log_stride_size];
}

mlx5_cqe64& StridingRing::Slot(uint32_t index) const {
  return static_cast<mlx5_cqe64*>(raw_cq.buf)[index % raw_cq.cqe_cnt];
}

std::vector<Completion> StridingRing::Poll() {
  std::vector<Completion> out;
  while (true) {
    const uint8_t op_own = std::atomic_ref(Slot(consumed_).op_own).load();
    if (op_own >> 4 == MLX5_CQE_INVALID || (op_own & 1) != consumed_ / raw_cq.cqe_cnt % 2) break;
    mlx5_cqe64 cqe = Slot(consumed_);
    Check(be16toh(cqe.wqe_id) == (wqe_ & 0xffff) && be16toh(cqe.wqe_counter) == stride_,
          "wrong WQE or stride index");
    if (mlx5dv_get_cqe_format(&cqe) != 3) {
      Take(cqe, be32toh(cqe.byte_cnt), out);
      ++consumed_;
      continue;
    }
    const uint32_t count = be32toh(cqe.byte_cnt);
    for (uint32_t i = 0; i < count; ++i) {
      uint32_t minis[8][2];
      std::memcpy(minis, &Slot(consumed_ + (i < 8 ? 1 : i & ~7)), sizeof(minis));
      if (shape.mini_format == MLX5DV_CQE_RES_FORMAT_CSUM_STRIDX) {
        Check((be32toh(minis[i % 8][0]) & 0xffff) == stride_, "wrong stride index in a mini entry");
      } else if (shape.mini_format == MLX5DV_CQE_RES_FORMAT_HASH) {
        std::memcpy(reinterpret_cast<uint8_t*>(&cqe) + 12, minis[i % 8], 4);
      }
      Take(cqe, be32toh(minis[i % 8][1]), out);
    }
    for (uint32_t i = 0; i < count; ++i) Slot(consumed_++).op_own = MLX5_CQE_INVALID << 4;
  }
  std::atomic_ref(raw_cq.dbrec[0]) = htobe32(consumed_ & 0xffffff);
  if (repost) std::atomic_ref(*raw_wq.dbrec) = htobe32((wqe_ + shape.wqes) & 0xffff);
  return out;
}

void StridingRing::Take(const mlx5_cqe64& cqe, uint32_t byte_count, std::vector<Completion>& out) {
  const auto* bytes = reinterpret_cast<const uint8_t*>(&cqe);
  if (cqe.op_own >> 4 == MLX5_CQE_RESP_ERR) {
    out.push_back({.syndrome = bytes[offsetof(mlx5_err_cqe, syndrome)]});
  } else if (byte_count >> 31 == 0) {
    Completion& completion = out.emplace_back(Completion{
        .flags = static_cast<uint16_t>(cqe.hds_ip_ext << 8 | cqe.l4_hdr_type_etc),
        .tag = be32toh(cqe.sop_drop_qpn) & 0xffffff,
        .hash = uint32_t{bytes[12]} << 24 | bytes[13] << 16 | bytes[14] << 8 | bytes[15],
        .hash_type = bytes[16],
        .tick = be64toh(cqe.timestamp),
    });
    for (uint32_t left = byte_count & 0xffff, stride = stride_; left > 0; ++stride) {
      const uint32_t size = std::min(left, 1u << shape.log_stride_size);
      completion.frame.insert(completion.frame.end(), Stride(wqe_, stride),
                              Stride(wqe_, stride) + size);
      left -= size;
    }
  }
  stride_ += byte_count >> 16 & 0x3fff;
  Check(stride_ <= 1u << shape.log_strides, "a completion runs past its WQE");
  if (stride_ == 1u << shape.log_strides) {
    stride_ = 0;
    ++wqe_;
  }
}

std::vector<Frame> StridingRing::PollFrames() {
  std::vector<Frame> frames;
  for (Completion& completion : Poll()) frames.push_back(std::move(completion.frame));
  return frames;
}

HashQp::HashQp(const Nic& nic, const std::vector<StridingRing*>& rings, uint64_t fields)
    : table(Own(CreateTable(nic, rings), ibv_destroy_rwq_ind_table)),
      qp(Own(CreateHashQp(nic, table.get(), fields), ibv_destroy_qp)) {}

PlainQp::PlainQp(const Nic& nic, ibv_comp_channel* channel)
    : memory(1 << 16),
      mr(Register(nic, memory)),
      cq(Own(ibv_create_cq(nic.context.get(), 63, nullptr, channel, 0), ibv_destroy_cq)),
      qp(Own(CreatePlainQp(nic, cq.get()), ibv_destroy_qp)) {
  Start();
}

void PlainQp::Start() const {
  ibv_qp_attr now{};
  ibv_qp_init_attr made{};
  Check(ibv_query_qp(qp.get(), &now, IBV_QP_STATE, &made) == 0, "ibv_query_qp");
  for (const ibv_qp_state state : {IBV_QPS_RESET, IBV_QPS_INIT, IBV_QPS_RTR, IBV_QPS_RTS}) {
    ibv_qp_attr attributes{.qp_state = state, .port_num = 1};
    Check(ibv_modify_qp(qp.get(), &attributes,
                        IBV_QP_STATE | (state == IBV_QPS_INIT ? IBV_QP_PORT : 0)) == 0,
          "ibv_modify_qp");
  }
}

ibv_sge PlainQp::Piece(size_t offset, uint32_t size) const {
  return {reinterpret_cast<uintptr_t>(memory.data()) + offset, size, mr->lkey};
}

void PlainQp::Post(std::vector<ibv_sge> pieces) const {
  ibv_recv_wr request{.sg_list = pieces.data(), .num_sge = static_cast<int>(pieces.size())};
  ibv_recv_wr* bad = nullptr;
  Check(ibv_post_recv(qp.get(), &request, &bad) == 0, "ibv_post_recv");
}

void PlainQp::Send(const Frame& frame, unsigned flags) {
  constexpr size_t kAt = 1 << 15;
  std::copy(frame.begin(), frame.end(), memory.begin() + kAt);
  ibv_sge pieces[] = {Piece(kAt, 30), Piece(kAt + 30, frame.size() - 30)};
  ibv_send_wr request{.sg_list = pieces, .num_sge = 2, .opcode = IBV_WR_SEND, .send_flags = flags};
  ibv_send_wr* bad = nullptr;
  Check(ibv_post_send(qp.get(), &request, &bad) == 0, "ibv_post_send");
}

std::vector<ibv_wc> PlainQp::Poll() const {
  std::vector<ibv_wc> completions(64);
  completions.resize(ibv_poll_cq(cq.get(), 64, completions.data()));
  return completions;
}

}  // namespace nicsim
