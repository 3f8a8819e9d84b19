#include "tools/nicperf/engine/trial.h"

#include <algorithm>
#include <mutex>
#include <thread>

#include "absl/cleanup/cleanup.h"
#include "tools/nicperf/smart/throttle.h"

namespace nicperf {

using nicd::Nanos;
using nicd::Now;

Trial::Trial(const Session& session, const Test& test)
    : session_(session),
      test_(test),
      is_client_(session.side_ == Session::Side::kClient),
      initiates_(test.direction() != (is_client_ ? Test::FROM_SERVER : Test::FROM_CLIENT)),
      is_target_(test.direction() != (is_client_ ? Test::FROM_CLIENT : Test::FROM_SERVER)) {}

size_t Trial::NicOf(size_t lane) const {
  return lane % session_.lanes_per_thread_ % session_.nics_.size();
}

uint64_t Trial::Seed(size_t lane, bool ours) const {
  return 2 * lane + (is_client_ == ours ? 1 : 0);
}

absl::Status Trial::MakeLanes() {
  const LocalOptions& options = session_.options_;
  for (size_t i = 0; IsAtomic(test_) && is_target_ && i < session_.nics_.size(); ++i) {
    NICD_ASSIGN_OR_RETURN(
        counters_.emplace_back(),
        Registered::Create(session_.nics_[i], options.memory, options.gpus[i % options.gpus.size()],
                           options, 4096, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_ATOMIC));
    NICD_RETURN_IF_ERROR(counters_.back().memory->Write(0, std::array<uint8_t, 8>{}));
  }
  for (uint32_t thread = 0; thread < test_.threads(); ++thread) {
    std::vector<Lane*> own;
    for (uint32_t i = 0; i < session_.lanes_per_thread_; ++i) {
      const Nic& nic = session_.nics_[NicOf(i)];
      ibv_pd* pd = nic.pd.get();
      if (initiates_ && test_.private_doorbells()) {
        verbs::ThreadDomain& domain = domains_[{thread, NicOf(i)}];
        if (!domain.pd) {
          absl::StatusOr<verbs::ThreadDomain> made = verbs::ThreadDomain::Create(pd);
          NICD_RETURN_IF_ERROR(nicd::WithContext("--doorbell per-thread", made.status()));
          domain = *std::move(made);
        }
        pd = domain.pd.get();
      }
      NICD_ASSIGN_OR_RETURN(
          auto lane, Lane::Create({nic, pd, options, test_, options.gpus[i % options.gpus.size()],
                                   initiates_, is_target_}));
      if (test_.verify() && !IsAtomic(test_))
        NICD_RETURN_IF_ERROR(lane->FillSources(Seed(lanes_.size(), true)));
      own.push_back(lanes_.emplace_back(std::move(lane)).get());
    }
    workers_.emplace_back(test_, std::move(own), thread, options.proxy_block_bytes, signals_);
  }
  return absl::OkStatus();
}

absl::Status Trial::Connect() {
  wire::Message ours;
  for (size_t i = 0; i < lanes_.size(); ++i) {
    *ours.mutable_endpoints()->add_lanes() =
        lanes_[i]->Describe(counters_.empty() ? nullptr : &counters_[NicOf(i)]);
  }
  // In turn, since two long messages sent at once could each wait for the other to be read.
  if (is_client_) NICD_RETURN_IF_ERROR(session_.channel_.Send(ours));
  NICD_ASSIGN_OR_RETURN(const wire::Message theirs,
                        session_.channel_.Receive(wire::Message::kEndpoints));
  if (!is_client_) NICD_RETURN_IF_ERROR(session_.channel_.Send(ours));
  if (static_cast<size_t>(theirs.endpoints().lanes_size()) != lanes_.size())
    return absl::DataLossError("the peer made another number of connections");
  for (size_t i = 0; i < lanes_.size(); ++i)
    NICD_RETURN_IF_ERROR(lanes_[i]->Connect(theirs.endpoints().lanes(static_cast<int>(i))));
  return absl::OkStatus();
}

absl::Status Trial::Meet() const {
  wire::Message message;
  message.set_ready(true);
  NICD_RETURN_IF_ERROR(session_.channel_.Send(message));
  return session_.channel_.Receive(wire::Message::kReady).status();
}

absl::Status Trial::TakePeerTally() {
  NICD_ASSIGN_OR_RETURN(const wire::Message message,
                        session_.channel_.Receive(wire::Message::kTally));
  const wire::Tally& tally = message.tally();
  if (static_cast<size_t>(tally.operations_size()) != lanes_.size() ||
      (tally.latency_ns_size() != 0 && tally.latency_ns_size() != 5)) {
    return absl::DataLossError("the peer sent an impossible result");
  }
  theirs_ = tally;
  signals_.peer_done.store(true, std::memory_order_release);
  return absl::OkStatus();
}

absl::Status Trial::SendTally(Nanos elapsed, uint32_t throttle) {
  ours_.set_nanoseconds(elapsed);
  ours_.set_throttle(throttle);
  for (const auto& lane : lanes_) ours_.add_operations(lane->completed);
  std::vector<uint32_t> latencies;
  for (const Worker& worker : workers_) {
    ours_.set_retries(ours_.retries() + worker.retries);
    latencies.insert(latencies.end(), worker.latencies.begin(), worker.latencies.end());
  }
  std::ranges::sort(latencies);
  for (const size_t per_mille : {0, 500, 990, 999, 1000}) {
    if (!latencies.empty())
      ours_.add_latency_ns(latencies[(latencies.size() - 1) * per_mille / 1000]);
  }
  wire::Message message;
  *message.mutable_tally() = ours_;
  return session_.channel_.Send(message);
}

// This thread keeps the time, tunes the throttle and listens to the peer, while the workers work.
absl::Status Trial::Measure(const Progress& progress) {
  const bool serves = is_target_ && test_.operation() == Test::SEND;
  std::mutex mutex;
  absl::Status first_error;  // These three are guarded by it.
  size_t initiating = initiates_ ? workers_.size() : 0;
  Nanos finish = 0;
  const auto work = [&](Worker& worker) {
    signals_.go.wait(false);
    absl::Status status = initiates_ ? worker.Initiate() : absl::OkStatus();
    if (initiates_ && status.ok()) {
      const std::lock_guard lock(mutex);
      --initiating;
      finish = Now();
    }
    if (serves && status.ok()) status = worker.Serve(theirs_);
    const std::lock_guard lock(mutex);
    first_error.Update(status);
  };
  const auto release = [this] {
    signals_.go = true;
    signals_.go.notify_all();
  };
  std::vector<std::jthread> threads;
  const absl::Cleanup stop = [&] {
    signals_.abort = true;
    release();
  };
  if (initiates_ || serves) {
    for (Worker& worker : workers_) threads.emplace_back(work, std::ref(worker));
  }

  NICD_RETURN_IF_ERROR(Meet());
  const Nanos start = Now();
  ThrottleTuner tuner(test_.depth(), start);
  const uint32_t fixed =
      test_.throttle() != 0 ? std::min(test_.throttle(), test_.depth()) : test_.depth();
  signals_.credits = test_.tune_throttle() ? tuner.limit() : fixed;
  release();
  // Waking more often than it must would take time from a worker on a small machine.
  const Nanos tick = (test_.tune_throttle() ? 1 : 20) * nicd::kMillisecond;
  for (bool sent = false; !sent || !signals_.peer_done;) {
    if (!session_.channel_.Readable(tick)) {
      // Nothing from the peer.
    } else if (!signals_.peer_done) {
      NICD_RETURN_IF_ERROR(TakePeerTally());
    } else {
      // It cannot go on before it has our tally, so this is its error or its end.
      NICD_RETURN_IF_ERROR(session_.channel_.Receive(wire::Message::kError).status());
    }
    const Nanos now = Now();
    uint64_t completions = 0;
    for (const Worker& worker : workers_) completions += worker.completions();
    if (test_.duration_ms() != 0 && now - start >= test_.duration_ms() * nicd::kMillisecond)
      signals_.time_is_up = true;
    if (test_.tune_throttle()) {
      tuner.Observe(now, completions);
      signals_.credits = tuner.limit();
    }
    if (initiates_ && progress) progress(completions, now - start);
    const std::lock_guard lock(mutex);
    NICD_RETURN_IF_ERROR(first_error);
    if (initiating == 0 && !std::exchange(sent, true)) {
      NICD_RETURN_IF_ERROR(
          SendTally(initiates_ ? finish - start : 0, test_.tune_throttle() ? tuner.best() : 0));
    }
  }
  threads.clear();
  return first_error;
}

absl::Status Trial::Verify() const {
  if (IsAtomic(test_)) {
    uint64_t counted = 0;
    for (const Registered& counter : counters_) {
      uint64_t value = 0;
      NICD_RETURN_IF_ERROR(
          counter.memory->Read(0, {reinterpret_cast<uint8_t*>(&value), sizeof value}));
      counted += value;
    }
    const uint64_t expected = Result{test_, {theirs_}}.operations();
    if (counted == expected) return absl::OkStatus();
    return absl::DataLossError(absl::StrCat("data mismatch: the counter ended at ", counted,
                                            " after ", expected, " operations"));
  }
  const wire::Tally& arrivals = test_.operation() == Test::READ ? ours_ : theirs_;
  for (size_t i = 0; i < lanes_.size(); ++i) {
    NICD_RETURN_IF_ERROR(nicd::WithContext(
        absl::StrCat("connection ", i),
        lanes_[i]->CheckSinks(Seed(i, false), arrivals.operations(static_cast<int>(i)))));
  }
  return absl::OkStatus();
}

absl::StatusOr<Result> Trial::Run(const Progress& progress) {
  NICD_RETURN_IF_ERROR(MakeLanes());
  NICD_RETURN_IF_ERROR(Connect());
  NICD_RETURN_IF_ERROR(Measure(progress));
  if (test_.verify()) NICD_RETURN_IF_ERROR(Verify());
  NICD_RETURN_IF_ERROR(Meet());
  Result result = {test_};
  if (test_.direction() != Test::FROM_SERVER)
    result.tallies.push_back(is_client_ ? ours_ : theirs_);
  if (test_.direction() != Test::FROM_CLIENT)
    result.tallies.push_back(is_client_ ? theirs_ : ours_);
  return result;
}

}  // namespace nicperf
