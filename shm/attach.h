// The messages of attach.sock, a SOCK_SEQPACKET socket. docs/internals/protocol.md describes the
// exchange:
//
//   client: Request          daemon: AttachReply, then one QueueOffer for each queue
//   client: Mapped           daemon: AttachReply, then any number of wake-ups (single bytes)
//
// From protocol 2, a reader that is attached may send Questions, and gets an Answer to each.
// listing.h and subscribe.h have the other exchanges.
//
// Fields may be appended to a message; a receiver takes missing ones as zero and ignores extra
// ones.
#pragma once

#include <sys/types.h>
#include <sys/un.h>

#include <cstddef>
#include <cstdint>
#include <span>

#include "shm/fd.h"

namespace nicd::shm {

inline constexpr uint32_t kMagic = 0x6463696e;  // "nicd"
inline constexpr uint16_t kOldestVersion = 1;
inline constexpr uint16_t kNewestVersion = 2;
inline constexpr uint16_t kSpanVersion = 2;  // The first whose rings carry spans.

inline constexpr size_t kMaxNameBytes = 63;
inline constexpr uint32_t kMaxQueues = 64;
inline constexpr uint32_t kMaxRegionsPerQueue = 2;
inline constexpr int32_t kAllQueues = -1;

inline constexpr char kDefaultRunDir[] = "/run/nicd";
inline constexpr char kAttachSocket[] = "attach.sock";
inline constexpr char kControlSocket[] = "control.sock";

enum class MessageType : uint32_t {
  kRead = 1,
  kAttachReply = 2,
  kQueueOffer = 3,
  kMapped = 4,
  kSend = 5,  // A Request that names an interface; `quota_bytes` is the size of the buffers.
  kSendOffer = 6,
  kReadInto = 7,  // As kRead, for a flow that the client backs. A DeviceMemory follows at once.
  kDeviceMemory = 8,
  kAskCounters = 9,  // This and the next are Questions.
  kSkip = 10,
  kAnswer = 11,
  kList = 12,  // A Request that names nothing.
  kListing = 13,
  kSubscribe = 14,
  kUnsubscribe = 15,
  kSubscribed = 16,
};

enum class Refusal : uint32_t {
  kNone = 0,
  kMalformed = 1,
  kVersion = 2,
  kUnknownFlow = 3,  // Also: the name now belongs to a flow with another id.
  kPermission = 4,
  kNoQuota = 5,
  kBadArgument = 6,
  kLimit = 7,      // Too many readers on the queue, or connections by this user.
  kResources = 8,  // The daemon is out of memory or descriptors.
  kDown = 9,       // The flow exists but has no queues at present: try again later.
};

// In a Request: go on from where the last reader with this label and user left off.
inline constexpr uint32_t kResume = 1;

// Its first 12 bytes keep their meaning in every version.
struct Request {
  MessageType type = MessageType::kRead;
  uint32_t magic = kMagic;
  uint16_t oldest_version = kOldestVersion;
  uint16_t newest_version = kNewestVersion;
  int32_t queue = kAllQueues;
  uint64_t flow_id = 0;       // Non-zero on reattaching: only that very flow will do.
  uint64_t quota_bytes = 0;   // Of each queue's pool. 0: the flow's default share.
  uint32_t ring_entries = 0;  // Rounded up to a power of two. 0: sized to the quota.
  uint32_t flags = 0;         // From protocol 2.
  char name[kMaxNameBytes + 1] = {};
  char label[kMaxNameBytes + 1] = {};  // The reader's name. Protocol 1's message ends before this.
};
static_assert(sizeof(Request) == 168 && offsetof(Request, name) == 40);
static_assert(offsetof(Request, label) == 104);

// Whether a reader may have this name: printable ASCII, with no space at either end.
bool IsLabel(const char* label);

// Its type, refusal and message keep their places in every version.
struct AttachReply {
  MessageType type = MessageType::kAttachReply;
  Refusal refusal = Refusal::kNone;
  char message[248] = {};  // The cause and the remedy, for a person.
  uint64_t flow_id = 0;
  uint16_t version = 0;
  uint16_t lanes = 0;        // How many QueueOffer messages follow.
  uint16_t flow_queues = 0;  // How many queues the flow has.
  uint16_t resumed = 0;      // In the second: how many lanes go on from an earlier reader's place.
  uint64_t built_ns = 0;     // When the queues were made, on the daemon's monotonic clock.
  uint32_t on_demand = 0;    // Not 0 if the flow steers only what its readers subscribe to.
  uint32_t reserved = 0;
};
static_assert(sizeof(AttachReply) == 288 && offsetof(AttachReply, flow_id) == 256);

enum class RegionKind : uint32_t {
  kPool = 1,    // Host memory; its descriptor is attached.
  kDmaBuf = 2,  // A client's own device memory; no descriptor is attached.
};

// Carries descriptors: the ring, the cursor page, each kPool region in order and, from protocol 2,
// the tables.
struct QueueOffer {
  enum Feature : uint32_t {
    kWireLengths = 1,        // A truncated frame is followed by its WireLength.
    kVerifiedChecksums = 2,  // A clear checksum flag means a wrong checksum.
  };
  struct Region {
    uint64_t bytes = 0;
    RegionKind kind = RegionKind::kPool;
    uint32_t reserved = 0;
  };
  MessageType type = MessageType::kQueueOffer;
  uint32_t queue = 0;
  uint64_t ring_bytes = 0;
  uint64_t cursor_bytes = 0;
  uint64_t quota_bytes = 0;
  uint32_t region_count = 0;
  uint32_t features = 0;
  Region regions[kMaxRegionsPerQueue] = {};
  uint64_t table_bytes = 0;   // Protocol 1's message ends before this.
  uint64_t table_offset = 0;  // In their file, which may be the pool's.
};
static_assert(sizeof(QueueOffer) == 88 && offsetof(QueueOffer, regions) == 40);
inline constexpr size_t kMaxMessageFds = 3 + kMaxRegionsPerQueue;

// For a sender, in place of the Lanes. Carries descriptors: the completion ring, the submit ring
// and the buffers. The client faults in all three and seals the last two.
struct SendOffer {
  MessageType type = MessageType::kSendOffer;
  uint32_t entries = 0;
  uint64_t buffer_bytes = 0;
  uint32_t longest_frame = 0;
  uint8_t mac[6] = {};
  uint8_t poller_sleeps = 0;  // If not, the doorbell is never needed.
  uint8_t reserved[5] = {};
};
static_assert(sizeof(SendOffer) == 32);

// Carries a dma-buf, of which this range is to back the flow.
struct DeviceMemory {
  MessageType type = MessageType::kDeviceMemory;
  uint32_t reserved = 0;
  uint64_t offset = 0;
  uint64_t bytes = 0;
};
static_assert(sizeof(DeviceMemory) == 24);

// The client has faulted in every ring, and mapped and sealed every cursor page.
struct Mapped {
  MessageType type = MessageType::kMapped;
};

// About one of the reader's queues.
struct Question {
  MessageType type = MessageType::kAskCounters;
  uint32_t serial = 0;  // The answer repeats it.
  uint32_t queue = 0;
  uint32_t reserved = 0;
};
static_assert(sizeof(Question) == 16);

// The state of a lane, after the skip if that was asked for.
struct Answer {
  MessageType type = MessageType::kAnswer;
  uint32_t serial = 0;
  uint64_t head = 0;
  uint64_t owes_gap = 0;  // Not 0 if a gap is waiting for room in the ring.

  // The reader's, as in docs/reference/counters.md.
  uint64_t delivered = 0;
  uint64_t dropped = 0;
  uint64_t lag = 0;  // In packets.
  uint64_t behind = 0;
  uint64_t held_bytes = 0;

  // The queue's.
  uint64_t received = 0;
  uint64_t received_bytes = 0;
  uint64_t errors = 0;
  uint64_t no_buffer = 0;
  uint64_t uncounted_gaps = 0;
  uint64_t readers = 0;
};
static_assert(sizeof(Answer) == 112);

// NICD_RUN_DIR, or the default.
const char* RunDir();

// False if the path does not fit a socket address.
[[nodiscard]] bool SocketAddress(const char* run_dir, const char* socket, sockaddr_un* address);

// Neither blocks nor raises SIGPIPE. False, with errno, on failure.
[[nodiscard]] bool SendMessage(int socket, const void* message, size_t bytes,
                               std::span<const int> fds = {});

// Does not block. Zeroes what the message does not fill. Returns its size, 0 once the peer has
// gone, or -1 with errno: EMFILE if `fds` should have received descriptors that were lost.
ssize_t ReceiveMessage(int socket, void* message, size_t bytes, std::span<Fd> fds = {});

}  // namespace nicd::shm
