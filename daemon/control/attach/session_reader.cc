// What a session does for a reader beyond attaching it: its name, its place, and its questions.
#include "daemon/control/attach/session.h"

namespace nicd {

using shm::Refusal;

Session::Result Session::TakeName() {
  const bool resumes = (request_.flags & shm::kResume) != 0;
  if (request_.label[0] == '\0' && request_.flags == 0) return std::nullopt;
  if ((request_.flags & ~shm::kResume) != 0 || !shm::IsLabel(request_.label))
    return Failure{Refusal::kMalformed, "nicd cannot read this request; use its client library"};
  if (resumes && request_.type == shm::MessageType::kReadInto) {
    return Failure{Refusal::kBadArgument,
                   "a --dmabuf flow stops with its reader, so there is nothing to resume"};
  }
  if (resumes && acceptance_.on_demand != 0) {
    return Failure{Refusal::kBadArgument,
                   absl::StrCat("flow ", request_.name,
                                " is on demand, and a subscription ends with its reader, so there "
                                "is nothing to resume")};
  }
  if (const absl::Status status = flow_->names().Use({peer_.uid, request_.label}); !status.ok())
    return Failure{Refusal::kLimit, absl::StrCat("flow ", request_.name, ": ", status.message())};
  attachment_.name = request_.label;
  return std::nullopt;
}

// Until the last reader of this name has left, nobody knows where it leaves off.
Session::Result Session::CheckResumable() const {
  if ((request_.flags & shm::kResume) == 0) return std::nullopt;
  for (const auto& [id, other] : flow_->attachments()) {
    if (other->name != attachment_.name || other->peer.uid != peer_.uid) continue;
    for (const auto& [index, lane] : other->lanes) {
      const bool wanted =
          request_.queue == shm::kAllQueues || std::cmp_equal(request_.queue, index);
      if (lane->reader() == nullptr || !wanted) continue;
      return Failure{Refusal::kLimit,
                     absl::StrCat("pid ", other->peer.pid, " is still reading flow ", request_.name,
                                  " under this name; stop it first, or use another name")};
    }
  }
  return std::nullopt;
}

// Returns whether it has resumed.
bool Session::StartLane(uint32_t queue, QueueLane& lane) {
  if (attachment_.name.empty() || backs_flow_) {
    lane.Start(socket_->get(), id_);
    return false;
  }
  const Place* const kept = flow_->names().Find(NameKey(), queue);
  const bool resumes = kept != nullptr && (request_.flags & shm::kResume) != 0;
  lane.Start(socket_->get(), id_, /*named=*/true, resumes ? kept : nullptr);
  flow_->names().Forget(NameKey(), flow_->queues(), queue);
  return resumes;
}

void Session::LeaveLane(uint32_t queue, QueueLane& lane, std::optional<shm::EndReason> reason) {
  if (const std::optional<Place> place = lane.Leave(reason))
    flow_->names().Keep(workers_.control, NameKey(), flow_->queues(), queue, *place);
}

void Session::OnQuestion(const shm::Question& question) {
  const bool skips = question.type == shm::MessageType::kSkip;
  const auto lane = attachment_.lanes.find(question.queue);
  if (acceptance_.version < shm::kSpanVersion || lane == attachment_.lanes.end() ||
      (!skips && question.type != shm::MessageType::kAskCounters)) {
    return Close();
  }
  shm::Answer answer = lane->second->Answer(skips);
  answer.serial = question.serial;
  // A client that leaves its socket full has stopped listening.
  static_cast<void>(shm::SendMessage(socket_->get(), &answer, sizeof answer));
  if (CountQuestion()) Throttle();
}

// Returns whether that was the last of its period.
bool Session::CountQuestion() {
  if (Now() >= period_end_) {
    period_end_ = Now() + kQuestionPeriod;
    questions_ = 0;
  }
  return ++questions_ >= kQuestionsPerPeriod;
}

void Session::Throttle() {
  if (!PauseReading()) return Close();
  step_ = workers_.control.After(period_end_ - Now(), [this] {
    period_end_ = 0;
    ResumeReading();
  });
}

// A reader that leaves meanwhile must give up its quota and its name before the next one asks.
bool Session::PauseReading() {
  watch_ = {};
  auto hang_up = workers_.control.WatchForHangUp(socket_->get(), [this] { Close(); });
  if (!hang_up.ok()) return false;
  watch_ = *std::move(hang_up);
  return true;
}

void Session::ResumeReading() {
  watch_ = {};
  if (!Watch().ok()) Close();
}

}  // namespace nicd
