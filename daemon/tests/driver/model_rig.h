// A ConnectX model in the test's process. It fails the test if it was misused or any object is left
// on it.
#pragma once

#include "tests/support/checks.h"
#include "tools/nicsim/embedded.h"

namespace nicd::test {

struct ModelSetup {
  nicsim::Options card;
  std::string mode = "auto";
  bool compress = false;
};

class ModelRig {
 public:
  explicit ModelRig(const ModelSetup& setup);
  ~ModelRig();

  v1::InterfaceSpec Interface() const;
  bool compress() const { return setup_.compress; }

  // Sends as many of the first frames as the driver can take without loss; returns that number.
  size_t Offer(std::span<const Frame> frames);

  nicsim::Embedded sim;

 private:
  const ModelSetup setup_;
};

// One for each way in which the driver runs a queue.
std::vector<ModelSetup> EveryPath();

// Such as "cx5_striding_scatter_compressed".
std::string NameOf(const ModelSetup& setup);
inline void PrintTo(const ModelSetup& setup, std::ostream* out) { *out << NameOf(setup); }

}  // namespace nicd::test
