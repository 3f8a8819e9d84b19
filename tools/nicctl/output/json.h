// Messages as JSON. Protobuf's own mapping would quote 64-bit counters and omit absent ones.
#pragma once

#include <google/protobuf/message.h>

#include <optional>
#include <string>

namespace nicd::ctl {

// One line holding every field under its name in the .proto file. Integers are numbers; an absent
// optional field or message is null.
std::string ToJson(const google::protobuf::Message& message);

// The first string in `message` that Protobuf would refuse to carry.
std::optional<std::string> FindInvalidUtf8(const google::protobuf::Message& message);

}  // namespace nicd::ctl
