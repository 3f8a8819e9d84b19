// A reader's subscriptions. The pool holds all readers' packets, and a rule's id names only one of
// the subscriptions that matched, so this goes by the headers.
#pragma once

#include <nicd/nicd.h>

#include "client/lib/heap.h"
#include "shm/subscribe.h"

namespace nicd::lib {

class Subscriptions {
 public:
  struct Subscription {
    shm::Selection selection;
    shm::Subscribe request;  // To send again after a RESET.
    bool tentative;          // The call that made it may yet fail.
  };

  // So that the next Add cannot fail.
  [[nodiscard]] bool Reserve() { return all_.Reserve(1); }
  void Add(const shm::Selection& selection, const shm::Subscribe& request);
  void Remove(const shm::Selection& selection);
  std::span<Subscription> all() const { return {all_.begin(), all_.end()}; }

  bool Match(const nicd_entry* first) const;

 private:
  Subscription* Find(const shm::Selection& selection) const;

  // Those for one destination, in order, and then those for a range.
  List<Subscription> all_;
  size_t singles_ = 0;
};

}  // namespace nicd::lib
