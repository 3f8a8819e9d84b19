// A flow: its rules, its queues, who may read it and who does.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "daemon/control/access.h"
#include "daemon/control/spec.h"
#include "daemon/dataplane/subscription.h"
#include "daemon/drivers/driver.h"

namespace nicd {

// One client's hold on some queues of a flow.
struct Attachment {
  const Peer& peer;
  std::map<uint32_t, std::unique_ptr<Subscription>> lanes;  // By queue.
  // Asks the owner to end the lanes and destroy this attachment.
  std::function<void(std::optional<shm::EndReason>)> evict;
};

class Flow {
 public:
  // With a quota of one block, a reader would lose packets at the end of each.
  static constexpr uint32_t kMinQuotaBlocks = 2;

  // `spec` is complete. Returns with every rule live, or with nothing changed. The flow and its
  // rules get new ids, or else those of `saved`.
  static absl::StatusOr<std::unique_ptr<Flow>> Create(Driver& driver, v1::FlowSpec spec,
                                                      std::vector<Rule> rules,
                                                      std::optional<uint32_t> mirror_rank,
                                                      const v1::SavedFlow* saved);
  ~Flow();

  // For a flow that a client backs: starts receiving into that range, a part for each queue.
  absl::Status StartInto(shm::Fd dmabuf, uint64_t offset, uint64_t bytes);
  bool takes_dmabuf() const { return options_.dmabuf; }
  bool running() const { return receiver_ != nullptr; }

  // Stops the driver, then lets the readers go with `reason`; with none they will try to return.
  // The flow keeps its rules, and can be started again.
  void Close(std::optional<shm::EndReason> reason);

  // Gives the rules their ids. The caller has ruled out overlap with other flows.
  absl::Status AddRules(std::span<Rule> rules);
  absl::Status RemoveRules(std::span<const uint32_t> ids);

  // A rule of this flow that could match a packet that one of `others` does.
  const Rule* FindOverlap(std::span<const Rule> others) const;

  // The blocks that a quota of `bytes` (0: the default) takes, or an error that says what is free.
  absl::StatusOr<uint32_t> QuotaBlocks(uint32_t queue, uint64_t bytes) const;

  void Attach(uint64_t id, Attachment& attachment) { attachments_.emplace(id, &attachment); }
  void Detach(uint64_t id);

  // For a source that waits for readers: after all lanes have started, and before any stops.
  void BeginReading(uint64_t id);
  void EndReading(uint64_t id);

  v1::Flow Describe() const;
  v1::FlowStats Stats();

  const std::string& name() const { return spec_.name(); }
  const std::string& interface() const { return spec_.interface(); }
  uint64_t id() const { return id_; }
  std::optional<uint32_t> mirror_rank() const { return options_.mirror_rank; }
  const Grant& grant() const { return grant_; }
  Queues queues() const { return queues_; }

 private:
  explicit Flow(Driver& driver) : driver_(driver) {}

  absl::Status Start();
  absl::StatusOr<QueuePlan> Plan();
  absl::Status MakeQueues();
  absl::Status Install(std::span<const Rule> rules);
  void Leave(const Rule& rule);
  v1::QueueStats StatsOfQueue(uint32_t index);

  Driver& driver_;
  v1::FlowSpec spec_;  // Without its rules.
  FlowOptions options_;
  uint64_t id_ = 0;
  Grant grant_;
  std::vector<std::string> notes_;
  std::vector<Rule> rules_;  // In the order of their ids.
  uint32_t last_rule_id_ = 0;
  uint32_t default_quota_ = 0;
  shm::Fd dmabuf_;  // Keeps the memory alive for as long as the card may write there.
  uint64_t dmabuf_offset_ = 0;
  std::vector<std::unique_ptr<Queue>> queues_;
  std::unique_ptr<Receiver> receiver_;
  std::map<uint64_t, Attachment*> attachments_;
  std::set<uint64_t> reading_;
};

}  // namespace nicd
