#include "tools/nicperf/engine/session.h"

#include <algorithm>
#include <numeric>

#include "tools/nicperf/engine/trial.h"

namespace nicperf {
namespace {

uint64_t Sum(const wire::Tally& tally) {
  return std::accumulate(tally.operations().begin(), tally.operations().end(), uint64_t{0});
}

}  // namespace

uint64_t Result::operations() const {
  uint64_t sum = 0;
  for (const wire::Tally& tally : tallies) sum += Sum(tally);
  return sum;
}

double Result::per_second() const {
  uint64_t longest = 1;
  for (const wire::Tally& tally : tallies) longest = std::max(longest, tally.nanoseconds());
  return static_cast<double>(operations()) * 1e9 / static_cast<double>(longest);
}

absl::StatusOr<Session> Session::Start(Side side, LocalOptions options, std::vector<Nic> nics,
                                       Channel channel) {
  Session session(side, std::move(options), std::move(nics), std::move(channel));
  NICD_RETURN_IF_ERROR(session.Tell(session.Greet()));
  return session;
}

absl::Status Session::Greet() {
  for (Nic& nic : nics_) NICD_RETURN_IF_ERROR(nic.ChooseGid(options_, channel_.LocalAddress()));
  wire::Message message;
  const uint32_t ours = std::max(nics_.size(), options_.on_gpu() ? options_.gpus.size() : 1);
  message.mutable_hello()->set_lanes(ours);
  NICD_RETURN_IF_ERROR(channel_.Send(message));
  NICD_ASSIGN_OR_RETURN(message, channel_.Receive(wire::Message::kHello));
  lanes_per_thread_ = std::max(ours, message.hello().lanes());  // Checked with each test.
  return absl::OkStatus();
}

absl::Status Session::Tell(absl::Status status) const {
  if (!status.ok() && !absl::IsAborted(status)) {
    wire::Message message;
    message.set_error(nicd::Message(status));
    channel_.Send(message).IgnoreError();
  }
  return status;
}

absl::StatusOr<Result> Session::Run(const Test& test, const Progress& progress) {
  absl::StatusOr<Result> result = [&]() -> absl::StatusOr<Result> {
    NICD_RETURN_IF_ERROR(Check(test, lanes_per_thread_));
    if (side_ == Side::kClient) {
      wire::Message message;
      *message.mutable_test() = test;
      NICD_RETURN_IF_ERROR(channel_.Send(message));
    }
    return Trial(*this, test).Run(progress);
  }();
  NICD_RETURN_IF_ERROR(Tell(result.status()));
  return result;
}

absl::Status Session::Finish() {
  wire::Message message;
  message.set_goodbye(true);
  return channel_.Send(message);
}

absl::Status Session::Serve(const std::function<void(const Result&)>& report,
                            const Progress& progress) {
  for (;;) {
    NICD_ASSIGN_OR_RETURN(const wire::Message message,
                          channel_.Receive(wire::Message::KIND_NOT_SET));
    if (message.has_goodbye()) return absl::OkStatus();
    NICD_ASSIGN_OR_RETURN(const Result result, Run(message.test(), progress));
    report(result);
  }
}

bool Session::HasThreadDomains() const {
  return std::ranges::all_of(
      nics_, [](const Nic& nic) { return verbs::ThreadDomain::Create(nic.pd.get()).ok(); });
}

}  // namespace nicperf
