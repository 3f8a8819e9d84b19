// The daemon's side of one connection to attach.sock. It trusts nothing that the client sends.
#pragma once

#include <functional>
#include <optional>

#include "daemon/control/attach/client_socket.h"
#include "daemon/control/registry.h"
#include "daemon/util/event_loop.h"
#include "shm/attach.h"

namespace nicd {

class Session {
 public:
  static constexpr Nanos kHandshakeTime = 10 * kSecond;

  // `destroy` must destroy this session.
  Session(uint64_t id, ClientSocket socket, Peer peer, Registry& registry,
          std::function<void()> destroy);
  ~Session();

  absl::Status Start(EventLoop& loop);

  const Peer& peer() const { return peer_; }

 private:
  enum class State { kAwaitingRequest, kAwaitingMemory, kAwaitingMapped, kAttached, kSending };
  struct Failure {
    shm::Refusal refusal;
    std::string message;
  };
  using Result = std::optional<Failure>;

  static shm::Refusal RefusalFor(const absl::Status& status);

  void OnReadable();
  Result OnRequest(const shm::Request& request, size_t bytes);
  Result OnDeviceMemory(const shm::DeviceMemory& memory, shm::Fd dmabuf);
  Result Admit(const shm::Request& request);
  Result Subscribe(Flow& flow, const shm::Request& request);
  Result OnSendRequest(const shm::Request& request, uint16_t version);
  Result OnMapped();
  Result StartSending();
  void Close(std::optional<shm::EndReason> reason);

  const uint64_t id_;
  const ClientSocket socket_;
  const Peer peer_;
  Registry& registry_;
  const std::function<void()> destroy_;
  State state_ = State::kAwaitingRequest;
  shm::Verdict acceptance_;
  shm::Request request_;  // While the device memory is awaited.
  Flow* flow_ = nullptr;
  bool backs_flow_ = false;
  Attachment attachment_;
  Interface* interface_ = nullptr;  // Set with sending_.
  std::unique_ptr<Sending> sending_;
  EventLoop::Handle watch_;
  EventLoop::Handle deadline_;
};

}  // namespace nicd
