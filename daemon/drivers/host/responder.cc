#include "daemon/drivers/host/responder.h"

#include <algorithm>

namespace nicd {
namespace {

using igmp::Record;
using igmp::Version;

constexpr Nanos kRepeatInterval = 500 * kMillisecond;
constexpr Nanos kOlderQuerierTimeout = 260 * kSecond;  // With the protocols' default intervals.
constexpr Nanos kLongestDelay = kSecond;
// However many general queries come, all groups are reported at most this often.
constexpr Nanos kSweepSpacing = 100 * kMillisecond;
constexpr size_t kRecordsPerFrame = 32;  // So many fit even with IPv6 and a source each.

// Every host is in the all-hosts group, and no packet of an interface-local one leaves.
bool IsReported(const Prefix& group) {
  static const Prefix all_hosts = *ParsePrefix("224.0.0.1");
  static const Prefix all_nodes = *ParsePrefix("ff02::1");
  return group != all_hosts && group != all_nodes && (!group.ipv6 || (group.bytes[1] & 0xf) > 1);
}

Prefix TakeFirst(std::set<Prefix>& groups) { return groups.extract(groups.begin()).value(); }

}  // namespace

bool Responder::Join(const Channel& channel, Nanos now) {
  Membership& membership = groups_[channel.group].sources[channel.source];
  if (membership.users++ > 0) return false;
  membership.joined = now;
  joined_.insert(channel.group);
  return true;
}

bool Responder::Leave(const Channel& channel, bool report) {
  auto& sources = groups_.at(channel.group).sources;
  if (--sources.at(channel.source).users > 0) return false;
  sources.erase(channel.source);
  if (sources.empty()) groups_.erase(channel.group);
  if (report) left_.insert(channel.group);
  return true;
}

void Responder::AddAllTo(std::set<Prefix>& pending) const {
  for (const auto& [address, group] : groups_) pending.insert(pending.end(), address);
}

void Responder::ReportAll() { AddAllTo(joined_); }

void Responder::Hear(const igmp::Query& query, Nanos now) {
  if (query.version <= version_ || now >= version_until_) {
    version_ = query.version;
    version_until_ = now + kOlderQuerierTimeout;
  }
  if (!query.group) {
    queried_ = now;
    all_asked_ = true;
  } else if (const auto group = groups_.find(*query.group); group != groups_.end()) {
    group->second.queried = now;
    asked_.insert(*query.group);
  } else {
    return;
  }
  // Hosts answer at random, so as not to do it all at once. The second half of the time is spare.
  std::uniform_int_distribution<Nanos> delay(0, std::min(query.max_response / 4, kLongestDelay));
  answer_from_ = std::min(answer_from_, now + delay(random_));
  answer_by_ = std::min(answer_by_, now + query.max_response / 2);
}

// A query that names sources gets the group's whole state too, which says no less.
void Responder::Report(const Prefix& group, Why why, std::vector<Record>& records) const {
  using enum Record::Type;
  Record record = {.group = group};
  bool any_source = false;
  if (const auto found = groups_.find(group); found != groups_.end()) {
    any_source = found->second.sources.contains(std::nullopt);
    for (const auto& [source, membership] : found->second.sources) {
      if (source && !any_source) record.sources.push_back(*source);
    }
  } else if (why != Why::kLeft) {
    return;
  }
  if (why == Why::kAsked) record.type = any_source ? kIsExclude : kIsInclude;
  if (why == Why::kJoined) record.type = any_source ? kToExclude : kAllow;
  if (why == Why::kLeft) record.type = any_source ? kToExclude : kToInclude;
  if (IsReported(group)) records.push_back(std::move(record));
}

std::vector<Record> Responder::TakeDue(Nanos now) {
  const size_t per_frame = version_ == Version::k3 ? kRecordsPerFrame : 1;
  const size_t most = kFramesPerTick * per_frame;
  std::vector<Record> records;
  if (now >= answer_from_) {
    if (all_asked_ && asked_.empty() && now >= next_sweep_) {
      AddAllTo(asked_);
      all_asked_ = false;
      next_sweep_ = now + kSweepSpacing;
    }
    const size_t ticks = std::max<Nanos>(1, (answer_by_ - now) / kTick);
    const size_t share = std::clamp(asked_.size() / ticks + 1, per_frame, most);
    while (!asked_.empty() && records.size() < share)
      Report(TakeFirst(asked_), Why::kAsked, records);
    if (asked_.empty() && !all_asked_) answer_from_ = answer_by_ = kNever;
  }
  while (!joined_.empty() && records.size() < most) {
    Report(*to_repeat_.insert(TakeFirst(joined_)).first, Why::kJoined, records);
    repeat_at_ = std::min(repeat_at_, now + kRepeatInterval);
  }
  while (!left_.empty() && records.size() < most) Report(TakeFirst(left_), Why::kLeft, records);
  while (!to_repeat_.empty() && now >= repeat_at_ && records.size() < most)
    Report(TakeFirst(to_repeat_), Why::kJoined, records);
  if (to_repeat_.empty()) repeat_at_ = kNever;
  return records;
}

Nanos Responder::NextDue(Nanos now) const {
  const Nanos due = joined_.empty() && left_.empty() ? std::min(repeat_at_, answer_from_) : now;
  return std::max(due, now + kTick);
}

std::optional<Nanos> Responder::LastQueried(const Group& group,
                                            const Membership& membership) const {
  const std::optional<Nanos> last = std::max(group.queried, queried_);
  return last >= membership.joined ? last : std::nullopt;
}

}  // namespace nicd
