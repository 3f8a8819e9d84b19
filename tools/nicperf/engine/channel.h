// The TCP connection on which the two sides agree, and by which each learns that the other has
// gone.
#pragma once

#include <array>
#include <string>

#include "base/clock.h"
#include "base/status.h"
#include "shm/fd.h"
#include "tools/nicperf/engine/wire.pb.h"

namespace nicperf {

inline constexpr uint32_t kProtocolVersion = 1;

class Channel {
 public:
  // Keeps trying for a few seconds, as the server may be starting.
  static absl::StatusOr<Channel> Connect(const std::string& host, uint16_t port);
  // Waits for one client. An empty `host` listens on every address.
  static absl::StatusOr<Channel> Accept(const std::string& host, uint16_t port);

  // On a socket that is connected already.
  static absl::StatusOr<Channel> Over(nicd::shm::Fd socket);

  absl::Status Send(const wire::Message& message) const;
  // The next message, which must be of this kind; KIND_NOT_SET takes any. The peer's error is one
  // here.
  absl::StatusOr<wire::Message> Receive(wire::Message::KindCase kind) const;
  bool Readable(nicd::Nanos patience) const;

  // As a RoCE GID would have it.
  std::array<uint8_t, 16> LocalAddress() const;

 private:
  absl::Status Write(absl::string_view bytes) const;
  absl::StatusOr<std::string> Read(size_t bytes) const;

  nicd::shm::Fd socket_;
};

}  // namespace nicperf
