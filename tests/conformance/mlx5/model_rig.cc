#include "tests/conformance/mlx5/model_rig.h"

#include <filesystem>

#include "tests/support/checks.h"
#include "tests/support/network.h"

namespace nicd::test {

using nicsim::Fault;

Abilities Mlx5Abilities(const std::string& mode, bool compress, uint32_t without) {
  const auto has = [without](uint32_t capability) { return (without & capability) == 0; };
  const bool direct = mode != "verbs";
  return {.compress = compress,
          .chains = mode != "striding",
          .types = direct,
          // The library reports checksums for a QP, but not for a work queue.
          .checksums = direct || !has(nicsim::kRss | nicsim::kCqeV1),
          .rule_ids = has(nicsim::kCqeV1),
          .hashes = direct && !compress,
          .queues = has(nicsim::kRss | nicsim::kCqeV1),
          .matched_counter = has(nicsim::kFlowCounters),
          .card_counts = has(nicsim::kFlowCounters)};
}

std::string NameOf(const ModelRig::Setup& setup) {
  std::string name = setup.mode + (setup.compress ? "_compressed" : "");
  std::ranges::replace(name, '-', '_');
  return name;
}

v1::InterfaceSpec ModelRig::Interface() const {
  v1::InterfaceSpec spec;
  spec.set_device(setup_.device);
  spec.set_rx_mode(setup_.mode);
  ParseInto(setup_.more, &spec);
  return spec;
}

Abilities ModelRig::abilities(const v1::Interface& interface) const {
  uint32_t without = 0;
  for (const std::string& word : setup_.card) {
    if (const auto capability = nicsim::ParseCapability(word)) without |= *capability;
  }
  return Mlx5Abilities(interface.rx_mode(), setup_.compress, without);
}

void ModelRig::Offer(std::span<const Frame> frames) {
  const std::vector<nicsim::FrameView> views(frames.begin(), frames.end());
  if (model().ReceiveLossless(views) < views.size()) throw std::runtime_error("the card ran dry");
}

std::optional<KernelCopies> ProcessRig::CountKernelCopies() {
  const nicsim::Stats stats = model().GetStats();
  return KernelCopies{stats.to_kernel, stats.marked};
}

void ProcessRig::Revive(const std::function<void()>& await_nicd) {
  model().Inject({Fault::kRename, 0});
  model().Inject({Fault::kDeviceReturn});
  await_nicd();
  model().Inject({Fault::kRename, 7});
}

GuestRig::GuestRig(Setup setup) : ModelRig(std::move(setup)) {
  // In case an earlier test has failed halfway.
  if (ReadFile("/sys/class/net/port0/carrier") == "0\n") model_.Inject({Fault::kLinkUp});
  for (const int port : {0, 1}) {
    Configure(port);
    model_.TakeSent(port);
  }
}

GuestRig::~GuestRig() {
  EXPECT_EQ(model_.GetStats().violations, violations_) << "the card has printed them";
}

std::optional<KernelCopies> GuestRig::CountKernelCopies() {
  if (!kernel_) kernel_.emplace("port0");
  return kernel_->Count();
}

void GuestRig::Revive(const std::function<void()>& await_nicd) {
  model_.Inject({Fault::kDeviceReturn});
  await_nicd();
  Configure(0);
  // Linux does not recover from a second failure that comes soon after the first.
  const Outcome outcome = RunProgram({"devlink", "health", "set", "pci/" + PciAddress(0),
                                      "reporter", "fw_fatal", "grace_period", "0"});
  EXPECT_EQ(outcome.status, 0) << outcome;
}

std::string GuestRig::PciAddress(int port) { return "0000:00:10." + std::to_string(port); }

void GuestRig::Configure(int port) {
  const std::string wanted = "port" + std::to_string(port);
  const auto ready = [&] {
    const std::string netdev = "/sys/class/net/" + wanted;
    return ReadFile(netdev + "/operstate") == "up\n" &&
           std::stoul(ReadFile(netdev + "/mtu")) == kMtu;
  };
  if (ready()) return;
  std::string name;
  const bool found = WaitUntil([&] {
    std::error_code absent;
    const std::filesystem::directory_iterator first(
        "/sys/bus/pci/devices/" + PciAddress(port) + "/net", absent);
    if (first != end(first)) name = first->path().filename();
    return !name.empty();
  });
  if (!found) throw std::runtime_error(wanted + " has no network device");
  if (name != wanted) Network::Ip({"link", "set", name, "down", "name", wanted});
  Network::Ip({"link", "set", wanted, "mtu", std::to_string(kMtu), "up"});
  if (!WaitUntil(ready)) throw std::runtime_error(wanted + " does not come up");
}

}  // namespace nicd::test
