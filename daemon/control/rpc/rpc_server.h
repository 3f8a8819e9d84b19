// A gRPC server, on control.sock or the network, with health and reflection. Its handlers call
// the Api. This header hides gRPC's, which are slow to compile.
#pragma once

#include <sys/types.h>

#include <memory>
#include <optional>
#include <string>

#include "daemon/control/rpc/endpoint.h"
#include "daemon/util/event_loop.h"

namespace nicd {

class Api;

class RpcServer {
 public:
  // Takes its threads and descriptors now, before the flows can use them up, but no calls yet.
  static absl::StatusOr<std::unique_ptr<RpcServer>> Create(EventLoop& loop, Api& api);
  // Only the daemon's user, root and `admin_group` can connect.
  virtual absl::Status Listen(const std::string& run_dir, std::optional<gid_t> admin_group) = 0;

  // Only holders of a certificate from the client authorities can connect. It has its own threads
  // and streams, so that remote callers cannot use up the local ones.
  static absl::StatusOr<std::unique_ptr<RpcServer>> StartRemote(const RemoteEndpoint& remote,
                                                                EventLoop& loop, Api& api);

  // The Api and the loop must have stopped, so that no handler waits for them.
  virtual ~RpcServer() = default;
};

}  // namespace nicd
