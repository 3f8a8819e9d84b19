// The part of the suite that needs a card which can be made to fail. Its rigs are ModelRigs.
#pragma once

#include "tests/conformance/mlx5/model_rig.h"
#include "tests/conformance/suite/conformance.h"

namespace nicd::test {

class Faults : public Conformance {
 protected:
  // Two frames arrive before the fault, and it strikes the next.
  void Strike(nicsim::Fault::Kind kind);
  void AwaitGap(shm::GapReason reason, uint64_t lost = 0);
  void AwaitState(const std::string& state);
  void ExpectWhole();

  ModelRig& card_ = static_cast<ModelRig&>(*rig_);
  Tap& tap_ = nicd_.Open("f", UdpFlow(12345));
};

}  // namespace nicd::test
