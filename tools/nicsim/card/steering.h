// The card's flow tables: a chain of tables, each a list of masks, each a hash table of values.
#pragma once

#include <cstdint>
#include <list>
#include <map>
#include <unordered_map>
#include <vector>

#include "tools/nicsim/card/packet.h"
#include "tools/nicsim/card/rss.h"

namespace nicsim {

struct FlowCount {
  uint64_t packets = 0;
  uint64_t bytes = 0;
};

struct FlowRule {
  // Tables are searched in this order. Priority p has 2p for don't-trap rules, else 2p + 1.
  static constexpr int kSnifferTable = -1;
  static constexpr int kMulticastTable = 32;
  static constexpr int kDefaultTable = 33;

  Rule Describe() const;

  int table = 0;
  uint32_t priority = 0;
  bool dont_trap = false;
  bool drop = false;
  uint32_t tag = 0;
  Fields mask{};
  Fields value{};
  const Destination* destination = nullptr;
  FlowCount* counter = nullptr;
  uint64_t packets = 0;
};

class Steering {
 public:
  explicit Steering(bool newest_group_wins) : newest_group_wins_(newest_group_wins) {}

  // Returns 0 or an errno. The rule must stay where it is until it is removed.
  int Add(FlowRule& rule);
  void Remove(FlowRule& rule);

  // Appends the rules that match, and returns whether one of them took the packet away.
  bool Match(const Fields& fields, std::vector<FlowRule*>& matches) const;
  void MatchSniffers(std::vector<FlowRule*>& matches) const;

 private:
  struct Hasher {
    size_t operator()(const Fields& fields) const;
  };
  struct Group {
    Fields mask;
    std::unordered_map<Fields, std::vector<FlowRule*>, Hasher> entries;
  };
  struct Table {
    std::list<Group>::iterator Find(const Fields& mask);

    std::list<Group> groups;  // The first that matches wins.
    size_t entries = 0;
  };

  bool newest_group_wins_;
  std::map<int, Table> tables_;
};

}  // namespace nicsim
