// Other people's text, made safe for a terminal or for JSON.
#pragma once

#include <string>
#include <string_view>

namespace nicd::ctl {

bool IsUtf8(std::string_view text);

// Spells out, as \xNN or \uNNNN, bytes that are not UTF-8 and characters that control a terminal
// or reorder a line.
std::string Printable(std::string_view text);

// A JSON string, quotes included. Bytes that are not UTF-8 become U+FFFD.
std::string JsonString(std::string_view text);

}  // namespace nicd::ctl
