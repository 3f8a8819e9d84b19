// What a session does for a reader of an on-demand flow. The work is the interface's worker's, and
// the reader's further messages wait for it.
#include <cstring>

#include "base/text.h"
#include "daemon/control/attach/session.h"
#include "daemon/util/log.h"

namespace nicd {
namespace {

shm::Refusal RefusalOf(const absl::Status& status) {
  using enum shm::Refusal;
  if (absl::IsPermissionDenied(status)) return kPermission;
  if (absl::IsResourceExhausted(status)) return kLimit;
  if (absl::IsInvalidArgument(status)) return kBadArgument;
  return absl::IsUnavailable(status) ? kDown : kResources;
}

absl::StatusOr<Selection> Apply(Intake& intake, Subscriptions::Subscriber subscriber, bool adds,
                                const std::string& text) {
  NICD_ASSIGN_OR_RETURN(Selection selection, Selection::Parse(text));
  Subscriptions* const subscriptions = intake.subscriptions();
  if (subscriptions == nullptr)
    return absl::UnavailableError("the flow is being changed; try again");
  NICD_RETURN_IF_ERROR(
      WithContext(selection.ToString(), adds ? subscriptions->Add(subscriber, selection)
                                             : subscriptions->Remove(subscriber.id, selection)));
  return selection;
}

}  // namespace

void Session::OnSubscribe(const shm::Subscribe& request) {
  if (acceptance_.on_demand == 0) {
    return OnSubscribed(
        request,
        Invalid("its readers get all its packets, since it was not added with --on-demand"));
  }
  if (!PauseReading()) return Close();
  has_subscribed_ = true;
  step_ = workers_.control.Delegate(
      flow_->interface()->worker(),
      [intake = flow_->intake(), subscriber = Subscriptions::Subscriber{id_, peer_.uid}, request] {
        return Apply(*intake, subscriber, request.type == shm::MessageType::kSubscribe,
                     std::string(request.text, strnlen(request.text, sizeof request.text)));
      },
      [this, request](const absl::StatusOr<Selection>& selection) {
        OnSubscribed(request, selection);
      });
}

void Session::OnSubscribed(const shm::Subscribe& request,
                           const absl::StatusOr<Selection>& selection) {
  const bool adds = request.type == shm::MessageType::kSubscribe;
  shm::Subscribed answer = {.serial = request.serial};
  if (selection.ok()) {
    answer.selection = selection->ToWire();
    if (adds) attachment_.subscriptions.emplace(answer.selection, selection->ToString());
    if (!adds) attachment_.subscriptions.erase(answer.selection);
    if (adds && request.more == 0) flow_->BeginReading(id_);
    log::Debug("flow ", request_.name, ": pid ", peer_.pid, adds ? " subscribed to " : " dropped ",
               selection->ToString());
  } else {
    answer.refusal = RefusalOf(selection.status());
    absl::StrCat(adds ? "cannot subscribe to flow " : "cannot unsubscribe from flow ",
                 request_.name, ": ", selection.status().message())
        .copy(answer.message, sizeof answer.message - 1);
  }
  // A client that leaves its socket full has stopped listening.
  static_cast<void>(shm::SendMessage(socket_->get(), &answer, sizeof answer));
  if (CountQuestion()) return Throttle();
  ResumeReading();
}

void Session::DropSubscriptions() {
  if (!has_subscribed_) return;
  flow_->interface()->worker().Post([intake = flow_->intake(), id = id_] {
    if (Subscriptions* subscriptions = intake->subscriptions()) subscriptions->RemoveAll(id);
  });
}

}  // namespace nicd
