#include "daemon/util/headroom.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/resource.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <fstream>
#include <map>

#include "absl/functional/function_ref.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "base/clock.h"
#include "base/text.h"
#include "shm/region.h"

namespace nicd {
namespace {

uint64_t Left(uint64_t limit, uint64_t used) { return limit - std::min(limit, used); }

// The lines of a file such as /proc/meminfo that are a key and a number.
std::map<std::string, uint64_t> ReadFields(const std::string& path) {
  std::map<std::string, uint64_t> fields;
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    const std::vector<absl::string_view> words =
        absl::StrSplit(line, absl::ByAnyChar(": \t"), absl::SkipEmpty());
    if (uint64_t number = 0; words.size() >= 2 && absl::SimpleAtoi(words[1], &number))
      fields[std::string(words[0])] = words.back() == "kB" ? number << 10 : number;
  }
  return fields;
}

uint64_t CountLines(const std::string& path) {
  std::ifstream file(path);
  return std::count(std::istreambuf_iterator<char>(file), {}, '\n');
}

// Counting descriptors or mappings takes a time that grows with the flows. Far from the limit, a
// count that was made a moment ago is as good.
class RecentCount {
 public:
  uint64_t Get(uint64_t limit, absl::FunctionRef<uint64_t()> count) {
    constexpr uint64_t kFar = 4096;
    if (Now() >= expiry_ || Left(limit, count_) < kFar) {
      count_ = count();
      expiry_ = Now() + kSecond;
    }
    return count_;
  }

 private:
  uint64_t count_ = 0;
  Nanos expiry_ = 0;
};

uint64_t StackBytes() {
  pthread_attr_t attributes;
  size_t bytes = 0;
  pthread_attr_init(&attributes);
  pthread_attr_getstacksize(&attributes, &bytes);
  pthread_attr_destroy(&attributes);
  return bytes + (64 << 10);  // With its guard.
}

// Where each version of cgroups keeps a controller's numbers.
struct Controller {
  const char* listed_as;  // In /proc/self/cgroup; version 2 has no name there.
  bool huge;
  const char* limit;
  const char* usage;
  const char* stat_prefix;
};
constexpr std::array kControllers = {
    Controller{"", false, "memory.max", "memory.current", ""},
    Controller{"", true, "hugetlb.2MB.max", "hugetlb.2MB.current", ""},
    Controller{"memory", false, "memory.limit_in_bytes", "memory.usage_in_bytes", "total_"},
    Controller{"hugetlb", true, "hugetlb.2MB.limit_in_bytes", "hugetlb.2MB.usage_in_bytes", ""},
};

// Nothing if the group sets no limit. The kernel would free cached files to make room.
std::optional<uint64_t> FreeInGroup(const std::string& group, const Controller& controller) {
  const std::optional<uint64_t> limit = ReadNumber(group + "/" + controller.limit);
  if (!limit) return std::nullopt;
  uint64_t used = ReadNumber(group + "/" + controller.usage).value_or(0);
  if (!controller.huge) {
    auto stat = ReadFields(group + "/memory.stat");
    for (const char* list : {"active_file", "inactive_file"})
      used = Left(used, stat[absl::StrCat(controller.stat_prefix, list)]);
  }
  return Left(*limit, used);
}

}  // namespace

void Headroom::ReadCgroups(const std::string& root) {
  std::ifstream memberships(root + "/proc/self/cgroup");
  for (std::string line; std::getline(memberships, line);) {
    const std::vector<std::string> parts = absl::StrSplit(line, absl::MaxSplits(':', 2));
    if (parts.size() != 3) continue;
    const std::vector<std::string> names = absl::StrSplit(parts[1], ',');
    for (const Controller& controller : kControllers) {
      if (std::ranges::count(names, controller.listed_as) == 0) continue;
      // A container may have its own group mounted as the top, so every ancestor is tried.
      for (std::filesystem::path path = parts[2];; path = path.parent_path()) {
        const std::optional<uint64_t> free = FreeInGroup(
            absl::StrCat(root, "/sys/fs/cgroup/", controller.listed_as, path.string()), controller);
        if (free && controller.huge) huge_bytes_ = std::min(huge_bytes_, *free);
        if (free && !controller.huge) {
          limits_.push_back(
              {Resource::kMemory, *free,
               absl::StrCat("the ", controller.limit, " of cgroup ", Quoted(path.string()))});
        }
        if (!path.has_relative_path()) break;
      }
    }
  }
}

absl::StatusOr<Headroom> Headroom::Measure(const std::string& root) {
  // Without a descriptor every file below would read as absent, and so as no limit.
  if (!shm::Fd(open("/", O_PATH | O_CLOEXEC))) return SystemError("reading nicd's limits");
  Headroom room;
  const std::string huge = root + "/sys/kernel/mm/hugepages/hugepages-2048kB/";
  room.huge_bytes_ = shm::kHugePageBytes * Left(ReadNumber(huge + "free_hugepages").value_or(0),
                                                ReadNumber(huge + "resv_hugepages").value_or(0));
  room.ReadCgroups(root);
  if (const auto machine = ReadFields(root + "/proc/meminfo"); machine.contains("MemAvailable")) {
    room.limits_.push_back(
        {Resource::kMemory, machine.at("MemAvailable"), "the machine's available memory"});
  }
  const auto add_rlimit = [&](auto kind, Resource resource, uint64_t used, const char* name) {
    if (rlimit limit = {}; getrlimit(kind, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY)
      room.limits_.push_back({resource, Left(limit.rlim_cur, used), name});
  };
  auto status = ReadFields(root + "/proc/self/status");
  add_rlimit(RLIMIT_AS, Resource::kAddressSpace, status["VmSize"],
             "the limit on nicd's address space (RLIMIT_AS, ulimit -v)");
  add_rlimit(RLIMIT_DATA, Resource::kPrivateMemory, status["VmData"],
             "the limit on nicd's data (RLIMIT_DATA, ulimit -d)");
  thread_local RecentCount descriptors;
  thread_local RecentCount mappings;
  rlimit files = {};
  getrlimit(RLIMIT_NOFILE, &files);
  add_rlimit(
      RLIMIT_NOFILE, Resource::kDescriptors,
      descriptors.Get(files.rlim_cur, [&] { return ListDirectory(root + "/proc/self/fd").size(); }),
      "the limit on nicd's open files (RLIMIT_NOFILE, ulimit -n)");
  if (const std::optional<uint64_t> most = ReadNumber(root + "/proc/sys/vm/max_map_count")) {
    const uint64_t used = mappings.Get(*most, [&] { return CountLines(root + "/proc/self/maps"); });
    room.limits_.push_back({Resource::kMappings, Left(*most, used), "the sysctl vm.max_map_count"});
  }
  return room;
}

absl::StatusOr<size_t> Headroom::Take(const Demand& demand, absl::string_view what) {
  uint64_t huge = 0;
  uint64_t small = demand.table_bytes;
  size_t huge_pools = 0;
  bool has_huge_pages = true;
  for (const uint64_t bytes : demand.pools) {
    const bool suits = bytes % shm::kHugePageBytes == 0;
    has_huge_pages &= !suits || huge + bytes <= huge_bytes_;
    (suits && has_huge_pages ? huge : small) += bytes;
    huge_pools += suits && has_huge_pages;
  }
  // A pool of huge pages has another file for its tables.
  const uint64_t files = demand.pools.size() + huge_pools;
  const uint64_t stacks = demand.threads * StackBytes();
  const uint64_t spare = kSpareBytes + demand.passing_bytes;
  const uint64_t spare_space = spare + kSpareThreads * StackBytes();
  struct Need {
    uint64_t taken;
    uint64_t spare;
    const char* unit;  // Null for bytes.
  };
  // By Resource. A small page also costs a page table's entry and the page cache's.
  const auto needs = std::to_array<Need>({
      {small + small / 128 + demand.heap_bytes, spare},
      {small + huge + demand.heap_bytes + stacks, spare_space},
      {demand.heap_bytes + stacks, spare_space},
      {demand.descriptors + files, kSpareDescriptors, " file descriptors"},
      {demand.mappings + files + 2 * demand.threads, kSpareMappings, " memory mappings"},
  });
  for (const Limit& limit : limits_) {
    const Need& need = needs[static_cast<size_t>(limit.resource)];
    const uint64_t free = Left(limit.free, need.spare);
    if (need.taken <= free) continue;
    if (need.unit != nullptr) {
      return Exhausted(what, " needs ", need.taken, need.unit, ", and ", limit.name, " leaves ",
                       free, "; raise that limit");
    }
    return Exhausted(
        what, " needs ", BytesText(need.taken), " of memory, and ", limit.name, " leaves ",
        BytesText(free), "; ",
        small > demand.heap_bytes ? "use a smaller --buffer or fewer --queues" : "ask for less",
        ", or give nicd more");
  }
  for (Limit& limit : limits_) limit.free -= needs[static_cast<size_t>(limit.resource)].taken;
  huge_bytes_ -= huge;
  return huge_pools;
}

}  // namespace nicd
