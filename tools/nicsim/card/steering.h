// The card's flow tables. Who fills them, Linux or the model of it, decides what they mean.
#pragma once

#include <cstdint>
#include <list>
#include <string>
#include <unordered_map>
#include <vector>

#include "tools/nicsim/card/packet.h"
#include "tools/nicsim/card/rss.h"

namespace nicsim {

class FlowTable;

struct FlowCount {
  uint64_t packets = 0;
  uint64_t bytes = 0;
};

struct FlowEntry {
  // Such as "ipv4 udp dport=12345".
  std::string MatchText() const;

  Fields mask{};
  Fields value{};
  uint64_t rank = 0;  // Of the entries that match in one table, the lowest wins.
  uint32_t tag = 0;   // It stays with the packet until another entry sets one.
  bool drop = false;
  bool pass_on = false;  // The packet also goes where a miss would.
  std::vector<const Destination*> destinations;
  std::vector<const FlowTable*> tables;
  std::vector<FlowCount*> counters;
  uint64_t packets = 0;
};

class FlowTable {
 public:
  // The entry must stay where it is, with the same mask and value, until it is removed.
  void Insert(FlowEntry& entry);
  void Remove(FlowEntry& entry);

  FlowEntry* Match(const Fields& fields) const;

  const FlowTable* miss = nullptr;
  // In a bond both ports start at the first function's tables, and part again at this one.
  bool demultiplexes = false;

 private:
  struct Mask {
    Fields bits;
    std::unordered_multimap<Fields, FlowEntry*, Fields::Hasher> entries;
  };

  std::list<Mask>::iterator Find(const Fields& bits);

  std::list<Mask> masks_;
};

// Where the search for a port's packets begins. Any may be null.
struct Steering {
  struct Hit {
    FlowEntry* entry;
    uint32_t tag;
  };
  struct Route {
    std::vector<Hit> hits;
    bool unclaimed = false;  // The packet left the last table,
    uint32_t last_tag = 0;   // with this tag.
  };

  void RouteReceived(const Fields& fields, Route& route) const;
  void RouteSent(const Fields& fields, Route& route) const;

  const FlowTable* root = nullptr;
  const FlowTable* receive_sniffer = nullptr;
  const FlowTable* send_sniffer = nullptr;
  const Steering* bond = nullptr;  // The first port's, while this port is the second of a bond.
};

}  // namespace nicsim
