// Reading and writing a setting's field, through Protobuf's reflection.
#include <google/protobuf/message.h>
#include <google/protobuf/reflection.h>

#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "base/size.h"
#include "base/status.h"
#include "proto/match/parse.h"
#include "proto/settings.h"

namespace nicd {
namespace {

using google::protobuf::FieldDescriptor;
using Names = std::vector<std::string>;

const FieldDescriptor* FieldOf(const Setting& setting, const google::protobuf::Message& message) {
  return message.GetDescriptor()->FindFieldByName(setting.field);
}

template <typename T>
absl::StatusOr<Setting::Value> AsValue(absl::StatusOr<T> value) {
  NICD_RETURN_IF_ERROR(value.status());
  return Setting::Value(*std::move(value));
}

}  // namespace

std::string Setting::flag() const { return "--" + absl::StrReplaceAll(key, {{"_", "-"}}); }

absl::StatusOr<Setting::Value> Setting::Parse(const std::string& text, bool is_change) const {
  switch (kind) {
    case kSwitch:
      return Value(true);
    case kCount:
      return AsValue(ParseNumber(text, noun, is_change && zero_lifts_it ? 0 : least, most));
    case kSize:
      return AsValue(ParsePositiveSize(text, most));
    case kFactor:
      return AsValue(ParseFactor(text));
    case kUsers:
    case kGroups:
      return AsValue(SplitList(flag(), {text}));
    default:
      // An empty value is usually an unset shell variable, and would silently mean "the default".
      if (text.empty()) return Invalid("is empty");
      return Value(text);
  }
}

bool Setting::IsSet(const google::protobuf::Message& message) const {
  const FieldDescriptor* const found = FieldOf(*this, message);
  if (found == nullptr) return false;
  return found->is_repeated() ? message.GetReflection()->FieldSize(message, found) != 0
                              : message.GetReflection()->HasField(message, found);
}

Setting::Value Setting::Get(const google::protobuf::Message& message) const {
  const FieldDescriptor* const found = FieldOf(*this, message);
  const auto& fields = *message.GetReflection();
  if (found->is_repeated()) {
    const auto names = fields.GetRepeatedFieldRef<std::string>(message, found);
    Names copy;
    for (int i = 0; i < names.size(); ++i) copy.push_back(names.Get(i));
    return copy;
  }
  switch (found->cpp_type()) {
    case FieldDescriptor::CPPTYPE_BOOL:
      return fields.GetBool(message, found);
    case FieldDescriptor::CPPTYPE_UINT32:
      return uint64_t{fields.GetUInt32(message, found)};
    case FieldDescriptor::CPPTYPE_UINT64:
      return uint64_t{fields.GetUInt64(message, found)};
    case FieldDescriptor::CPPTYPE_DOUBLE:
      return fields.GetDouble(message, found);
    default:
      return fields.GetString(message, found);
  }
}

absl::Status Setting::Put(const Value& value, google::protobuf::Message& message) const {
  const FieldDescriptor* const found = FieldOf(*this, message);
  const auto& fields = *message.GetReflection();
  if (const auto* names = std::get_if<Names>(&value)) {
    for (const std::string& name : *names) fields.AddString(&message, found, name);
  } else if (const auto* text = std::get_if<std::string>(&value)) {
    fields.SetString(&message, found, *text);
  } else if (const auto* truth = std::get_if<bool>(&value)) {
    fields.SetBool(&message, found, *truth);
  } else if (const auto* factor = std::get_if<double>(&value)) {
    fields.SetDouble(&message, found, *factor);
  } else if (found->cpp_type() == FieldDescriptor::CPPTYPE_UINT64) {
    fields.SetUInt64(&message, found, std::get<uint64_t>(value));
  } else if (std::get<uint64_t>(value) <= UINT32_MAX) {
    fields.SetUInt32(&message, found, std::get<uint64_t>(value));
  } else {
    return Invalid("that is too large");
  }
  return absl::OkStatus();
}

std::string Setting::Show(const google::protobuf::Message& message) const {
  const Value value = Get(message);
  if (kind == kSwitch) return std::get<bool>(value) ? "on" : "off";
  if (!IsSet(message)) return "default";
  if (kind == kSize) return FormatSize(std::get<uint64_t>(value));
  if (kind == kCount) return absl::StrCat(std::get<uint64_t>(value));
  if (kind == kFactor) return absl::StrCat(std::get<double>(value));
  if (const auto* names = std::get_if<Names>(&value)) return absl::StrJoin(*names, ", ");
  return std::get<std::string>(value);
}

void ApplyChanges(std::span<const Setting> settings, const google::protobuf::Message& request,
                  google::protobuf::Message& spec) {
  for (const Setting& setting : settings) {
    if (setting.change_help != nullptr && setting.IsSet(request))
      setting.Put(setting.Get(request), spec).IgnoreError();
  }
}

}  // namespace nicd
