#include "proto/settings.h"

#include "shm/attach.h"

namespace nicd {
namespace {

using enum Setting::Kind;
using enum Setting::Effect;

constexpr Setting kFlowSettings[] = {
    {"name", "name", kText, kSeeDiff, "Default: from the first rule, as in udp-12345", "NAME"},
    {"interface", "interface", kText, kRebuilds, "Default: the only one", "NAME", UINT32_MAX, 1,
     "Move the flow there; readers get a RESET"},
    {"queues", "queues", kCount, kRebuilds, "Spread packets over this many queues (default 1)",
     "queue count", shm::kMaxQueues, 1,
     "Spread packets over this many queues; readers get a RESET"},
    {"buffer", "buffer_bytes", kSize, kRebuilds, "Each queue's pool (default 64M among them all)",
     "", UINT64_MAX, 1, "Each queue's pool; readers get a RESET"},
    {"stride", "stride_bytes", kSize, kRebuilds, "Pack frames in granules of 64 to 8192 bytes", "",
     UINT32_MAX, 1, "Pack frames in granules of this size; readers get a RESET"},
    {"readers", "readers", kCount, kChanges,
     "Size the default quota for this many readers (default 8)", "reader count", UINT32_MAX, 1,
     "Size the default quota for this many readers"},
    {"max_readers", "max_readers", kCount, kChanges, "Admit at most this many readers to a queue",
     "reader count", UINT32_MAX, 1, "Admit at most this many readers to a queue; 0 lifts the limit",
     true},
    {"compress", "compress", kSwitch, kRebuilds, "Trade per-packet time and hash for speed"},
    {"delay_drop", "delay_drop", kSwitch, kRebuilds,
     "Hold up the port rather than drop for want of a buffer"},
    {"end_padding", "end_padding", kSwitch, kRebuilds, "Have the card write whole cache lines"},
    {"mirror", "mirror", kSwitch, kRebuilds, "Copy packets instead of taking them"},
    {"hash_addresses", "hash_addresses", kSwitch, kSeeDiff, "Choose queues by address, not port"},
    {"hash_inner", "hash_inner", kSwitch, kSeeDiff,
     "Choose queues by what is inside VXLAN and GRE"},
    {"hash", "hash", kText, kSeeDiff, "auto (default), symmetric, one-way or legacy", "KIND"},
    {"promiscuous", "promiscuous", kSwitch, kRebuilds,
     "Have the device take frames for any MAC address"},
    {"on_demand", "on_demand", kSwitch, kRebuilds, "Steer and join only what readers subscribe to"},
    {"dmabuf", "dmabuf", kSwitch, kRebuilds, "Receive into a dma-buf that the reader brings"},
    {"split", "split_bytes", kSize, kRebuilds,
     "With --dmabuf: keep this much of each frame on the host"},
    {"allow_user", "allow_users", kUsers, kSeeDiff, "Let this user read the flow", "USER"},
    {"allow_group", "allow_groups", kGroups, kSeeDiff, "Let this group read the flow", "GROUP"},
};

// The device is not among them, since it says which interface is meant.
constexpr Setting kInterfaceSettings[] = {
    {"name", "name", kText, kSeeDiff, "Default: the device's name", "NAME"},
    {"port", "port", kCount, kChanges, "The device's port (default: the first, or the uplink)",
     "device port", UINT8_MAX},
    {"driver", "driver", kWord, kChanges, "auto (default), mlx5 or xdp", "DRIVER", UINT32_MAX, 1,
     "auto, mlx5 or xdp"},
    {"rx_mode", "rx_mode", kWord, kChanges,
     "auto (default); for mlx5 striding, striding-scatter, legacy or verbs; for xdp "
     "zero-copy, native or generic",
     "MODE", UINT32_MAX, 1, "As for add-interface"},
    {"no_relaxed_ordering", "no_relaxed_ordering", kSwitch, kChanges,
     "Keep the card's writes in order on the bus", "", UINT32_MAX, 1,
     "Whether the card's writes must keep their order on the bus"},
    {"allow_send_user", "allow_send_users", kUsers, kSeeDiff, "Let this user send any frame",
     "USER"},
    {"allow_send_group", "allow_send_groups", kGroups, kSeeDiff, "Let this group send any frame",
     "GROUP"},
    {"speed", "speed", kFactor, kChanges, "Play a file at this multiple of its recorded pace"},
    {"loop", "loop", kSwitch, kChanges, "Play a file again and again"},
    {"wait_readers", "wait_readers", kCount, kChanges,
     "Play a file once this many are attached (default 1)", "reader count", UINT32_MAX, 0},
};

}  // namespace

std::span<const Setting> FlowSettings() { return kFlowSettings; }
std::span<const Setting> InterfaceSettings() { return kInterfaceSettings; }

}  // namespace nicd
