// Every setting of a flow and of an interface. To add one, give its spec a field in nicd.proto and
// a row in settings.cc. nicctl's flags and listing, nicd.toml and reloading all follow that row.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "absl/status/statusor.h"

namespace google::protobuf {
class Message;
}

namespace nicd {

struct Setting {
  enum Kind { kSwitch, kCount, kSize, kFactor, kText, kWord, kUsers, kGroups };
  // What a new value does to something that is running.
  enum Effect {
    kRebuilds,  // The flow gets a new pool, and its readers a RESET.
    kChanges,   // It is changed in place.
    kSeeDiff,   // It depends on the values, which daemon/control/table/diff.cc compares.
  };
  // By kind: bool, uint64_t for the next two, double, std::string for the next two, and names.
  using Value = std::variant<bool, uint64_t, double, std::string, std::vector<std::string>>;

  std::string flag() const;  // Such as --max-readers.

  // From one word of a command line. A list's word may have commas.
  absl::StatusOr<Value> Parse(const std::string& text, bool is_change = false) const;

  // `message` is a spec, or a request that has a field of the same name.
  bool IsSet(const google::protobuf::Message& message) const;
  Value Get(const google::protobuf::Message& message) const;
  // Adds to a list, and replaces anything else. Fails if a number does not fit the field.
  absl::Status Put(const Value& value, google::protobuf::Message& message) const;
  std::string Show(const google::protobuf::Message& message) const;

  const char* key;  // In nicd.toml.
  const char* field;
  Kind kind;
  Effect effect;
  const char* help;
  // For a count, what errors call it; for text, what the usage does. A kWord ignores case.
  const char* noun = "";
  uint64_t most = UINT32_MAX;
  uint64_t least = 1;
  // Set if set-flow or set-interface takes it too. Its request then has the field.
  const char* change_help = nullptr;
  bool zero_lifts_it = false;
};

std::span<const Setting> FlowSettings();
std::span<const Setting> InterfaceSettings();

// Copies into `spec` those that a SetFlowRequest or a SetInterfaceRequest gives.
void ApplyChanges(std::span<const Setting> settings, const google::protobuf::Message& request,
                  google::protobuf::Message& spec);

}  // namespace nicd
