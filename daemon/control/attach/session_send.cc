// A Session's handshake with a sender.
#include "daemon/control/attach/session.h"
#include "daemon/util/log.h"

namespace nicd {

using shm::Refusal;

// A sender that reconnects asks for the port that it had, whatever that is called now.
const InterfaceEntry* Session::FindInterface() const {
  for (const auto& [name, entry] : table_.interfaces) {
    if (request_.flow_id != 0 && entry.live && entry.live->id() == request_.flow_id) return &entry;
  }
  return table_.FindInterface(request_.name).value_or(nullptr);
}

Session::Result Session::ServeSender() {
  const InterfaceEntry* const entry = FindInterface();
  if (entry == nullptr) return FailureFor(table_.FindInterface(request_.name).status());
  const std::string& name = entry->wanted->spec.name();
  if (!entry->up) return Down("interface", name, entry->trouble);
  Interface& interface = *entry->live;
  if (request_.flow_id != 0 && request_.flow_id != interface.id())
    return Failure{Refusal::kUnknownFlow, absl::StrCat("interface ", name, " is another port now")};
  if (!entry->wanted->grant.value().Allows(peer_)) {
    return Failure{Refusal::kPermission,
                   absl::StrCat("no permission to send on interface ", name, " as ", peer_.User(),
                                "; it must be given with --allow-send-user or --allow-send-group")};
  }
  if (interface.senders().size() >= Interface::kMaxSenders) {
    return Failure{Refusal::kLimit,
                   absl::StrCat("interface ", name, " has its limit of ", Interface::kMaxSenders,
                                " senders; stop one first")};
  }
  acceptance_.flow_id = interface.id();
  sender_.emplace(SenderHandle::Setup{id_, interface, workers_, socket_->get(), socket_},
                  SenderRecord{peer_, [this] { Close(); }});
  sender_->Prepare(request_, [name, then = Then(&Session::OfferToSender)](
                                 const absl::Status& status) { then(WithContext(name, status)); });
  return std::nullopt;
}

Session::Result Session::OfferToSender() {
  if (!shm::SendMessage(socket_->get(), &acceptance_, sizeof acceptance_) || !sender_->Offer())
    return Failure{Refusal::kResources, Message(SystemError("passing descriptors"))};
  state_ = State::kAwaitingMapped;
  // A sender that reconnects moves on only when its program calls the library, which may be seldom.
  deadline_ = {};
  return std::nullopt;
}

Session::Result Session::StartSending() {
  state_ = State::kSending;
  static_cast<void>(shm::SendMessage(socket_->get(), &acceptance_, sizeof acceptance_));
  log::Debug("interface ", request_.name, ": pid ", peer_.pid, " (", peer_.process, ") is sending");
  return std::nullopt;
}

}  // namespace nicd
