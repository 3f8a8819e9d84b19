#include "daemon/flow/rule.h"

#include <algorithm>
#include <vector>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"

namespace nicd {
namespace {

bool Overlap(PortRange a, PortRange b) { return a.first <= b.last && b.first <= a.last; }

bool Overlap(const std::optional<Prefix>& a, const std::optional<Prefix>& b) {
  return !a || !b || a->Overlaps(*b);
}

template <typename T>
bool Overlap(const std::optional<T>& a, const std::optional<T>& b) {
  return !a || !b || *a == *b;
}

const char* Name(Protocol protocol) { return protocol == Protocol::kTcp ? "tcp" : "udp"; }

std::string ToString(PortRange ports) {
  if (ports.any()) return "any";
  return ports.first == ports.last ? absl::StrCat(ports.first)
                                   : absl::StrCat(ports.first, "-", ports.last);
}

}  // namespace

bool MayBeIp(const Match& match) {
  return !match.ethertype || *match.ethertype == kEthertypeIpv4 ||
         *match.ethertype == kEthertypeIpv6;
}

absl::StatusOr<Match> Complete(Match match) {
  if (match.ethertype) {
    if (*match.ethertype < 0x0600) {
      return Invalid("ethertypes start at 0x0600; ", *match.ethertype, " would be a length");
    }
    if (*match.ethertype == 0x8100 || *match.ethertype == 0x88a8) {
      return Invalid("--ethertype means the one after the last VLAN tag; match a tag with --vlan");
    }
  }
  for (const std::optional<Prefix>& address : {match.dst, match.src}) {
    if (!address) continue;
    const uint16_t ethertype = address->ipv6 ? kEthertypeIpv6 : kEthertypeIpv4;
    if (match.ethertype.value_or(ethertype) != ethertype) {
      return Invalid(
          ToString(*address),
          " is of another family than the rule's other address or ethertype; use a rule for each");
    }
    match.ethertype = ethertype;
  }
  if (match.dst && match.dst->IsMulticast()) {
    if (match.protocol == Protocol::kTcp) {
      return Invalid("TCP cannot go to the multicast address ", ToString(*match.dst),
                     "; use --udp");
    }
    match.protocol = Protocol::kUdp;
  }
  if (match.protocol == Protocol::kAny && !(match.dst_ports.any() && match.src_ports.any())) {
    return Invalid("ports need a protocol; add --udp or --tcp");
  }
  if (match.protocol != Protocol::kAny && !MayBeIp(match)) {
    return Invalid("TCP and UDP need the ethertype of IPv4 or IPv6; leave out --ethertype");
  }
  return match;
}

bool Overlap(const Match& a, const Match& b) {
  const bool protocols_agree = a.protocol == b.protocol ||
                               (a.protocol == Protocol::kAny && MayBeIp(a)) ||
                               (b.protocol == Protocol::kAny && MayBeIp(b));
  return Overlap(a.dst_ports, b.dst_ports) && Overlap(a.src_ports, b.src_ports) &&
         protocols_agree && Overlap(a.ethertype, b.ethertype) && Overlap(a.vlan, b.vlan) &&
         Overlap(a.dst, b.dst) && Overlap(a.src, b.src) && Overlap(a.dst_mac, b.dst_mac) &&
         Overlap(a.src_mac, b.src_mac);
}

std::string ToString(const Match& match) {
  std::vector<std::string> flags;
  const auto add = [&](const char* flag, const auto& value) {
    flags.push_back(absl::StrCat("--", flag, " ", value));
  };
  if (match.protocol != Protocol::kAny) add(Name(match.protocol), ToString(match.dst_ports));
  if (!match.src_ports.any()) add("src-port", ToString(match.src_ports));
  if (match.dst) add("dst", ToString(*match.dst));
  if (match.src) add("src", ToString(*match.src));
  if (match.ethertype && !match.dst && !match.src)
    add("ethertype", absl::StrFormat("0x%04x", *match.ethertype));
  if (match.vlan) add("vlan", *match.vlan);
  if (match.dst_mac) add("dst-mac", ToString(*match.dst_mac));
  if (match.src_mac) add("src-mac", ToString(*match.src_mac));
  return flags.empty() ? "--all" : absl::StrJoin(flags, " ");
}

std::string SuggestName(const Match& match) {
  std::string name = "all";
  if (!match.dst_ports.any()) {
    name = absl::StrCat(Name(match.protocol), "-", ToString(match.dst_ports));
  } else if (match.dst) {
    name = "dst-" + ToString(*match.dst);
  } else if (match.src) {
    name = "src-" + ToString(*match.src);
  } else if (match.protocol != Protocol::kAny) {
    name = Name(match.protocol);
  } else if (match.ethertype) {
    name = absl::StrFormat("ethertype-%04x", *match.ethertype);
  } else if (match.vlan) {
    name = absl::StrCat("vlan-", *match.vlan);
  } else if (match.dst_mac) {
    name = "dst-" + ToString(*match.dst_mac);
  } else if (match.src_mac) {
    name = "src-" + ToString(*match.src_mac);
  }
  std::ranges::replace(name, '/', '-');
  return name;
}

}  // namespace nicd
