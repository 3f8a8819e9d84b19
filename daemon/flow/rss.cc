#include "daemon/flow/rss.h"

#include <bit>
#include <map>

#include "daemon/flow/overlap.h"
#include "daemon/flow/pattern.h"

namespace nicd {
namespace {

bool CanBeAnswered(const Rule& rule) {
  return MayBeIp(rule.match) && !(rule.match.dst && rule.match.dst->IsMulticast());
}

// An answer may come with any tag, and from and to any router.
Match AnswerTo(const Match& match) {
  return {.protocol = match.protocol,
          .dst_ports = match.src_ports,
          .src_ports = match.dst_ports,
          .ethertype = match.ethertype,
          .dst = match.src,
          .src = match.dst};
}

}  // namespace

const char* Name(Hashing::Kind kind) {
  return std::array{"legacy", "symmetric", "one-way"}[static_cast<size_t>(kind)];
}

bool HaveWayBack(std::span<const Rule> rules) {
  // Two rules for one and the same host meet only in its packets to itself.
  constexpr uint32_t kManyHosts = 0;
  std::map<Prefix, uint32_t> hosts;
  const auto host_of = [&](const Rule& rule) -> uint32_t {
    const std::optional<Prefix>& dst = rule.match.dst;
    if (!dst || dst->host_bits() > 0) return kManyHosts;
    return hosts.try_emplace(*dst, hosts.size() + 1).first->second;
  };
  OverlapIndex index;
  for (const Rule& rule : rules) {
    if (CanBeAnswered(rule)) index.Add(rule, host_of(rule));
  }
  return std::ranges::any_of(rules, [&](const Rule& rule) {
    if (!CanBeAnswered(rule)) return false;
    const uint32_t host = host_of(rule);
    bool found = false;
    index.Search(
        AnswerTo(rule.match),
        [&](uint32_t other) { return !found && (other != host || host == kManyHosts); },
        [&](uint32_t, const Rule&) { found = true; });
    return found;
  });
}

Hashing Afford(Hashing hashing, std::span<const Rule> rules, bool mirror) {
  size_t without_protocol = 0;
  size_t to_hosts_and_groups = 0;
  for (const Rule& rule : rules) {
    const Match& match = rule.match;
    if (!MayBeIp(match) || match.protocol == Protocol::kTcp) continue;
    without_protocol += match.protocol == Protocol::kAny ? 1 : 0;
    if (!match.dst || (match.dst->HasMulticast() && !match.dst->IsMulticast()))
      to_hosts_and_groups += CountPatterns(match);
  }
  // A mirror has one table, and takes many more entries to leave TCP and UDP out of the rest.
  hashing.ports &= without_protocol <= (mirror ? 128 : 2048);
  hashing.groups = hashing.kind != Hashing::Kind::kSymmetric || to_hosts_and_groups <= 1024;
  return hashing;
}

absl::Status CheckPins(std::span<const Rule> rules, uint32_t queues) {
  if (std::ranges::none_of(rules, [](const Rule& rule) { return rule.queue.has_value(); }))
    return absl::OkStatus();
  OverlapIndex index;
  for (const Rule& rule : rules) index.Add(rule, rule.queue.value_or(queues));
  absl::Status status;
  for (const Rule& rule : rules) {
    if (!rule.queue) continue;
    const uint32_t queue = *rule.queue;
    const auto refuse = [&](const auto&... parts) {
      status = Invalid(ToString(rule.match), " is pinned to queue ", queue, parts...);
    };
    if (queue >= queues) {
      refuse(", and the flow's last is ", queues - 1, "; give it more --queues");
    } else if (queues > 1) {
      index.Search(
          rule.match, [&](uint32_t other) { return status.ok() && other != queue; },
          [&](uint32_t, const Rule& other) {
            refuse(" and overlaps ", ToString(other.match),
                   ", which is not; leave its packets out of that rule");
          });
    }
    NICD_RETURN_IF_ERROR(status);
  }
  return absl::OkStatus();
}

// The key maps the low 11 bits of the folded fields one to one onto the hash's low 11 bits. So the
// table can undo that, and add up the digits of the number itself, in the base of the queues. Then
// a run of ports or addresses goes round all the queues, also in steps of 2 or 256.
RssTable MakeRssTable(uint32_t queues, bool legacy) {
  RssTable table = {};
  for (uint32_t number = 0; number < table.size() && queues > 1; ++number) {
    if (legacy) {
      table[number] = number % queues;
      continue;
    }
    uint32_t sum = 0;
    for (uint32_t rest = number; rest != 0; rest /= queues) {
      // Without carries, the other fields' constant bits only rename the queues.
      sum = std::has_single_bit(queues) ? sum ^ rest % queues : (sum + rest) % queues;
    }
    constexpr RssKey kKey = SymmetricKey();
    const uint32_t hash = ToeplitzOfByte(kKey, 0, number >> 8) ^ ToeplitzOfByte(kKey, 1, number);
    table[hash % table.size()] = sum;
  }
  return table;
}

}  // namespace nicd
