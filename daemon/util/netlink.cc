#include "daemon/util/netlink.h"

#include <libmnl/libmnl.h>

#include <memory>

namespace nicd::netlink {
namespace {

struct Answers {
  size_t header_bytes;
  std::vector<Attributes> all;
};

int Collect(const nlmsghdr* message, void* data) {
  const auto take = [](const nlattr* attribute, void* into) {
    (*static_cast<Attributes*>(into))[mnl_attr_get_type(attribute)].assign(
        static_cast<const char*>(mnl_attr_get_payload(attribute)),
        mnl_attr_get_payload_len(attribute));
    return MNL_CB_OK;
  };
  auto& answers = *static_cast<Answers*>(data);
  mnl_attr_parse(message, answers.header_bytes, take, &answers.all.emplace_back());
  return MNL_CB_OK;
}

}  // namespace

std::vector<Attributes> Ask(int protocol, uint16_t type, const std::string& header,
                            const Attributes& arguments) {
  const std::unique_ptr<mnl_socket, int (*)(mnl_socket*)> socket(
      mnl_socket_open2(protocol, SOCK_CLOEXEC), mnl_socket_close);
  if (!socket) return {};
  std::vector<char> buffer(32 << 10);  // The most that the kernel puts in one datagram of a dump.
  nlmsghdr* request = mnl_nlmsg_put_header(buffer.data());
  request->nlmsg_type = type;
  request->nlmsg_flags = NLM_F_REQUEST | (arguments.empty() ? NLM_F_DUMP : NLM_F_ACK);
  header.copy(static_cast<char*>(mnl_nlmsg_put_extra_header(request, header.size())),
              header.size());
  for (const auto& [attribute, payload] : arguments)
    mnl_attr_put(request, attribute, payload.size(), payload.data());

  Answers answers = {header.size()};
  bool more = mnl_socket_sendto(socket.get(), request, request->nlmsg_len) > 0;
  while (more) {
    const ssize_t bytes = recv(mnl_socket_get_fd(socket.get()), buffer.data(), buffer.size(), 0);
    more = bytes > 0 && mnl_cb_run(buffer.data(), bytes, 0, 0, Collect, &answers) == MNL_CB_OK;
  }
  return answers.all;
}

}  // namespace nicd::netlink
