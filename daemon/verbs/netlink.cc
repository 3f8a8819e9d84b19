#include "daemon/verbs/netlink.h"

#include <libmnl/libmnl.h>
#include <rdma/rdma_netlink.h>

#include <map>
#include <vector>

#include "daemon/verbs/handles.h"

namespace nicd::verbs {
namespace {

using Socket = std::unique_ptr<mnl_socket, Deleter<mnl_socket_close>>;

// What the answers say of each device that they name, by its index.
struct Answers {
  uint16_t wanted;  // An attribute that is text.
  std::map<uint32_t, std::string> texts;
};

int Collect(const nlmsghdr* message, void* data) {
  struct One {
    uint16_t wanted;
    uint32_t index;
    std::string text;
  } one = {static_cast<Answers*>(data)->wanted};
  const auto take = [](const nlattr* attribute, void* into) {
    One& one = *static_cast<One*>(into);
    const uint16_t type = mnl_attr_get_type(attribute);
    if (type == RDMA_NLDEV_ATTR_DEV_INDEX) one.index = mnl_attr_get_u32(attribute);
    if (type == one.wanted) one.text = mnl_attr_get_str(attribute);
    return MNL_CB_OK;
  };
  mnl_attr_parse(message, 0, take, &one);
  static_cast<Answers*>(data)->texts[one.index] = one.text;
  return MNL_CB_OK;
}

// With no arguments it asks about every device.
Answers Ask(const Socket& socket, uint16_t command, const std::map<uint16_t, uint32_t>& arguments,
            uint16_t wanted) {
  std::vector<char> buffer(32 << 10);  // The most that the kernel puts in one datagram of a dump.
  nlmsghdr* request = mnl_nlmsg_put_header(buffer.data());
  request->nlmsg_type = RDMA_NL_GET_TYPE(RDMA_NL_NLDEV, command);
  request->nlmsg_flags = NLM_F_REQUEST | (arguments.empty() ? NLM_F_DUMP : NLM_F_ACK);
  for (const auto& [type, value] : arguments) mnl_attr_put_u32(request, type, value);

  Answers answers = {wanted};
  bool more = mnl_socket_sendto(socket.get(), request, request->nlmsg_len) > 0;
  while (more) {
    const ssize_t bytes = recv(mnl_socket_get_fd(socket.get()), buffer.data(), buffer.size(), 0);
    more = bytes > 0 && mnl_cb_run(buffer.data(), bytes, 0, 0, Collect, &answers) == MNL_CB_OK;
  }
  return answers;
}

}  // namespace

std::string NetdevOfPort(const std::string& device, uint32_t number) {
  const Socket socket(mnl_socket_open2(NETLINK_RDMA, SOCK_CLOEXEC));
  if (!socket) return "";
  for (const auto& [index, name] :
       Ask(socket, RDMA_NLDEV_CMD_GET, {}, RDMA_NLDEV_ATTR_DEV_NAME).texts) {
    if (name != device) continue;
    return Ask(socket, RDMA_NLDEV_CMD_PORT_GET,
               {{RDMA_NLDEV_ATTR_DEV_INDEX, index}, {RDMA_NLDEV_ATTR_PORT_INDEX, number}},
               RDMA_NLDEV_ATTR_NDEV_NAME)
        .texts[index];
  }
  return "";
}

}  // namespace nicd::verbs
