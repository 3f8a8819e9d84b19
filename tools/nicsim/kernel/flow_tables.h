// How Linux lays verbs rules out in the card's tables (mlx5_core's fs_core.c).
#pragma once

#include <map>
#include <optional>
#include <set>
#include <unordered_map>
#include <vector>

#include "tools/nicsim/card/steering.h"

namespace nicsim {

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
  std::optional<uint32_t> tag;
  Fields mask{};
  Fields value{};
  const Destination* destination = nullptr;
  FlowCount* counter = nullptr;

  const FlowEntry* entry = nullptr;  // Once added. Twins share one.
  uint64_t packets_before = 0;
};

class FlowTables {
 public:
  FlowTables(Steering& steering, bool newest_group_wins)
      : steering_(steering), newest_group_wins_(newest_group_wins) {}

  // Returns 0 or an errno. The rule must stay where it is until it is removed.
  int Add(FlowRule& rule);
  void Remove(FlowRule& rule);

 private:
  // A table begins with six large groups, each for one mask. Every later group has one entry.
  static constexpr uint32_t kTableSize = 65536;
  static constexpr uint32_t kLargeGroups = 6;
  static constexpr uint32_t kLargeGroupSize = kTableSize / (kLargeGroups + 1);

  struct Group {
    uint64_t rank;
    uint32_t entries = 0;
    Fields mask;
  };
  struct Entry {
    void Merge();

    FlowEntry on_card;
    uint32_t group;
    std::vector<const FlowRule*> rules;
  };
  struct Match {
    bool operator==(const Match&) const = default;
    struct Hasher {
      size_t operator()(const Match& match) const {
        return Fields::Hasher()(match.mask) * 3 + Fields::Hasher()(match.value);
      }
    };

    Fields mask;
    Fields value;
  };
  struct Table {
    FlowTable on_card;
    std::map<uint32_t, Group> groups;  // By place: the large ones, then the small.
    std::set<uint32_t> holes;          // Places below groups.size() + holes.size().
    std::unordered_map<Match, Entry, Match::Hasher> entries;
  };

  std::optional<uint32_t> ChooseGroup(Table& table, const FlowRule& rule);
  void Chain();

  Steering& steering_;
  const bool newest_group_wins_;
  std::map<int, Table> tables_;
  uint64_t groups_made_ = 0;
};

}  // namespace nicsim
