// QPs: raw packet ones with queues of their own or a table of WQs, and reliable connections.
#include <infiniband/verbs.h>

#include "tools/nicsim/kernel/context.h"

namespace nicsim {
namespace {

constexpr char kCreate[] = "ibv_create_qp";

bool MayChange(int from, int to) {
  if (to == IBV_QPS_RESET) return true;
  if (to == IBV_QPS_ERR) return from != IBV_QPS_RESET;
  if (to == IBV_QPS_INIT) return from == IBV_QPS_RESET || from == IBV_QPS_INIT;
  if (to == IBV_QPS_RTR) return from == IBV_QPS_INIT;
  return to == IBV_QPS_RTS && (from == IBV_QPS_RTR || from == IBV_QPS_RTS);
}

// The state of a queue that runs once its QP has reached `first_ready`.
QueueState StateOfQueue(int qp_state, int first_ready) {
  if (qp_state == IBV_QPS_ERR) return QueueState::kError;
  return qp_state >= first_ready ? QueueState::kReady : QueueState::kReset;
}

int ActualState(const Qp& qp) {
  if (qp.receive && qp.receive->state() == QueueState::kError) return IBV_QPS_ERR;
  if (qp.send && qp.send->state() == QueueState::kError) return IBV_QPS_ERR;
  return qp.state;
}

}  // namespace

int Context::CreateQp(const Call& call, const ib_uverbs_ex_create_qp& request) {
  if ((request.qp_type != IBV_QPT_RAW_PACKET && request.qp_type != IBV_QPT_RC) || request.is_srq)
    return EOPNOTSUPP;
  if (const int error = Admit(Object::kQp)) return error;
  Pd* pd = Find<Pd>(request.pd_handle);
  if (pd == nullptr) return Refuse(EINVAL, kCreate, "there is no such PD");

  auto qp = std::make_unique<Qp>(device());
  qp->Use(*pd);
  const uint32_t number = qp->destination.qp_number = device().next_number++;
  qp->hashing = request.comp_mask & IB_UVERBS_CREATE_QP_MASK_IND_TABLE;
  if (const int error =
          qp->hashing ? SetUpHashQp(call, request, *qp) : SetUpQueues(call, request, *pd, *qp)) {
    return error;
  }
  call.Reply(ib_uverbs_ex_create_qp_resp{
      .base = {Adopt(std::move(qp)), number, request.max_send_wr, request.max_recv_wr,
               request.max_send_sge, request.max_recv_sge, request.max_inline_data},
      .response_length = sizeof(ib_uverbs_ex_create_qp_resp),
  });
  return 0;
}

int Context::SetUpHashQp(const Call& call, const ib_uverbs_ex_create_qp& request, Qp& qp) {
  const auto driver = call.Driver<mlx5_ib_create_qp_rss>();
  const uint64_t fields = driver.rx_hash_fields_mask & ~uint64_t{MLX5_RX_HASH_INNER};
  const bool inner = fields != driver.rx_hash_fields_mask;
  const bool tunnels = driver.flags & MLX5_QP_FLAG_TUNNEL_OFFLOADS;
  if ((tunnels && !Has(kTunnelOffloads)) || (inner && !tunnels)) return EOPNOTSUPP;
  Table* table = Find<Table>(request.rwq_ind_tbl_handle);
  if (table == nullptr) return Refuse(EINVAL, kCreate, "there is no such indirection table");
  if (request.max_recv_wr != 0 || request.max_recv_sge != 0) {
    return Refuse(EINVAL, kCreate, "a hash QP has no receive queue of its own");
  }
  if (request.create_flags != 0 || request.max_send_wr != 0 || fields > 0xff ||
      driver.rx_hash_function != MLX5_RX_HASH_FUNC_TOEPLITZ) {
    return EOPNOTSUPP;
  }
  Toeplitz::Key key;
  if (driver.rx_key_len != key.size()) return Refuse(EINVAL, kCreate, "the key must be 40 bytes");
  if ((fields & (MLX5_RX_HASH_SRC_IPV4 | MLX5_RX_HASH_DST_IPV4)) &&
      (fields & (MLX5_RX_HASH_SRC_IPV6 | MLX5_RX_HASH_DST_IPV6))) {
    return Refuse(EINVAL, kCreate, "one QP cannot hash both IPv4 and IPv6");
  }
  if ((fields & (MLX5_RX_HASH_SRC_PORT_TCP | MLX5_RX_HASH_DST_PORT_TCP)) &&
      (fields & (MLX5_RX_HASH_SRC_PORT_UDP | MLX5_RX_HASH_DST_PORT_UDP))) {
    return Refuse(EINVAL, kCreate, "one QP cannot hash both TCP and UDP");
  }
  if (fields == 0 && table->queues.size() > 1) {
    return Refuse(EINVAL, kCreate, "a table of several entries needs fields to hash");
  }

  std::memcpy(key.data(), driver.rx_hash_key, key.size());
  qp.Use(*table);
  qp.destination.table = table->queues;
  (inner ? qp.destination.inner_hash_fields : qp.destination.hash_fields) = fields;
  qp.destination.tunnel_offloads = tunnels;
  qp.destination.toeplitz = device().hash_tables.Of(key);
  call.DriverReply(mlx5_ib_create_qp_resp{});
  return 0;
}

int Context::SetUpQueues(const Call& call, const ib_uverbs_ex_create_qp& request, const Pd& pd,
                         Qp& qp) {
  const auto driver = call.Driver<mlx5_ib_create_qp>();
  Cq* send_cq = Find<Cq>(request.send_cq_handle);
  Cq* receive_cq = Find<Cq>(request.recv_cq_handle);
  if (send_cq == nullptr || receive_cq == nullptr) {
    return Refuse(EINVAL, kCreate, "there is no such CQ");
  }
  if (driver.sq_wqe_count > kMaxWqes || driver.rq_wqe_count > kMaxWqes) {
    return Refuse(EINVAL, kCreate, "more than 32768 WQEs");
  }
  if ((request.create_flags & ~(IBV_QP_CREATE_SCATTER_FCS | IBV_QP_CREATE_CVLAN_STRIPPING)) ||
      (driver.flags & MLX5_QP_FLAG_SIGNATURE) || !CanStamp(*send_cq) || !CanStamp(*receive_cq)) {
    return EOPNOTSUPP;
  }
  // Stricter than a card: the model cannot compress send completions, so it could not test a
  // reader.
  if (driver.sq_wqe_count > 0 && send_cq->compresses) {
    return Refuse(EINVAL, kCreate, "a send queue's CQ must not be compressed");
  }
  const bool dynamic = driver.flags & MLX5_QP_FLAG_BFREG_INDEX;
  const uint32_t index = dynamic ? driver.bfreg_index : ChooseStaticRegister();
  if (index >= kDynamicRegisters) return Refuse(EINVAL, kCreate, "there is no such register");
  DoorbellRegister* doorbell = RegisterAt(dynamic, index);
  if (doorbell == nullptr) return ENOMEM;
  qp.Use(*send_cq);
  qp.Use(*receive_cq);

  Port& port = device().port;
  const auto ring = [&](uint64_t address, uint32_t count, int word, Cq& cq) {
    return WorkRing{
        .number = qp.destination.qp_number,
        .user_index = cqe_v1_ ? driver.uidx : 0,
        .domain = pd.number,
        .entries = Pages(UserPointer<uint8_t>(address)),
        .count = count,
        .record = UserPointer<uint32_t>(driver.db_addr) + word,
        .cq = &*cq.queue,
        .keys = &port.keys(),
    };
  };
  uint64_t send_ring = driver.sq_buf_addr;
  if (request.qp_type == IBV_QPT_RC) {  // One buffer holds both its rings.
    qp.connection.emplace(
        port.hardware(),
        Connection::Address{static_cast<int>(device().index), qp.destination.qp_number},
        ring(driver.buf_addr, driver.rq_wqe_count, 0, *receive_cq), 1u << driver.rq_wqe_shift,
        (driver.flags & MLX5_QP_FLAG_SCATTER_CQE) != 0);
    send_ring = driver.buf_addr + (uint64_t{driver.rq_wqe_count} << driver.rq_wqe_shift);
  } else if (driver.rq_wqe_count > 0) {
    const ReceiveQueue::Format format{
        .wqe_size = 1u << driver.rq_wqe_shift,
        .strip_vlan = (request.create_flags & IBV_QP_CREATE_CVLAN_STRIPPING) != 0,
        .keep_fcs = (request.create_flags & IBV_QP_CREATE_SCATTER_FCS) != 0,
        .cqe_v1 = cqe_v1_,
    };
    qp.only_queue = &qp.receive.emplace(
        port.hardware(), ring(driver.buf_addr, driver.rq_wqe_count, 0, *receive_cq), format);
    qp.destination.table = {&qp.only_queue, 1};
  }
  if (driver.sq_wqe_count > 0) {
    qp.send.emplace(port.hardware(), ring(send_ring, driver.sq_wqe_count, 1, *send_cq), doorbell,
                    qp.connection ? &*qp.connection : nullptr);
  }
  // The library also counts the two registers of each UAR that it cannot use.
  call.DriverReply(mlx5_ib_create_qp_resp{.bfreg_index = index / 2 * 4 + index % 2});
  return 0;
}

// A free dedicated register, or else the least used shared one. Register 0 is the last resort.
uint32_t Context::ChooseStaticRegister() {
  const auto queues = [this](uint32_t index) { return registers_[{false, index}].queues; };
  const uint32_t shared = static_registers_ - std::min(dedicated_registers_, static_registers_);
  for (uint32_t index = shared; index < static_registers_; ++index) {
    if (queues(index) == 0) return index;
  }
  uint32_t best = shared > 1 ? 1 : 0;
  for (uint32_t index = 2; index < shared; ++index) {
    if (queues(index) < queues(best)) best = index;
  }
  return best;
}

DoorbellRegister* Context::RegisterAt(bool dynamic, uint32_t index) {
  constexpr size_t kUarSize = 4096;
  constexpr size_t kFirstRegister = 0x800;
  const size_t at = index / 2 * kUarSize + kFirstRegister + size_t{index % 2} * kRegisterSize;
  const size_t page = at / PageSize();
  DoorbellRegister& doorbell = registers_[{dynamic, index}];
  for (size_t place = 0; place < DoorbellRegister::kPlaces; ++place) {
    const size_t mapped_as = place < 2 ? MLX5_IB_MMAP_REGULAR_PAGE : MLX5_IB_MMAP_NC_PAGE;
    const size_t command = dynamic ? size_t{MLX5_IB_MMAP_ALLOC_WC} : mapped_as;
    const size_t file_page = page >> 8 << 16 | command << 8 | (page & 0xff);
    Mapping& mapping = uar_pages_[file_page];
    if (!mapping) mapping = MapShared(file_, file_page * PageSize(), PageSize(), PROT_READ);
    if (!mapping) return nullptr;
    doorbell.places[place] = reinterpret_cast<const uint64_t*>(mapping.get() + at % PageSize() +
                                                               place % 2 * (kRegisterSize / 2));
  }
  return &doorbell;
}

int Context::ModifyQp(const Call& call) {
  constexpr char kCall[] = "ibv_modify_qp";
  const auto request = call.Core<ib_uverbs_modify_qp>();
  Qp* qp = Find<Qp>(request.qp_handle);
  if (qp == nullptr) return Refuse(EINVAL, kCall, "there is no such QP");
  if (qp->hashing) return Refuse(ENOSYS, kCall, "a hash QP has no state");
  if (request.attr_mask & IBV_QP_RATE_LIMIT) return EOPNOTSUPP;

  const int from = ActualState(*qp);
  const int to = request.attr_mask & IBV_QP_STATE ? request.qp_state : from;
  if (!MayChange(from, to)) {
    return Refuse(EINVAL, kCall, "states go in the order RESET, INIT, RTR, RTS");
  }
  const bool needs_port = from == IBV_QPS_RESET && to == IBV_QPS_INIT;
  const uint32_t others = request.attr_mask & ~(IBV_QP_STATE | IBV_QP_CUR_STATE);
  if (const int error = others & IBV_QP_PORT ? CheckPort(kCall, request.port_num) : 0) return error;
  if (qp->connection) {
    if (const int error = ModifyConnection(request, from, to, *qp->connection)) return error;
  } else if (others != (needs_port ? uint32_t{IBV_QP_PORT} : 0)) {
    return Refuse(EINVAL, kCall,
                  "a raw packet QP takes a port on leaving RESET, and no other attribute");
  }

  // Linux tells firmware the state that it last set or read, which a failed queue has left.
  if (!qp->connection && from != qp->state) {
    return Refuse(EINVAL, kCall, "the queue has failed; ibv_query_qp makes the kernel see that");
  }

  qp->state = to;
  if (qp->receive) qp->receive->SetState(StateOfQueue(to, IBV_QPS_INIT));
  if (qp->send) qp->send->SetState(StateOfQueue(to, IBV_QPS_RTS));
  call.Reply(ib_uverbs_ex_modify_qp_resp{.response_length = sizeof(ib_uverbs_ex_modify_qp_resp)});
  return 0;
}

int Context::ModifyConnection(const ib_uverbs_modify_qp& request, int from, int to,
                              Connection& connection) {
  uint32_t needed = 0;
  if (from == IBV_QPS_RESET && to == IBV_QPS_INIT) {
    needed = IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS;
  } else if (to == IBV_QPS_RTR) {
    needed = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
             IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
  } else if (from == IBV_QPS_RTR && to == IBV_QPS_RTS) {
    needed = IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_SQ_PSN |
             IBV_QP_MAX_QP_RD_ATOMIC;
  }
  if ((request.attr_mask & needed) != needed ||
      (to == IBV_QPS_RTR && (!request.dest.is_global || request.dest.sgid_index != 0))) {
    return Refuse(EINVAL, "ibv_modify_qp",
                  "this change of state lacks an attribute, or a global route from GID 0");
  }
  if (request.attr_mask & IBV_QP_ACCESS_FLAGS) connection.Allow(request.qp_access_flags);
  // A port's GID ends with its index.
  if (to == IBV_QPS_RTR)
    connection.Connect(Connection::Address{request.dest.dgid[15], request.dest_qp_num},
                       request.dest.traffic_class);
  if (to == IBV_QPS_RESET || to == IBV_QPS_ERR) connection.Connect(std::nullopt);
  return 0;
}

int Context::QueryQp(const Call& call) {
  Qp* qp = Find<Qp>(call.Core<ib_uverbs_query_qp>().qp_handle);
  if (qp == nullptr) return Refuse(EINVAL, "ibv_query_qp", "there is no such QP");
  const uint8_t state = qp->state = ActualState(*qp);
  call.Reply(ib_uverbs_query_qp_resp{
      .qp_state = state, .cur_qp_state = state, .port_num = device().uplink});
  return 0;
}

}  // namespace nicsim
