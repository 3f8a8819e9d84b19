#include "daemon/tests/driver/model_rig.h"

#include "base/verbs/devices.h"

namespace nicd::test {

ModelRig::ModelRig(const ModelSetup& setup) : sim(setup.card), setup_(setup) {
  verbs::PrepareLibrary();
}

ModelRig::~ModelRig() {
  EXPECT_EQ(sim.Violations(), std::vector<std::string>());
  EXPECT_EQ(sim.GetStats().objects, nicsim::Stats().objects);
  EXPECT_EQ(sim.GetStats().registered_bytes, 0);
}

v1::InterfaceSpec ModelRig::Interface() const {
  v1::InterfaceSpec spec;
  spec.set_device("mlx5_0");
  spec.set_rx_mode(setup_.mode);
  return spec;
}

size_t ModelRig::Offer(std::span<const Frame> frames) {
  const std::vector<nicsim::FrameView> views(frames.begin(), frames.end());
  return sim.ReceiveLossless(views, 0, std::chrono::milliseconds(0));
}

std::vector<ModelSetup> EveryPath() {
  return {{{}, "striding"},
          {{}, "striding", true},
          {{}, "striding-scatter"},
          {{}, "striding-scatter", true},
          {{}, "legacy"},
          {{}, "legacy", true},
          {{}, "verbs"},
          {{.without = nicsim::kRss}, "verbs"},
          {{.without = nicsim::kCqeV1}, "verbs"}};
}

std::string NameOf(const ModelSetup& setup) {
  std::string name = std::string(nicsim::Name(setup.card.card)) + "_" + setup.mode;
  std::ranges::replace(name, '-', '_');
  if (setup.compress) name += "_compressed";
  if ((setup.card.without & nicsim::kRss) != 0) name += "_no_rss";
  if ((setup.card.without & nicsim::kCqeV1) != 0) name += "_old_cqes";
  return name;
}

}  // namespace nicd::test
