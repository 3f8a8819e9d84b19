#include "tools/nicctl/control.h"

#include <google/protobuf/descriptor.h>
#include <google/protobuf/message.h>
#include <grpcpp/create_channel_posix.h>
#include <grpcpp/generic/generic_stub.h>
#include <grpcpp/impl/codegen/proto_utils.h>
#include <sys/socket.h>

#include <chrono>
#include <cstring>

#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "shm/attach.h"
#include "shm/fd.h"

namespace nicd::ctl {
namespace {

using google::protobuf::Message;

// Faulting in a pool of many gigabytes takes a while, and calls queue behind one another.
constexpr std::chrono::seconds kDeadline(300);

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

absl::Status Explain(const grpc::Status& status) {
  std::string message = status.error_message();
  if (status.error_code() == grpc::StatusCode::DEADLINE_EXCEEDED) {
    message = absl::StrCat("nicd did not answer in ", kDeadline.count(),
                           " seconds: see its log; the change may yet take effect");
  } else if (status.error_code() == grpc::StatusCode::UNIMPLEMENTED && message.empty()) {
    message = "this nicd does not know the command: use the nicctl that came with it";
  }
  return {static_cast<absl::StatusCode>(status.error_code()), message};
}

}  // namespace

absl::Status Call(const std::string& run_dir, const Message& request, Message& reply) {
  const absl::StatusOr<std::string> method = MethodTaking(request);
  if (!method.ok()) return method.status();
  absl::StatusOr<shm::Fd> fd = Connect(run_dir);
  if (!fd.ok()) return fd.status();

  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(-1);
  // An error's text travels as metadata, and may quote a long argument.
  arguments.SetInt(GRPC_ARG_MAX_METADATA_SIZE, 1 << 20);
  grpc::TemplatedGenericStub<Message, Message> stub(
      grpc::CreateCustomInsecureChannelFromFd("nicd", fd->Release(), arguments));

  grpc::ClientContext context;
  context.set_deadline(std::chrono::system_clock::now() + kDeadline);
  grpc::CompletionQueue completions;
  grpc::Status status;
  const auto call = stub.PrepareUnaryCall(&context, *method, request, &completions);
  call->StartCall();
  call->Finish(&reply, &status, &status);
  completions.Shutdown();
  void* tag = nullptr;
  for (bool ok = false; completions.Next(&tag, &ok);) {
  }
  return Explain(status);
}

}  // namespace nicd::ctl
