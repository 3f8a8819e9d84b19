// An interface: a name, and the driver that its device calls for.
#pragma once

#include <memory>
#include <string>

#include "daemon/drivers/driver.h"
#include "proto/nicd.pb.h"

namespace nicd {

class Interface {
 public:
  static absl::StatusOr<std::unique_ptr<Interface>> Open(const Host& host, v1::InterfaceSpec spec);

  // The machine's one mlx5 Ethernet port, for a flow that is added before any interface.
  static absl::StatusOr<v1::InterfaceSpec> TheOnlyPort();

  const std::string& name() const { return spec_.name(); }
  Driver& driver() const { return *driver_; }

  v1::Interface Describe() const;
  v1::InterfaceStats Stats() const;

 private:
  Interface() = default;

  v1::InterfaceSpec spec_;
  std::unique_ptr<Driver> driver_;
};

}  // namespace nicd
