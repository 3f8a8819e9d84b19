#include "tools/nicperf/engine/worker.h"

#include <sched.h>

#include <algorithm>

#include "tools/nicperf/smart/backoff.h"

namespace nicperf {
namespace {

using nicd::Nanos;
using nicd::Now;

constexpr size_t kLatencySamples = 1 << 18;
constexpr Nanos kLastReceivePatience = 10 * nicd::kSecond;

// A signalled request's id says what its completion stands for, so a short batch counts as short.
constexpr uint64_t Covering(uint64_t requests, uint64_t messages) {
  return requests << 32 | messages;
}

// Lets others run when threads outnumber cores, at no cost to a thread that keeps finding work.
class Patience {
 public:
  void Note(bool worked) {
    idle_ = worked ? 0 : idle_ + 1;
    if (idle_ % 256 == 255) sched_yield();
  }

 private:
  uint32_t idle_ = 0;
};

ibv_wr_opcode OpcodeOf(Test::Operation operation) {
  constexpr std::array kOpcodes = {IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ, IBV_WR_SEND,
                                   IBV_WR_ATOMIC_CMP_AND_SWP, IBV_WR_ATOMIC_FETCH_AND_ADD};
  return kOpcodes[operation];
}

}  // namespace

Worker::Worker(const Test& test, std::vector<Lane*> lanes, uint32_t index,
               uint32_t proxy_block_bytes, const Signals& signals)
    : test_(test),
      lanes_(std::move(lanes)),
      index_(index),
      proxy_block_bytes_(proxy_block_bytes),
      signals_(signals),
      quota_(test.duration_ms() != 0 ? UINT64_MAX : test.iterations()),
      requests_(std::min(test.signal_every(), test.depth())),
      segments_(requests_.size()) {}

bool Worker::MayStart() const {
  return started_ < quota_ && !signals_.time_is_up.load(std::memory_order_relaxed);
}

absl::Status Worker::Post(Lane& lane, ibv_send_wr* first) {
  ibv_send_wr* refused = nullptr;
  return verbs::Check(ibv_post_send(lane.qp.get(), first, &refused), "ibv_post_send",
                      lane.qp->context);
}

absl::StatusOr<std::span<const ibv_wc>> Worker::Poll(ibv_cq* cq) {
  const int count = ibv_poll_cq(cq, static_cast<int>(polled_.size()), polled_.data());
  if (count < 0) return verbs::Error("ibv_poll_cq", cq->context, EIO);
  const std::span<const ibv_wc> done(polled_.data(), count);
  for (const ibv_wc& completion : done) {
    if (completion.status == IBV_WC_SUCCESS) continue;
    const char* cause = completion.status == IBV_WC_RETRY_EXC_ERR
                            ? "; the peer has gone, or the fabric does not reach it"
                        : completion.status == IBV_WC_REM_ACCESS_ERR
                            ? "; the peer refused the rkey or the address"
                            : "";
    return absl::InternalError(absl::StrCat("a request on ", cq->context->device->name, " failed: ",
                                            ibv_wc_status_str(completion.status), cause));
  }
  return done;
}

void Worker::CountCompleted(Lane& lane, uint64_t messages) {
  lane.completed += messages;
  completions_.store(completions() + messages, std::memory_order_relaxed);
}

void Worker::RecordLatency(Nanos since) {
  const auto elapsed = static_cast<uint32_t>(std::min<Nanos>(Now() - since, UINT32_MAX));
  (latencies.size() < kLatencySamples ? latencies.emplace_back()
                                      : latencies[latency_count_++ % kLatencySamples]) = elapsed;
}

absl::Status Worker::PostBatch(Lane& lane, uint32_t count) {
  const Test::Operation operation = test_.operation();
  const bool lands_here = operation == Test::READ || operation == Test::FAA;
  for (uint32_t i = 0; i < count; ++i, ++lane.posted) {
    const uint64_t source = lane.slots.Source(lane.posted);
    const uint64_t sink = source + lane.slots.Sink(0);
    segments_[i] = lane.buffer.Segment(lands_here ? sink : source, test_.bytes());
    ibv_send_wr& request = requests_[i];
    request.next = i + 1 < count ? &requests_[i + 1] : nullptr;
    request.sg_list = &segments_[i];
    request.num_sge = 1;
    request.opcode = OpcodeOf(operation);
    request.send_flags = test_.send_inline() ? unsigned{IBV_SEND_INLINE} : 0;
    if (operation == Test::FAA) {
      request.wr.atomic = {
          .remote_addr = lane.peer.address(), .compare_add = 1, .rkey = lane.peer.rkey()};
    } else {
      request.wr.rdma = {lane.peer.address() + (lands_here ? source : sink), lane.peer.rkey()};
    }
  }
  requests_[count - 1].send_flags |= IBV_SEND_SIGNALED;
  requests_[count - 1].wr_id = Covering(count, count);
  started_ += count;
  outstanding_ += count;
  return Post(lane, requests_.data());
}

// While this block is copied out of the GPU, the NIC is sending those before it.
absl::Status Worker::PostStagedBlock(Lane& lane) {
  const uint32_t bytes = std::min(proxy_block_bytes_, test_.bytes() - staged_bytes_);
  ibv_sge segment =
      lane.staging.Segment(lane.staged++ % lane.staging_blocks * proxy_block_bytes_, bytes);
  NICD_RETURN_IF_ERROR(lane.buffer.memory->Read(lane.slots.Source(lane.posted) + staged_bytes_,
                                                {reinterpret_cast<uint8_t*>(segment.addr), bytes}));
  const bool last = staged_bytes_ + bytes == test_.bytes();
  ibv_send_wr request = {.wr_id = Covering(1, last ? 1 : 0),
                         .sg_list = &segment,
                         .num_sge = 1,
                         .opcode = IBV_WR_RDMA_WRITE,
                         .send_flags = IBV_SEND_SIGNALED};
  request.wr.rdma = {lane.peer.address() + lane.slots.Sink(lane.posted) + staged_bytes_,
                     lane.peer.rkey()};
  staged_bytes_ = last ? 0 : staged_bytes_ + bytes;
  if (last) {
    ++lane.posted;
    ++started_;
  }
  ++outstanding_;
  return Post(lane, &request);
}

absl::Status Worker::Stream() {
  Patience patience;
  Nanos began = 0;
  for (size_t turn = 0; (MayStart() || staged_bytes_ > 0 || outstanding_ > 0) &&
                        !signals_.abort.load(std::memory_order_relaxed);) {
    uint32_t credits = signals_.credits.load(std::memory_order_relaxed);
    if (proxy_block_bytes_ != 0) credits = std::min<uint64_t>(credits, lanes_[0]->staging_blocks);
    // A batch above the credits could never be admitted.
    const uint32_t batch = proxy_block_bytes_ != 0
                               ? 1
                               : std::min<uint64_t>({requests_.size(), credits, quota_ - started_});
    if ((MayStart() || staged_bytes_ > 0) && outstanding_ + batch <= credits) {
      if (test_.latency() && staged_bytes_ == 0) began = Now();
      Lane& lane = *lanes_[turn % lanes_.size()];
      NICD_RETURN_IF_ERROR(proxy_block_bytes_ != 0 ? PostStagedBlock(lane)
                                                   : PostBatch(lane, batch));
      if (staged_bytes_ == 0) ++turn;
      continue;
    }
    const uint32_t before = outstanding_;
    for (Lane* lane : lanes_) {
      NICD_ASSIGN_OR_RETURN(const std::span<const ibv_wc> done, Poll(lane->send_cq.get()));
      for (const ibv_wc& completion : done) {
        const auto messages = static_cast<uint32_t>(completion.wr_id);
        if (test_.latency() && messages > 0) RecordLatency(began);
        outstanding_ -= completion.wr_id >> 32;
        CountCompleted(*lane, messages);
      }
    }
    if (test_.direction() == Test::BOTH && test_.operation() == Test::SEND)
      NICD_RETURN_IF_ERROR(ServeReceives());
    patience.Note(outstanding_ != before);
  }
  return absl::OkStatus();
}

// Each operation adds one to the peer's counter, and is tried again until it wins.
absl::Status Worker::CompareAndSwap() {
  struct Operation {
    enum { kFree, kWaiting, kInFlight } state = kFree;
    uint32_t lane = 0;
    uint32_t failures = 0;
    uint64_t guess = 0;
    Nanos began = 0;
    Nanos due = 0;
  };
  std::vector<Operation> operations(std::min<uint64_t>(test_.depth(), lanes_[0]->slots.count));
  std::vector<uint64_t> latest(lanes_.size());  // What each lane last saw of its counter.
  Backoff backoff(operations.size(), index_, Now());
  Patience patience;
  for (uint32_t open = 0;
       (MayStart() || open > 0) && !signals_.abort.load(std::memory_order_relaxed);) {
    const Nanos now = Now();
    const uint32_t credits = std::min(signals_.credits.load(std::memory_order_relaxed),
                                      test_.backoff() ? backoff.concurrency() : UINT32_MAX);
    for (uint32_t slot = 0; slot < operations.size() && outstanding_ < credits; ++slot) {
      Operation& operation = operations[slot];
      if (operation.state == Operation::kFree && open < credits && MayStart()) {
        operation = {.state = Operation::kWaiting,
                     .lane = static_cast<uint32_t>(started_++ % lanes_.size()),
                     .began = now};
        ++open;
      }
      if (operation.state != Operation::kWaiting || operation.due > now) continue;
      Lane& lane = *lanes_[operation.lane];
      operation.guess = latest[operation.lane];
      operation.state = Operation::kInFlight;
      ibv_sge result = lane.buffer.Segment(lane.slots.Sink(slot), 8);
      ibv_send_wr request = {.wr_id = slot,
                             .sg_list = &result,
                             .num_sge = 1,
                             .opcode = IBV_WR_ATOMIC_CMP_AND_SWP,
                             .send_flags = IBV_SEND_SIGNALED};
      request.wr.atomic = {lane.peer.address(), operation.guess, operation.guess + 1,
                           lane.peer.rkey()};
      ++outstanding_;
      NICD_RETURN_IF_ERROR(Post(lane, &request));
    }
    const uint32_t before = outstanding_;
    for (Lane* lane : lanes_) {
      NICD_ASSIGN_OR_RETURN(const std::span<const ibv_wc> done, Poll(lane->send_cq.get()));
      for (const ibv_wc& completion : done) {
        Operation& operation = operations[completion.wr_id];
        const uint64_t seen = *reinterpret_cast<const volatile uint64_t*>(
            lane->buffer.address + lane->slots.Sink(completion.wr_id));
        const bool won = seen == operation.guess;
        latest[operation.lane] = won ? seen + 1 : seen;
        --outstanding_;
        backoff.Record(won, now);
        operation.state = won ? Operation::kFree : Operation::kWaiting;
        if (won) {
          --open;
          CountCompleted(*lane, 1);
          if (test_.latency()) RecordLatency(operation.began);
        } else {
          ++retries;
          if (test_.backoff()) operation.due = now + backoff.Delay(++operation.failures);
        }
      }
    }
    patience.Note(outstanding_ != before);
  }
  return absl::OkStatus();
}

absl::Status Worker::Initiate() {
  return test_.operation() == Test::CAS ? CompareAndSwap() : Stream();
}

absl::Status Worker::ServeReceives() {
  for (Lane* lane : lanes_) {
    NICD_ASSIGN_OR_RETURN(const std::span<const ibv_wc> done, Poll(lane->receive_cq.get()));
    for (const ibv_wc& completion : done) {
      if (completion.byte_len != test_.bytes())
        return absl::DataLossError(
            absl::StrCat("received ", completion.byte_len, " bytes for ", test_.bytes()));
    }
    lane->received += done.size();
    NICD_RETURN_IF_ERROR(lane->PostReceives(done.size()));
  }
  return absl::OkStatus();
}

absl::Status Worker::Serve(const wire::Tally& expected) {
  Patience patience;
  for (Nanos deadline = nicd::kNever; !signals_.abort.load(std::memory_order_relaxed);
       patience.Note(false)) {
    NICD_RETURN_IF_ERROR(ServeReceives());
    if (!signals_.peer_done.load(std::memory_order_acquire)) continue;
    bool all = true;
    for (size_t i = 0; i < lanes_.size(); ++i)
      all &=
          lanes_[i]->received == expected.operations(static_cast<int>(index_ * lanes_.size() + i));
    if (all) break;
    deadline = std::min(deadline, Now() + kLastReceivePatience);
    if (Now() > deadline)
      return absl::DataLossError("the messages received are not as many as the peer sent");
  }
  return absl::OkStatus();
}

}  // namespace nicperf
