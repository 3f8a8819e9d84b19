// The flows that one user may read, as they were at one moment, in pieces of a bounded size.
#pragma once

#include <memory>
#include <set>
#include <vector>

#include "daemon/control/table/table.h"
#include "shm/listing.h"

namespace nicd {

class Lister {
 public:
  // Those on whose state the listing depends.
  static std::set<Interface*> InterfacesFor(const Table& table, const Peer& peer);

  Lister(const Table& table, const Peer& peer);

  // Returns the size of the message.
  size_t Next(shm::Listing& listing);

 private:
  std::vector<std::pair<shm::ListedFlow, std::shared_ptr<const WantedFlow>>> flows_;
  size_t flow_ = 0;
  size_t record_ = 0;  // The flow's own, and then its rules'.
};

}  // namespace nicd
