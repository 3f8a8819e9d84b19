// A ConnectX model as a rig. It fails the test if it was misused or any object is left on it.
#pragma once

#include "tests/conformance/testbed.h"
#include "tools/nicsim/embedded.h"

namespace nicd::test {

struct ModelSetup {
  nicsim::Options card;
  std::string mode = "auto";
  bool compress = false;
};

class ModelRig final : public Rig {
 public:
  explicit ModelRig(const ModelSetup& setup);
  ~ModelRig() override;

  Abilities abilities() const override;
  v1::InterfaceSpec Interface() const override;
  size_t Offer(std::span<const Frame> frames) override;
  bool Step() override;

  nicsim::Embedded sim;

 private:
  const ModelSetup setup_;
};

// A daemon with the model's port added.
struct OnModel {
  explicit OnModel(const ModelSetup& setup = {}) : rig(setup) { Must(bed.AddInterface()); }

  ModelRig rig;
  nicsim::Embedded& sim = rig.sim;
  Testbed bed{rig};
};

// One for each way in which the driver runs a queue.
std::vector<ModelSetup> EveryPath();

// Such as "cx5_striding_scatter_compressed".
std::string NameOf(const ModelSetup& setup);
inline void PrintTo(const ModelSetup& setup, std::ostream* out) { *out << NameOf(setup); }

}  // namespace nicd::test
