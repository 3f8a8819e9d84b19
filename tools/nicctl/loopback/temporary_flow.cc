#include "tools/nicctl/loopback/temporary_flow.h"

#include <netinet/in.h>
#include <sys/socket.h>

#include "base/status.h"
#include "proto/nicd.pb.h"
#include "tools/nicctl/control.h"

namespace nicd::ctl {
namespace {

constexpr int kPortsToTry = 32;

}  // namespace

absl::StatusOr<std::unique_ptr<TemporaryFlow>> TemporaryFlow::Add(const std::string& run_dir,
                                                                  const std::string& interface,
                                                                  const std::string& mac,
                                                                  bool dmabuf) {
  std::unique_ptr<TemporaryFlow> self(new TemporaryFlow(run_dir));
  v1::AddFlowRequest request;
  v1::FlowSpec& spec = *request.mutable_spec();
  spec.set_interface(interface);
  spec.set_buffer_bytes(kPoolBytes);
  spec.set_readers(1);
  spec.set_dmabuf(dmabuf);
  v1::Rule& rule = *spec.add_rules();
  rule.set_protocol("udp");
  rule.set_dst_mac(mac);

  v1::Flow flow;
  absl::Status status = absl::AlreadyExistsError("");
  for (int tries = 0; tries < kPortsToTry && absl::IsAlreadyExists(status); ++tries) {
    NICD_RETURN_IF_ERROR(self->ReservePort());
    spec.set_name(absl::StrCat("loopback-", self->port_));
    rule.mutable_src_ports()->set_first(self->port_);
    rule.mutable_dst_ports()->set_first(self->port_);
    status = Call({.run_dir = run_dir}, request, flow);
  }
  if (absl::IsAlreadyExists(status)) {
    return Refused("found no free UDP port on ", interface,
                   "; remove the flow that takes them (see nicctl list-flows), or test first");
  }
  NICD_RETURN_IF_ERROR(WithContext("cannot add a flow for the test", status));
  self->name_ = flow.name();
  return self;
}

absl::Status TemporaryFlow::ReservePort() {
  reservation_.Reset(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  sockaddr_in address = {.sin_family = AF_INET};
  socklen_t length = sizeof address;
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  if (!reservation_ || bind(reservation_.get(), generic, length) != 0 ||
      getsockname(reservation_.get(), generic, &length) != 0) {
    return SystemError("finding a free UDP port");
  }
  port_ = ntohs(address.sin_port);
  return absl::OkStatus();
}

absl::Status TemporaryFlow::Remove() {
  if (name_.empty()) return absl::OkStatus();
  v1::RemoveFlowRequest request;
  request.set_name(std::exchange(name_, ""));
  v1::RemoveFlowResponse reply;
  const absl::Status status = Call({.run_dir = run_dir_}, request, reply);
  if (absl::IsNotFound(status)) return absl::OkStatus();
  return WithContext(
      absl::StrCat("the test's flow is left behind; run nicctl remove-flow ", request.name()),
      status);
}

}  // namespace nicd::ctl
