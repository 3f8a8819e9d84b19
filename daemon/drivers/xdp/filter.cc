#include "daemon/drivers/xdp/filter.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <linux/if_link.h>

#include <algorithm>
#include <cstring>

#include "absl/container/flat_hash_set.h"
#include "daemon/drivers/software/parse.h"
#include "daemon/drivers/xdp/maps.h"
#include "daemon/drivers/xdp/select.skel.h"
#include "daemon/util/log.h"

namespace nicd::xdp {
namespace {

#define NICD_SAME_PLACE(field) (offsetof(Key, field) == offsetof(XdpKey, field))
static_assert(sizeof(Key) == sizeof(XdpKey) && sizeof(Key) == sizeof(XdpMask::words) &&
              NICD_SAME_PLACE(dst_ip) && NICD_SAME_PLACE(src_ip) && NICD_SAME_PLACE(dst_mac) &&
              NICD_SAME_PLACE(src_mac) && NICD_SAME_PLACE(ethertype) && NICD_SAME_PLACE(vlan) &&
              NICD_SAME_PLACE(dst_port) && NICD_SAME_PLACE(src_port) && NICD_SAME_PLACE(protocol) &&
              NICD_SAME_PLACE(traits));
#undef NICD_SAME_PLACE
static_assert(int{Key::kTagged} == kXdpTagged && int{Key::kHasPorts} == kXdpHasPorts &&
              software::kMaxVlanTags == kXdpMaxVlanTags &&
              software::kMaxExtensionHeaders == kXdpMaxExtensionHeaders);

int LogLibbpf(libbpf_print_level level, const char* format, va_list arguments) {
  if (level == LIBBPF_DEBUG) return 0;
  std::string text(1 << 16, '\0');
  const int length = vsnprintf(text.data(), text.size(), format, arguments);
  log::Debug(text.c_str());
  return length;
}

XdpPattern EntryOf(const Pattern& pattern, uint32_t slot) {
  XdpPattern entry = {.slot = slot};
  std::memcpy(entry.words, &pattern.value, sizeof entry.words);
  return entry;
}

}  // namespace

void Filter::Close::operator()(select_bpf* object) const { select_bpf__destroy(object); }
void Filter::Close::operator()(ring_buffer* ring) const { ring_buffer__free(ring); }

// Returns an errno.
int Filter::TryLoad(bool fragments) {
  object_.reset(select_bpf__open());
  if (!object_) return errno;
  bpf_program__set_flags(object_->progs.nicd_select, fragments ? BPF_F_XDP_HAS_FRAGS : 0);
  if (const int result = select_bpf__load(object_.get()); result != 0) return -result;
  fragments_ = fragments;
  program_ = bpf_program__fd(object_->progs.nicd_select);
  masks_ = bpf_map__fd(object_->maps.masks);
  patterns_ = bpf_map__fd(object_->maps.patterns);
  sockets_ = bpf_map__fd(object_->maps.sockets);
  queries_ = bpf_map__fd(object_->maps.queries);
  const auto take_one = [](void* context, void* record, size_t /*bytes*/) {
    constexpr int kMostAtOnce = 256;  // A flood must not keep the worker here.
    Taking& taking = *static_cast<Taking*>(context);
    const XdpQuery& query = *static_cast<const XdpQuery*>(record);
    (*taking.take)({query.bytes, query.length});
    return ++taking.count < kMostAtOnce ? 0 : -EAGAIN;
  };
  query_ring_.reset(ring_buffer__new(queries_, take_one, taking_.get(), nullptr));
  return query_ring_ ? 0 : errno;
}

void Filter::TakeQueries(TakeQuery take) {
  *taking_ = {&take, 0};
  ring_buffer__consume(query_ring_.get());
  *taking_ = {};
}

absl::StatusOr<Filter> Filter::Load() {
  libbpf_set_print(LogLibbpf);
  Filter filter;
  int error = filter.TryLoad(/*fragments=*/true);
  if (error == EINVAL) error = filter.TryLoad(/*fragments=*/false);  // Before Linux 5.18.
  if (error == 0) return filter;
  if (error == EPERM) {
    return Refused(
        "nicd may not load an XDP program; run it as root, or with CAP_BPF, CAP_NET_ADMIN, "
        "CAP_NET_RAW, CAP_PERFMON and CAP_IPC_LOCK");
  }
  return Refused("the kernel refused the XDP program (", ErrorText(error),
                 "); it needs Linux 5.12 or later, and nicd --log-level debug shows the reason");
}

absl::StatusOr<shm::Fd> Filter::Attach(uint32_t ifindex, bool native) const {
  bpf_link_create_opts options = {.sz = sizeof options};
  options.flags = native ? XDP_FLAGS_DRV_MODE : XDP_FLAGS_SKB_MODE;
  const int link = bpf_link_create(program_, static_cast<int>(ifindex), BPF_XDP, &options);
  if (link >= 0) return shm::Fd(link);
  return AttachError(errno, native);
}

// The kernel discards the driver's own words when a program is attached through a link.
absl::Status AttachError(int error, bool native) {
  if (error == EBUSY || error == EEXIST) {
    return absl::AlreadyExistsError(
        "it already has an XDP program (ip link shows it); stop whatever attached that");
  }
  const bool by_driver = native && (error == EINVAL || error == ERANGE || error == EOPNOTSUPP);
  return Refused(native ? "native" : "generic", " XDP was refused: ", ErrorText(error),
                 !by_driver ? ""
                 : error == EOPNOTSUPP
                     ? " (its driver lacks it, or wants ethtool -K DEVICE lro off or a lower MTU)"
                     : " (the usual causes are a large MTU and LRO: ethtool -K DEVICE lro off; "
                       "dmesg may say)");
}

absl::Status Filter::SetSocket(uint32_t queue, int socket) const {
  if (bpf_map_update_elem(sockets_, &queue, &socket, BPF_ANY) == 0) return absl::OkStatus();
  return SystemError("giving a socket to the XDP program");
}

// The slot that has the mask, or else the first that is free.
uint32_t Filter::SlotOf(const Key& mask) const {
  auto slot = std::ranges::find_if(
      slots_, [&](const Slot& other) { return other.patterns > 0 && other.mask == mask; });
  if (slot == slots_.end()) slot = std::ranges::find(slots_, 0U, &Slot::patterns);
  return slot - slots_.begin();
}

bool Filter::WriteSlot(uint32_t slot, const Key& mask, uint64_t state) const {
  XdpMask entry = {.state = state};
  std::memcpy(entry.words, &mask, sizeof entry.words);
  return bpf_map_update_elem(masks_, &slot, &entry, BPF_ANY) == 0;
}

absl::Status Filter::CheckRoom(std::span<const Pattern> patterns) const {
  absl::flat_hash_set<Pattern> fresh;
  absl::flat_hash_set<Pattern> masks;
  for (const Slot& slot : slots_) {
    if (slot.patterns > 0) masks.insert({.mask = slot.mask});
  }
  for (const Pattern& pattern : patterns) {
    if (users_.contains(pattern)) continue;
    fresh.insert(pattern);
    masks.insert({.mask = pattern.mask});
    if (users_.size() + fresh.size() > kXdpMaxPatterns) {
      return Exhausted("an AF_XDP interface holds ", int{kXdpMaxPatterns},
                       " patterns; use fewer port ranges");
    }
    if (masks.size() > kXdpMaxMasks) {
      return Exhausted("an AF_XDP interface holds ", int{kXdpMaxMasks},
                       " distinct masks; use fewer port ranges and prefix lengths");
    }
  }
  return absl::OkStatus();
}

absl::Status Filter::Insert(const Pattern& pattern) {
  const uint32_t slot = SlotOf(pattern.mask);
  // The mask goes first, since the program may read it half written.
  const bool fresh = slot == slots_.size() || slots_[slot].patterns == 0;
  const XdpPattern entry = EntryOf(pattern, slot);
  const uint8_t unused = 0;
  if ((fresh && !WriteSlot(slot, pattern.mask, kXdpSlotLive)) ||
      bpf_map_update_elem(patterns_, &entry, &unused, BPF_ANY) != 0) {
    return SystemError("giving a rule to the XDP program");
  }
  if (slot == slots_.size()) slots_.emplace_back();
  slots_[slot] = {pattern.mask, slots_[slot].patterns + 1};
  return absl::OkStatus();
}

void Filter::Erase(const Pattern& pattern) {
  const uint32_t slot = SlotOf(pattern.mask);
  const XdpPattern entry = EntryOf(pattern, slot);
  bpf_map_delete_elem(patterns_, &entry);
  if (--slots_[slot].patterns == 0) WriteSlot(slot, pattern.mask, kXdpSlotVacant);
  while (!slots_.empty() && slots_.back().patterns == 0) {
    WriteSlot(slots_.size() - 1, slots_.back().mask, kXdpSlotEnd);
    slots_.pop_back();
  }
}

absl::Status Filter::Add(std::span<const Pattern> patterns) {
  for (size_t i = 0; i < patterns.size(); ++i) {
    if (!users_.contains(patterns[i])) {
      if (absl::Status status = Insert(patterns[i]); !status.ok()) {
        Remove(patterns.first(i));
        return status;
      }
    }
    ++users_[patterns[i]];
  }
  return absl::OkStatus();
}

void Filter::Remove(std::span<const Pattern> patterns) {
  for (const Pattern& pattern : patterns) {
    const auto users = users_.find(pattern);
    if (--users->second > 0) continue;
    users_.erase(users);
    Erase(pattern);
  }
}

}  // namespace nicd::xdp
