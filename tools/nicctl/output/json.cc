#include "tools/nicctl/output/json.h"

#include <google/protobuf/descriptor.h>

#include <cmath>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "tools/nicctl/output/text.h"

namespace nicd::ctl {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;
using google::protobuf::Reflection;

// A singular field, or one element of a repeated one.
struct Value {
  const Message& parent;
  const FieldDescriptor* field;
  int index;

  template <typename Singular, typename Repeated>
  decltype(auto) Get(Singular singular, Repeated repeated) const {
    const Reflection* reflection = parent.GetReflection();
    return field->is_repeated() ? (reflection->*repeated)(parent, field, index)
                                : (reflection->*singular)(parent, field);
  }
  std::string AsString() const {
    return Get(&Reflection::GetString, &Reflection::GetRepeatedString);
  }
  const Message& AsMessage() const {
    const Reflection* reflection = parent.GetReflection();
    return field->is_repeated() ? reflection->GetRepeatedMessage(parent, field, index)
                                : reflection->GetMessage(parent, field);
  }
};

int CountValues(const Message& message, const FieldDescriptor* field) {
  if (field->is_repeated()) return message.GetReflection()->FieldSize(message, field);
  return !field->has_presence() || message.GetReflection()->HasField(message, field) ? 1 : 0;
}

std::string JsonReal(double value) {
  return std::isfinite(value) ? absl::StrFormat("%.17g", value) : "null";
}

std::string JsonValue(const Value& value) {
  using R = Reflection;
  switch (value.field->cpp_type()) {
    case FieldDescriptor::CPPTYPE_INT32:
      return absl::StrCat(value.Get(&R::GetInt32, &R::GetRepeatedInt32));
    case FieldDescriptor::CPPTYPE_INT64:
      return absl::StrCat(value.Get(&R::GetInt64, &R::GetRepeatedInt64));
    case FieldDescriptor::CPPTYPE_UINT32:
      return absl::StrCat(value.Get(&R::GetUInt32, &R::GetRepeatedUInt32));
    case FieldDescriptor::CPPTYPE_UINT64:
      return absl::StrCat(value.Get(&R::GetUInt64, &R::GetRepeatedUInt64));
    case FieldDescriptor::CPPTYPE_DOUBLE:
      return JsonReal(value.Get(&R::GetDouble, &R::GetRepeatedDouble));
    case FieldDescriptor::CPPTYPE_FLOAT:
      return JsonReal(value.Get(&R::GetFloat, &R::GetRepeatedFloat));
    case FieldDescriptor::CPPTYPE_BOOL:
      return value.Get(&R::GetBool, &R::GetRepeatedBool) ? "true" : "false";
    case FieldDescriptor::CPPTYPE_ENUM:
      return JsonString(value.Get(&R::GetEnum, &R::GetRepeatedEnum)->name());
    case FieldDescriptor::CPPTYPE_STRING:
      return JsonString(value.field->type() == FieldDescriptor::TYPE_BYTES
                            ? absl::Base64Escape(value.AsString())
                            : value.AsString());
    case FieldDescriptor::CPPTYPE_MESSAGE:
      return ToJson(value.AsMessage());
  }
  return "null";
}

}  // namespace

std::string ToJson(const Message& message) {
  std::string out = "{";
  for (int i = 0; i < message.GetDescriptor()->field_count(); ++i) {
    const FieldDescriptor* field = message.GetDescriptor()->field(i);
    const int count = CountValues(message, field);
    absl::StrAppend(&out, i == 0 ? "\"" : ",\"", field->name(), "\":");
    if (!field->is_repeated()) {
      out += count == 0 ? "null" : JsonValue({message, field, 0});
      continue;
    }
    out += '[';
    for (int index = 0; index < count; ++index) {
      absl::StrAppend(&out, index == 0 ? "" : ",", JsonValue({message, field, index}));
    }
    out += ']';
  }
  return out + '}';
}

std::optional<std::string> FindInvalidUtf8(const Message& message) {
  for (int i = 0; i < message.GetDescriptor()->field_count(); ++i) {
    const FieldDescriptor* field = message.GetDescriptor()->field(i);
    for (int index = 0; index < CountValues(message, field); ++index) {
      const Value value = {message, field, index};
      if (field->type() == FieldDescriptor::TYPE_STRING && !IsUtf8(value.AsString())) {
        return value.AsString();
      }
      if (field->type() != FieldDescriptor::TYPE_MESSAGE) continue;
      if (auto text = FindInvalidUtf8(value.AsMessage())) return text;
    }
  }
  return std::nullopt;
}

}  // namespace nicd::ctl
