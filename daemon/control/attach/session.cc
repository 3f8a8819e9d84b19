#include "daemon/control/attach/session.h"

#include <algorithm>
#include <cstring>

#include "daemon/util/log.h"
#include "daemon/util/text.h"

namespace nicd {

using shm::Refusal;

Refusal Session::RefusalFor(const absl::Status& status) {
  if (absl::IsNotFound(status)) return Refusal::kUnknownFlow;
  if (absl::IsUnavailable(status)) return Refusal::kDown;
  return absl::IsInvalidArgument(status) || absl::IsFailedPrecondition(status)
             ? Refusal::kBadArgument
             : Refusal::kResources;
}

Session::Session(uint64_t id, ClientSocket socket, Peer peer, Registry& registry,
                 std::function<void()> destroy)
    : id_(id),
      socket_(std::move(socket)),
      peer_(std::move(peer)),
      registry_(registry),
      destroy_(std::move(destroy)),
      attachment_{.peer = peer_, .evict = [this](auto reason) { Close(reason); }} {}

Session::~Session() {
  if (flow_ != nullptr) flow_->Detach(id_);
  attachment_.lanes.clear();
  // The card has stopped writing by the time that the client sees its socket close.
  if (backs_flow_) flow_->Close(std::nullopt);
  if (interface_ != nullptr) interface_->senders().erase(id_);
}

absl::Status Session::Start(EventLoop& loop) {
  NICD_ASSIGN_OR_RETURN(watch_, loop.Watch(socket_.get(), [this] { OnReadable(); }));
  deadline_ = loop.After(kHandshakeTime, [this] {
    socket_.Refuse(Refusal::kMalformed, "the client took too long to attach; try again");
    Close(std::nullopt);
  });
  return absl::OkStatus();
}

void Session::Close(std::optional<shm::EndReason> reason) {
  if (state_ == State::kAttached) {
    flow_->EndReading(id_);
    // A client that wrote nonsense for one queue is detached from all.
    for (const auto& [index, lane] : attachment_.lanes) {
      if (!lane->Cheated()) continue;
      reason = shm::EndReason::kBadCursor;
      log::Warn("flow ", flow_->name(), ": detaching pid ", peer_.pid, " (", peer_.process,
                "), which wrote an impossible cursor for queue ", index);
    }
    for (const auto& [index, lane] : attachment_.lanes) lane->Stop(reason);
    log::Debug("flow ", flow_->name(), ": pid ", peer_.pid, " detached");
  } else if (reason) {
    socket_.Refuse(Refusal::kUnknownFlow, "the flow has just been removed");
  }
  const auto destroy = destroy_;
  destroy();
}

void Session::OnReadable() {
  shm::Request message;
  // Only a client that has been found to have permission gets to hand us a descriptor.
  shm::Fd dmabuf;
  const ssize_t bytes = socket_.Receive(&message, sizeof message,
                                        {&dmabuf, state_ == State::kAwaitingMemory ? 1U : 0U});
  if (bytes < 0 && errno == EAGAIN) return;
  if (bytes <= 0 || state_ == State::kAttached) {
    Close(std::nullopt);
    return;
  }
  if (state_ == State::kSending) {
    sending_->Rouse();
    return;
  }
  Result failure =
      Failure{Refusal::kMalformed, "nicd expected another message; use its client library"};
  if (state_ == State::kAwaitingRequest) {
    failure = OnRequest(message, bytes);
  } else if (state_ == State::kAwaitingMemory) {
    shm::DeviceMemory memory;
    std::memcpy(static_cast<void*>(&memory), &message, sizeof memory);
    if (memory.type == shm::MessageType::kDeviceMemory && dmabuf)
      failure = OnDeviceMemory(memory, std::move(dmabuf));
  } else if (message.type == shm::MessageType::kMapped) {
    failure = sending_ ? StartSending() : OnMapped();
  }
  if (failure) {
    log::Debug("refused pid ", peer_.pid, ": ", failure->message);
    socket_.Refuse(failure->refusal, failure->message);
    Close(std::nullopt);
  }
}

Session::Result Session::OnRequest(const shm::Request& request, size_t bytes) {
  if (request.magic != shm::kMagic) {
    return Failure{Refusal::kMalformed, "this is nicd's attach socket; use its client library"};
  }
  const uint16_t version = std::min(request.newest_version, shm::kNewestVersion);
  if (version < std::max(request.oldest_version, shm::kOldestVersion)) {
    return Failure{
        Refusal::kVersion,
        absl::StrCat("version mismatch: the client speaks protocol ", request.oldest_version,
                     " to ", request.newest_version, " and nicd ", shm::kOldestVersion, " to ",
                     shm::kNewestVersion, "; upgrade the older one")};
  }
  const bool sends = request.type == shm::MessageType::kSend;
  const bool brings_memory = request.type == shm::MessageType::kReadInto;
  if ((request.type != shm::MessageType::kRead && !sends && !brings_memory) ||
      bytes < sizeof request || request.name[shm::kMaxNameBytes] != '\0') {
    return Failure{Refusal::kMalformed, "nicd cannot read this request; use its client library"};
  }

  if (sends) return OnSendRequest(request, version);

  const absl::StatusOr<Flow*> found = registry_.FindFlow(request.name);
  if (!found.ok()) return Failure{RefusalFor(found.status()), Message(found.status())};
  Flow& flow = **found;
  if (request.flow_id != 0 && request.flow_id != flow.id()) {
    return Failure{
        Refusal::kUnknownFlow,
        absl::StrCat("flow ", flow.name(), " was removed, and another has its name now")};
  }
  if (!flow.grant().Allows(peer_)) {
    return Failure{Refusal::kPermission,
                   absl::StrCat("no permission to read flow ", flow.name(), " as ", peer_.User(),
                                "; it must be added with --allow-user or --allow-group")};
  }
  if (brings_memory != flow.takes_dmabuf() || (brings_memory && request.queue != shm::kAllQueues)) {
    return Failure{
        Refusal::kBadArgument,
        absl::StrCat("flow ", flow.name(),
                     flow.takes_dmabuf() ? " takes a dma-buf; attach to all its queues, with one"
                                         : " takes no dma-buf; add it with --dmabuf")};
  }
  flow_ = &flow;
  flow.Attach(id_, attachment_);
  acceptance_.version = version;
  if (!brings_memory) return Admit(request);
  request_ = request;
  state_ = State::kAwaitingMemory;
  return std::nullopt;
}

Session::Result Session::OnDeviceMemory(const shm::DeviceMemory& memory, shm::Fd dmabuf) {
  if (flow_->running()) {
    return Failure{Refusal::kLimit,
                   absl::StrCat("flow ", flow_->name(),
                                " already has the one reader that a --dmabuf flow can have")};
  }
  flow_->Detach(id_);  // A start that fails evicts whoever is attached.
  const absl::Status status = flow_->StartInto(std::move(dmabuf), memory.offset, memory.bytes);
  if (!status.ok()) return Failure{RefusalFor(status), Message(status)};
  flow_->Attach(id_, attachment_);
  backs_flow_ = true;
  return Admit(request_);
}

Session::Result Session::Admit(const shm::Request& request) {
  Flow& flow = *flow_;
  if (Result failure = Subscribe(flow, request)) return failure;

  acceptance_ = {.flow_id = flow.id(),
                 .version = acceptance_.version,
                 .lanes = static_cast<uint16_t>(attachment_.lanes.size()),
                 .flow_queues = static_cast<uint16_t>(flow.queues().size())};
  bool sent = shm::SendMessage(socket_.get(), &acceptance_, sizeof acceptance_);
  for (const auto& [index, lane] : attachment_.lanes)
    sent = sent && lane->Offer(socket_.get(), index);
  if (!sent) return Failure{Refusal::kResources, Message(SystemError("passing descriptors"))};
  state_ = State::kAwaitingMapped;
  return std::nullopt;
}

Session::Result Session::Subscribe(Flow& flow, const shm::Request& request) {
  const auto queues = static_cast<int32_t>(flow.queues().size());
  const bool all = request.queue == shm::kAllQueues;
  if (!all && (request.queue < 0 || request.queue >= queues)) {
    return Failure{Refusal::kBadArgument,
                   absl::StrCat("flow ", flow.name(), " has no queue ", request.queue,
                                "; its queues run from 0 to ", queues - 1)};
  }
  if (request.ring_entries > shm::kMaxRingEntries) {
    return Failure{Refusal::kBadArgument, absl::StrCat("a ring can have ", shm::kMaxRingEntries,
                                                       " entries; ask for fewer")};
  }
  for (int32_t index = all ? 0 : request.queue; index < (all ? queues : request.queue + 1);
       ++index) {
    Queue& queue = *flow.queues()[index];
    if (queue.reservations() >= Queue::kMaxReaders) {
      return Failure{Refusal::kLimit,
                     absl::StrCat("queue ", index, " of flow ", flow.name(), " has its limit of ",
                                  Queue::kMaxReaders, " readers; stop one first")};
    }
    const absl::StatusOr<uint32_t> quota = flow.QuotaBlocks(index, request.quota_bytes);
    if (!quota.ok()) return Failure{Refusal::kNoQuota, Message(quota.status())};
    auto lane = Subscription::Create(queue, *quota, request.ring_entries);
    if (!lane.ok()) return Failure{Refusal::kResources, Message(lane.status())};
    attachment_.lanes.emplace(index, *std::move(lane));
  }
  return std::nullopt;
}

Session::Result Session::OnMapped() {
  for (const auto& [index, lane] : attachment_.lanes) {
    if (const absl::Status status = lane->MapMemory(); !status.ok()) {
      return Failure{absl::IsInvalidArgument(status) ? Refusal::kMalformed : Refusal::kResources,
                     Message(status)};
    }
  }
  for (const auto& [index, lane] : attachment_.lanes) lane->Start(socket_.get());
  flow_->BeginReading(id_);
  state_ = State::kAttached;
  deadline_ = {};
  acceptance_.lanes = 0;
  // If the client has gone, the socket says so next.
  static_cast<void>(shm::SendMessage(socket_.get(), &acceptance_, sizeof acceptance_));
  log::Debug("flow ", flow_->name(), ": pid ", peer_.pid, " (", peer_.process, ") attached");
  return std::nullopt;
}

}  // namespace nicd
