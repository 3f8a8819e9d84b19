#include "tests/support/api.h"

#include <grpcpp/create_channel.h>

#include "proto/nicd.grpc.pb.h"

namespace nicd::test {

using Stub = v1::Control::Stub;

struct Api::Channel {
  template <typename Request, typename Reply>
  absl::StatusOr<Reply> Call(grpc::Status (Stub::*method)(grpc::ClientContext*, const Request&,
                                                          Reply*),
                             const Request& request) const {
    grpc::ClientContext context;
    context.set_deadline(std::chrono::system_clock::now() + std::chrono::minutes(2));
    Reply reply;
    const grpc::Status status = (*stub.*method)(&context, request, &reply);
    if (status.ok()) return reply;
    return absl::Status(static_cast<absl::StatusCode>(status.error_code()), status.error_message());
  }

  std::unique_ptr<Stub> stub;
};

Api::Api(const std::string& run_dir)
    : channel_(new Channel{v1::Control::NewStub(grpc::CreateChannel(
          "unix:" + run_dir + "/control.sock", grpc::InsecureChannelCredentials()))}) {}

Api::~Api() = default;

#define NICD_DEFINE_CALL(Method, Reply)                                     \
  absl::StatusOr<v1::Reply> Api::Call(const v1::Method##Request& request) { \
    return channel_->Call(&Stub::Method, request);                          \
  }
NICD_DEFINE_CALL(AddInterface, Interface)
NICD_DEFINE_CALL(ListInterfaces, ListInterfacesResponse)
NICD_DEFINE_CALL(AddFlow, Flow)
NICD_DEFINE_CALL(RemoveFlow, RemoveFlowResponse)
NICD_DEFINE_CALL(ListFlows, ListFlowsResponse)
NICD_DEFINE_CALL(AddRules, AddRulesResponse)
NICD_DEFINE_CALL(RemoveRules, RemoveRulesResponse)
NICD_DEFINE_CALL(GetStats, Stats)

}  // namespace nicd::test
