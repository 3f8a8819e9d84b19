// A gRPC server, on control.sock or the network, with health and reflection. Its handlers post to
// the control thread. This header hides gRPC's, which are slow to compile.
#pragma once

#include <sys/types.h>

#include <memory>
#include <optional>
#include <string>

#include "daemon/control/rpc/endpoint.h"
#include "daemon/util/event_loop.h"

namespace nicd {

class Keeper;

class RpcServer {
 public:
  // Only the daemon's user, root and `admin_group` can connect.
  static absl::StatusOr<std::unique_ptr<RpcServer>> Start(const std::string& run_dir,
                                                          std::optional<gid_t> admin_group,
                                                          EventLoop& loop, Keeper& keeper);
  // Only holders of a certificate from the client authorities can connect. It has its own threads
  // and streams, so that remote callers cannot use up the local ones.
  static absl::StatusOr<std::unique_ptr<RpcServer>> StartRemote(const RemoteEndpoint& remote,
                                                                EventLoop& loop, Keeper& keeper);
  // The loop must have stopped, so that no handler waits for it.
  virtual ~RpcServer() = default;
};

}  // namespace nicd
