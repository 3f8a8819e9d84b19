#include "daemon/drivers/host/host_port.h"

#include <algorithm>

#include "base/netlink.h"
#include "daemon/drivers/host/reach.h"

namespace nicd {
namespace {

// A new address is no link event.
constexpr Nanos kLookInterval = 5 * kSecond;
// Link events come in bursts, and a look lists every device.
constexpr Nanos kLookDelay = 20 * kMillisecond;
constexpr Nanos kLongestAge = kSecond;

}  // namespace

void HostPort::Bind(const std::string& netdev) {
  netdev_ = netdev;
  read_at_ = 0;
  if (!multicast_.empty() || !filter_.empty()) Follow(/*afresh=*/true);
}

void HostPort::Follow(bool afresh) {
  if (absl::StatusOr<Topology> topology = Topology::Read(netdev_); topology.ok())
    topology_ = *std::move(topology);
  read_at_ = Now();
  looks_soon_ = false;
  timer_ = loop_.After(kLookInterval, [this] { Follow(); });
  multicast_.Follow(afresh);
  Settle(afresh);
}

void HostPort::Settle(bool afresh) {
  filter_trouble_ = filter_.Apply(afresh);
  if (options_.tap_queries) {
    tap_trouble_ = options_.tap_queries(topology_.has_port() && !multicast_.empty() &&
                                        (query_takers_ > 0 || multicast_.has_tagged()));
  }
  if (multicast_.empty() && filter_.empty()) {
    watch_ = {};
    timer_ = {};
    events_.Reset();
    return;
  }
  if (events_) return;
  // Without the events, the timer still catches up.
  timer_ = loop_.After(kLookInterval, [this] { Follow(); });
  looks_soon_ = false;
  events_ = WatchLinks().value_or(shm::Fd());
  const auto on_event = [this] {
    netlink::Discard(events_.get());
    if (!std::exchange(looks_soon_, true)) timer_ = loop_.After(kLookDelay, [this] { Follow(); });
  };
  watch_ = loop_.Watch(events_.get(), on_event).value_or(EventLoop::Handle());
}

void HostPort::Count(std::span<const Rule> rules, int change) {
  for (const Rule& rule : rules) {
    if (options_.filters_flows) filter_.Count(rule, change);
    if (!rule.rank && rule.match.protocol == Protocol::kAny && MayBeIp(rule.match))
      query_takers_ += change;
  }
}

absl::Status HostPort::Add(std::span<const Rule> rules) {
  Count(rules, +1);
  const bool concerned = !filter_.empty() || std::ranges::any_of(rules, &Rule::join);
  if (concerned && (!events_ || looks_soon_)) Follow();
  absl::Status status = multicast_.Join(rules);
  if (!status.ok()) Count(rules, -1);
  Settle();
  return status;
}

void HostPort::Remove(std::span<const Rule> rules) {
  Count(rules, -1);
  multicast_.Leave(rules);
  Settle();
}

absl::Status HostPort::AddPromiscuous() {
  filter_.CountPromiscuous(+1);
  Follow();
  absl::Status status = WithContext("no --promiscuous", filter_trouble_);
  if (!status.ok()) RemovePromiscuous();
  return status;
}

void HostPort::RemovePromiscuous() {
  filter_.CountPromiscuous(-1);
  Settle();
}

std::string HostPort::Warning(Rules rules, bool with_fresh_look) {
  if (std::ranges::none_of(rules, [](const Rule* rule) { return MayCutOffHost(*rule); })) return "";
  if (with_fresh_look || Now() - read_at_ > kLongestAge) Follow();
  return WarnOfCutOff(rules, topology_);
}

std::vector<std::string> HostPort::Notes(Rules rules, bool promiscuous) {
  std::vector<std::string> notes;
  const auto note = [&notes](const auto&... parts) { notes.push_back(absl::StrCat(parts...)); };
  if (const std::string warning = Warning(rules, /*with_fresh_look=*/false); !warning.empty())
    note(warning);
  const bool joins = std::ranges::any_of(rules, &Rule::join);
  if (!topology_.has_port()) {
    if (joins || promiscuous) {
      note(joins ? "groups not joined" : "not promiscuous",
           ": the port has no network device in nicd's namespace");
    }
    return notes;
  }
  for (const absl::Status* trouble : {&multicast_.trouble(), &std::as_const(tap_trouble_)}) {
    if (joins && !trouble->ok())
      note("its groups may lapse, if the switch's queries go unanswered: ", trouble->message());
  }
  if (!filter_trouble_.ok()) {
    note(netdev_, " may filter some of its frames out (", filter_trouble_.message(),
         "); run ip link set ", netdev_, " promisc on");
  }
  const auto wants_others = [&](const Rule* rule) {
    const Mac mac = rule->match.dst_mac.value_or(topology_.port.mac);
    return rule->match == Match{} || ((mac[0] & 1) == 0 && mac != topology_.port.mac);
  };
  if (topology_.port.kind == "macvlan" &&
      (promiscuous || std::ranges::any_of(rules, wants_others))) {
    note(
        "unless it is in passthru mode, a macvlan gets no unicast frame for another address; for "
        "those, add its parent device");
  }
  return notes;
}

}  // namespace nicd
