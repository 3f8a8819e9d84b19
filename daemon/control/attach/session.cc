#include "daemon/control/attach/session.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "base/text.h"
#include "daemon/util/log.h"

namespace nicd {

using shm::Refusal;

namespace {

constexpr Nanos kStartCheck = 20 * kMillisecond;

Refusal RefusalOf(const Farewell& farewell) {
  return farewell.reason == shm::EndReason::kRevoked ? Refusal::kPermission : Refusal::kUnknownFlow;
}

}  // namespace

Session::Failure Session::FailureFor(const absl::Status& status) {
  Refusal refusal = Refusal::kResources;
  if (absl::IsNotFound(status)) refusal = Refusal::kUnknownFlow;
  if (absl::IsUnavailable(status)) refusal = Refusal::kDown;
  if (absl::IsInvalidArgument(status) || absl::IsFailedPrecondition(status))
    refusal = Refusal::kBadArgument;
  return {refusal, Message(status)};
}

// The reason can hold paths and other flows' rules, which are for administrators.
Session::Failure Session::Down(absl::string_view kind, const std::string& name,
                               const absl::Status& why) const {
  if (peer_.IsTrusted()) return FailureFor(IsDown(kind, name, why));
  return {Refusal::kDown,
          absl::StrCat(kind, " ", name, " is down; an administrator can see why with ",
                       "nicctl list-", kind, "s")};
}

Session::Session(uint64_t id, ClientSocket socket, Peer peer, const Table& table,
                 MemoryWorkers workers, std::function<void()> destroy)
    : id_(id),
      socket_(std::make_shared<ClientSocket>(std::move(socket))),
      peer_(std::move(peer)),
      table_(table),
      workers_(workers),
      destroy_(std::move(destroy)),
      attachment_{.peer = peer_, .evict = [this](const Farewell& farewell) { Evict(farewell); }} {}

Session::~Session() {
  watch_ = {};
  if (flow_ == nullptr) return;
  flow_->Detach(id_);
  DropSubscriptions();
  if (!attachment_.name.empty()) flow_->names().Unuse(NameKey());
  if (RingBytes() > MemoryWorkers::kLargeBytes) {
    std::vector<std::shared_ptr<RingMemory>> rings;
    for (const auto& [index, lane] : attachment_.lanes) rings.push_back(lane->memory());
    attachment_.lanes.clear();
    workers_.large.Post([rings = std::move(rings)] {});
  }
  attachment_.lanes.clear();
  if (backs_flow_) flow_->Unback(socket_);
}

uint64_t Session::RingBytes() const {
  uint64_t bytes = 0;
  for (const auto& [index, lane] : attachment_.lanes) bytes += lane->memory()->ring.mapping.size();
  return bytes;
}

absl::Status Session::Watch() {
  NICD_ASSIGN_OR_RETURN(watch_, workers_.control.Watch(socket_->get(), [this] { OnReadable(); }));
  return absl::OkStatus();
}

absl::Status Session::Start() {
  // A reader that was only stopped for a while must try again, and that is what kDown asks.
  deadline_ = workers_.control.After(kHandshakeTime, [this] {
    Conclude(Failure{Refusal::kDown, "attaching took too long; try again"});
  });
  return Watch();
}

void Session::Close(const std::optional<Farewell>& eviction) {
  Farewell farewell = eviction.value_or(Farewell());
  if (state_ == State::kAttached) {
    flow_->EndReading(id_);
    // A client that wrote nonsense for one queue is detached from all.
    for (const auto& [index, lane] : attachment_.lanes) {
      if (!lane->HasBadCursor()) continue;
      farewell = {shm::EndReason::kBadCursor};
      log::Warn("flow ", request_.name, ": detaching pid ", peer_.pid, " (", peer_.process,
                "), which wrote an impossible cursor for queue ", index);
    }
    // The words come first, so that a client finds them when it reads its END.
    if (!farewell.why.empty()) socket_->Refuse(RefusalOf(farewell), farewell.why);
    for (const auto& [index, lane] : attachment_.lanes)
      eviction ? lane->Stop(farewell.reason) : LeaveLane(index, *lane, farewell.reason);
    log::Debug("flow ", request_.name, ": pid ", peer_.pid, " detached");
  } else if (farewell.reason) {
    socket_->Refuse(RefusalOf(farewell),
                    farewell.why.empty() ? "the flow has just been removed" : farewell.why);
  }
  const auto destroy = destroy_;
  destroy();
}

void Session::Evict(const Farewell& farewell) {
  if (state_ == State::kAttached || farewell.reason) return Close(farewell);
  Conclude(Failure{Refusal::kDown,
                   absl::StrCat("flow ", request_.name, " is being changed; try again")});
}

void Session::Conclude(const Result& result) {
  if (!result) return;
  log::Debug("refused pid ", peer_.pid, ": ", result->message);
  socket_->Refuse(result->refusal, result->message);
  Close();
}

std::function<void(absl::Status)> Session::Then(Result (Session::*next)()) {
  state_ = State::kAwaitingWorker;
  return [this, next](const absl::Status& status) {
    Conclude(status.ok() ? std::invoke(next, this) : FailureFor(status));
  };
}

void Session::OnReadable() {
  shm::Request message;
  // Only a client that has been found to have permission gets to hand us a descriptor.
  shm::Fd dmabuf;
  const ssize_t bytes = socket_->Receive(&message, sizeof message,
                                         {&dmabuf, state_ == State::kAwaitingMemory ? 1U : 0U});
  if (bytes < 0 && errno == EAGAIN) return;
  if (bytes <= 0) return Close();
  if (state_ == State::kAttached) {
    if (message.type == shm::MessageType::kSubscribe ||
        message.type == shm::MessageType::kUnsubscribe)
      return OnSubscribe(std::bit_cast<shm::Subscribe>(message));
    shm::Question question;
    std::memcpy(static_cast<void*>(&question), &message, sizeof question);
    return OnQuestion(question);
  }
  if (state_ == State::kSending) return sender_->Wake();
  Result failure =
      Failure{Refusal::kMalformed, "nicd expected another message; use its client library"};
  if (state_ == State::kAwaitingRequest) {
    failure = OnRequest(message, bytes);
  } else if (state_ == State::kAwaitingMemory) {
    shm::DeviceMemory memory;
    std::memcpy(static_cast<void*>(&memory), &message, sizeof memory);
    if (memory.type == shm::MessageType::kDeviceMemory && dmabuf)
      failure = OnDeviceMemory(memory, std::move(dmabuf));
  } else if (state_ == State::kAwaitingMapped && message.type == shm::MessageType::kMapped) {
    failure = OnMapped();
  } else if (state_ == State::kListing && message.type == shm::MessageType::kList) {
    failure = SendListing();
  }
  Conclude(failure);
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
  const bool lists = request.type == shm::MessageType::kList;
  if ((request.type != shm::MessageType::kRead && !sends && !brings_memory && !lists) ||
      bytes < offsetof(shm::Request, label) || request.name[shm::kMaxNameBytes] != '\0') {
    return Failure{Refusal::kMalformed, "nicd cannot read this request; use its client library"};
  }
  request_ = request;
  if (version < shm::kSpanVersion) {
    request_.flags = 0;
    request_.label[0] = '\0';
  }
  acceptance_.version = version;
  return Serve();
}

Session::Result Session::Serve() {
  const bool sends = request_.type == shm::MessageType::kSend;
  if (table_.starting) {
    const InterfaceEntry* interface = sends ? FindInterface() : nullptr;
    const FlowEntry* flow = sends ? nullptr : table_.FindFlow(request_.name).value_or(nullptr);
    if (!(interface != nullptr && interface->up) && !(flow != nullptr && flow->up)) {
      WaitForStart();
      return std::nullopt;
    }
  }
  if (request_.type == shm::MessageType::kList) return ServeLister();
  return sends ? ServeSender() : ServeReader();
}

// To say now that the flow is unknown would end a reader that has come back after a restart.
void Session::WaitForStart() {
  watch_ = {};
  step_ = workers_.control.After(kStartCheck, [this] {
    const absl::Status watching = Watch();
    Conclude(watching.ok() ? Serve() : FailureFor(watching));
  });
}

Session::Result Session::ServeReader() {
  const absl::StatusOr<const FlowEntry*> found = table_.FindFlow(request_.name);
  if (!found.ok()) return FailureFor(found.status());
  const FlowEntry& entry = **found;
  const WantedFlow& wanted = *entry.wanted;
  const std::string& name = wanted.name();
  if (request_.flow_id != 0 && wanted.damage.ok() && request_.flow_id != wanted.id) {
    return Failure{Refusal::kUnknownFlow,
                   absl::StrCat("flow ", name, " was removed, and another has its name now")};
  }
  if (!entry.up) return Down("flow", name, entry.trouble);
  const Grant& grant = wanted.grant.value();
  if (!grant.Allows(peer_)) {
    return Failure{Refusal::kPermission,
                   absl::StrCat("no permission to read flow ", name, " as ", peer_.User(),
                                "; it must be given with --allow-user or --allow-group")};
  }
  if (!entry.live->Expects(peer_))
    return Failure{Refusal::kDown, absl::StrCat("flow ", name, " is being changed; try again")};
  const bool brings_memory = request_.type == shm::MessageType::kReadInto;
  if (brings_memory != wanted.spec.dmabuf() ||
      (brings_memory && request_.queue != shm::kAllQueues)) {
    return Failure{
        Refusal::kBadArgument,
        absl::StrCat("flow ", name,
                     wanted.spec.dmabuf() ? " takes a dma-buf; attach to all its queues, with one"
                                          : " takes no dma-buf; add it with --dmabuf")};
  }
  flow_ = entry.live.get();
  attachment_.queue = request_.queue;
  attachment_.has_default_quota = request_.quota_bytes == 0;
  flow_->Attach(id_, attachment_, grant);
  acceptance_.flow_id = wanted.id;
  acceptance_.built_ns = flow_->built();
  acceptance_.on_demand = wanted.spec.on_demand() ? 1 : 0;
  if (Result failure = TakeName()) return failure;
  if (!brings_memory) return Admit();
  state_ = State::kAwaitingMemory;
  return std::nullopt;
}

Session::Result Session::OnDeviceMemory(const shm::DeviceMemory& memory, shm::Fd dmabuf) {
  if (flow_->backed()) {
    return Failure{Refusal::kLimit,
                   absl::StrCat("flow ", request_.name,
                                " already has the one reader that a --dmabuf flow can have")};
  }
  backs_flow_ = true;
  step_ = flow_->Back(workers_.control, std::move(dmabuf), memory.offset, memory.bytes,
                      Then(&Session::Admit));
  return std::nullopt;
}

Session::Result Session::Admit() {
  if (Result failure = CheckResumable()) return failure;  // Its quota may be what this one lacks.
  if (Result failure = ReserveLanes()) return failure;
  acceptance_.lanes = attachment_.lanes.size();
  acceptance_.flow_queues = flow_->queues().size();
  bool sent = shm::SendMessage(socket_->get(), &acceptance_, sizeof acceptance_);
  for (const auto& [index, lane] : attachment_.lanes)
    sent = sent && lane->Offer(socket_->get(), index);
  if (!sent) return Failure{Refusal::kResources, Message(SystemError("passing descriptors"))};
  state_ = State::kAwaitingMapped;
  return std::nullopt;
}

Session::Result Session::ReserveLanes() {
  const auto queues = static_cast<int32_t>(flow_->queues().size());
  const bool all = request_.queue == shm::kAllQueues;
  if (!all && (request_.queue < 0 || request_.queue >= queues)) {
    return Failure{Refusal::kBadArgument,
                   absl::StrCat("flow ", request_.name, " has no queue ", request_.queue,
                                "; its queues run from 0 to ", queues - 1)};
  }
  if (request_.ring_entries > shm::kMaxRingEntries) {
    return Failure{Refusal::kBadArgument, absl::StrCat("a ring can have ", shm::kMaxRingEntries,
                                                       " entries; ask for fewer")};
  }
  for (int32_t index = all ? 0 : request_.queue; index < (all ? queues : request_.queue + 1);
       ++index) {
    Queue& queue = *flow_->queues()[index];
    if (const uint32_t most = flow_->max_readers(); queue.reservations() >= most) {
      return Failure{Refusal::kLimit,
                     absl::StrCat("queue ", index, " of flow ", request_.name, " has its limit of ",
                                  most, most == 1 ? " reader" : " readers", "; stop one first",
                                  most < Queue::kMaxReaders ? ", or raise --max-readers" : "")};
    }
    const absl::StatusOr<uint32_t> quota = flow_->QuotaBlocks(index, request_.quota_bytes);
    if (!quota.ok()) return Failure{Refusal::kNoQuota, Message(quota.status())};
    auto lane = QueueLane::Create(queue, *quota, request_.ring_entries, acceptance_.version);
    if (!lane.ok()) return Failure{Refusal::kResources, Message(lane.status())};
    attachment_.lanes.emplace(index, *std::move(lane));
  }
  return std::nullopt;
}

Session::Result Session::OnMapped() {
  if (sender_) {
    sender_->Start(Then(&Session::StartSending));
    return std::nullopt;
  }
  std::vector<std::shared_ptr<RingMemory>> rings;
  for (const auto& [index, lane] : attachment_.lanes) rings.push_back(lane->memory());
  state_ = State::kAwaitingWorker;
  step_ = workers_.control.Delegate(
      workers_.For(RingBytes()),
      [rings = std::move(rings)] {
        for (const auto& ring : rings) NICD_RETURN_IF_ERROR(ring->Adopt());
        return absl::OkStatus();
      },
      [this](const absl::Status& status) {
        const Refusal refusal =
            absl::IsInvalidArgument(status) ? Refusal::kMalformed : Refusal::kResources;
        Conclude(status.ok() ? StartReading() : Failure{refusal, Message(status)});
      });
  return std::nullopt;
}

Session::Result Session::StartReading() {
  if (Result failure = CheckResumable()) return failure;
  for (const auto& [index, lane] : attachment_.lanes)
    acceptance_.resumed += StartLane(index, *lane);
  // Otherwise a capture file would play before the reader had said what it wants.
  if (acceptance_.on_demand == 0) flow_->BeginReading(id_);
  state_ = State::kAttached;
  deadline_ = {};
  acceptance_.lanes = 0;
  // If the client has gone, the socket says so next.
  static_cast<void>(shm::SendMessage(socket_->get(), &acceptance_, sizeof acceptance_));
  log::Debug("flow ", request_.name, ": pid ", peer_.pid, " (", peer_.process, ") attached");
  return std::nullopt;
}

}  // namespace nicd
