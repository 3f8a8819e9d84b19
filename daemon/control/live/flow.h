// A running flow as the control thread sees it: its queues, and who reads them.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <set>
#include <string>

#include "daemon/control/live/intake.h"
#include "daemon/control/live/interface.h"
#include "daemon/control/live/reader_names.h"
#include "daemon/dataplane/queue_lane.h"

namespace nicd {

// How a reader is let go. With no reason it gets no END, and comes back for a RESET.
struct Farewell {
  std::optional<shm::EndReason> reason;
  std::string why;  // For a person, where the reason alone would leave them guessing.
};

// One client's hold on some queues of a flow.
struct Attachment {
  const Peer& peer;
  std::map<uint32_t, std::unique_ptr<QueueLane>> lanes;  // By queue.
  // Asks the owner to end the lanes and destroy this attachment.
  std::function<void(const Farewell&)> evict;
  int32_t queue = shm::kAllQueues;  // As it asked.
  bool has_default_quota = true;
  std::string name;                                     // Empty if it has none.
  std::map<shm::Selection, std::string> subscriptions;  // For showing.
};

class Flow {
 public:
  // `queues` is null for a flow that a client backs.
  Flow(std::shared_ptr<Interface> interface, std::shared_ptr<Intake> intake,
       std::shared_ptr<QueueSet> queues, const v1::FlowSpec& spec);

  // These three never change, so any thread may use them.
  Nanos built() const { return built_; }
  const std::shared_ptr<Interface>& interface() const { return interface_; }
  const std::shared_ptr<Intake>& intake() const { return intake_; }

  // Takes the limits on readers from a spec that fits the pools. Readers with a default quota give
  // back what they have beyond the new one, so that there is room for the rest.
  void SetLimits(const v1::FlowSpec& spec);

  const std::shared_ptr<QueueSet>& queue_set() const { return queues_; }
  Queues queues() const { return queues_ ? Queues(queues_->queues) : Queues(); }
  uint32_t readers() const { return readers_; }
  uint32_t max_readers() const { return max_readers_; }

  // The blocks that a quota of `bytes` (0: the default) takes, or an error that says what is free.
  absl::StatusOr<uint32_t> QuotaBlocks(uint32_t queue, uint64_t bytes) const;

  // `grant` has allowed the peer, which may keep the pools mapped for ever.
  void Attach(uint64_t id, Attachment& attachment, const Grant& grant);
  void Detach(uint64_t id);
  const std::map<uint64_t, Attachment*>& attachments() const { return attachments_; }

  ReaderNames& names() { return names_; }

  // For a flow that is built in place of `old`: each name gets a place at the start of each queue
  // that it read, after a gap of unknown size.
  void InheritNames(EventLoop& control, const Flow& old);
  // Before the first packet: has the queues record from their start, until InheritNames.
  void RecordForNames(const Flow& old);

  // Whether all who have ever attached would be allowed by `grant` too.
  bool IsKnownOnlyTo(const Grant& grant) const { return grant.Includes(used_); }

  // While a narrower grant is on its way, nobody outside it may get the pools.
  void ExpectGrant(std::optional<Grant> grant) { expected_ = std::move(grant); }
  bool Expects(const Peer& peer) const { return !expected_ || expected_->Allows(peer); }

  // For a source that waits for readers: after all lanes have started, and before any stops.
  void BeginReading(uint64_t id);
  void EndReading(uint64_t id);
  void EndAllReading();

  // Once the intake has stopped, so that packets which readers still hold are never overwritten.
  // Returns the queues, for a thread that has the time to free them.
  std::shared_ptr<QueueSet> Close(absl::FunctionRef<Farewell(const Peer&)> farewell);

  // For a flow that a client backs. `done` is not called once the handle has gone.
  bool backed() const { return backed_; }
  [[nodiscard]] EventLoop::Handle Back(EventLoop& control, shm::Fd dmabuf, uint64_t offset,
                                       uint64_t bytes, std::function<void(absl::Status)> done);
  // The worker lets go of `socket` once the card has stopped writing.
  void Unback(std::shared_ptr<const void> socket);

 private:
  uint32_t DefaultQuota() const { return queues_->blueprint.SpareBlocks() / readers_; }

  const std::shared_ptr<Interface> interface_;
  const std::shared_ptr<Intake> intake_;
  const Nanos built_ = Now();
  std::shared_ptr<QueueSet> queues_;
  uint32_t readers_ = 1;
  uint32_t max_readers_ = Queue::kMaxReaders;
  bool backed_ = false;
  Grant used_;
  std::optional<Grant> expected_;
  std::map<uint64_t, Attachment*> attachments_;
  std::set<uint64_t> reading_;
  ReaderNames names_;
  bool records_for_names_ = false;
};

}  // namespace nicd
