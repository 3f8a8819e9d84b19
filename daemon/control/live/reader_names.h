// The names of a flow's readers, and the places that are kept for those which are away.
#pragma once

#include <sys/types.h>

#include <map>
#include <string>

#include "daemon/drivers/driver.h"

namespace nicd {

// On the control thread. A name belongs to its user: another's reader of that name is another.
class ReaderNames {
 public:
  static constexpr uint32_t kMostPerUser = 256;
  static constexpr uint32_t kMostPerFlow = 1024;
  static constexpr Nanos kLifetime = 3600 * kSecond;  // Of a place.

  using Key = std::pair<uid_t, std::string>;

  struct Kept {
    Place place;
    Nanos expiry = 0;
    EventLoop::Handle timer;
  };
  struct Name {
    uint32_t users = 0;             // Clients that are attached, or on their way.
    std::map<uint32_t, Kept> kept;  // By queue.
  };

  // Fails if the name is new and there are too many.
  absl::Status Use(const Key& key);
  void Unuse(const Key& key);

  // The queues must outlive the places, which Clear forgets.
  void Keep(EventLoop& control, const Key& key, Queues queues, uint32_t queue, const Place& place,
            Nanos lifetime = kLifetime);
  const Place* Find(const Key& key, uint32_t queue) const;
  void Forget(const Key& key, Queues queues, uint32_t queue);
  void Clear() { names_.clear(); }

  // Has the queue keep its history from the oldest place, or not at all.
  void TellQueue(Queues queues, uint32_t queue) const;

  const std::map<Key, Name>& all() const { return names_; }

 private:
  void EraseIfIdle(const Key& key);

  std::map<Key, Name> names_;
};

}  // namespace nicd
