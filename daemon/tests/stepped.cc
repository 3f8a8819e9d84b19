#include "daemon/tests/stepped.h"

#include <stdexcept>

namespace nicd::test {
namespace {

template <typename T>
T OrThrow(absl::StatusOr<T> result) {
  if (!result.ok()) throw std::runtime_error(result.status().ToString());
  return *std::move(result);
}

}  // namespace

Stepped::Stepped(const std::string& state_dir, const Declared* file,
                 std::span<const uint32_t> cores)
    : loop_(OrThrow(EventLoop::Create())), pollers_(OrThrow(PollerSet::Create(cores))) {
  const auto read = [file] { return file != nullptr ? *file : Declared(); };
  api_ = OrThrow(Api::Create({*loop_, pollers_, [this](const std::string&) { return loop_; }},
                             OrThrow(StateStore::Open(state_dir)),
                             [read](Names&) { return Reread{read()}; }));
  std::optional<absl::Status> started;
  api_->Start(read(), [&](const absl::Status& status) { started = status; });
  while (!started) loop_->Step();
  if (!started->ok()) throw std::runtime_error(started->ToString());
}

Flow& Stepped::FlowNamed(const std::string& name) const {
  const FlowEntry& entry = *OrThrow(api_->table().FindFlow(name));
  if (!entry.live) throw std::runtime_error(entry.trouble.ToString());
  return *entry.live;
}

}  // namespace nicd::test
