// Calls to the daemon's control API. gRPC's headers stay behind this one.
#pragma once

#include <chrono>
#include <functional>
#include <string>

#include "absl/status/status.h"
#include "tools/nicctl/options.h"

namespace google::protobuf {
class Message;
}

namespace nicd::ctl {

// Faulting in a pool of many gigabytes takes a while, and calls queue behind one another.
inline constexpr std::chrono::seconds kPatience(300);

// Calls the method of nicd.v1.Control that takes `request`'s type.
absl::Status Call(const GlobalOptions& global, const google::protobuf::Message& request,
                  google::protobuf::Message& reply, std::chrono::seconds patience = kPatience);

// Likewise for a method that streams. `on_reply` runs each time `reply` is filled, and `on_idle`
// several times a second in between. The result is OK only if one of them returned false.
absl::Status Watch(const GlobalOptions& global, const google::protobuf::Message& request,
                   google::protobuf::Message& reply, std::chrono::seconds patience,
                   const std::function<bool()>& on_reply, const std::function<bool()>& on_idle);

}  // namespace nicd::ctl
