#include "base/netlink.h"

#include <libmnl/libmnl.h>

#include <memory>

namespace nicd::netlink {
namespace {

struct Answers {
  size_t header_bytes;
  std::vector<Answer> all;
};

int Take(const nlattr* attribute, void* into) {
  (*static_cast<Attributes*>(into))[mnl_attr_get_type(attribute)].assign(
      static_cast<const char*>(mnl_attr_get_payload(attribute)),
      mnl_attr_get_payload_len(attribute));
  return MNL_CB_OK;
}

int Collect(const nlmsghdr* message, void* data) {
  auto& answers = *static_cast<Answers*>(data);
  Answer& answer = answers.all.emplace_back();
  answer.header.assign(static_cast<const char*>(mnl_nlmsg_get_payload(message)),
                       std::min(answers.header_bytes, mnl_nlmsg_get_payload_len(message)));
  mnl_attr_parse(message, answers.header_bytes, Take, &answer.attributes);
  return MNL_CB_OK;
}

}  // namespace

Attributes Nested(const std::string& payload) {
  Attributes attributes;
  mnl_attr_parse_payload(payload.data(), payload.size(), Take, &attributes);
  return attributes;
}

absl::StatusOr<std::vector<Answer>> Ask(int protocol, uint16_t type, const std::string& header,
                                        const Attributes& arguments) {
  constexpr char kWhat[] = "asking the kernel over netlink";
  const std::unique_ptr<mnl_socket, int (*)(mnl_socket*)> socket(
      mnl_socket_open2(protocol, SOCK_CLOEXEC), mnl_socket_close);
  if (!socket) return SystemError(kWhat);
  std::vector<char> buffer(32 << 10);  // The most that the kernel puts in one datagram of a dump.
  nlmsghdr* request = mnl_nlmsg_put_header(buffer.data());
  request->nlmsg_type = type;
  request->nlmsg_flags = NLM_F_REQUEST | (arguments.empty() ? NLM_F_DUMP : NLM_F_ACK);
  header.copy(static_cast<char*>(mnl_nlmsg_put_extra_header(request, header.size())),
              header.size());
  for (const auto& [attribute, payload] : arguments)
    mnl_attr_put(request, attribute, payload.size(), payload.data());

  Answers answers = {header.size()};
  int result = mnl_socket_sendto(socket.get(), request, request->nlmsg_len) > 0 ? MNL_CB_OK : -1;
  while (result == MNL_CB_OK) {
    const ssize_t bytes = recv(mnl_socket_get_fd(socket.get()), buffer.data(), buffer.size(), 0);
    result = bytes > 0 ? mnl_cb_run(buffer.data(), bytes, 0, 0, Collect, &answers) : -1;
  }
  if (result == MNL_CB_STOP) return std::move(answers.all);
  return errno == ENODEV || errno == ENOENT ? absl::NotFoundError(ErrorText(errno))
                                            : SystemError(kWhat);
}

Attributes AskOnce(int protocol, uint16_t type, const std::string& header,
                   const Attributes& arguments) {
  absl::StatusOr<std::vector<Answer>> answers = Ask(protocol, type, header, arguments);
  return answers.ok() && !answers->empty() ? std::move(answers->front().attributes) : Attributes();
}

absl::StatusOr<shm::Fd> Subscribe(int protocol, uint32_t group) {
  shm::Fd fd(socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC | SOCK_NONBLOCK, protocol));
  const sockaddr_nl address = {.nl_family = AF_NETLINK};
  if (!fd || bind(fd.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0 ||
      setsockopt(fd.get(), SOL_NETLINK, NETLINK_ADD_MEMBERSHIP, &group, sizeof group) != 0) {
    return SystemError("watching network devices");
  }
  return fd;
}

void Discard(int socket) {
  while (recv(socket, nullptr, 0, MSG_TRUNC) > 0 || errno == ENOBUFS) errno = 0;
}

}  // namespace nicd::netlink
