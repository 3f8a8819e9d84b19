// An interface: a name, and the driver that its device calls for.
#pragma once

#include <map>
#include <memory>
#include <string>

#include "daemon/control/sending.h"
#include "daemon/drivers/driver.h"
#include "proto/nicd.pb.h"

namespace nicd {

class Interface {
 public:
  static absl::StatusOr<std::unique_ptr<Interface>> Open(const Host& host, v1::InterfaceSpec spec);

  ~Interface();

  // The machine's one mlx5 Ethernet port, for a flow that is added before any interface.
  static absl::StatusOr<v1::InterfaceSpec> TheOnlyPort();

  const std::string& name() const { return spec_.name(); }
  Driver& driver() const { return *driver_; }

  static constexpr size_t kMaxSenders = 256;
  const Grant& send_grant() const { return send_grant_; }
  std::map<uint64_t, Sending*>& senders() { return senders_; }  // Each removes itself.

  v1::Interface Describe() const;
  v1::InterfaceStats Stats() const;

 private:
  Interface() = default;

  v1::InterfaceSpec spec_;
  std::unique_ptr<Driver> driver_;
  Grant send_grant_;
  std::map<uint64_t, Sending*> senders_;
};

}  // namespace nicd
