#include "daemon/control/spec.h"

#include <algorithm>
#include <bit>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "base/text.h"
#include "daemon/dataplane/counters.h"
#include "shm/attach.h"
#include "shm/region.h"

namespace nicd {
namespace {

absl::StatusOr<PortRange> ParsePorts(const v1::PortRange& ports) {
  const uint32_t last = ports.last() == 0 ? ports.first() : ports.last();
  if (const uint32_t highest = std::max(ports.first(), last); highest > 0xffff) {
    return Invalid("port ", highest, " is out of range; ports run from 0 to 65535");
  }
  if (ports.first() > last) {
    return Invalid("the port range ", ports.first(), "-", last,
                   " runs backwards; put the lower port first");
  }
  return PortRange{static_cast<uint16_t>(ports.first()), static_cast<uint16_t>(last)};
}

absl::StatusOr<Protocol> ParseProtocol(absl::string_view name) {
  if (name.empty()) return Protocol::kAny;
  if (absl::EqualsIgnoreCase(name, "udp")) return Protocol::kUdp;
  if (absl::EqualsIgnoreCase(name, "tcp")) return Protocol::kTcp;
  return Invalid(Quoted(name), " is no protocol that a rule can match; use udp or tcp");
}

template <typename T>
absl::Status ParseIfGiven(absl::string_view text, absl::StatusOr<T> (*parse)(absl::string_view),
                          std::optional<T>& field) {
  if (text.empty()) return absl::OkStatus();
  NICD_ASSIGN_OR_RETURN(field, parse(text));
  return absl::OkStatus();
}

absl::StatusOr<Rule> ParseRule(const v1::Rule& proto) {
  Match match;
  NICD_ASSIGN_OR_RETURN(match.protocol, ParseProtocol(proto.protocol()));
  if (proto.has_dst_ports()) {
    NICD_ASSIGN_OR_RETURN(match.dst_ports, ParsePorts(proto.dst_ports()));
  }
  if (proto.has_src_ports()) {
    NICD_ASSIGN_OR_RETURN(match.src_ports, ParsePorts(proto.src_ports()));
  }
  NICD_RETURN_IF_ERROR(ParseIfGiven(proto.dst(), ParsePrefix, match.dst));
  NICD_RETURN_IF_ERROR(ParseIfGiven(proto.src(), ParsePrefix, match.src));
  NICD_RETURN_IF_ERROR(ParseIfGiven(proto.dst_mac(), ParseMac, match.dst_mac));
  NICD_RETURN_IF_ERROR(ParseIfGiven(proto.src_mac(), ParseMac, match.src_mac));
  if (proto.vlan() > 4095)
    return Invalid("VLAN ", proto.vlan(), " is out of range; ids run from 0 to 4095");
  if (proto.has_vlan()) match.vlan = proto.vlan();
  if (proto.ethertype() > 0xffff)
    return Invalid("ethertype ", proto.ethertype(), " is above 0xffff");
  if (proto.has_ethertype()) match.ethertype = proto.ethertype();

  const bool matches_all = match == Match{};
  if (matches_all != proto.all()) {
    return Invalid(matches_all
                       ? "a rule needs something to match, such as --udp PORT, or else --all"
                       : "--all matches every frame, so it takes no other match; leave one out");
  }
  NICD_ASSIGN_OR_RETURN(match, Complete(match));
  Rule rule = {.match = match, .join = match.dst && match.dst->IsMulticast() && !proto.no_join()};
  if (proto.queue() >= shm::kMaxQueues)
    return Invalid("there is no queue ", proto.queue(), "; they run from 0 to ",
                   shm::kMaxQueues - 1);
  if (proto.has_queue()) rule.queue = proto.queue();
  return rule;
}

void SetPorts(PortRange ports, v1::PortRange* proto) {
  proto->set_first(ports.first);
  proto->set_last(ports.last);
}

}  // namespace

absl::Status CheckName(absl::string_view kind, absl::string_view name) {
  const auto allowed = [](char c) {
    return absl::ascii_isalnum(c) || absl::StrContains("._:-", c);
  };
  if (name.empty() || name.size() > shm::kMaxNameBytes || !absl::ascii_isalnum(name[0]) ||
      !std::ranges::all_of(name, allowed)) {
    return Invalid(Quoted(name), " is not a valid ", kind, " name; use up to ", shm::kMaxNameBytes,
                   " letters, digits and . _ : - and begin with a letter or digit");
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<Rule>> ParseRules(const RuleProtos& protos) {
  if (protos.empty()) return Invalid("no rule was given; add a match such as --udp PORT, or --all");
  if (static_cast<uint32_t>(protos.size()) > kMaxRulesPerFlow) {
    return Exhausted("a flow can have ", kMaxRulesPerFlow, " rules, not ", protos.size(),
                     "; use ranges and prefixes");
  }
  std::vector<Rule> rules;
  for (const v1::Rule& proto : protos) {
    NICD_ASSIGN_OR_RETURN(const Rule rule, ParseRule(proto));
    rules.push_back(rule);
  }
  return rules;
}

v1::Rule ToProto(const Rule& rule) {
  const Match& match = rule.match;
  v1::Rule proto;
  proto.set_id(rule.id);
  proto.set_all(match == Match{});
  if (match.protocol != Protocol::kAny)
    proto.set_protocol(match.protocol == Protocol::kTcp ? "tcp" : "udp");
  if (!match.dst_ports.any()) SetPorts(match.dst_ports, proto.mutable_dst_ports());
  if (!match.src_ports.any()) SetPorts(match.src_ports, proto.mutable_src_ports());
  if (match.dst) proto.set_dst(ToString(*match.dst));
  if (match.src) proto.set_src(ToString(*match.src));
  if (match.vlan) proto.set_vlan(*match.vlan);
  if (match.dst_mac) proto.set_dst_mac(ToString(*match.dst_mac));
  if (match.src_mac) proto.set_src_mac(ToString(*match.src_mac));
  if (match.ethertype && !match.dst && !match.src) proto.set_ethertype(*match.ethertype);
  proto.set_no_join(match.dst && match.dst->IsMulticast() && !rule.join);
  if (rule.queue) proto.set_queue(*rule.queue);
  return proto;
}

void TidyHash(v1::FlowSpec& spec) {
  spec.set_hash(spec.hash().empty()
                    ? "auto"
                    : absl::StrReplaceAll(absl::AsciiStrToLower(spec.hash()), {{"_", "-"}}));
}

absl::Status CompleteSpec(v1::FlowSpec& spec) {
  if (spec.queues() == 0) spec.set_queues(1);
  if (spec.queues() > shm::kMaxQueues) {
    return Invalid("a flow can have from 1 to ", shm::kMaxQueues, " queues, not ", spec.queues());
  }
  if (spec.buffer_bytes() == 0) {
    const uint64_t share = kDefaultFlowBytes / spec.queues();
    spec.set_buffer_bytes(share -
                          share % (share < shm::kHugePageBytes ? 4096 : shm::kHugePageBytes));
  }
  if (spec.buffer_bytes() < kMinPoolBytes || spec.buffer_bytes() > kMaxPoolBytes) {
    return Invalid("--buffer must be from ", BytesText(kMinPoolBytes), " to ",
                   BytesText(kMaxPoolBytes), ", not ", BytesText(spec.buffer_bytes()));
  }
  if (const uint32_t most = std::max(spec.readers(), spec.max_readers());
      most > kMaxReadersPerQueue) {
    return Invalid("a queue can have ", kMaxReadersPerQueue, " readers, not ", most);
  }
  if (spec.split_bytes() != 0 && (!spec.dmabuf() || spec.split_bytes() < 14)) {
    return Invalid("--split needs --dmabuf, and at least the 14 bytes of an Ethernet header");
  }
  if (spec.dmabuf() && std::max(spec.readers(), spec.max_readers()) > 1) {
    return Invalid("a --dmabuf flow has one reader, which brings its memory; leave out ",
                   spec.readers() > 1 ? "--readers" : "--max-readers");
  }
  if (spec.dmabuf() && spec.on_demand())
    return Invalid("a --dmabuf flow already waits for its one reader; leave out --on-demand");
  if (spec.dmabuf()) spec.set_readers(1);
  const std::string& hash = spec.hash();
  if (!hash.empty() && hash != "auto" && hash != "symmetric" && hash != "one-way" &&
      hash != "legacy")
    return Invalid(Quoted(hash), " is no --hash; choose auto, symmetric, one-way or legacy");
  if (spec.hash_inner() && hash == "legacy")
    return Invalid("--hash legacy cannot look inside tunnels; leave out that or --hash-inner");
  const uint32_t stride = spec.stride_bytes();
  if (stride != 0 && (!std::has_single_bit(stride) || stride < 64 || stride > 8192)) {
    return Invalid("--stride must be a power of two from 64 to 8192, not ", stride);
  }
  return absl::OkStatus();
}

}  // namespace nicd
