// A model linked into a test or benchmark. It has no thread: it acts only when called.
//
//   nicsim::Embedded sim({.card = nicsim::Card::kCx5});
//   ... open mlx5_0 with libibverbs, make queues and rules ...
//   sim.Receive(frames);
#pragma once

#include <memory>

#include "tools/nicsim/simulator.h"

namespace nicsim {

class Model;

// One may exist at a time, any number in turn. Close its devices before destroying it.
// The first sets $SYSFS_PATH and $SYSFS_PCI_DEVICES, so make it before any call to libibverbs.
class Embedded final : public Simulator {
 public:
  explicit Embedded(const Options& options = {});
  ~Embedded() override;

  // Does what the card does unasked: runs the send queues, flushes failed queues, answers CQs armed
  // with completions pending, refreshes the clock-info page. Returns the number of frames sent
  // and RDMA requests executed.
  size_t Step();

  // Whether sent frames are kept for TakeSent. They are, until a benchmark says otherwise.
  void KeepSent(bool keep);

  std::string sysfs_path() const;

  std::vector<Frame> TakeSent(int port = 0) override;
  void Inject(const Fault& fault) override;
  void SetClock(uint64_t nanoseconds) override;
  void AdvanceClock(uint64_t nanoseconds) override;
  Stats GetStats(int port = 0) override;
  std::vector<Rule> Rules(int port = 0) override;
  std::vector<std::string> Violations() override;

 private:
  size_t Offer(std::span<const FrameView> frames, int port, Delivery delivery) override;

  std::unique_ptr<Model> model_;
};

}  // namespace nicsim
