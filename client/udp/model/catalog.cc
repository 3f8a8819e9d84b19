#include "client/udp/model/catalog.h"

#include <utility>

namespace nicd::udp {
namespace {

constexpr uint16_t kEthertypeIpv4 = 0x0800;
constexpr uint16_t kEthertypeIpv6 = 0x86dd;

// The kernel gets a mirror's packets too, and a dma-buf is not for the CPU.
bool IsUsable(const nicd_flow& flow) {
  return (flow.flags & (NICD_FLOW_MIRROR | NICD_FLOW_DMABUF)) == 0;
}

std::span<const nicd_rule> RulesOf(const nicd_flow& flow) { return {flow.rules, flow.rule_count}; }

Address DestinationOf(const nicd_rule& rule) {
  return Address::Of(rule.dst, rule.ethertype == kEthertypeIpv4);
}

bool HasFamily(const nicd_rule& rule, bool ipv4) {
  return (rule.protocol == 0 || rule.protocol == IPPROTO_UDP) &&
         (rule.ethertype == 0 || rule.ethertype == (ipv4 ? kEthertypeIpv4 : kEthertypeIpv6));
}

bool HasPort(const nicd_rule& rule, uint16_t port) {
  return rule.dst_ports[0] <= port && port <= rule.dst_ports[1];
}

bool HasDestination(const nicd_rule& rule, const Address& address) {
  return HasFamily(rule, address.is_ipv4()) &&
         (rule.dst_bits == 0 || address.IsIn(DestinationOf(rule), rule.dst_bits));
}

bool HasSource(const nicd_rule& rule, const std::optional<Address>& source) {
  return !source || rule.src_bits == 0 ||
         source->IsIn(Address::Of(rule.src, rule.ethertype == kEthertypeIpv4), rule.src_bits);
}

template <typename Test>
bool AnyRule(const nicd_flow* first, Test test) {
  for (const nicd_flow* flow = first; flow != nullptr; flow = flow->next) {
    if (IsUsable(*flow) && std::ranges::any_of(RulesOf(*flow), test)) return true;
  }
  return false;
}

// Equal for two states that give every socket the same covers.
std::string Summarize(const nicd_flow* first, const Host& host) {
  std::string summary;
  const auto add = [&](auto values) {
    summary.append(reinterpret_cast<const char*>(values.data()), values.size_bytes());
  };
  for (const nicd_flow* flow = first; flow != nullptr; flow = flow->next) {
    summary +=
        std::to_string(flow->id) + " " + std::to_string(flow->flags & ~uint32_t{NICD_FLOW_UP});
    if (const Host::Link* port = host.PortOf(*flow)) {
      for (const Host::Link* link : host.Above(*port)) summary += " " + std::to_string(link->index);
    }
    add(RulesOf(*flow));
  }
  add(std::span(host.addresses()));
  return summary;
}

}  // namespace

std::set<Want> Want::Of(const Binding& binding) {
  const auto& [address, port] = binding.local;
  std::set<Want> wants;
  if (port == 0) return wants;
  const std::optional<Address> peer =
      binding.peer ? std::optional(binding.peer->address) : std::nullopt;
  for (const auto& [key, filter] : binding.groups) {
    const auto& [group, ifindex] = key;
    if (!binding.MayGet(group)) continue;
    const Want want = {{group, port}, peer, ifindex != 0 ? ifindex : binding.device};
    if (!filter.includes) wants.insert(wants.end(), want);
    for (const Address& source : filter.includes ? filter.sources : std::set<Address>())
      wants.insert({want.destination, source, want.ifindex});
  }
  if (address.is_any()) {
    if (binding.takes_ipv4) wants.insert({{Address::Of(in_addr()), port}, {}, binding.device});
    if (binding.takes_ipv6) wants.insert({{Address(), port}, {}, binding.device});
  } else if (!address.is_multicast()) {
    // Whatever its peer, so that connecting again moves no rule.
    wants.insert({binding.local, {}, binding.device});
  } else if (wants.empty() && !binding.needs_join) {
    wants.insert({binding.local, peer, binding.device});
  }
  return wants;
}

std::string Want::ToString() const {
  return (source ? source->ToString() + "@" : "") + destination.address.WithPort(destination.port);
}

bool Catalog::Refresh() {
  const nicd_options options = {.size = sizeof options, .timeout_ns = 2 * preload::kSecond};
  nicd_flow* first = nullptr;
  nicd_error error;
  if (nicd_list_flows(&options, &first, &error) == NICD_OK) flows_.reset(first);
  trouble_ = error.message;
  host_ = std::make_shared<Host>(Host::Read());
  read_at_ = preload::Now();
  const std::string summary = Summarize(flows_.get(), *host_);
  return std::exchange(summary_, summary) != summary;
}

// What would bring the wanted datagrams if the flow were on demand. None if it lacks them.
std::vector<std::string> Catalog::Subscriptions(const nicd_flow& flow, const Want& want) const {
  const auto& [address, port] = want.destination;
  const Host::Link* const link = host_->PortOf(flow);
  const std::vector<const Host::Link*> stack =
      link != nullptr ? host_->Above(*link) : std::vector<const Host::Link*>();
  const auto is_above = [&](uint32_t index) {
    return std::ranges::count(stack, index, &Host::Link::index) > 0;
  };
  if (link != nullptr && want.ifindex != 0 && !is_above(want.ifindex)) return {};
  const bool on_demand = (flow.flags & NICD_FLOW_ON_DEMAND) != 0;
  std::set<std::string> matches;
  for (const nicd_rule& rule : RulesOf(flow)) {
    if (!HasPort(rule, port) || !HasFamily(rule, address.is_ipv4()) ||
        !HasSource(rule, want.source))
      continue;
    if (!address.is_any()) {
      // Only the loopback device brings its addresses.
      const bool unreachable = link != nullptr && !link->is_loopback &&
                               address.IsIn(Address::Of(in_addr{htonl(INADDR_LOOPBACK)}), 8);
      if (HasDestination(rule, address) && !unreachable) return {want.ToString()};
    } else if (rule.dst_bits != 0 && DestinationOf(rule).is_multicast()) {
      continue;
    } else if (link == nullptr || !on_demand) {
      matches.insert(rule.dst_bits == 0
                         ? ":" + std::to_string(port)
                         : DestinationOf(rule).WithPort(port, "/" + std::to_string(rule.dst_bits)));
    } else {
      for (const Host::Local& local : host_->addresses()) {
        if (is_above(local.ifindex) && local.address.is_ipv4() == address.is_ipv4() &&
            HasDestination(rule, local.address))
          matches.insert(local.address.WithPort(port));
      }
    }
    if (!on_demand && !matches.empty()) break;
  }
  return {matches.begin(), matches.end()};
}

std::vector<Cover> Catalog::CoversOf(const Want& want) const {
  std::vector<Cover> covers;
  for (const nicd_flow* flow = flows_.get(); flow != nullptr; flow = flow->next) {
    if (!IsUsable(*flow)) continue;
    for (const std::string& match : Subscriptions(*flow, want))
      covers.push_back({flow, (flow->flags & NICD_FLOW_ON_DEMAND) != 0 ? "udp://" + match : ""});
  }
  return covers;
}

std::string Catalog::WhyNot(const Want& want) const {
  if (!trouble_.empty()) return trouble_;
  Want anywhere = want;
  anywhere.ifindex = 0;
  for (const nicd_flow* flow = flows_.get(); flow != nullptr; flow = flow->next) {
    if (Subscriptions(*flow, anywhere).empty()) continue;
    const std::string name = std::string("flow ") + flow->name;
    if ((flow->flags & NICD_FLOW_MIRROR) != 0)
      return name + " is a mirror, so the kernel gets its packets too";
    if ((flow->flags & NICD_FLOW_DMABUF) != 0) return name + " needs a dma-buf";
    return name + " is on " + flow->netdev + ", and the socket has chosen another device";
  }
  return "no flow that this user may read covers it";
}

bool Catalog::MayCover(const Binding& binding) const {
  return binding.local.port != 0 && AnyRule(flows_.get(), [&](const nicd_rule& rule) {
           if (!HasPort(rule, binding.local.port)) return false;
           if (!binding.local.address.is_any()) return HasDestination(rule, binding.local.address);
           return (binding.takes_ipv4 && HasFamily(rule, true)) ||
                  (binding.takes_ipv6 && HasFamily(rule, false));
         });
}

bool Catalog::HasGroup(const Address& group) const {
  return AnyRule(flows_.get(), [&](const nicd_rule& rule) { return HasDestination(rule, group); });
}

}  // namespace nicd::udp
