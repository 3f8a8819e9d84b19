// A message in text format. Newer Protobufs make ShortDebugString() unfit to compare or parse.
#pragma once

#include <google/protobuf/message.h>
#include <google/protobuf/text_format.h>

#include <string>

namespace nicd::test {

inline std::string OneLine(const google::protobuf::Message& message) {
  google::protobuf::TextFormat::Printer printer;
  printer.SetSingleLineMode(true);
  std::string text;
  static_cast<void>(printer.PrintToString(message, &text));
  if (text.ends_with(' ')) text.pop_back();
  return text;
}

}  // namespace nicd::test
