// The AF_XDP driver on a veth pair, in a network namespace of its own.
#pragma once

#include <gtest/gtest.h>
#include <unistd.h>

#include "tests/conformance/packet_socket.h"
#include "tests/conformance/station.h"
#include "tests/support/network.h"

namespace nicd::test {

class VethRig final : public Rig {
 public:
  explicit VethRig(std::string rx_mode) : rx_mode_(std::move(rx_mode)) {
    for (const char* device : {Network::kNear, Network::kFar}) {
      Network::Ip({"link", "set", device, "mtu", "9100"});
    }
  }

  Abilities abilities(const v1::Interface&) const override {
    return {.checksums = false, .mirrors = false, .service_tags = true};
  }

  v1::InterfaceSpec Interface() const override {
    v1::InterfaceSpec spec;
    spec.set_device(Network::kNear);
    spec.set_rx_mode(rx_mode_);
    return spec;
  }

  // The kernel receives a frame before its send returns.
  void Offer(std::span<const Frame> frames) override { wire_.Send(frames); }

  // The kernel's IPv6 announces its multicast groups.
  std::vector<Frame> TakeSent() override {
    std::vector<Frame> frames = wire_.Take();
    std::erase_if(frames, [](const Frame& frame) { return frame[0] == 0x33; });
    return frames;
  }

 private:
  Network network_;
  PacketSocket wire_{Network::kFar};
  const std::string rx_mode_;
};

class NeedsRoot final : public testing::Environment {
  void SetUp() override {
    if (geteuid() != 0 || !Network::Available()) {
      GTEST_SKIP() << "needs root: a network namespace and an XDP program";
    }
  }
};

}  // namespace nicd::test
