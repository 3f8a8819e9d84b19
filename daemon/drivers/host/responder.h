// Decides which IGMP or MLD reports are due, for the groups of one family on one VLAN. It does no
// input or output, and is told the time.
#pragma once

#include <map>
#include <random>
#include <set>

#include "daemon/drivers/host/igmp.h"

namespace nicd {

struct Channel {
  Prefix group;
  std::optional<Prefix> source;  // Nothing for any.

  auto operator<=>(const Channel&) const = default;
};

class Responder {
 public:
  // A switch's CPU takes only so many reports a second, so they leave in small batches.
  static constexpr Nanos kTick = 10 * kMillisecond;
  static constexpr size_t kFramesPerTick = 128;

  struct Membership {
    uint32_t users = 0;
    Nanos joined = 0;
  };
  struct Group {
    std::map<std::optional<Prefix>, Membership> sources;
    std::optional<Nanos> queried;
  };

  // Channels are counted. Each returns whether the caller is its only user.
  bool Join(const Channel& channel, Nanos now);
  bool Leave(const Channel& channel, bool report);

  // As for new members, such as after the link has been down.
  void ReportAll();
  void Hear(const igmp::Query& query, Nanos now);

  std::vector<igmp::Record> TakeDue(Nanos now);
  // When to call TakeDue again; kNever if nothing is pending.
  Nanos NextDue(Nanos now) const;

  igmp::Version version() const { return version_; }
  const std::map<Prefix, Group>& groups() const { return groups_; }
  // By a query for it or for all, since it was joined.
  std::optional<Nanos> LastQueried(const Group& group, const Membership& membership) const;

 private:
  enum class Why { kJoined, kLeft, kAsked };
  void Report(const Prefix& group, Why why, std::vector<igmp::Record>& records) const;
  void AddAllTo(std::set<Prefix>& pending) const;

  std::map<Prefix, Group> groups_;
  igmp::Version version_ = igmp::Version::k3;
  Nanos version_until_ = 0;
  std::optional<Nanos> queried_;  // By a general query.

  std::set<Prefix> joined_;
  std::set<Prefix> left_;
  std::set<Prefix> to_repeat_;  // A join is reported twice, in case one is lost.
  Nanos repeat_at_ = kNever;

  std::set<Prefix> asked_;
  bool all_asked_ = false;
  Nanos answer_from_ = kNever;
  Nanos answer_by_ = kNever;
  Nanos next_sweep_ = 0;
  std::minstd_rand random_{std::random_device()()};
};

}  // namespace nicd
