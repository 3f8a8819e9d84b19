#include "tools/nicctl/control.h"

#include <google/protobuf/descriptor.h>
#include <google/protobuf/message.h>
#include <grpcpp/create_channel.h>
#include <grpcpp/create_channel_posix.h>
#include <grpcpp/generic/generic_stub.h>
#include <grpcpp/impl/codegen/proto_utils.h>
#include <grpcpp/security/credentials.h>
#include <sys/socket.h>

#include <chrono>
#include <cstdlib>
#include <cstring>
#include <fstream>

#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "base/status.h"
#include "shm/attach.h"
#include "shm/fd.h"

namespace nicd::ctl {
namespace {

using google::protobuf::Message;

using Clock = std::chrono::system_clock;
using Stub = grpc::TemplatedGenericStub<Message, Message>;

constexpr std::chrono::milliseconds kIdlePeriod(50);
constexpr size_t kMaxPemBytes = 1 << 20;

// gRPC would retry, and then report every failure to connect alike.
absl::StatusOr<shm::Fd> Connect(const std::string& run_dir) {
  const std::string path = absl::StrCat(run_dir, "/", shm::kControlSocket);
  sockaddr_un address;
  if (!shm::SocketAddress(run_dir.c_str(), shm::kControlSocket, &address)) {
    return absl::InvalidArgumentError(
        absl::StrCat(path, " is too long for a socket's address: use a shorter run directory"));
  }
  shm::Fd fd(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (fd && connect(fd.get(), reinterpret_cast<sockaddr*>(&address), sizeof address) == 0) {
    return fd;
  }
  const std::string cause = std::strerror(errno);
  switch (errno) {
    case ENOENT:
    case ENOTDIR:
    case ECONNREFUSED:
      return absl::UnavailableError(
          absl::StrCat("nicd is not running: nothing listens on ", path,
                       "; start nicd, or name its directory with --run-dir or NICD_RUN_DIR"));
    case EACCES:
    case EPERM:
      return absl::PermissionDeniedError(absl::StrCat(
          "permission denied on ", path,
          ": run nicctl as root, as nicd's user, or as a member of the socket's group"));
    default:
      return absl::UnavailableError(absl::StrCat("cannot connect to ", path, ": ", cause));
  }
}

absl::StatusOr<std::string> MethodTaking(const Message& request) {
  const auto* service = request.GetDescriptor()->file()->FindServiceByName("Control");
  for (int i = 0; service != nullptr && i < service->method_count(); ++i) {
    if (service->method(i)->input_type() == request.GetDescriptor()) {
      return absl::StrCat("/", service->full_name(), "/", service->method(i)->name());
    }
  }
  return absl::InternalError(absl::StrCat("no method takes ", request.GetTypeName()));
}

absl::StatusOr<std::string> ReadPem(const char* flag, const std::string& path, const char* label) {
  std::ifstream file(path);
  std::string text(kMaxPemBytes + 1, '\0');
  if (file) file.read(text.data(), static_cast<std::streamsize>(text.size()));
  if (!file.is_open() || file.bad()) {
    return Invalid(flag, ": cannot read ", path, ": ", ErrorText(errno));
  }
  text.resize(file.gcount());
  if (text.size() > kMaxPemBytes || text.find(absl::StrCat(label, "-----")) == std::string::npos) {
    return Invalid(flag, ": ", path, " must be a PEM file of at most 1 MiB that holds a ", label);
  }
  return text;
}

absl::StatusOr<std::shared_ptr<grpc::Channel>> OpenChannel(const GlobalOptions& global) {
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(-1);
  // An error's text travels as metadata, and may quote a long argument.
  arguments.SetInt(GRPC_ARG_MAX_METADATA_SIZE, 1 << 20);
  if (global.remote.empty()) {
    NICD_ASSIGN_OR_RETURN(shm::Fd fd, Connect(global.run_dir));
    return grpc::CreateCustomInsecureChannelFromFd("nicd", fd.Release(), arguments);
  }
  grpc::SslCredentialsOptions tls;
  NICD_ASSIGN_OR_RETURN(tls.pem_root_certs, ReadPem("--tls-ca", global.tls_ca, "CERTIFICATE"));
  NICD_ASSIGN_OR_RETURN(tls.pem_cert_chain, ReadPem("--tls-cert", global.tls_cert, "CERTIFICATE"));
  NICD_ASSIGN_OR_RETURN(tls.pem_private_key, ReadPem("--tls-key", global.tls_key, "PRIVATE KEY"));
  // gRPC logs each failed handshake, which would scribble over top's screen.
  setenv("GRPC_VERBOSITY", "NONE", /*overwrite=*/0);
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  // Without the scheme, a host named "unix" would be taken for one.
  return grpc::CreateCustomChannel("dns:///" + global.remote, grpc::SslCredentials(tls), arguments);
}

absl::Status Explain(const GlobalOptions& global, const grpc::Status& status,
                     std::chrono::seconds patience) {
  const grpc::StatusCode code = status.error_code();
  std::string message = status.error_message();
  if (code == grpc::DEADLINE_EXCEEDED) {
    message = absl::StrCat("nicd did not answer in ", patience.count(),
                           " seconds: see its log; a change may yet take effect");
  } else if (code == grpc::UNIMPLEMENTED && message.empty()) {
    message = "this nicd does not know the command: use the nicctl that came with it";
  } else if (!global.remote.empty() && (code == grpc::UNAVAILABLE || code == grpc::UNKNOWN ||
                                        message.starts_with("Failed to create"))) {
    message = absl::StrCat("cannot reach nicd at ", global.remote, ": ", message,
                           "; check its --remote-listen, that its certificate names that host and "
                           "is from --tls-ca, and that --tls-cert fits --tls-key and is from its "
                           "--tls-client-ca (GRPC_VERBOSITY=info shows more)");
  }
  return {static_cast<absl::StatusCode>(code), message};
}

void Drain(grpc::CompletionQueue& completions) {
  completions.Shutdown();
  void* tag = nullptr;
  for (bool ok = false; completions.Next(&tag, &ok);) {
  }
}

}  // namespace

absl::Status Call(const GlobalOptions& global, const Message& request, Message& reply,
                  std::chrono::seconds patience) {
  NICD_ASSIGN_OR_RETURN(const std::string method, MethodTaking(request));
  NICD_ASSIGN_OR_RETURN(const auto channel, OpenChannel(global));
  grpc::ClientContext context;
  context.set_deadline(Clock::now() + patience);
  grpc::CompletionQueue completions;
  grpc::Status status;
  const auto call = Stub(channel).PrepareUnaryCall(&context, method, request, &completions);
  call->StartCall();
  call->Finish(&reply, &status, &status);
  Drain(completions);
  return Explain(global, status, patience);
}

absl::Status Watch(const GlobalOptions& global, const Message& request, Message& reply,
                   std::chrono::seconds patience, const std::function<bool()>& on_reply,
                   const std::function<bool()>& on_idle) {
  NICD_ASSIGN_OR_RETURN(const std::string method, MethodTaking(request));
  NICD_ASSIGN_OR_RETURN(const auto channel, OpenChannel(global));
  grpc::ClientContext context;
  grpc::CompletionQueue completions;
  const auto call = Stub(channel).PrepareCall(&context, method, &completions);

  std::optional<grpc::Status> cancelled;  // The result, if this side ended the call.
  const auto cancel = [&](grpc::StatusCode code) {
    if (!cancelled) cancelled.emplace(code, "");
    context.TryCancel();
  };
  // One operation is outstanding at a time. Returns whether it succeeded.
  const auto await = [&] {
    const auto deadline = Clock::now() + patience;
    void* tag = nullptr;
    bool ok = false;
    while (completions.AsyncNext(&tag, &ok, Clock::now() + kIdlePeriod) ==
           grpc::CompletionQueue::TIMEOUT) {
      if (!on_idle()) cancel(grpc::OK);
      if (Clock::now() > deadline) cancel(grpc::DEADLINE_EXCEEDED);
    }
    return ok && !cancelled;
  };

  call->StartCall(&context);
  if (await()) {
    call->WriteLast(request, {}, &context);
    await();  // The read below fails if this did.
    while (!cancelled) {
      call->Read(&reply, &context);
      if (!await()) break;
      if (!on_reply()) cancel(grpc::OK);
    }
  }
  grpc::Status status;
  call->Finish(&status, &context);
  await();
  Drain(completions);
  if (cancelled) return Explain(global, *cancelled, patience);
  if (status.ok() || status.error_code() == grpc::CANCELLED ||
      (status.error_code() == grpc::UNAVAILABLE && global.remote.empty())) {
    return absl::UnavailableError("nicd has stopped: see its log");
  }
  return Explain(global, status, patience);
}

}  // namespace nicd::ctl
