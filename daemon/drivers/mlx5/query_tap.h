// Copies of the IGMP and MLD frames that a port receives, taken before any flow or the kernel's
// VLAN filter can keep them from the host. It lives on the interface's worker.
#pragma once

#include <functional>
#include <vector>

#include "daemon/drivers/mlx5/card.h"

namespace nicd::mlx5 {

class QueryTap {
 public:
  using Take = std::function<void(std::span<const uint8_t> frame)>;

  static absl::StatusOr<std::unique_ptr<QueryTap>> Open(const Card& card, EventLoop& loop,
                                                        Take take);

  bool failed() const { return failed_; }

 private:
  explicit QueryTap(Take take);
  absl::Status MakeQueue(const Card& card);
  absl::Status AddRules(const Card& card);
  void Post(uint64_t slot);
  void OnCompletions();

  const Take take_;
  std::vector<uint8_t> buffers_;
  verbs::Mr mr_;
  verbs::Channel channel_;
  verbs::Cq cq_;
  verbs::Qp qp_;
  std::vector<verbs::Flow> flows_;
  EventLoop::Handle watch_;
  bool failed_ = false;
};

}  // namespace nicd::mlx5
