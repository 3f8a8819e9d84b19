// A Session's handshake with a sender.
#include "daemon/control/attach/session.h"
#include "daemon/util/log.h"

namespace nicd {

using shm::Refusal;

Session::Result Session::OnSendRequest(const shm::Request& request, uint16_t version) {
  const absl::StatusOr<Interface*> found = registry_.FindInterface(request.name);
  if (!found.ok()) return Failure{RefusalFor(found.status()), Message(found.status())};
  Interface& interface = **found;
  if (!interface.send_grant().Allows(peer_)) {
    return Failure{
        Refusal::kPermission,
        absl::StrCat("no permission to send on interface ", interface.name(), " as ", peer_.User(),
                     "; it must be added with --allow-send-user or --allow-send-group")};
  }
  if (interface.senders().size() >= Interface::kMaxSenders) {
    return Failure{Refusal::kLimit,
                   absl::StrCat("interface ", interface.name(), " has its limit of ",
                                Interface::kMaxSenders, " senders; stop one first")};
  }
  auto sending =
      Sending::Create(interface.driver(), request, peer_, [this] { Close(std::nullopt); });
  if (!sending.ok())
    return Failure{RefusalFor(sending.status()),
                   Message(WithContext(interface.name(), sending.status()))};
  sending_ = *std::move(sending);
  interface_ = &interface;
  interface.senders().emplace(id_, sending_.get());

  acceptance_ = {.version = version};
  if (!shm::SendMessage(socket_.get(), &acceptance_, sizeof acceptance_) ||
      !sending_->Offer(socket_.get())) {
    return Failure{Refusal::kResources, Message(SystemError("passing descriptors"))};
  }
  state_ = State::kAwaitingMapped;
  return std::nullopt;
}

Session::Result Session::StartSending() {
  if (const absl::Status status = sending_->Start(socket_.get()); !status.ok())
    return Failure{RefusalFor(status), Message(status)};
  state_ = State::kSending;
  deadline_ = {};
  static_cast<void>(shm::SendMessage(socket_.get(), &acceptance_, sizeof acceptance_));
  log::Debug("interface ", interface_->name(), ": pid ", peer_.pid, " (", peer_.process,
             ") is sending");
  return std::nullopt;
}

}  // namespace nicd
