#include "proto/match/rules.h"

#include <algorithm>
#include <array>
#include <functional>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "proto/match/parse.h"

namespace nicd {
namespace {

// Alternatives, each a rule with only its own fields set. Empty when the flag was not given.
using Choices = std::vector<v1::Rule>;
using Setter = std::function<absl::Status(const std::string& item, v1::Rule& rule)>;

absl::Status SetPorts(const std::string& item, v1::Rule& rule,
                      v1::PortRange* (v1::Rule::*field)()) {
  if (absl::EqualsIgnoreCase(item, "any")) return absl::OkStatus();
  const absl::StatusOr<Ports> ports = ParsePorts(item);
  if (!ports.ok()) return ports.status();
  (rule.*field)()->set_first(ports->first);
  (rule.*field)()->set_last(ports->last);
  return absl::OkStatus();
}

Setter Transport(const char* protocol) {
  return [protocol](const std::string& item, v1::Rule& rule) {
    rule.set_protocol(protocol);
    return SetPorts(item, rule, &v1::Rule::mutable_dst_ports);
  };
}

absl::Status SourcePorts(const std::string& item, v1::Rule& rule) {
  return SetPorts(item, rule, &v1::Rule::mutable_src_ports);
}

Setter Text(std::string* (v1::Rule::*field)()) {
  return [field](const std::string& item, v1::Rule& rule) {
    *(rule.*field)() = item;
    return absl::OkStatus();
  };
}

Setter Number(void (v1::Rule::*set)(uint32_t), const char* what, uint32_t max) {
  return [=](const std::string& item, v1::Rule& rule) {
    const absl::StatusOr<uint64_t> value = ParseNumber(item, what, 0, max);
    if (value.ok()) (rule.*set)(static_cast<uint32_t>(*value));
    return value.status();
  };
}

absl::Status TooManyRules() {
  return absl::InvalidArgumentError(
      absl::StrCat("these flags multiply out to more than ", kMaxExpandedRules,
                   " rules: use port ranges and address prefixes, or several flows"));
}

bool IsIpv6(const std::string& address) { return absl::StrContains(address, ':'); }

absl::StatusOr<Choices> PairAddresses(const Choices& dsts, const Choices& srcs) {
  if (dsts.empty()) return srcs;
  if (srcs.empty()) return dsts;
  std::array<std::vector<std::string>, 2> sources_by_family;
  for (const v1::Rule& rule : srcs) sources_by_family[IsIpv6(rule.src())].push_back(rule.src());
  size_t count = 0;
  for (const v1::Rule& rule : dsts) count += sources_by_family[IsIpv6(rule.dst())].size();
  if (count > kMaxExpandedRules) return TooManyRules();
  if (count == 0) {
    return absl::InvalidArgumentError(absl::StrCat("no packet can match --dst ", dsts[0].dst(),
                                                   " and --src ", srcs[0].src(),
                                                   ": give addresses of one family, IPv4 or IPv6"));
  }
  Choices pairs;
  for (const v1::Rule& rule : dsts) {
    for (const std::string& src : sources_by_family[IsIpv6(rule.dst())]) {
      pairs.emplace_back(rule).set_src(src);
    }
  }
  return pairs;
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
      for (const v1::Rule& choice : factor) next.emplace_back(rule).MergeFrom(choice);
    }
    product = std::move(next);
  }
  return product;
}

}  // namespace

absl::StatusOr<std::vector<v1::Rule>> ExpandRules(const MatchOptions& match) {
  absl::Status status;
  const auto choices = [&status](const char* flag, const std::vector<std::string>& occurrences,
                                 const Setter& set) {
    Choices result;
    const auto items = SplitList(flag, occurrences);
    status.Update(items.status());
    if (!items.ok()) return result;
    for (const std::string& item : *items) status.Update(set(item, result.emplace_back()));
    return result;
  };

  Choices transports = choices("--udp", match.udp, Transport("udp"));
  std::ranges::move(choices("--tcp", match.tcp, Transport("tcp")), std::back_inserter(transports));
  const auto addresses = PairAddresses(choices("--dst", match.dst, Text(&v1::Rule::mutable_dst)),
                                       choices("--src", match.src, Text(&v1::Rule::mutable_src)));
  status.Update(addresses.status());
  std::vector<Choices> factors = {
      std::move(transports),
      choices("--src-port", match.src_port, SourcePorts),
      addresses.value_or(Choices()),
      choices("--vlan", match.vlan, Number(&v1::Rule::set_vlan, "VLAN id", 4095)),
      choices("--dst-mac", match.dst_mac, Text(&v1::Rule::mutable_dst_mac)),
      choices("--src-mac", match.src_mac, Text(&v1::Rule::mutable_src_mac)),
      choices("--ethertype", match.ethertype,
              Number(&v1::Rule::set_ethertype, "ethertype", UINT16_MAX)),
  };
  if (!status.ok()) return status;

  std::erase_if(factors, [](const Choices& factor) { return factor.empty(); });
  if (match.all && !factors.empty()) {
    return absl::InvalidArgumentError(
        "--all matches every frame: remove either it or the other match flags");
  }
  if (!match.all && factors.empty()) {
    return absl::InvalidArgumentError(
        "nothing to match: give a flag such as --udp PORT or --dst ADDRESS, or --all");
  }
  v1::Rule base;
  base.set_all(match.all);
  base.set_no_join(match.no_join);
  return Multiply(base, factors);
}

}  // namespace nicd
