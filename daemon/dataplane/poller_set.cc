#include "daemon/dataplane/poller_set.h"

#include <sched.h>

#include <algorithm>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/text.h"

namespace nicd {

absl::StatusOr<std::vector<uint32_t>> ParseCores(absl::string_view list) {
  std::vector<uint32_t> cores;
  for (const absl::string_view item : absl::StrSplit(list, ',')) {
    const std::vector<absl::string_view> ends = absl::StrSplit(item, '-');
    uint32_t first = 0;
    uint32_t last = 0;
    if (ends.size() > 2 || !absl::SimpleAtoi(ends.front(), &first) ||
        !absl::SimpleAtoi(ends.back(), &last) || first > last || last >= CPU_SETSIZE) {
      return Invalid(Quoted(list), " is not a list of cores from 0 to ", CPU_SETSIZE - 1,
                     "; write it like 2,4-7");
    }
    for (uint32_t core = first; core <= last; ++core) {
      if (std::ranges::count(cores, core) > 0) {
        return Invalid("core ", core, " is named twice in ", Quoted(list), "; name it once");
      }
      cores.push_back(core);
    }
  }
  return cores;
}

std::optional<uint32_t> NumaNodeOfCore(uint32_t core) {
  for (const std::string& entry :
       ListDirectory(absl::StrCat("/sys/devices/system/cpu/cpu", core))) {
    absl::string_view name = entry;
    uint32_t node = 0;
    if (absl::ConsumePrefix(&name, "node") && absl::SimpleAtoi(name, &node)) return node;
  }
  return std::nullopt;
}

absl::StatusOr<PollerSet> PollerSet::Create(std::span<const uint32_t> cores,
                                            NodeOfCore node_of_core) {
  std::vector<std::optional<uint32_t>> places(cores.begin(), cores.end());
  if (places.empty()) places.emplace_back();
  PollerSet set;
  for (const std::optional<uint32_t>& core : places) {
    NICD_ASSIGN_OR_RETURN(auto poller, Poller::Create(set.pollers_.size(), core));
    set.pollers_.push_back(std::move(poller));
    set.nodes_.push_back(core ? node_of_core(*core) : std::nullopt);
  }
  return set;
}

absl::Status PollerSet::Start() {
  for (const auto& poller : pollers_) NICD_RETURN_IF_ERROR(poller->Start());
  return absl::OkStatus();
}

absl::Status PollerSet::RefreshCounters() const {
  constexpr Nanos kPatience = 4 * kSecond;
  constexpr std::chrono::microseconds kPause(50);
  std::vector<uint64_t> tickets;
  tickets.reserve(pollers_.size());
  for (const auto& poller : pollers_) tickets.push_back(poller->Post());
  const Nanos deadline = Now() + kPatience;
  for (const auto& poller : pollers_) {
    while (!poller->HasAnswered(tickets[poller->id()])) {
      if (Now() > deadline) {
        return Refused("poller ", poller->id(), " has not run for ", kPatience / kSecond,
                       " s; see what else has its core, or restart nicd");
      }
      std::this_thread::sleep_for(kPause);
    }
  }
  return absl::OkStatus();
}

std::vector<Poller*> Rotate(std::span<Poller* const> pollers, uint32_t queues) {
  std::vector<std::pair<uint32_t, size_t>> candidates;  // A load, which can change, and an index.
  for (const Poller* poller : pollers) candidates.emplace_back(poller->queues(), candidates.size());
  std::ranges::sort(candidates);
  std::vector<Poller*> places(queues);
  for (uint32_t queue = 0; queue < queues; ++queue)
    places[queue] = pollers[candidates[queue % candidates.size()].second];
  return places;
}

std::vector<Poller*> PollerSet::Place(uint32_t queues, std::optional<uint32_t> numa_node) const {
  const bool any_local = numa_node && std::ranges::count(nodes_, numa_node) > 0;
  std::vector<Poller*> candidates;
  for (const auto& poller : pollers_) {
    if (!any_local || nodes_[poller->id()] == numa_node) candidates.push_back(poller.get());
  }
  return Rotate(candidates, queues);
}

}  // namespace nicd
