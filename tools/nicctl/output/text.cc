#include "tools/nicctl/output/text.h"

#include <bit>
#include <cstdint>
#include <optional>

#include "absl/strings/str_format.h"

namespace nicd::ctl {
namespace {

struct Character {
  std::string_view bytes;
  std::optional<uint32_t> code;  // Absent for a byte that starts no valid UTF-8 sequence.
};

Character First(std::string_view text) {
  const Character invalid = {text.substr(0, 1), std::nullopt};
  const auto lead = static_cast<uint8_t>(text[0]);
  const size_t length = std::countl_one(lead);
  if (length == 0) return {text.substr(0, 1), lead};
  if (length == 1 || length > 4 || length > text.size()) return invalid;
  uint32_t code = lead & (0x7f >> length);
  for (const char byte : text.substr(1, length - 1)) {
    if ((byte & 0xc0) != 0x80) return invalid;
    code = code << 6 | (byte & 0x3f);
  }
  constexpr uint32_t kSmallestOfLength[] = {0, 0, 0x80, 0x800, 0x10000};
  const bool surrogate = code >= 0xd800 && code <= 0xdfff;
  if (code < kSmallestOfLength[length] || code > 0x10ffff || surrogate) return invalid;
  return {text.substr(0, length), code};
}

Character Take(std::string_view& text) {
  const Character character = First(text);
  text.remove_prefix(character.bytes.size());
  return character;
}

// C0, DEL and C1; then direction marks, line separators, overrides and isolates.
bool IsControl(uint32_t code) {
  return code < 0x20 || (code >= 0x7f && code <= 0x9f) || code == 0x61c || code == 0x200e ||
         code == 0x200f || (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
}

}  // namespace

bool IsUtf8(std::string_view text) {
  while (!text.empty()) {
    if (!Take(text).code) return false;
  }
  return true;
}

std::string Printable(std::string_view text) {
  std::string out;
  while (!text.empty()) {
    const auto [bytes, code] = Take(text);
    if (code && !IsControl(*code)) {
      out += bytes;
    } else if (code && bytes.size() > 1) {
      absl::StrAppendFormat(&out, "\\u%04x", *code);
    } else {
      absl::StrAppendFormat(&out, "\\x%02x", static_cast<uint8_t>(bytes[0]));
    }
  }
  return out;
}

std::string JsonString(std::string_view text) {
  std::string out = "\"";
  while (!text.empty()) {
    const auto [bytes, code] = Take(text);
    if (!code || IsControl(*code)) {
      absl::StrAppendFormat(&out, "\\u%04x", code.value_or(0xfffd));
      continue;
    }
    if (bytes == "\"" || bytes == "\\") out += '\\';
    out += bytes;
  }
  return out + '"';
}

}  // namespace nicd::ctl
