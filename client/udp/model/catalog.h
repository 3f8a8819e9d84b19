// The flows that this user may read, and which of them have a socket's datagrams.
#pragma once

#include <memory>
#include <set>

#include "client/preload/preload.h"
#include "client/udp/model/binding.h"

namespace nicd::udp {

// One kind of datagram that a socket would get.
struct Want {
  static std::set<Want> Of(const Binding& binding);
  std::string ToString() const;

  Endpoint destination;  // An address of "any" stands for the host's own, of that family.
  std::optional<Address> source;
  uint32_t ifindex = 0;

  auto operator<=>(const Want&) const = default;
};

struct Cover {
  const nicd_flow* flow;
  std::string subscription;  // Empty unless the flow is on demand.
};

class Catalog {
 public:
  // Returns whether anything has changed. If the daemon does not answer, the old flows stay.
  bool Refresh();
  preload::Nanos age() const { return preload::Now() - read_at_; }
  const std::shared_ptr<const Host>& host() const { return host_; }

  // These last until the next Refresh.
  std::vector<Cover> CoversOf(const Want& want) const;
  std::string WhyNot(const Want& want) const;

  // Whether a join could make it so.
  bool MayCover(const Binding& binding) const;
  bool HasGroup(const Address& group) const;

 private:
  std::vector<std::string> Subscriptions(const nicd_flow& flow, const Want& want) const;

  preload::FlowList flows_;
  std::string summary_;
  std::string trouble_;
  std::shared_ptr<const Host> host_;
  preload::Nanos read_at_ = 0;
};

}  // namespace nicd::udp
