// Calls to the daemon's control API. gRPC's headers stay behind this one.
#pragma once

#include <string>

#include "absl/status/status.h"

namespace google::protobuf {
class Message;
}

namespace nicd::ctl {

// Calls the method of nicd.v1.Control that takes `request`'s type.
absl::Status Call(const std::string& run_dir, const google::protobuf::Message& request,
                  google::protobuf::Message& reply);

}  // namespace nicd::ctl
