#include "daemon/control/rpc/rpc_server.h"

#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/grpcpp.h>
#include <grpcpp/health_check_service_interface.h>
#include <grpcpp/server_posix.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <atomic>
#include <chrono>
#include <thread>

#include "absl/cleanup/cleanup.h"
#include "base/text.h"
#include "daemon/control/api.h"
#include "proto/nicd.grpc.pb.h"

namespace nicd {
namespace {

using std::chrono::milliseconds;
using Clock = std::chrono::steady_clock;

constexpr Nanos kAcceptPause = 100 * kMillisecond;
constexpr int kMaxRequestBytes = 16 << 20;
constexpr int kMaxThreads = 256;
constexpr int kMaxWatchers = 32;  // Each holds a thread.
constexpr uint32_t kDefaultIntervalMs = 1000;
constexpr uint32_t kMinIntervalMs = 10;
constexpr uint32_t kMaxIntervalMs = 3'600'000;
// gRPC's synchronous API tells of a cancellation only when asked.
constexpr milliseconds kCancelCheck(50);
constexpr milliseconds kShutdownGrace(200);
constexpr int kKeepaliveMs = 60'000;
constexpr int kHandshakeMs = 10'000;

template <typename Response>
grpc::Status Answer(absl::StatusOr<Response> result, Response& response) {
  if (result.ok()) {
    response = *std::move(result);
    return grpc::Status::OK;
  }
  // To a client UNAVAILABLE means that it did not reach the daemon, or that the daemon is going.
  auto code = static_cast<grpc::StatusCode>(result.status().code());
  if (absl::IsUnavailable(result.status())) code = grpc::FAILED_PRECONDITION;
  if (absl::IsCancelled(result.status())) code = grpc::UNAVAILABLE;
  return {code, Message(result.status())};
}

class Service final : public v1::Control::Service {
 public:
  explicit Service(Api& api) : api_(api) {}

#define NICD_HANDLE(Method, Response, result)                                                      \
  grpc::Status Method([[maybe_unused]] grpc::ServerContext* context,                               \
                      [[maybe_unused]] const v1::Method##Request* request, v1::Response* response) \
      override {                                                                                   \
    return Answer(result, *response);                                                              \
  }
#define NICD_CHANGE(Method, Response) \
  NICD_HANDLE(Method, Response, api_.Call(*request, context->deadline()))
  NICD_CHANGE(AddInterface, Interface)
  NICD_CHANGE(SetInterface, Plan)
  NICD_CHANGE(RemoveInterface, RemoveInterfaceResponse)
  NICD_CHANGE(AddFlow, Flow)
  NICD_CHANGE(SetFlow, Plan)
  NICD_CHANGE(RemoveFlow, RemoveFlowResponse)
  NICD_CHANGE(AddRules, AddRulesResponse)
  NICD_CHANGE(RemoveRules, RemoveRulesResponse)
  NICD_CHANGE(Reload, Plan)
  NICD_CHANGE(DryRun, Plan)
  NICD_HANDLE(ListInterfaces, ListInterfacesResponse, api_.views().ListInterfaces())
  NICD_HANDLE(ListFlows, ListFlowsResponse, api_.views().ListFlows(request->name()))
  NICD_HANDLE(GetStats, Stats, api_.views().Stats(request->flow()))
#undef NICD_CHANGE
#undef NICD_HANDLE

  grpc::Status WatchStats(grpc::ServerContext* context, const v1::WatchStatsRequest* request,
                          grpc::ServerWriter<v1::Stats>* writer) override {
    const uint32_t interval =
        request->interval_ms() == 0 ? kDefaultIntervalMs : request->interval_ms();
    if (interval < kMinIntervalMs || interval > kMaxIntervalMs)
      return {grpc::INVALID_ARGUMENT, "the interval must be from 10 ms to an hour"};
    const absl::Cleanup leave = [this] { --watchers_; };
    if (++watchers_ > kMaxWatchers) {
      return {grpc::RESOURCE_EXHAUSTED,
              absl::StrCat(kMaxWatchers, " callers are watching already; stop one of them")};
    }
    for (Clock::time_point due = Clock::now();;) {
      v1::Stats stats;
      grpc::Status status = Answer(api_.views().Stats(request->flow()), stats);
      if (!status.ok()) return status;
      if (!writer->Write(stats)) return grpc::Status::CANCELLED;
      // A caller that fell behind gets no burst.
      due = std::max(due + milliseconds(interval), Clock::now());
      while (!stopping_ && Clock::now() < due) {
        if (context->IsCancelled()) return grpc::Status::CANCELLED;
        std::this_thread::sleep_until(std::min(due, Clock::now() + kCancelCheck));
      }
    }
  }

  // Each stream then asks the stopped loop for a snapshot, and so ends with UNAVAILABLE.
  void EndStreams() { stopping_ = true; }

 private:
  Api& api_;
  std::atomic<int> watchers_ = 0;
  std::atomic<bool> stopping_ = false;
};

class Server final : public RpcServer {
 public:
  Server(EventLoop& loop, Api& api) : loop_(loop), service_(api) {
    grpc::EnableDefaultHealthCheckService(true);
    grpc::reflection::InitProtoReflectionServerBuilderPlugin();
  }

  ~Server() override {
    service_.EndStreams();
    if (server_) server_->Shutdown(std::chrono::system_clock::now() + kShutdownGrace);
    if (!path_.empty()) unlink(path_.c_str());
  }

  absl::Status ListenRemotely(const RemoteEndpoint& remote) {
    grpc::SslServerCredentialsOptions tls(
        GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY);
    tls.pem_root_certs = remote.client_authorities;
    tls.pem_key_cert_pairs.push_back({remote.key, remote.certificates});
    grpc::ServerBuilder builder;
    builder.AddListeningPort(remote.address, grpc::SslServerCredentials(tls));
    builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);  // Or two daemons would share a port.
    builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, kKeepaliveMs);
    builder.AddChannelArgument(GRPC_ARG_SERVER_HANDSHAKE_TIMEOUT_MS, kHandshakeMs);
    Build(builder);
    if (server_) return absl::OkStatus();
    return Refused("cannot listen on ", remote.address,
                   "; --remote-listen needs an address of this host and a free port");
  }

  absl::Status Prepare() {
    grpc::ServerBuilder builder;
    Build(builder);
    return server_ ? absl::OkStatus() : absl::InternalError("gRPC cannot start its server");
  }

  absl::Status Listen(const std::string& run_dir, std::optional<gid_t> admin_group) override {
    path_ = absl::StrCat(run_dir, "/", shm::kControlSocket);
    sockaddr_un address = {.sun_family = AF_UNIX};
    path_.copy(address.sun_path, sizeof address.sun_path - 1);
    unlink(path_.c_str());
    listener_.Reset(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
    // Linux gives the file the socket's own mode, so it is never open to others, even for a moment.
    if (!listener_ || fchmod(listener_.get(), 0600) != 0 ||
        bind(listener_.get(), reinterpret_cast<sockaddr*>(&address), sizeof address) != 0 ||
        listen(listener_.get(), SOMAXCONN) != 0 || chmod(path_.c_str(), 0600) != 0) {
      const int error = errno;
      return SystemError(absl::StrCat("cannot listen on ", Quoted(path_)), error);
    }
    Resume();
    if (admin_group &&
        (chown(path_.c_str(), -1, *admin_group) != 0 || chmod(path_.c_str(), 0660) != 0)) {
      return SystemError("giving control.sock to --admin-group, which nicd's user must be in");
    }
    return absl::OkStatus();
  }

 private:
  // gRPC's own listener gives up for good the first time that it finds no descriptor free.
  void Accept() {
    const int fd = accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (fd >= 0) {
      grpc::AddInsecureChannelFromFd(server_.get(), fd);
    } else if (errno != EAGAIN && errno != ECONNABORTED && errno != EINTR) {
      Pause();
    }
  }

  void Pause() {
    accepting_ = loop_.After(kAcceptPause, [this] { Resume(); });
  }

  void Resume() {
    auto watch = loop_.Watch(listener_.get(), [this] { Accept(); });
    if (!watch.ok()) return Pause();
    accepting_ = *std::move(watch);
  }

  void Build(grpc::ServerBuilder& builder) {
    builder.SetMaxReceiveMessageSize(kMaxRequestBytes);
    builder.SetResourceQuota(grpc::ResourceQuota().SetMaxThreads(kMaxThreads));
    builder.RegisterService(&service_);
    server_ = builder.BuildAndStart();
    if (server_)
      server_->GetHealthCheckService()->SetServingStatus(v1::Control::service_full_name(), true);
  }

  EventLoop& loop_;
  std::string path_;  // Empty on the network.
  shm::Fd listener_;
  EventLoop::Handle accepting_;  // A watch on the listener, or a pause.
  Service service_;
  std::unique_ptr<grpc::Server> server_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<RpcServer>> RpcServer::Create(EventLoop& loop, Api& api) {
  auto server = std::make_unique<Server>(loop, api);
  NICD_RETURN_IF_ERROR(server->Prepare());
  return server;
}

absl::StatusOr<std::unique_ptr<RpcServer>> RpcServer::StartRemote(const RemoteEndpoint& remote,
                                                                  EventLoop& loop, Api& api) {
  auto server = std::make_unique<Server>(loop, api);
  NICD_RETURN_IF_ERROR(server->ListenRemotely(remote));
  return server;
}

}  // namespace nicd
