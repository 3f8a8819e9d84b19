// What flows need of the kernel's network device for their port: its groups joined, and its filter
// open. It follows the device, and whatever is stacked on that, while any flow has such a need.
#pragma once

#include <functional>

#include "daemon/drivers/host/address_filter.h"
#include "daemon/drivers/host/multicast.h"

namespace nicd {

class HostPort {
 public:
  struct Options {
    // Whether frames must pass the device's filter to reach a flow.
    bool filters_flows = false;
    // For a driver that must work to pass Hear the queries that the kernel will not get. It is
    // told again and again whether there may be any.
    std::function<absl::Status(bool wanted)> tap_queries;
  };
  using Rules = std::span<const Rule* const>;

  HostPort(EventLoop& loop, Options options) : loop_(loop), options_(std::move(options)) {}

  // Starts afresh on `netdev`, which need not exist, as for a device that has come back.
  void Bind(const std::string& netdev);

  // All or nothing, as is the next.
  absl::Status Add(std::span<const Rule> rules);
  absl::Status AddPromiscuous();
  void Remove(std::span<const Rule> rules);
  void RemovePromiscuous();

  void Hear(std::span<const uint8_t> frame) { multicast_.Hear(frame); }

  // For one flow's rules, which have been added.
  std::vector<std::string> Notes(Rules rules, bool promiscuous);
  JoinList Joins(Rules rules, size_t most) const { return multicast_.List(rules, most); }

  // What adding these would do to the host. Empty if nothing.
  std::string Warning(Rules rules, bool with_fresh_look);

 private:
  void Count(std::span<const Rule> rules, int change);
  void Follow(bool afresh = false);
  void Settle(bool afresh = false);

  EventLoop& loop_;
  const Options options_;
  std::string netdev_;
  Topology topology_;
  Nanos read_at_ = 0;
  Multicast multicast_{loop_, topology_};
  AddressFilter filter_{topology_};
  int query_takers_ = 0;  // Rules that keep queries from the kernel.
  absl::Status filter_trouble_;
  absl::Status tap_trouble_;

  shm::Fd events_;  // Open while it follows the device.
  EventLoop::Handle watch_;
  bool looks_soon_ = false;
  EventLoop::Handle timer_;
};

}  // namespace nicd
