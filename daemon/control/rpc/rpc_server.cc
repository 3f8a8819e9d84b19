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
#include <functional>
#include <thread>

#include "absl/cleanup/cleanup.h"
#include "daemon/control/state/keeper.h"
#include "daemon/util/text.h"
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
    v1::GetStatsRequest snapshot;
    snapshot.set_flow(request->flow());
    for (Clock::time_point due = Clock::now();;) {
      v1::Stats stats;
      grpc::Status status = Forward(*context, &Keeper::GetStats, snapshot, stats);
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
  std::atomic<int> watchers_ = 0;
  std::atomic<bool> stopping_ = false;
};

class Server final : public RpcServer {
 public:
  Server(EventLoop& loop, Keeper& keeper) : loop_(loop), service_(loop, keeper) {
    grpc::EnableDefaultHealthCheckService(true);
    grpc::reflection::InitProtoReflectionServerBuilderPlugin();
  }

  ~Server() override {
    service_.EndStreams();
    if (server_) server_->Shutdown(std::chrono::system_clock::now() + kShutdownGrace);
    if (!path_.empty()) unlink(path_.c_str());
  }

  absl::Status Listen(const RemoteEndpoint& remote) {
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

  absl::Status Listen(std::string path, std::optional<gid_t> admin_group) {
    path_ = std::move(path);
    sockaddr_un address = {.sun_family = AF_UNIX};
    path_.copy(address.sun_path, sizeof address.sun_path - 1);
    unlink(path_.c_str());
    listener_.Reset(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
    const mode_t mask = umask(0177);  // The socket is never open to others, even for a moment.
    const int bound = bind(listener_.get(), reinterpret_cast<sockaddr*>(&address), sizeof address);
    umask(mask);
    grpc::ServerBuilder builder;
    if (bound == 0 && listen(listener_.get(), SOMAXCONN) == 0) Build(builder);
    if (!server_) return Refused("cannot listen on ", Quoted(path_), "; check the run directory");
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

absl::StatusOr<std::unique_ptr<RpcServer>> RpcServer::Start(const std::string& run_dir,
                                                            std::optional<gid_t> admin_group,
                                                            EventLoop& loop, Keeper& keeper) {
  auto server = std::make_unique<Server>(loop, keeper);
  NICD_RETURN_IF_ERROR(
      server->Listen(absl::StrCat(run_dir, "/", shm::kControlSocket), admin_group));
  return server;
}

absl::StatusOr<std::unique_ptr<RpcServer>> RpcServer::StartRemote(const RemoteEndpoint& remote,
                                                                  EventLoop& loop, Keeper& keeper) {
  auto server = std::make_unique<Server>(loop, keeper);
  NICD_RETURN_IF_ERROR(server->Listen(remote));
  return server;
}

}  // namespace nicd
