#include "daemon/control/live/reader_names.h"

#include <algorithm>

namespace nicd {

absl::Status ReaderNames::Use(const Key& key) {
  if (!names_.contains(key)) {
    const auto own =
        std::ranges::count(names_, key.first, [](const auto& entry) { return entry.first.first; });
    if (own >= kMostPerUser || names_.size() >= kMostPerFlow) {
      return Exhausted(
          "it has its limit of ", own >= kMostPerUser ? kMostPerUser : kMostPerFlow,
          " reader names", own >= kMostPerUser ? " for one user" : "",
          "; use one of those again, or none; each expires an hour after its last use");
    }
  }
  ++names_[key].users;
  return absl::OkStatus();
}

void ReaderNames::Unuse(const Key& key) {
  --names_.at(key).users;
  EraseIfIdle(key);
}

void ReaderNames::Keep(EventLoop& control, const Key& key, Queues queues, uint32_t queue,
                       const Place& place, Nanos lifetime) {
  names_[key].kept[queue] = {place, Now() + lifetime, control.After(lifetime, [=, this] {
                               Forget(Key(key), queues, queue);
                             })};
  TellQueue(queues, queue);
}

const Place* ReaderNames::Find(const Key& key, uint32_t queue) const {
  const auto name = names_.find(key);
  if (name == names_.end()) return nullptr;
  const auto kept = name->second.kept.find(queue);
  return kept != name->second.kept.end() ? &kept->second.place : nullptr;
}

void ReaderNames::Forget(const Key& key, Queues queues, uint32_t queue) {
  if (names_.at(key).kept.erase(queue) == 0) return;
  TellQueue(queues, queue);
  EraseIfIdle(key);
}

void ReaderNames::TellQueue(Queues queues, uint32_t queue) const {
  std::optional<uint64_t> oldest;
  for (const auto& [key, name] : names_) {
    if (const auto kept = name.kept.find(queue); kept != name.kept.end())
      oldest = std::min(oldest.value_or(UINT64_MAX), kept->second.place.index);
  }
  queues[queue]->poller().Run([&] { queues[queue]->KeepFrom(oldest); });
}

void ReaderNames::EraseIfIdle(const Key& key) {
  if (const Name& name = names_.at(key); name.users == 0 && name.kept.empty()) names_.erase(key);
}

}  // namespace nicd
