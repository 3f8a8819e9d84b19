// The daemon's side of the attach protocol, with rings that a test fills by hand.
#pragma once

#include <nicd/nicd.h>

#include <condition_variable>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "shm/attach.h"
#include "shm/region.h"
#include "shm/ring_writer.h"

namespace nicd::test {

inline constexpr uint32_t kRingEntries = shm::kMinRingEntries;
inline constexpr size_t kPoolBytes = 1 << 16;
inline constexpr uint32_t kTableDescriptors = 4 * kRingEntries;
inline constexpr uint64_t kFlowId = 77;

struct FakeLane {
  shm::Mapping ring, cursor, pool, tables;
  uint32_t next_descriptor = 0;
  shm::RingWriter writer;
};

// An attached reader. Destroying it is, to that reader, the daemon's death.
struct Peer {
  // Publishes, and wakes the reader if it asked.
  void Send(const std::vector<shm::Descriptor>& descriptors, size_t lane = 0);
  uint64_t Released(size_t lane = 0);

  shm::Fd socket;
  shm::Request request;
  shm::DeviceMemory memory;
  shm::Fd dmabuf;
  std::vector<FakeLane> lanes;
};

struct Script {
  uint16_t queues = 1;
  uint16_t version = shm::kNewestVersion;
  bool dma_buf = false;  // As region 1.
  shm::Refusal refusal = shm::Refusal::kNone;
  std::string message;
  bool refuse_unread = false;  // Refuses without reading the request.
  std::function<void(shm::AttachReply&)> edit_reply;
  std::function<void(shm::QueueOffer&)> edit_lane;
};

class FakeDaemon {
 public:
  FakeDaemon();
  ~FakeDaemon();

  void Listen();                   // Without answering.
  void Start(Script script = {});  // In place of any earlier script.
  void Stop();                     // Leaves a stale socket file, as a crash does.

  // These wait for the daemon's thread.
  std::unique_ptr<Peer> TakePeer();
  int refusals();

  const std::string& run_dir() const { return run_dir_; }
  nicd_options options() const {
    return {.size = sizeof(nicd_options), .run_dir = run_dir_.c_str()};
  }

 private:
  void Serve(shm::Fd socket, const Script& script);

  std::string run_dir_;
  shm::Fd listener_;
  std::thread thread_;
  std::mutex mutex_;
  std::condition_variable attached_;
  std::deque<std::unique_ptr<Peer>> peers_;
  int refusals_ = 0;
};

bool Readable(int fd, int timeout_ms);

}  // namespace nicd::test
