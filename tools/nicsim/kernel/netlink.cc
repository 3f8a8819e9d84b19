#include "tools/nicsim/kernel/netlink.h"

#include <linux/netlink.h>
#include <rdma/rdma_netlink.h>

#include <cerrno>

#include "tools/nicsim/kernel/call.h"

namespace nicsim {
namespace {

// The library is preloaded into others' programs, so it does without libmnl.
void Append(Frame& to, const void* bytes, size_t size) {
  to.insert(to.end(), static_cast<const uint8_t*>(bytes),
            static_cast<const uint8_t*>(bytes) + size);
  to.resize(NLMSG_ALIGN(to.size()));
}

void AppendAttribute(Frame& to, uint16_t type, const void* bytes, size_t size) {
  const nlattr header{static_cast<uint16_t>(sizeof(nlattr) + size), type};
  Append(to, &header, sizeof header);
  Append(to, bytes, size);
}

void AppendMessage(Frame& to, nlmsghdr header, uint16_t type, const void* body, size_t size) {
  header.nlmsg_len = sizeof header + size;
  header.nlmsg_type = type;
  Append(to, &header, sizeof header);
  Append(to, body, size);
}

uint32_t FindNumber(FrameView attributes, uint16_t type) {
  while (attributes.size() >= sizeof(nlattr)) {
    const auto header = ReadStruct<nlattr>(attributes);
    if (header.nla_type == type) return ReadStruct<uint32_t>(attributes.subspan(sizeof header));
    attributes = attributes.subspan(
        std::clamp<size_t>(NLA_ALIGN(header.nla_len), sizeof header, attributes.size()));
  }
  return UINT32_MAX;
}

}  // namespace

Frame AnswerRdmaNetlink(std::span<const std::unique_ptr<Device>> devices, FrameView request) {
  const auto header = ReadStruct<nlmsghdr>(request);
  const FrameView attributes = request.subspan(std::min(sizeof header, request.size()));
  Frame answer;
  const auto add = [&](uint32_t index, uint16_t type, const std::string& name) {
    Frame body;
    AppendAttribute(body, RDMA_NLDEV_ATTR_DEV_INDEX, &index, sizeof index);
    AppendAttribute(body, type, name.c_str(), name.size() + 1);
    AppendMessage(answer, header, header.nlmsg_type, body.data(), body.size());
  };

  nlmsgerr outcome{.error = -EINVAL, .msg = header};
  if (header.nlmsg_type == RDMA_NL_GET_TYPE(RDMA_NL_NLDEV, RDMA_NLDEV_CMD_GET)) {
    for (const auto& device : devices) {
      if (device->present) add(device->index, RDMA_NLDEV_ATTR_DEV_NAME, device->name);
    }
    outcome.error = 0;
  } else if (header.nlmsg_type == RDMA_NL_GET_TYPE(RDMA_NL_NLDEV, RDMA_NLDEV_CMD_PORT_GET)) {
    const uint32_t index = FindNumber(attributes, RDMA_NLDEV_ATTR_DEV_INDEX);
    const uint32_t port = FindNumber(attributes, RDMA_NLDEV_ATTR_PORT_INDEX);
    if (index < devices.size() && devices[index]->present && port - 1 < devices[index]->uplink) {
      const Device& device = *devices[index];
      add(index, RDMA_NLDEV_ATTR_NDEV_NAME,
          port == device.uplink ? device.netdev : RepresentorName(port));
      outcome.error = 0;
    }
  }
  const bool dump = outcome.error == 0 && (header.nlmsg_flags & NLM_F_DUMP) != 0;
  AppendMessage(answer, header, dump ? NLMSG_DONE : NLMSG_ERROR, &outcome, sizeof outcome);
  return answer;
}

}  // namespace nicsim
