#include "proto/match/rules.h"

#include <algorithm>
#include <array>
#include <functional>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "proto/match/endpoint.h"
#include "proto/match/list_file.h"

namespace nicd {
namespace {

using Texts = std::vector<std::string>;
// Alternatives, each a rule with only its own fields set. Empty when the flag was not given.
using Choices = std::vector<v1::Rule>;
using Setter = std::function<absl::Status(const std::string& item, v1::Rule& rule)>;

absl::Status TooManyRules() {
  return Invalid("these flags multiply out to more than ", kMaxExpandedRules,
                 " rules: use port ranges and address prefixes, or several flows");
}

absl::StatusOr<Texts> ItemsOf(const char* flag, Texts occurrences) {
  std::ranges::transform(occurrences, occurrences.begin(), WithPlainPunctuation);
  return SplitList(flag, occurrences);
}

absl::StatusOr<Choices> ChoicesOf(const char* flag, const Texts& occurrences, const Setter& set) {
  NICD_ASSIGN_OR_RETURN(const Texts items, ItemsOf(flag, occurrences));
  Choices choices;
  for (const std::string& item : items) NICD_RETURN_IF_ERROR(set(item, choices.emplace_back()));
  return choices;
}

void Assign(Ports ports, v1::PortRange* range) {
  range->set_first(ports.first);
  range->set_last(ports.last);
}

bool Covers(const v1::PortRange& wide, const v1::PortRange& narrow) {
  return wide.first() <= narrow.first() && narrow.last() <= wide.last();
}

Setter PortsOf(const char* protocol, v1::PortRange* (v1::Rule::*field)()) {
  return [=](const std::string& item, v1::Rule& rule) {
    rule.set_protocol(protocol);
    if (absl::EqualsIgnoreCase(item, "any")) return absl::OkStatus();
    NICD_ASSIGN_OR_RETURN(const Ports ports, ParsePorts(item));
    Assign(ports, (rule.*field)());
    return absl::OkStatus();
  };
}

Setter MacOf(std::string* (v1::Rule::*field)()) {
  return [field](const std::string& item, v1::Rule& rule) {
    NICD_ASSIGN_OR_RETURN(const Mac mac, ParseMac(item));
    *(rule.*field)() = ToString(mac);
    return absl::OkStatus();
  };
}

absl::Status SetVlan(const std::string& item, v1::Rule& rule) {
  NICD_ASSIGN_OR_RETURN(const uint64_t id, ParseNumber(item, "VLAN id", 0, 4095));
  rule.set_vlan(id);
  return absl::OkStatus();
}

void WarnOfThousands(const Texts& ports, Texts& warnings) {
  for (const std::string& text : ports) {
    const size_t comma = text.find(",0");
    if (comma > 2 || text.size() != comma + 4) continue;
    warnings.push_back(absl::StrCat(text, " is read as two ports; for one, leave out the comma"));
  }
}

// Without repeats, in the order in which they were given.
absl::StatusOr<std::vector<Endpoint>> EndpointsOf(const char* flag, const Texts& occurrences,
                                                  const Texts& files) {
  std::vector<Endpoint> all;
  std::set<Endpoint> seen;
  const auto add = [&](const absl::StatusOr<std::vector<Endpoint>>& more) {
    NICD_RETURN_IF_ERROR(more.status());
    std::ranges::copy_if(*more, std::back_inserter(all),
                         [&](const Endpoint& one) { return seen.insert(one).second; });
    return all.size() > kMaxExpandedRules ? TooManyRules() : absl::OkStatus();
  };
  NICD_ASSIGN_OR_RETURN(const Texts items, ItemsOf(flag, occurrences));
  for (const std::string& item : items) {
    const auto endpoints = ParseEndpoints(item);
    const bool file = item.starts_with('@') || item.starts_with('/') || item.ends_with(".txt") ||
                      item.ends_with(".csv");
    if (!endpoints.ok() && file) {
      return Invalid(flag, " takes addresses; for a file of destinations, write --dst-file ",
                     item.substr(item.starts_with('@') ? 1 : 0));
    }
    NICD_RETURN_IF_ERROR(add(endpoints));
  }
  for (const std::string& file : files) NICD_RETURN_IF_ERROR(add(ReadList(file)));
  return all;
}

// An address's own port must be among `allowed`, which are those of the flags for ports.
absl::Status CheckPorts(const Endpoint& endpoint, const Choices& allowed, bool destination) {
  if (!endpoint.ports || allowed.empty()) return absl::OkStatus();
  v1::PortRange own;
  Assign(*endpoint.ports, &own);
  const auto allows = [&](const v1::Rule& rule) {
    return destination ? !rule.has_dst_ports() || Covers(rule.dst_ports(), own)
                       : !rule.has_src_ports() || Covers(rule.src_ports(), own);
  };
  if (std::ranges::any_of(allowed, allows)) return absl::OkStatus();
  return Invalid(ToString(endpoint.prefix), " is given with port ", own.first(), ", which ",
                 destination ? "--udp and --tcp leave" : "--src-port leaves",
                 " out; give the port once");
}

absl::StatusOr<Choices> Destinations(const MatchOptions& match, const Choices& transports) {
  NICD_ASSIGN_OR_RETURN(const auto endpoints, EndpointsOf("--dst", match.dst, match.dst_file));
  Choices choices;
  for (const Endpoint& endpoint : endpoints) {
    NICD_RETURN_IF_ERROR(CheckPorts(endpoint, transports, /*destination=*/true));
    v1::Rule& rule = choices.emplace_back();
    rule.set_dst(ToString(endpoint.prefix));
    if (endpoint.ports) Assign(*endpoint.ports, rule.mutable_dst_ports());
    if (endpoint.udp || (endpoint.ports && endpoint.prefix.IsMulticast())) {
      if (!match.tcp.empty() && match.udp.empty())
        return Invalid(rule.dst(), " takes UDP; use --udp in place of --tcp");
      rule.set_protocol("udp");
    } else if (endpoint.ports && transports.empty()) {
      return Invalid("port ", endpoint.ports->first, " of ", rule.dst(),
                     " could be UDP or TCP; add --udp any or --tcp any");
    }
  }
  return choices;
}

absl::StatusOr<Choices> Sources(const MatchOptions& match, const Choices& ports) {
  NICD_ASSIGN_OR_RETURN(const auto endpoints, EndpointsOf("--src", match.src, {}));
  Choices choices;
  for (const Endpoint& endpoint : endpoints) {
    NICD_RETURN_IF_ERROR(CheckPorts(endpoint, ports, /*destination=*/false));
    v1::Rule& rule = choices.emplace_back();
    rule.set_src(ToString(endpoint.prefix));
    if (endpoint.ports) Assign(*endpoint.ports, rule.mutable_src_ports());
  }
  return choices;
}

bool IsIpv6(const std::string& address) { return absl::StrContains(address, ':'); }

absl::StatusOr<Choices> PairAddresses(const Choices& dsts, const Choices& srcs) {
  if (dsts.empty()) return srcs;
  if (srcs.empty()) return dsts;
  std::array<Choices, 2> sources_by_family;
  for (const v1::Rule& rule : srcs) sources_by_family[IsIpv6(rule.src())].push_back(rule);
  size_t count = 0;
  for (const v1::Rule& rule : dsts) count += sources_by_family[IsIpv6(rule.dst())].size();
  if (count > kMaxExpandedRules) return TooManyRules();
  if (count == 0) {
    return Invalid("no packet can match --dst ", dsts[0].dst(), " and --src ", srcs[0].src(),
                   ": give addresses of one family, IPv4 or IPv6");
  }
  Choices pairs;
  for (const v1::Rule& rule : dsts) {
    for (const v1::Rule& src : sources_by_family[IsIpv6(rule.dst())])
      pairs.emplace_back(rule).MergeFrom(src);
  }
  return pairs;
}

// Nothing where `choice`, an address, has a protocol or a port that `rule` leaves out.
std::optional<v1::Rule> Narrow(v1::Rule rule, const v1::Rule& choice) {
  if (!choice.protocol().empty() && !rule.protocol().empty() &&
      rule.protocol() != choice.protocol())
    return std::nullopt;
  if (choice.has_dst_ports() && rule.has_dst_ports()) {
    if (!Covers(rule.dst_ports(), choice.dst_ports())) return std::nullopt;
    rule.clear_dst_ports();
  }
  if (choice.has_src_ports() && rule.has_src_ports()) {
    if (!Covers(rule.src_ports(), choice.src_ports())) return std::nullopt;
    rule.clear_src_ports();
  }
  rule.MergeFrom(choice);
  return rule;
}

absl::StatusOr<Choices> Multiply(const v1::Rule& base, const std::vector<Choices>& factors) {
  size_t count = 1;
  for (const Choices& factor : factors) {
    count *= factor.size();
    if (count > kMaxExpandedRules) return TooManyRules();
  }
  Choices product = {base};
  for (const Choices& factor : factors) {
    Choices next;
    next.reserve(product.size() * factor.size());
    for (const v1::Rule& rule : product) {
      for (const v1::Rule& choice : factor) {
        if (std::optional<v1::Rule> both = Narrow(rule, choice)) next.push_back(*std::move(both));
      }
    }
    product = std::move(next);
  }
  return product;
}

}  // namespace

absl::StatusOr<std::vector<v1::Rule>> ExpandRules(const MatchOptions& match, Texts& warnings) {
  using v1::Rule;
  const auto set_ethertype = [&warnings](const std::string& item, Rule& rule) {
    NICD_ASSIGN_OR_RETURN(const uint16_t type, ParseEthertype(item, warnings));
    rule.set_ethertype(type);
    return absl::OkStatus();
  };
  absl::Status status;
  const auto take = [&status](absl::StatusOr<Choices> choices) {
    status.Update(choices.status());
    return std::move(choices).value_or(Choices());
  };
  Choices transports =
      take(ChoicesOf("--udp", match.udp, PortsOf("udp", &Rule::mutable_dst_ports)));
  std::ranges::move(take(ChoicesOf("--tcp", match.tcp, PortsOf("tcp", &Rule::mutable_dst_ports))),
                    std::back_inserter(transports));
  const Choices src_ports =
      take(ChoicesOf("--src-port", match.src_port, PortsOf("", &Rule::mutable_src_ports)));
  const Choices destinations = take(Destinations(match, transports));
  std::vector<Choices> factors = {
      transports,
      src_ports,
      take(PairAddresses(destinations, take(Sources(match, src_ports)))),
      take(ChoicesOf("--vlan", match.vlan, SetVlan)),
      take(ChoicesOf("--dst-mac", match.dst_mac, MacOf(&Rule::mutable_dst_mac))),
      take(ChoicesOf("--src-mac", match.src_mac, MacOf(&Rule::mutable_src_mac))),
      take(ChoicesOf("--ethertype", match.ethertype, set_ethertype)),
  };
  NICD_RETURN_IF_ERROR(status);
  for (const Texts* ports : {&match.udp, &match.tcp, &match.src_port})
    WarnOfThousands(*ports, warnings);

  std::erase_if(factors, [](const Choices& factor) { return factor.empty(); });
  if (match.all && !factors.empty())
    return Invalid("--all matches every frame: remove either it or the other match flags");
  if (!match.all && factors.empty())
    return Invalid("nothing to match: give a flag such as --udp PORT or --dst ADDRESS, or --all");
  Rule base;
  base.set_all(match.all);
  base.set_no_join(match.no_join);
  if (match.queue) base.set_queue(*match.queue);
  return Multiply(base, factors);
}

}  // namespace nicd
