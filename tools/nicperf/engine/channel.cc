#include "tools/nicperf/engine/channel.h"

#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>

#include <cstring>
#include <memory>

#include "base/text.h"

namespace nicperf {
namespace {

using nicd::shm::Fd;
using Addresses = std::unique_ptr<addrinfo, void (*)(addrinfo*)>;

constexpr char kMagic[] = "nicperf\n";
constexpr uint32_t kMaxMessageBytes = 4 << 20;
constexpr nicd::Nanos kConnectPatience = 5 * nicd::kSecond;
constexpr int kSilenceSeconds = 120;  // Registering many gigabytes takes a while.

absl::StatusOr<Addresses> Resolve(const std::string& host, uint16_t port) {
  const addrinfo hints = {.ai_flags = AI_PASSIVE, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (const int error = getaddrinfo(host.empty() ? nullptr : host.c_str(),
                                    std::to_string(port).c_str(), &hints, &found)) {
    return nicd::Invalid("cannot resolve ", nicd::Quoted(host), ": ", gai_strerror(error));
  }
  return Addresses(found, freeaddrinfo);
}

void Set(const Fd& socket, int level, int option, int value) {
  setsockopt(socket.get(), level, option, &value, sizeof value);
}

void SetTimeout(const Fd& socket, int option, int seconds) {
  const timeval timeout = {.tv_sec = seconds};
  setsockopt(socket.get(), SOL_SOCKET, option, &timeout, sizeof timeout);
}

std::string Word(uint32_t value) {
  value = htonl(value);
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

uint32_t WordAt(const std::string& bytes, size_t at) {
  uint32_t value = 0;
  std::memcpy(&value, &bytes[at], sizeof value);
  return ntohl(value);
}

absl::Status Lost(absl::string_view how) {
  return absl::UnavailableError(absl::StrCat("lost the peer: ", how));
}

}  // namespace

absl::StatusOr<Channel> Channel::Connect(const std::string& host, uint16_t port) {
  NICD_ASSIGN_OR_RETURN(const Addresses addresses, Resolve(host, port));
  const nicd::Nanos deadline = nicd::Now() + kConnectPatience;
  for (int error = 0;; usleep(50000)) {
    for (const addrinfo* address = addresses.get(); address != nullptr;
         address = address->ai_next) {
      Fd fd(socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0));
      SetTimeout(fd, SO_SNDTIMEO, kConnectPatience / nicd::kSecond);
      if (connect(fd.get(), address->ai_addr, address->ai_addrlen) == 0) return Over(std::move(fd));
      error = errno == EINPROGRESS ? ETIMEDOUT : errno;
    }
    if (nicd::Now() > deadline) {
      return absl::UnavailableError(absl::StrCat("cannot reach ", nicd::Quoted(host), " port ",
                                                 port, ": ", nicd::ErrorText(error),
                                                 "; start nicperf there, with no SERVER"));
    }
  }
}

absl::StatusOr<Channel> Channel::Accept(const std::string& host, uint16_t port) {
  const bool has_ipv6 = static_cast<bool>(Fd(socket(AF_INET6, SOCK_STREAM | SOCK_CLOEXEC, 0)));
  NICD_ASSIGN_OR_RETURN(const Addresses address,
                        Resolve(host.empty() && has_ipv6 ? "::" : host, port));
  const Fd listener(socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0));
  Set(listener, SOL_SOCKET, SO_REUSEADDR, 1);
  Set(listener, IPPROTO_IPV6, IPV6_V6ONLY, 0);
  if (bind(listener.get(), address->ai_addr, address->ai_addrlen) != 0 ||
      listen(listener.get(), 1) != 0) {
    const std::string cause = nicd::ErrorText(errno);
    return nicd::Refused("cannot listen on port ", port, ": ", cause,
                         "; choose another --port or --bind");
  }
  Fd fd(accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC));
  if (!fd) return nicd::SystemError("accept");
  return Over(std::move(fd));
}

absl::StatusOr<Channel> Channel::Over(Fd socket) {
  Set(socket, IPPROTO_TCP, TCP_NODELAY, 1);
  // A host that vanishes closes nothing, so probes must find that out: in about 20 s.
  Set(socket, SOL_SOCKET, SO_KEEPALIVE, 1);
  Set(socket, IPPROTO_TCP, TCP_KEEPIDLE, 2);
  Set(socket, IPPROTO_TCP, TCP_KEEPINTVL, 2);
  Set(socket, IPPROTO_TCP, TCP_USER_TIMEOUT, 20000);
  SetTimeout(socket, SO_SNDTIMEO, kSilenceSeconds);
  SetTimeout(socket, SO_RCVTIMEO, 10);
  Channel channel;
  channel.socket_ = std::move(socket);
  const std::string ours = kMagic + Word(kProtocolVersion);
  NICD_RETURN_IF_ERROR(channel.Write(ours));
  const absl::StatusOr<std::string> theirs = channel.Read(ours.size());
  if (!theirs.ok() || !theirs->starts_with(kMagic))
    return nicd::Refused("the peer is not nicperf; check the address and --port");
  if (*theirs != ours) {
    return nicd::Refused("version mismatch: the peer speaks protocol ",
                         WordAt(*theirs, std::strlen(kMagic)), " and this nicperf ",
                         kProtocolVersion, "; upgrade the older");
  }
  SetTimeout(channel.socket_, SO_RCVTIMEO, kSilenceSeconds);
  return channel;
}

absl::Status Channel::Write(absl::string_view bytes) const {
  while (!bytes.empty()) {
    const ssize_t count = send(socket_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
    if (count < 0 && errno != EINTR) return Lost(nicd::ErrorText(errno));
    if (count > 0) bytes.remove_prefix(count);
  }
  return absl::OkStatus();
}

absl::StatusOr<std::string> Channel::Read(size_t bytes) const {
  std::string data(bytes, '\0');
  for (size_t have = 0; have < bytes;) {
    const ssize_t count = recv(socket_.get(), &data[have], bytes - have, 0);
    if (count == 0) return Lost("it closed the connection");
    if (count < 0 && errno != EINTR)
      return Lost(errno == EAGAIN ? "it has stopped answering" : nicd::ErrorText(errno));
    if (count > 0) have += count;
  }
  return data;
}

absl::Status Channel::Send(const wire::Message& message) const {
  const std::string body = message.SerializeAsString();
  absl::Status status = Write(Word(body.size()) + body);
  // A peer that has gone may have said why.
  for (absl::Status unread; !status.ok() && unread.ok() && Readable(0);) {
    unread = Receive(wire::Message::KIND_NOT_SET).status();
    if (absl::IsAborted(unread)) return unread;
  }
  return status;
}

absl::StatusOr<wire::Message> Channel::Receive(wire::Message::KindCase kind) const {
  const absl::Status nonsense = absl::DataLossError("the peer sent something unexpected");
  NICD_ASSIGN_OR_RETURN(const std::string length, Read(4));
  if (WordAt(length, 0) > kMaxMessageBytes) return nonsense;
  NICD_ASSIGN_OR_RETURN(const std::string body, Read(WordAt(length, 0)));
  wire::Message message;
  if (!message.ParseFromString(body)) return nonsense;
  if (message.has_error())
    return absl::AbortedError("the peer failed: " + nicd::Quoted(message.error()));
  if (kind != wire::Message::KIND_NOT_SET && message.kind_case() != kind) return nonsense;
  return message;
}

bool Channel::Readable(nicd::Nanos patience) const {
  pollfd wait = {.fd = socket_.get(), .events = POLLIN};
  return poll(&wait, 1, static_cast<int>(patience / nicd::kMillisecond)) > 0;
}

std::array<uint8_t, 16> Channel::LocalAddress() const {
  sockaddr_in6 address = {};
  socklen_t size = sizeof address;
  getsockname(socket_.get(), reinterpret_cast<sockaddr*>(&address), &size);
  std::array<uint8_t, 16> gid = {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff};
  if (address.sin6_family == AF_INET6) {
    std::memcpy(gid.data(), &address.sin6_addr, 16);
  } else {
    std::memcpy(&gid[12],
                reinterpret_cast<const uint8_t*>(&address) + offsetof(sockaddr_in, sin_addr), 4);
  }
  return gid;
}

}  // namespace nicperf
