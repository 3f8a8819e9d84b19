// Which datagrams a socket has asked the kernel for.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <span>
#include <vector>

#include "client/udp/model/host.h"

namespace nicd::udp {

// A call of setsockopt about a multicast group.
struct GroupChange {
  enum class Kind { kJoin, kLeave, kAddSource, kDropSource, kBlock, kUnblock, kInclude, kExclude };

  static bool IsOne(int level, int option);
  // Nothing if the value is too short, which the kernel refuses.
  static std::optional<GroupChange> Of(int level, int option, std::span<const char> value,
                                       const Host& host);

  Kind kind;
  Address group;
  uint32_t ifindex = 0;  // 0 if the program left the choice open.
  std::vector<Address> sources;
};

struct SourceFilter {
  bool Admits(const Address& source) const { return sources.contains(source) == includes; }
  // Linux switches the mode of an empty filter before it finds that the source is not there.
  void NoteRefused(GroupChange::Kind kind) {
    if (sources.empty() && kind == GroupChange::Kind::kDropSource) includes = true;
    if (sources.empty() && kind == GroupChange::Kind::kUnblock) includes = false;
  }

  bool includes = false;
  std::set<Address> sources;
  bool kernel_lacks = false;  // The kernel refused the join, and only nicd serves it.
};

struct Binding {
  using Groups = std::map<std::pair<Address, uint32_t>, SourceFilter>;  // By group and ifindex.

  static bool DependsOn(int level, int option);

  // All but the groups, which the kernel does not tell.
  void Read(int fd);
  Groups::iterator Find(const GroupChange& change);
  void Apply(const GroupChange& change, bool kernel_lacks);

  // By family and bound address.
  bool MayGet(const Address& destination) const;

  Endpoint local;  // Its port is 0 until it is bound.
  std::optional<Endpoint> peer;
  bool takes_ipv4 = true;
  bool takes_ipv6 = false;
  bool shares_port = false;
  bool needs_join = false;  // Even for the group to which it is bound.
  uint32_t device = 0;
  ino_t inode = 0;
  Groups groups;
};

}  // namespace nicd::udp
