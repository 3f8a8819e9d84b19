// What a session does for a client that asks which flows it may read.
#include "daemon/control/attach/session.h"

namespace nicd {
namespace {

// For a worker that is busy. What it last read must then do.
constexpr Nanos kStatePatience = 100 * kMillisecond;

}  // namespace

Session::Result Session::ServeLister() {
  state_ = State::kAwaitingWorker;
  const auto begin = [this] {
    reads_.clear();
    step_ = {};
    lister_.emplace(table_, peer_);
    state_ = State::kListing;
    Conclude(SendListing());
  };
  const std::set<Interface*> interfaces = Lister::InterfacesFor(table_, peer_);
  step_ = workers_.control.After(interfaces.empty() ? 0 : kStatePatience, begin);
  for (Interface* interface : interfaces) {
    reads_[interface] = interface->ReadInfoSoon(workers_.control, [this, interface, begin] {
      reads_.erase(interface);
      if (reads_.empty()) step_ = workers_.control.After(0, begin);
    });
  }
  return std::nullopt;
}

Session::Result Session::SendListing() {
  shm::Listing listing;
  const size_t bytes = lister_->Next(listing);
  if (shm::SendMessage(socket_->get(), &listing, bytes)) return std::nullopt;
  return Failure{shm::Refusal::kResources, Message(SystemError("sending the list"))};
}

}  // namespace nicd
