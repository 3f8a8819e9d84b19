// QPs: reliable connections between the two ports, and those that mlx5_ib makes for itself.
#include <infiniband/verbs.h>

#include "tools/nicsim/pci/firmware/firmware.h"

namespace nicsim {
namespace {

namespace qpc = prm::qpc;

// Linux's MLX5_QP_STATE_*, MLX5_QP_ST_* and the kinds of receive queue.
enum State : uint32_t { kReset = 0, kInit = 1, kRtr = 2, kRts = 3, kError = 6, kAny = 0xff };
enum Service : uint32_t { kReliable = 0x0, kUmr = 0xc };
enum ReceiveKind : uint32_t { kOwnRing = 0, kNoRing = 3 };

struct Transition {
  uint16_t opcode;
  State from;
  State to;
};
constexpr Transition kTransitions[] = {
    {prm::op::RST2INIT_QP, kReset, kInit}, {prm::op::INIT2INIT_QP, kInit, kInit},
    {prm::op::INIT2RTR_QP, kInit, kRtr},   {prm::op::RTR2RTS_QP, kRtr, kRts},
    {prm::op::RTS2RTS_QP, kRts, kRts},     {prm::op::TO_ERR_QP, kAny, kError},
    {prm::op::TO_RST_QP, kAny, kReset}};

// A datagram may always be lost, and here every one is.
class Datagrams final : public Transport {
  Syndrome Execute(FrameView /*wqe*/) override { return kNoError; }
};

uint32_t ActualState(const firmware::Qp& qp) {
  return qp.queue && qp.queue->state() == QueueState::kError ? kError : qp.state;
}

}  // namespace

void Firmware::CreateQp(Bits in, Bits out) {
  const Bits context = in.At(prm::create_qp_in::qpc);
  const uint64_t most = Cap(prm::cmd_hca_cap::log_max_qp_sz);
  Require(context[qpc::log_sq_size] <= most && context[qpc::log_rq_size] <= most,
          "it has too many WQEs");
  const bool receives = context[qpc::rq_type] == kOwnRing;
  Require(receives || context[qpc::rq_type] == kNoRing, "the model has no shared RQs");
  const uint32_t receive_wqes = receives ? 1u << context[qpc::log_rq_size] : 0;
  const uint32_t receive_wqe_size = 16u << context[qpc::log_rq_stride];
  const uint32_t send_blocks = context[qpc::no_sq] ? 0 : 1u << context[qpc::log_sq_size];
  const uint64_t send_ring_at = uint64_t{receive_wqes} * receive_wqe_size;

  auto qp = objects_.Make<firmware::Qp>();
  const uint32_t domain = context[qpc::st] == kUmr
                              ? MemoryKeys::kAnyDomain
                              : qp->Use(objects_.Get<firmware::Pd>(context[qpc::pd])).number;
  const Pages buffer = Ring(in.At(prm::create_qp_in::pas), context[qpc::log_page_size],
                            context[qpc::page_offset], send_ring_at + uint64_t{send_blocks} * 64);
  const auto ring = [&](uint64_t at, uint32_t count, int record_word, Field cq) {
    return WorkRing{.number = qp->number,
                    .user_index = Cap(prm::cmd_hca_cap::cqe_version)
                                      ? static_cast<uint32_t>(context[qpc::user_index])
                                      : 0,
                    .domain = domain,
                    .entries = buffer.From(at),
                    .count = count,
                    .record = Record(context[qpc::dbr_addr]) + record_word,
                    .cq = &*qp->Use(objects_.Get<firmware::Cq>(context[cq])).queue,
                    .keys = &setup_.port.keys()};
  };
  if (context[qpc::st] == kReliable) {
    auto connection = std::make_unique<Connection>(
        hardware_, Connection::Address{setup_.index, qp->number},
        ring(0, receive_wqes, 0, qpc::cqn_rcv), receive_wqe_size, context[qpc::cs_res] != 0);
    qp->connection = connection.get();
    qp->transport = std::move(connection);
  } else if (context[qpc::st] == kUmr) {
    qp->transport = MakeUmrTransport(qp->number);
  } else {
    qp->transport = std::make_unique<Datagrams>();
  }
  if (send_blocks > 0) {
    qp->uar = qp->Use(objects_.Get<firmware::Uar>(context[qpc::uar_page])).number;
    qp->queue.emplace(hardware_, ring(send_ring_at, send_blocks, 1, qpc::cqn_snd), nullptr,
                      qp->transport.get());
  }
  out.Set(kNumber, objects_.Keep(std::move(qp)));
}

void Firmware::ModifyQp(Bits in, Bits /*out*/) {
  auto& qp = objects_.Get<firmware::Qp>(in[kNumber]);
  const Transition& change =
      *std::ranges::find(kTransitions, Load16(in.bytes().data()), &Transition::opcode);
  Require(change.from == kAny || change.from == ActualState(qp),
          "the QP is not in the state that the request leaves", Refusal::kBadQpState);
  qp.state = change.to;
  if (qp.queue && change.to == kRts) qp.queue->SetState(QueueState::kReady);
  if (qp.queue && change.from == kAny) {
    qp.queue->SetState(change.to == kError ? QueueState::kError : QueueState::kReset);
  }
  if (qp.connection == nullptr) return;
  if (change.from == kAny) qp.connection->Connect(std::nullopt);
  if (change.to != kRtr) return;

  const Bits context = in.At(prm::init2rtr_qp_in::qpc);
  qp.connection->Allow((context[qpc::rre] ? IBV_ACCESS_REMOTE_READ : 0) |
                       (context[qpc::rwe] ? IBV_ACCESS_REMOTE_WRITE : 0) |
                       (context[qpc::rae] ? IBV_ACCESS_REMOTE_ATOMIC : 0));
  // A port's MAC address ends with its index.
  const Bits path = context.At(qpc::primary_address_path);
  qp.connection->Connect(Connection::Address{static_cast<int>(path[prm::ads::rmac_31_0] & 0xff),
                                             static_cast<uint32_t>(context[qpc::remote_qpn])},
                         path[prm::ads::tclass]);
}

void Firmware::QueryQp(Bits in, Bits out) {
  const Bits context = out.At(prm::query_qp_out::qpc);
  context.Set(qpc::state, ActualState(objects_.Get<firmware::Qp>(in[kNumber])));
  context.At(qpc::primary_address_path).Set(prm::ads::vhca_port_num, 1);
}

}  // namespace nicsim
