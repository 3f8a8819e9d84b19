// Which of this process's sockets the kernel would give a flow's datagram to.
#pragma once

#include "client/udp/socket.h"

namespace nicd::udp {

class Router {
 public:
  struct Target {
    Socket* socket;
    const SourceFilter* filter;  // Null for any source.
  };
  struct Route {
    std::vector<Target> targets;
    bool is_unicast = false;
    uint32_t ifindex = 0;
    in_addr local = {};
  };

  // Both forget what has been worked out. So must any change of a socket's binding.
  void Follow(const nicd_flow& flow, std::shared_ptr<const Host> host);
  void Forget();
  bool follows(const Host& host) const { return host_.get() == &host; }

  std::set<Socket*>& sockets() { return sockets_; }
  bool is_on_virtual_wire() const { return port_ != nullptr && port_->is_virtual_wire; }

  // For each batch: addresses and other processes' sockets may have changed.
  void Age();

  const Route& RouteOf(const Datagram& datagram) {
    const Key key = {datagram.envelope.destination, datagram.vlan};
    return last_route_ != nullptr && last_route_->first == key ? last_route_->second : LookUp(key);
  }

  bool IsForUs(const Datagram& datagram) const {
    return port_ == nullptr || (datagram.frame[0] & 1) != 0 ||
           memcmp(datagram.frame, mac_.data(), mac_.size()) == 0 || host_->HasMac(datagram.frame);
  }

  bool Admits(const Route& route, const Target& target, const Envelope& envelope) {
    const Binding& binding = target.socket->binding;
    if (binding.peer && *binding.peer != envelope.source) return false;
    if (target.filter != nullptr && !target.filter->Admits(envelope.source.address)) return false;
    return !route.is_unicast || !binding.shares_port || IsChosen(binding, envelope, route.ifindex);
  }

 private:
  using Key = std::pair<Endpoint, uint16_t>;  // With the VLAN.
  using Conversation = std::pair<Endpoint, Endpoint>;

  const Route& LookUp(const Key& key);
  Route Find(const Endpoint& destination, uint16_t vlan);
  std::vector<const Host::Link*> Arrivals(uint16_t vlan) const;
  bool IsChosen(const Binding& binding, const Envelope& envelope, uint32_t ifindex);

  std::set<Socket*> sockets_;
  std::string netdev_;
  Host::Mac mac_ = {};
  std::set<uint16_t> named_vlans_;
  std::shared_ptr<const Host> host_;
  const Host::Link* port_ = nullptr;

  std::map<Key, Route> routes_;
  const std::pair<const Key, Route>* last_route_ = nullptr;
  std::map<Conversation, std::optional<ino_t>> chosen_;
  const std::pair<const Conversation, std::optional<ino_t>>* last_chosen_ = nullptr;
  bool doubts_host_ = false;  // A datagram has come for an address or a VLAN that it lacked.
  preload::Nanos expiry_ = 0;
};

}  // namespace nicd::udp
