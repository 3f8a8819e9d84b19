#include "daemon/control/live/selection.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "base/text.h"
#include "proto/match/endpoint.h"

namespace nicd {
namespace {

Prefix LastOf(Prefix prefix) {
  const IpBytes mask = prefix.Mask();
  for (size_t i = 0; i < prefix.address().size(); ++i) prefix.bytes[i] |= ~mask[i];
  return Prefix::Of(prefix.address());
}

shm::Selection::Addresses AddressesOf(const std::optional<Prefix>& first,
                                      const std::optional<Prefix>& last) {
  shm::Selection::Addresses addresses;
  if (first && last) {
    std::ranges::copy(first->bytes, addresses.first);
    std::ranges::copy(LastOf(*last).bytes, addresses.last);
  } else {
    std::ranges::fill(addresses.last, 0xff);
  }
  return addresses;
}

// False if `wanted` does not lie inside `allowed`.
bool Narrow(std::optional<Prefix>& allowed, const std::optional<Prefix>& wanted) {
  if (!wanted) return true;
  if (allowed && (!allowed->Overlaps(*wanted) || allowed->length > wanted->length)) return false;
  allowed = wanted;
  return true;
}

absl::Status ParseDestination(absl::string_view text, Selection& selection) {
  std::optional<Ports> ports;
  if (absl::StartsWith(text, ":") && std::ranges::count(text, ':') == 1) {
    NICD_ASSIGN_OR_RETURN(ports, ParsePorts(text.substr(1)));
    selection.parts.emplace_back();
  } else {
    NICD_ASSIGN_OR_RETURN(const std::vector<Endpoint> endpoints, ParseEndpoints(text));
    for (const Endpoint& endpoint : endpoints) selection.parts.emplace_back(endpoint.prefix);
    ports = endpoints.front().ports;
  }
  if (ports) selection.ports = {ports->first, ports->last};
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Selection> Selection::Parse(absl::string_view given) {
  const std::string plain = WithPlainPunctuation(given);
  absl::string_view text = absl::StripAsciiWhitespace(plain);
  Selection selection;
  if (absl::StartsWithIgnoreCase(text, "udp://") || absl::StartsWithIgnoreCase(text, "rtp://"))
    selection.protocol = Protocol::kUdp;
  if (absl::StartsWithIgnoreCase(text, "tcp://")) selection.protocol = Protocol::kTcp;
  if (selection.protocol != Protocol::kAny) text.remove_prefix(6);
  if (const size_t at = text.find('@'); at != absl::string_view::npos) {
    std::string source(absl::StripAsciiWhitespace(text.substr(0, at)));
    std::erase_if(source, [](char c) { return c == '[' || c == ']'; });
    if (!source.empty()) {
      NICD_ASSIGN_OR_RETURN(selection.src, ParsePrefix(source));
    }
    text = absl::StripAsciiWhitespace(text.substr(at + 1));
  }
  if (text.empty() || std::ranges::all_of(text, absl::ascii_isdigit))
    return Invalid(Quoted(given), " names no destination; write GROUP:PORT, GROUP or :PORT");
  NICD_RETURN_IF_ERROR(ParseDestination(text, selection));
  const std::optional<Prefix>& dst = selection.parts.front();
  if (dst && selection.src && dst->ipv6 != selection.src->ipv6)
    return Invalid(Quoted(given), " mixes IPv4 and IPv6");
  // So that two spellings of one group are one subscription.
  if (dst && dst->IsMulticast() && selection.protocol == Protocol::kUdp)
    selection.protocol = Protocol::kAny;
  return selection;
}

shm::Selection Selection::ToWire() const {
  const std::optional<Prefix>& either = src ? src : parts.front();
  return {.dst = AddressesOf(parts.front(), parts.back()),
          .src = AddressesOf(src, src),
          .first_port = ports.first,
          .last_port = ports.last,
          .protocol = static_cast<uint8_t>(protocol),
          .ip_version = static_cast<uint8_t>(!either        ? 0
                                             : either->ipv6 ? 6
                                                            : 4)};
}

std::string Selection::ToString() const {
  std::string text = protocol == Protocol::kAny   ? ""
                     : protocol == Protocol::kUdp ? "udp://"
                                                  : "tcp://";
  if (src) absl::StrAppend(&text, nicd::ToString(*src), "@");
  if (const std::optional<Prefix>& first = parts.front()) {
    const std::string addresses = parts.size() == 1
                                      ? nicd::ToString(*first)
                                      : absl::StrCat(nicd::ToString(Prefix::Of(first->address())),
                                                     "-", nicd::ToString(LastOf(*parts.back())));
    text += first->ipv6 && !ports.any() ? "[" + addresses + "]" : addresses;
  }
  if (!ports.any() || !parts.front()) absl::StrAppend(&text, ":", ports.first);
  if ((!ports.any() || !parts.front()) && ports.last != ports.first)
    absl::StrAppend(&text, "-", ports.last);
  return text;
}

std::optional<Rule> Selection::Within(const Rule& envelope, size_t part) const {
  Match match = envelope.match;
  if (!Narrow(match.dst, parts[part]) || !Narrow(match.src, src)) return std::nullopt;
  if (protocol != Protocol::kAny) {
    if (match.protocol != Protocol::kAny && match.protocol != protocol) return std::nullopt;
    match.protocol = protocol;
  }
  if (!ports.any()) {
    if (ports.first < match.dst_ports.first || ports.last > match.dst_ports.last)
      return std::nullopt;
    match.dst_ports = ports;
    if (match.protocol == Protocol::kAny) match.protocol = Protocol::kUdp;
  }
  const absl::StatusOr<Match> complete = Complete(match);
  if (!complete.ok()) return std::nullopt;
  const bool no_join = envelope.match.dst && envelope.match.dst->IsMulticast() && !envelope.join;
  return Rule{.match = *complete,
              .join = match.dst && match.dst->IsMulticast() && !no_join,
              .rank = envelope.rank,
              .queue = envelope.queue};
}

}  // namespace nicd
