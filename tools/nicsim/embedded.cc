#include "tools/nicsim/embedded.h"

#include <atomic>

#include "tools/nicsim/kernel/interpose.h"
#include "tools/nicsim/kernel/model.h"

namespace nicsim {
namespace {

std::atomic<Model*> current_model;

// libibverbs reads $SYSFS_PATH once, so every model of a process uses one directory.
const std::string& TreeDirectory() {
  static const struct Tree {
    ~Tree() { RemoveTree(root); }
    std::string root = MakeTreeDirectory();
  } tree;
  return tree.root;
}

}  // namespace

Model* CurrentModel(bool /*start*/) { return current_model; }

Embedded::Embedded(const Options& options) {
  if (current_model != nullptr) throw Error("only one nicsim::Embedded may exist at a time");
  Validate(options);
  BuildTree(TreeDirectory(), options);
  model_ = std::make_unique<Model>(options, TreeDirectory());
  current_model = model_.get();
}

Embedded::~Embedded() { current_model = nullptr; }

size_t Embedded::Step() { return model_->Step().sent; }
void Embedded::KeepSent(bool keep) { model_->KeepSent(keep); }
std::string Embedded::sysfs_path() const { return TreeDirectory(); }
std::vector<Frame> Embedded::TakeSent(int port) { return model_->TakeSent(port); }
void Embedded::Inject(const Fault& fault) { model_->Inject(fault); }
void Embedded::SetClock(uint64_t nanoseconds) { model_->SetClock(nanoseconds); }
void Embedded::AdvanceClock(uint64_t nanoseconds) { model_->AdvanceClock(nanoseconds); }
Stats Embedded::GetStats(int port) { return model_->GetStats(port); }
std::vector<Rule> Embedded::Rules(int port) { return model_->Rules(port); }
std::vector<std::string> Embedded::Violations() { return model_->Violations(); }

size_t Embedded::Offer(std::span<const FrameView> frames, int port, Delivery delivery) {
  return model_->Receive(frames, port, delivery.lossless, delivery.patience);
}

}  // namespace nicsim
