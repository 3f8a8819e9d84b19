#include "client/udp/router.h"

#include <utility>

namespace nicd::udp {
namespace {

constexpr size_t kMostRemembered = 16384;

// Nothing unless the socket is a member. Otherwise its filter, which is null for any source.
std::optional<const SourceFilter*> Membership(const Binding& binding, const Address& group,
                                              const auto& arrives_by) {
  for (auto at = binding.groups.lower_bound({group, 0});
       at != binding.groups.end() && at->first.first == group; ++at) {
    const SourceFilter& filter = at->second;
    if (arrives_by(at->first.second))
      return filter.sources.empty() && !filter.includes ? nullptr : &filter;
  }
  if (binding.local.address == group && !binding.needs_join) return nullptr;
  return std::nullopt;
}

}  // namespace

void Router::Follow(const nicd_flow& flow, std::shared_ptr<const Host> host) {
  netdev_ = flow.netdev;
  mac_ = std::to_array(flow.mac);
  named_vlans_.clear();
  for (const nicd_rule& rule : std::span(flow.rules, flow.rule_count)) {
    if ((rule.fields & NICD_RULE_VLAN) != 0) named_vlans_.insert(rule.vlan);
  }
  host_ = std::move(host);
  port_ = host_->Find(netdev_, mac_);
  Forget();
}

void Router::Forget() {
  routes_.clear();
  chosen_.clear();
  last_route_ = nullptr;
  last_chosen_ = nullptr;
}

void Router::Age() {
  if (!doubts_host_ && chosen_.empty()) return;
  const preload::Nanos now = preload::Now(CLOCK_MONOTONIC_COARSE);
  if (now < expiry_) return;
  expiry_ = now + preload::kSecond;
  if (std::exchange(doubts_host_, false)) {
    host_ = std::make_shared<Host>(Host::Read());
    port_ = host_->Find(netdev_, mac_);
  }
  Forget();
}

// The devices through which such a frame goes up, with the one that IP sees last.
std::vector<const Host::Link*> Router::Arrivals(uint16_t vlan) const {
  std::vector<const Host::Link*> links = host_->Above(*port_);
  const auto tagged = std::ranges::find(links, vlan, &Host::Link::vlan);
  if (vlan != 0 && tagged != links.end()) return host_->Above(**tagged);
  // An administrator who names a VLAN in a rule means its frames to be read, with or without a
  // device.
  if (vlan != 0 && !named_vlans_.contains(vlan)) return {};
  for (const Host::Link* link : host_->Above(*port_)) {
    if (link->vlan == 0) continue;
    for (const Host::Link* above : host_->Above(*link)) std::erase(links, above);
  }
  return links;
}

Router::Route Router::Find(const Endpoint& destination, uint16_t vlan) {
  const Address& address = destination.address;
  Route route = {.is_unicast = !address.is_multicast() && !host_->IsBroadcast(address)};
  if (route.is_unicast && address.is_ipv4()) route.local = address.ipv4();
  std::vector<const Host::Link*> arrivals;
  // Where the port is not this host's, the flow alone says what is ours.
  if (port_ != nullptr) {
    arrivals = Arrivals(vlan);
    if (arrivals.empty() || (route.is_unicast && !host_->IsLocal(address))) {
      doubts_host_ = true;
      return route;
    }
    const Host::Link* top = arrivals.front();
    for (const Host::Link* link : arrivals) top = link->index == top->master ? link : top;
    route.ifindex = top->index;
    for (const Host::Local& local : host_->addresses()) {
      if (route.local.s_addr == 0 && local.ifindex == route.ifindex && local.address.is_ipv4())
        route.local = local.address.ipv4();
    }
  }
  const auto arrives_by = [&](uint32_t ifindex) {
    return ifindex == 0 || port_ == nullptr ||
           std::ranges::count(arrivals, ifindex, &Host::Link::index) > 0;
  };
  for (Socket* socket : sockets_) {
    const Binding& binding = socket->binding;
    if (binding.local.port != destination.port || !binding.MayGet(address) ||
        !arrives_by(binding.device))
      continue;
    const std::optional<const SourceFilter*> filter =
        address.is_multicast() ? Membership(binding, address, arrives_by) : nullptr;
    if (filter) route.targets.push_back({socket, *filter});
  }
  return route;
}

const Router::Route& Router::LookUp(const Key& key) {
  auto found = routes_.find(key);
  if (found == routes_.end()) {
    if (routes_.size() == kMostRemembered) routes_.clear();
    found = routes_.emplace(key, Find(key.first, key.second)).first;
  }
  last_route_ = &*found;
  return found->second;
}

// Sockets that share a port may be in several processes, and only one gets each datagram.
bool Router::IsChosen(const Binding& binding, const Envelope& envelope, uint32_t ifindex) {
  const Conversation conversation = {envelope.source, envelope.destination};
  if (last_chosen_ == nullptr || last_chosen_->first != conversation) {
    if (chosen_.size() == kMostRemembered) chosen_.clear();
    const auto [at, fresh] = chosen_.try_emplace(conversation);
    if (fresh) at->second = ChosenSocket(envelope.source, envelope.destination, ifindex);
    last_chosen_ = &*at;
  }
  return last_chosen_->second.value_or(binding.inode) == binding.inode;
}

}  // namespace nicd::udp
