// The control thread's hold on one reader of one queue: its quota, its memory, its attachment.
#pragma once

#include <memory>
#include <optional>

#include "daemon/dataplane/client_memory.h"
#include "daemon/dataplane/queue.h"
#include "shm/attach.h"

namespace nicd {

// A reader's ring and cursor page. Adopting or freeing large ones is slow, so a worker may share
// them.
struct RingMemory {
  // Once the client has done its part: checks that, and maps what the poller will touch.
  absl::Status Adopt();

  WritableRegion ring;
  shm::Fd cursor_fd;
  shm::Mapping cursor;
};

class QueueLane {
 public:
  // Reserves the quota, which the caller has found to be free, and makes the ring and the cursor
  // page. With `ring_entries` 0 the ring is sized to the quota.
  static absl::StatusOr<std::unique_ptr<QueueLane>> Create(Queue& queue, uint32_t quota_blocks,
                                                           uint32_t ring_entries,
                                                           uint16_t version = shm::kNewestVersion);
  ~QueueLane();

  // Sends the client its Lane message. False, with errno, on failure.
  [[nodiscard]] bool Offer(int socket, uint32_t queue_index);

  const std::shared_ptr<RingMemory>& memory() const { return memory_; }

  // Starts delivering, once the memory is adopted. `socket` takes the wake-ups, and must outlive
  // this object. `id` names the reader in the queue's counters. One that is `named` keeps its place
  // when it leaves, and may begin at `place`.
  void Start(int socket, uint64_t id = 0, bool named = false, const Place* place = nullptr);

  // For a Question, in protocol 2.
  shm::Answer Answer(bool skip);

  // Gives back the quota beyond `blocks`, except for what the reader holds at this moment.
  void LowerQuota(uint32_t blocks);

  // Whether the poller has found an impossible cursor.
  bool HasBadCursor() const;

  // Both stop delivering, and free every block that the reader held. They are as Queue::Detach and
  // Queue::Leave.
  void Stop(std::optional<shm::EndReason> reason);
  std::optional<Place> Leave(std::optional<shm::EndReason> reason = std::nullopt);

  Queue& queue() const { return queue_; }
  uint32_t quota_blocks() const { return quota_blocks_; }
  uint32_t ring_entries() const { return ring_entries_; }

  // Null before Start. To be read on the poller, or after Stop.
  const Reader* reader() const { return reader_.get(); }

 private:
  QueueLane(Queue& queue, uint32_t quota_blocks, uint32_t ring_entries);

  Queue& queue_;
  uint32_t quota_blocks_;
  const uint32_t ring_entries_;
  const std::shared_ptr<RingMemory> memory_ = std::make_shared<RingMemory>();
  shm::RingWriter writer_;  // Until the reader takes it over.
  std::unique_ptr<Reader> reader_;
  bool attached_ = false;
};

}  // namespace nicd
