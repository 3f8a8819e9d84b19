// nicsim as a rig, in either of its forms.
#pragma once

#include <functional>

#include "tests/conformance/packet_socket.h"
#include "tests/conformance/rig.h"

namespace nicd::test {

// What the mlx5 driver reports in a receive mode, on a card that lacks the capabilities `without`.
Abilities Mlx5Abilities(const std::string& mode, bool compress, uint32_t without = 0);

class ModelRig : public Rig {
 public:
  struct Setup {
    std::string mode = "auto";
    bool compress = false;
    Args card;  // nicsim's options. A guest's card was chosen when it booted.
    std::string device = "mlx5_0";
    std::string more;  // Of the interface's spec.
  };

  explicit ModelRig(Setup setup) : setup_(std::move(setup)) {}

  v1::InterfaceSpec Interface() const override;
  Abilities abilities(const v1::Interface& interface) const override;
  void Offer(std::span<const Frame> frames) override;
  std::vector<Frame> TakeSent() override { return model().TakeSent(); }

  virtual nicsim::Simulator& model() = 0;

  // Brings a failed device back. Its network device gets its old name once nicd has found it.
  virtual void Revive(const std::function<void()>& await_nicd) = 0;

 protected:
  const Setup setup_;
};

// Such as "striding_scatter_compressed".
std::string NameOf(const ModelRig::Setup& setup);

// The model in the daemon's process.
class ProcessRig final : public ModelRig {
 public:
  using ModelRig::ModelRig;

  DaemonOptions HowToStart() const override { return {.nicsim = setup_.card}; }
  void Started(Daemon& daemon) override { daemon_ = &daemon; }
  std::optional<KernelCopies> CountKernelCopies() override;
  nicsim::Simulator& model() override { return daemon_->model(); }
  void Revive(const std::function<void()>& await_nicd) override;

 private:
  Daemon* daemon_ = nullptr;
};

// The model as the PCI card of the guest that this test runs in, under Linux's own drivers.
class GuestRig final : public ModelRig {
 public:
  static constexpr uint32_t kMtu = 9100;

  explicit GuestRig(Setup setup);
  ~GuestRig() override;

  std::optional<KernelCopies> CountKernelCopies() override;
  nicsim::Simulator& model() override { return model_; }
  void Revive(const std::function<void()>& await_nicd) override;

  static std::string PciAddress(int port);

  // Waits for the port's network device, and makes it portN, up, with jumbo frames.
  static void Configure(int port);

 private:
  nicsim::Remote model_{"/run/nicsim.sock"};
  const size_t violations_ = model_.GetStats().violations;
  std::optional<KernelWatch> kernel_;
};

}  // namespace nicd::test
