#include "daemon/control/rpc/rpc_server.h"

#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/grpcpp.h>
#include <grpcpp/health_check_service_interface.h>
#include <sys/stat.h>

#include <chrono>
#include <functional>

#include "absl/strings/str_replace.h"
#include "daemon/control/state/keeper.h"
#include "daemon/util/text.h"
#include "proto/nicd.grpc.pb.h"

namespace nicd {
namespace {

constexpr int kMaxRequestBytes = 16 << 20;
constexpr int kMaxThreads = 256;

class Service final : public v1::Control::Service {
 public:
  Service(EventLoop& loop, Keeper& keeper) : loop_(loop), keeper_(keeper) {}

#define NICD_FORWARD(Method, Response)                                                  \
  grpc::Status Method(grpc::ServerContext* context, const v1::Method##Request* request, \
                      v1::Response* response) override {                                \
    return Forward(*context, &Keeper::Method, *request, *response);                     \
  }
  NICD_FORWARD(AddInterface, Interface)
  NICD_FORWARD(RemoveInterface, RemoveInterfaceResponse)
  NICD_FORWARD(ListInterfaces, ListInterfacesResponse)
  NICD_FORWARD(AddFlow, Flow)
  NICD_FORWARD(RemoveFlow, RemoveFlowResponse)
  NICD_FORWARD(ListFlows, ListFlowsResponse)
  NICD_FORWARD(AddRules, AddRulesResponse)
  NICD_FORWARD(RemoveRules, RemoveRulesResponse)
  NICD_FORWARD(GetStats, Stats)
#undef NICD_FORWARD

 private:
  template <typename Request, typename Response>
  grpc::Status Forward(const grpc::ServerContext& context,
                       absl::StatusOr<Response> (Keeper::*method)(const Request&),
                       const Request& request, Response& response) {
    absl::StatusOr<Response> result =
        absl::DeadlineExceededError("nicd was busy until the call's deadline");
    const auto deadline = context.deadline();
    const bool ran = loop_.Call([&] {
      // Not `.*`, which GCC 12 miscompiles here under its sanitizers.
      if (std::chrono::system_clock::now() < deadline)
        result = std::invoke(method, keeper_, request);
    });
    if (!ran) return {grpc::UNAVAILABLE, "nicd is shutting down"};
    if (result.ok()) {
      response = *std::move(result);
      return grpc::Status::OK;
    }
    // To a client UNAVAILABLE means that it did not reach the daemon.
    const auto code = absl::IsUnavailable(result.status())
                          ? grpc::FAILED_PRECONDITION
                          : static_cast<grpc::StatusCode>(result.status().code());
    return {code, Message(result.status())};
  }

  EventLoop& loop_;
  Keeper& keeper_;
};

class Server final : public RpcServer {
 public:
  Server(std::string path, EventLoop& loop, Keeper& keeper)
      : path_(std::move(path)), service_(loop, keeper) {}

  ~Server() override {
    if (server_)
      server_->Shutdown(std::chrono::system_clock::now() + std::chrono::milliseconds(200));
    unlink(path_.c_str());
  }

  absl::Status Listen(std::optional<gid_t> admin_group) {
    grpc::EnableDefaultHealthCheckService(true);
    grpc::reflection::InitProtoReflectionServerBuilderPlugin();
    grpc::ServerBuilder builder;
    builder.AddListeningPort("unix:" + absl::StrReplaceAll(path_, {{"%", "%25"}}),
                             grpc::InsecureServerCredentials());
    builder.SetMaxReceiveMessageSize(kMaxRequestBytes);
    builder.SetResourceQuota(grpc::ResourceQuota().SetMaxThreads(kMaxThreads));
    builder.RegisterService(&service_);

    unlink(path_.c_str());
    const mode_t mask = umask(0177);  // The socket is never open to others, even for a moment.
    server_ = builder.BuildAndStart();
    umask(mask);
    if (!server_) return Refused("cannot listen on ", Quoted(path_), "; check the run directory");
    if (admin_group &&
        (chown(path_.c_str(), -1, *admin_group) != 0 || chmod(path_.c_str(), 0660) != 0)) {
      return SystemError("giving control.sock to --admin-group, which nicd's user must be in");
    }
    server_->GetHealthCheckService()->SetServingStatus(v1::Control::service_full_name(), true);
    return absl::OkStatus();
  }

 private:
  const std::string path_;
  Service service_;
  std::unique_ptr<grpc::Server> server_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<RpcServer>> RpcServer::Start(const std::string& run_dir,
                                                            std::optional<gid_t> admin_group,
                                                            EventLoop& loop, Keeper& keeper) {
  auto server =
      std::make_unique<Server>(absl::StrCat(run_dir, "/", shm::kControlSocket), loop, keeper);
  NICD_RETURN_IF_ERROR(server->Listen(admin_group));
  return server;
}

}  // namespace nicd
