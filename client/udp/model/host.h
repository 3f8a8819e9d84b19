// The devices and addresses of the program's network namespace, and its kernel's choice of socket.
#pragma once

#include <nicd/nicd.h>
#include <sys/types.h>

#include <map>
#include <optional>
#include <vector>

#include "client/udp/wire/address.h"

namespace nicd::udp {

class Host {
 public:
  using Mac = std::array<uint8_t, 6>;
  struct Link {
    uint32_t index = 0;
    std::string name;
    Mac mac = {};
    uint32_t lower = 0;   // For a VLAN device or a macvlan.
    uint32_t master = 0;  // Its bridge or bond.
    uint16_t vlan = 0;
    bool is_loopback = false;
    bool is_virtual_wire = false;  // Its frames come from this very kernel.
  };
  struct Local {
    Address address;
    uint32_t bits = 0;
    uint32_t ifindex = 0;
  };

  static Host Read();

  // Null if the flow's port is not here, as for a capture file or from inside a container.
  const Link* PortOf(const nicd_flow& flow) const {
    return Find(flow.netdev, std::to_array(flow.mac));
  }
  const Link* Find(const std::string& name, const Mac& mac) const;

  // The port, and all that is stacked on it.
  std::vector<const Link*> Above(const Link& port) const;

  const std::vector<Local>& addresses() const { return addresses_; }
  bool IsLocal(const Address& address) const;
  bool IsBroadcast(const Address& address) const;
  bool HasMac(const uint8_t* mac) const;
  uint32_t IndexWith(const Address& address) const;  // 0 if no device has it.

 private:
  std::map<uint32_t, Link> links_;
  std::vector<Local> addresses_;
};

// The inode of the socket, of any process, to which the kernel would give this unicast datagram.
std::optional<ino_t> ChosenSocket(const Endpoint& source, const Endpoint& destination,
                                  uint32_t ifindex);

}  // namespace nicd::udp
