// The daemon's side of one connection to attach.sock. It trusts nothing that the client sends.
#pragma once

#include <functional>
#include <optional>

#include "daemon/control/attach/client_socket.h"
#include "daemon/control/attach/lister.h"
#include "daemon/control/live/sender.h"
#include "daemon/control/table/table.h"
#include "daemon/util/event_loop.h"
#include "shm/attach.h"

namespace nicd {

class Session {
 public:
  static constexpr Nanos kHandshakeTime = 10 * kSecond;

  // A reader that asks more often waits for its answers.
  static constexpr uint32_t kQuestionsPerPeriod = 256;
  static constexpr Nanos kQuestionPeriod = 100 * kMillisecond;

  // `destroy` must destroy this session.
  Session(uint64_t id, ClientSocket socket, Peer peer, const Table& table, MemoryWorkers workers,
          std::function<void()> destroy);
  ~Session();

  absl::Status Start();

  const Peer& peer() const { return peer_; }

 private:
  enum class State {
    kAwaitingRequest,
    kAwaitingMemory,
    kAwaitingMapped,
    kAwaitingWorker,
    kAttached,
    kSending,
    kListing,
  };
  struct Failure {
    shm::Refusal refusal;
    std::string message;
  };
  using Result = std::optional<Failure>;

  static Failure FailureFor(const absl::Status& status);
  Failure Down(absl::string_view kind, const std::string& name, const absl::Status& why) const;

  absl::Status Watch();
  void OnReadable();
  void Conclude(const Result& result);
  std::function<void(absl::Status)> Then(Result (Session::*next)());
  Result OnRequest(const shm::Request& request, size_t bytes);
  Result Serve();
  void WaitForStart();
  Result ServeReader();
  Result OnDeviceMemory(const shm::DeviceMemory& memory, shm::Fd dmabuf);
  Result Admit();
  Result ReserveLanes();
  Result OnMapped();
  Result StartReading();
  Result TakeName();
  Result CheckResumable() const;
  bool StartLane(uint32_t queue, QueueLane& lane);
  void LeaveLane(uint32_t queue, QueueLane& lane, std::optional<shm::EndReason> reason);
  void OnQuestion(const shm::Question& question);
  bool CountQuestion();
  void Throttle();
  [[nodiscard]] bool PauseReading();
  void ResumeReading();
  void OnSubscribe(const shm::Subscribe& request);
  void OnSubscribed(const shm::Subscribe& request, const absl::StatusOr<Selection>& selection);
  void DropSubscriptions();
  Result ServeLister();
  Result SendListing();
  ReaderNames::Key NameKey() const { return {peer_.uid, attachment_.name}; }
  const InterfaceEntry* FindInterface() const;
  Result ServeSender();
  Result OfferToSender();
  Result StartSending();
  uint64_t RingBytes() const;
  void Evict(const Farewell& farewell);
  void Close(const std::optional<Farewell>& eviction = std::nullopt);

  const uint64_t id_;
  // A worker keeps it open for as long as the card may use the client's memory.
  const std::shared_ptr<const ClientSocket> socket_;
  const Peer peer_;
  const Table& table_;
  const MemoryWorkers workers_;
  const std::function<void()> destroy_;
  State state_ = State::kAwaitingRequest;
  shm::AttachReply acceptance_;
  shm::Request request_;
  Flow* flow_ = nullptr;
  bool backs_flow_ = false;
  Attachment attachment_;
  uint32_t questions_ = 0;  // In the period that ends at `period_end_`.
  Nanos period_end_ = 0;
  bool has_subscribed_ = false;
  std::optional<SenderHandle> sender_;
  std::optional<Lister> lister_;
  std::map<const Interface*, EventLoop::Handle> reads_;  // Those that a listing waits for.
  EventLoop::Handle step_;
  EventLoop::Handle watch_;
  EventLoop::Handle deadline_;
};

}  // namespace nicd
