// The process's one reader of a flow, which serves all its sockets. A queue admits only so many
// readers, and a program may have a socket for each of hundreds of groups.
#pragma once

#include <mutex>

#include "client/udp/router.h"

namespace nicd::udp {

class Feed {
 public:
  explicit Feed(const nicd_flow& flow) : name_(flow.name) {}

  const std::string& name() const { return name_; }

  // --- Under the process's exclusive lock.

  Router& router() { return router_; }
  // With an empty subscription, the socket only needs the flow. Settle acts on these.
  void Count(const std::string& subscription, int change);
  // Attaches and subscribes as needed. False if that must be tried again.
  bool Settle();
  // The reader has not survived.
  void StartAfterFork();
  // Even while a sleeping thread still holds this.
  void Detach();

  // --- Under either of its locks.

  // Of one look at a feed, so that a flood for others cannot hold a call beyond its time-out.
  static constexpr int kMostBatches = 1024;
  // Hands out up to a batch. The datagrams of `reader` go straight into `request`, where they can.
  // Returns false if there was nothing to hand out.
  bool Pump(Socket* reader = nullptr, Request* request = nullptr);
  // All that is waiting now, or with `gently`, until a socket's inbox is crowded.
  void Drain(bool gently);

  // Returns a descriptor that turns readable when there is something to pump: -1 if there never
  // will be, and nothing if there is already. EndWait must follow.
  std::optional<int> BeginWait();
  void EndWait() { --sleepers_; }

  // Set when any feed has lost its reader.
  static inline std::atomic<bool> has_ended = false;

 private:
  bool PumpLocked(Socket* reader, Request* request);
  bool Refill();
  void Note(const nicd_entry& notice);
  void Deliver(const nicd_entry* first, Socket* reader, Request* request);
  void Queue(Socket& socket, const nicd_entry* first, const Datagram& datagram, bool intact);
  bool Attach();
  void Complain(const std::string& why);
  void KeepSleepersArmed();

  const std::string name_;
  std::map<std::string, int> wanted_;
  std::set<std::string> subscribed_;
  std::set<std::string> unsettled_;  // Those that are in one of these two and not in the other.
  std::string last_complaint_;

  std::mutex mutex_;
  preload::Reader reader_;
  bool ended_ = false;
  bool has_played_ = false;  // A capture file, to its end.
  bool crowded_ = false;
  nicd_info info_ = {};
  std::atomic<uint32_t> sleepers_ = 0;
  Router router_;
  Decoder decoder_;
  Datagram datagram_;  // Kept, since clearing one takes as long as filling it.
  // For shared sockets, by queue: what was lost here, and another process may have had.
  std::map<std::pair<const Socket*, uint16_t>, uint64_t> doubtful_losses_;
  preload::Nanos host_time_ = 0;
  size_t next_ = 0;
  size_t count_ = 0;
  std::array<nicd_entry, 128> entries_;
};

}  // namespace nicd::udp
