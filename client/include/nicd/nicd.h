/* The nicd client library: packets from the daemon's shared memory, with no copy and no system
 * call. Valid C99 and C++. docs/guide/client.md is the manual.
 *
 * A call that can fail returns a negative nicd_status. One thread at a time may use a reader;
 * different readers are independent. The library starts no thread and handles no signal.
 */
#ifndef NICD_NICD_H_
#define NICD_NICD_H_

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define NICD_API __attribute__((visibility("default")))

/* ---- Errors ---- */

enum nicd_status {
  NICD_OK = 0,
  NICD_E_ARGUMENT = -1,
  NICD_E_NO_DAEMON = -2,
  NICD_E_UNKNOWN_FLOW = -3,
  NICD_E_PERMISSION = -4,
  NICD_E_NO_QUOTA = -5,
  NICD_E_VERSION = -6,
  NICD_E_LIMIT = -7,     /* Too many readers on the queue, or connections by this user. */
  NICD_E_RESOURCES = -8, /* This process or the daemon is out of memory or descriptors. */
  NICD_E_DOWN = -9,      /* The flow exists but has no queues at present. */
  NICD_E_TIMEOUT = -10,  /* Not from a receive, which returns 0 when it times out. */
  NICD_E_PROTOCOL = -11,
  NICD_E_SYSTEM = -12,
  NICD_E_INTERRUPTED = -13,
  NICD_E_SHORT_ARRAY = -14, /* The next packet has more links than the array has entries. */
  NICD_E_NOT_HELD = -15,    /* Released already, or received by another reader. */
  NICD_E_FORKED = -16,
  NICD_E_DEVICE_MEMORY = -17, /* The bytes are where the CPU cannot read them. */
  NICD_E_NOT_UDP = -18,
  NICD_E_FRAGMENT = -19,
  NICD_E_TRUNCATED = -20,
  NICD_E_MALFORMED = -21,
  NICD_E_NOT_SENT = -22
};

typedef struct nicd_error {
  int32_t code;
  char message[508]; /* The cause and the remedy, for a person. */
} nicd_error;

/* A fixed phrase for any status. Never NULL, like every string that the library returns. */
NICD_API const char* nicd_strerror(int status);

/* ---- Entries ---- */

enum nicd_flag {
  NICD_MORE = 1 << 0, /* The packet continues in the next entry. */
  NICD_HASH_VALID = 1 << 1,
  NICD_TIME_VALID = 1 << 2,
  NICD_TIME_SHARED = 1 << 3, /* The time is that of an earlier packet of a compressed group. */
  NICD_RULE_VALID = 1 << 4,
  NICD_IPV4 = 1 << 5,
  NICD_IPV6 = 1 << 6,
  NICD_TCP = 1 << 7, /* Neither this nor NICD_UDP is set on a fragment. */
  NICD_UDP = 1 << 8,
  NICD_FRAGMENT = 1 << 9,
  NICD_IP_CHECKSUM_OK = 1 << 10, /* Clear means wrong or unchecked, here and in the next flag:
                                    NICD_VERIFIES_CHECKSUMS says which. */
  NICD_L4_CHECKSUM_OK = 1 << 11,
  NICD_TRUNCATED = 1 << 12, /* A capture file held only the first bytes of the frame. */

  /* Notices: entries with no data and length 0, which need no release. */
  NICD_RESET = 1 << 13, /* Attached to a restarted daemon or a rebuilt flow: new regions, and an
                           uncounted loss. */
  NICD_GAP = 1 << 14,   /* Packets were lost here: see `reason` and nicd_gap_lost. */
  NICD_END = 1 << 15,   /* Nothing follows, for `reason`. Every later receive repeats it, and
                         * nicd_last_error has it in words. */
  NICD_NOTICE = NICD_RESET | NICD_GAP | NICD_END
};

/* More may be added. Nobody can count those marked so: nicd_gap_lost gives 0. */
enum nicd_gap_reason {
  NICD_GAP_RING_FULL = 0, /* The reader fell too far behind, for want of room in its ring. */
  NICD_GAP_QUOTA = 1,     /* Likewise, holding its whole quota. */
  NICD_GAP_RECEIVE_ERROR = 2,
  NICD_GAP_QUEUE_RESET = 3,    /* Uncounted. */
  NICD_GAP_LINK_DOWN = 4,      /* Uncounted. */
  NICD_GAP_DEVICE_FAILURE = 5, /* Uncounted. */
  NICD_GAP_NO_BUFFER = 6,      /* The card or the kernel dropped them, because nicd was late. */
  NICD_GAP_OVERRUN = 7,     /* Uncounted: packets were dropped so, and some may be this queue's. */
  NICD_GAP_OVERWRITTEN = 8, /* Before this reader resumed. */
  NICD_GAP_SKIPPED = 9      /* By a nicd_skip that could not return their number. */
};

enum nicd_end_reason {
  NICD_END_FLOW_REMOVED = 0,
  NICD_END_OF_INPUT = 1,
  NICD_END_INPUT_DAMAGED = 2, /* All that was whole in a capture file has been delivered. */
  NICD_END_BAD_CURSOR = 3,    /* Something in this process overwrote the reader's cursor. */
  NICD_END_REVOKED = 4, /* This user may no longer read the flow, or one of its subscriptions. */
  NICD_END_DAEMON_GONE = 256, /* Only with NICD_NO_RECONNECT. */
  NICD_END_REFUSED = 257      /* Reattaching failed for good: nicd_last_error says why. */
};

enum nicd_memory {
  NICD_MEMORY_HOST = 0,  /* Mapped read-only in this process. */
  NICD_MEMORY_DEVICE = 1 /* A dma-buf, which the library does not map. */
};

#define NICD_MAX_LINKS 32 /* An array of this many entries holds any packet. */
#define NICD_MAX_QUEUES 64

/* One link of a packet, or a notice. Every link repeats its packet's time, hash, rule and flags.
 * These 48 bytes are fixed for the life of libnicd.so.1. */
typedef struct nicd_entry {
  const uint8_t* data; /* The region's base plus the link's offset. Valid until released. */
  uint64_t nanoseconds;
  uint32_t length; /* Of this link. */
  uint32_t hash;
  uint32_t rule;
  uint16_t flags;  /* nicd_flag */
  uint16_t region; /* Among those of its queue. */
  uint64_t id;     /* Opaque: how nicd_release knows the entry, or a copy of it. */
  uint16_t queue;
  uint16_t memory; /* nicd_memory */
  uint32_t reason; /* nicd_gap_reason or nicd_end_reason. In a packet, it is the library's. */
} nicd_entry;

/* How many packets a gap stands for; 0 if nobody could count them, or for any other entry. */
static inline uint64_t nicd_gap_lost(const nicd_entry* entry) {
  return (entry->flags & NICD_GAP) ? entry->nanoseconds : 0;
}

NICD_API const char* nicd_gap_reason_name(uint32_t reason);
NICD_API const char* nicd_end_reason_name(uint32_t reason);

/* ---- Attaching ---- */

typedef struct nicd_reader nicd_reader;

enum nicd_option_flag {
  NICD_ONE_QUEUE = 1 << 0,    /* Read only `queue`, rather than all of the flow's queues. */
  NICD_NO_RECONNECT = 1 << 1, /* When the daemon goes, END rather than wait for the next one. */
  /* Go on from the first packet that this user's last reader of this name did not release. */
  NICD_RESUME = 1 << 2
};

#define NICD_MAX_NAME_BYTES 63

/* Structs that begin with `size` may grow. Set it to sizeof the struct; 0 elsewhere is a default.
 */
typedef struct nicd_options {
  uint32_t size;
  uint32_t flags;       /* nicd_option_flag */
  const char* run_dir;  /* Default: $NICD_RUN_DIR, or else /run/nicd. */
  uint64_t quota_bytes; /* Of each queue's pool. Default: the flow's share for one reader. */
  uint32_t queue;
  uint32_t ring_entries; /* Rounded up to a power of two. Default: sized to the quota. */
  int64_t timeout_ns;    /* For the daemon's answer. Default: 5 s. */
  const char* name; /* Printable ASCII. It shows in statistics, and the daemon keeps its place. */
} nicd_options;

#define NICD_FOREVER ((int64_t)-1) /* As is any negative time-out. */

/* `options` and `error` may be NULL. On failure *reader is NULL. */
NICD_API int nicd_attach(const char* flow, const nicd_options* options, nicd_reader** reader,
                         nicd_error* error);

typedef struct nicd_dmabuf {
  uint32_t size;
  int fd; /* The library keeps a duplicate, to pass again after a restart of the daemon. */
  uint64_t offset;
  uint64_t bytes;   /* Divided into equal parts, one for each queue. */
  const void* base; /* The device's address for `offset`. NULL: `data` counts from `offset`. */
} nicd_dmabuf;

/* As nicd_attach, for all queues of a flow that was added with --dmabuf. The card writes packets
 * into this range until nicd_detach, over held ones too once the daemon has restarted. */
NICD_API int nicd_attach_dmabuf(const char* flow, const nicd_options* options,
                                const nicd_dmabuf* dmabuf, nicd_reader** reader, nicd_error* error);

/* Releases everything and frees the reader. Accepts NULL, and works in a forked child. With a
 * dma-buf, it waits up to 5 s for the daemon to confirm that the card has stopped writing. */
NICD_API void nicd_detach(nicd_reader* reader);

/* The message of the reader's latest failure, valid until its next call. */
NICD_API const char* nicd_last_error(const nicd_reader* reader);

/* ---- Subscribing ----
 * A reader of an on-demand flow gets only what it has subscribed to. `matches` is one or more of
 * [SOURCE@]DESTINATION[:PORTS] with commas between them, such as "239.1.2.3:30001". Both calls ask
 * the daemon and wait, and fail with NICD_E_DOWN while the reader is not attached. */

/* All or nothing. The rules and joins are live on return, last as long as the reader, and are
 * renewed before each RESET. A reader has each match once, however often it subscribes to it. */
NICD_API int nicd_subscribe(nicd_reader* reader, const char* matches);

/* Stops at the first that the reader does not have. What has come for them is passed over. */
NICD_API int nicd_unsubscribe(nicd_reader* reader, const char* matches);

/* ---- Finding flows ---- */

enum nicd_rule_field {
  NICD_RULE_VLAN = 1 << 0,
  NICD_RULE_DST_MAC = 1 << 1,
  NICD_RULE_SRC_MAC = 1 << 2,
  NICD_RULE_QUEUE = 1 << 3, /* It is pinned to `queue`. */
  NICD_RULE_JOINS = 1 << 4  /* The groups of `dst` are joined. */
};

/* Fixed, like nicd_entry. A packet matches when it agrees with every field. */
typedef struct nicd_rule {
  uint32_t id;
  uint32_t fields; /* nicd_rule_field: which of those members count. */
  uint8_t dst[16]; /* Of the family that `ethertype` names. IPv4 takes the first four bytes. */
  uint8_t src[16];
  uint8_t dst_bits; /* The prefix's length; 0 for any address. */
  uint8_t src_bits;
  uint8_t protocol; /* IPPROTO_UDP, IPPROTO_TCP, or 0 for any. */
  uint8_t queue;
  uint16_t dst_ports[2]; /* The first and the last. All numbers are in host byte order. */
  uint16_t src_ports[2];
  uint16_t ethertype; /* 0 for any. */
  uint16_t vlan;
  uint8_t dst_mac[6];
  uint8_t src_mac[6];
  uint8_t reserved[12];
} nicd_rule;

enum nicd_flow_flag {
  NICD_FLOW_UP = 1 << 0, /* As is its interface. */
  NICD_FLOW_ON_DEMAND = 1 << 1,
  NICD_FLOW_MIRROR = 1 << 2,
  NICD_FLOW_DMABUF = 1 << 3
};

/* The library makes these, and may append members. */
typedef struct nicd_flow {
  const struct nicd_flow* next;
  const char* name;
  const char* interface;
  const char* netdev; /* In the daemon's network namespace; empty if there is none. */
  const nicd_rule* rules;
  uint64_t id;
  uint32_t rule_count;
  uint32_t queues;
  uint32_t flags; /* nicd_flow_flag */
  uint8_t mac[6]; /* The port's. */
} nicd_flow;

/* The flows that this user may read, by name; NULL if there are none. Of `options`, which may be
 * NULL, only `run_dir` and `timeout_ns` count. */
NICD_API int nicd_list_flows(const nicd_options* options, nicd_flow** first, nicd_error* error);
NICD_API void nicd_free_flows(nicd_flow* first);

/* ---- Receiving ----
 * Each call stores up to `capacity` entries and returns their number, 0 if none came in time. The
 * links of a packet are adjacent and never split between calls. RESET and END come alone. */

/* Does not wait. */
NICD_API int nicd_receive(nicd_reader* reader, nicd_entry* entries, size_t capacity);

/* Waits without leaving the CPU. A signal does not end the wait. */
NICD_API int nicd_receive_spin(nicd_reader* reader, nicd_entry* entries, size_t capacity,
                               int64_t timeout_ns);

/* Sleeps. NICD_E_INTERRUPTED if a signal handler ran. */
NICD_API int nicd_receive_wait(nicd_reader* reader, nicd_entry* entries, size_t capacity,
                               int64_t timeout_ns);

/* A descriptor to poll for reading, the same for the reader's whole life. Do not read or close it.
 */
NICD_API int nicd_fd(const nicd_reader* reader);

/* Call this last before each wait on nicd_fd, which then becomes readable as soon as there is
 * anything to receive, however long ago it came. Returns 1 if there is already, otherwise 0. */
NICD_API int nicd_arm(nicd_reader* reader);

/* Discards all that waits to be received, gaps included, so that the next packet is a fresh one.
 * `skipped` gets the number of packets, lost ones included. What is held stays held. */
NICD_API int nicd_skip(nicd_reader* reader, uint64_t* skipped);

/* ---- Releasing ---- */

/* Gives back everything received so far, in constant time for each queue. */
NICD_API int nicd_release_all(nicd_reader* reader);

/* Gives back these entries, in any order; notices among them are ignored. All or nothing:
 * NICD_E_NOT_HELD if one was released before, is listed twice or is another reader's. */
NICD_API int nicd_release(nicd_reader* reader, const nicd_entry* entries, size_t count);

/* ---- Packets ----
 * `first` is a packet's first entry, and its other links follow it in memory. */

/* The number of entries in the packet, and so the step to the next one. 1 for a notice. */
static inline size_t nicd_packet_links(const nicd_entry* first) {
  size_t links = 1;
  while (first[links - 1].flags & NICD_MORE) ++links;
  return links;
}

static inline size_t nicd_packet_length(const nicd_entry* first) {
  size_t length = first->length;
  while (first->flags & NICD_MORE) length += (++first)->length;
  return length;
}

/* As it was on the wire, without its FCS. It is more than nicd_packet_length with NICD_TRUNCATED.
 */
static inline size_t nicd_packet_wire_length(const nicd_entry* first) {
  return (first->flags & NICD_TRUNCATED) && first->reason ? first->reason
                                                          : nicd_packet_length(first);
}

/* Copies up to `capacity` bytes, starting `offset` bytes into the frame. Returns their number. */
NICD_API int nicd_packet_copy(const nicd_entry* first, size_t offset, void* to, size_t capacity);

#define NICD_NO_INDEX UINT64_MAX

/* Stores the index of each entry's packet in its queue, or NICD_NO_INDEX for a notice. The entries
 * must be held. Every reader of a queue sees the same indexes, which start again after a RESET, and
 * a gap skips as many as it counts. */
NICD_API int nicd_get_indexes(nicd_reader* reader, const nicd_entry* entries, size_t count,
                              uint64_t* indexes);

/* Fixed, like nicd_entry. Offsets count from the start of the frame, across links. */
typedef struct nicd_udp {
  const uint8_t* data;  /* The payload's first byte; NULL if `length` is 0. */
  uint32_t contiguous;  /* Bytes at `data`. Below `length` only in a chain: see nicd_packet_copy. */
  uint32_t length;      /* Payload bytes in the frame, without Ethernet padding. */
  uint32_t offset;      /* Of the payload. */
  uint32_t ip_offset;   /* Of the IP header. */
  uint16_t source_port; /* In host byte order. */
  uint16_t destination_port;
  uint16_t ip_version;
  uint16_t memory; /* The nicd_memory of `data`. */
} nicd_udp;

/* Finds the UDP payload behind VLAN tags, IPv4 options and IPv6 extension headers. Fails with
 * NICD_E_NOT_UDP, _FRAGMENT, _MALFORMED, _DEVICE_MEMORY or _TRUNCATED, and zeroes *udp, except that
 * a frame cut within its payload gives NICD_E_TRUNCATED and describes the part that is there. */
NICD_API int nicd_packet_udp(const nicd_entry* first, nicd_udp* udp);

/* ---- Regions ----
 * The table is fixed from attach, or from a RESET, until the next RESET. */

typedef struct nicd_region {
  uint32_t size;
  uint16_t queue;
  uint16_t region; /* As in nicd_entry. */
  const uint8_t* base;
  uint64_t bytes;
  uint32_t memory; /* nicd_memory */
  uint32_t reserved;
} nicd_region;

/* `index` is below nicd_info's `regions`. */
NICD_API int nicd_get_region(nicd_reader* reader, uint32_t index, nicd_region* region);

/* Gives a device region a base, such as its address on a GPU, for entries received from now until
 * the next RESET. Without one the base is 0, and an entry's `data` is its offset. */
NICD_API int nicd_set_region_base(nicd_reader* reader, uint32_t index, const void* base);

/* The offset of a held entry within its region, whatever the base. */
NICD_API int nicd_entry_offset(nicd_reader* reader, const nicd_entry* entry, uint64_t* offset);

/* For language bindings: keeps the present regions mapped, past RESET and nicd_detach, so that a
 * stale pointer reads stale bytes rather than faults. Any thread may unpin; NULL is accepted. */
typedef struct nicd_pin nicd_pin;
NICD_API int nicd_pin_regions(nicd_reader* reader, nicd_pin** pin);
NICD_API void nicd_unpin_regions(nicd_pin* pin);

/* ---- State ---- */

enum nicd_clock {
  NICD_CLOCK_NONE = 0,
  NICD_CLOCK_DEVICE = 1,   /* The card's clock: wall time only while PTP steers it. */
  NICD_CLOCK_REALTIME = 2, /* The host's CLOCK_REALTIME. */
  NICD_CLOCK_CAPTURE = 3   /* As recorded in a capture file. */
};

enum nicd_state { NICD_STATE_ATTACHED = 0, NICD_STATE_RECONNECTING = 1, NICD_STATE_ENDED = 2 };

enum nicd_info_flag {
  /* Checksums are verified before packets come here. NICD_IPV4 without NICD_IP_CHECKSUM_OK, and
   * NICD_TCP or NICD_UDP without NICD_L4_CHECKSUM_OK, then mean a bad packet. */
  NICD_VERIFIES_CHECKSUMS = 1 << 0,
  NICD_ON_DEMAND = 1 << 1 /* Nothing comes without nicd_subscribe. */
};

typedef struct nicd_info {
  uint32_t size;
  uint32_t state; /* nicd_state */
  uint64_t flow_id;
  uint64_t quota_bytes;  /* As granted, for each queue. */
  uint32_t ring_entries; /* Likewise. */
  uint32_t clock;        /* nicd_clock: what an entry's `nanoseconds` counts. */
  uint32_t queues;       /* That this reader reads. */
  uint32_t flow_queues;
  uint32_t regions;
  uint32_t protocol_version;
  uint32_t resumed_queues; /* Those in which NICD_RESUME found a place. The rest began afresh. */
  uint32_t reserved;
  uint64_t flags; /* nicd_info_flag */
  uint64_t
      epoch; /* Readers that agree in this and `flow_id` see the same indexes. A RESET raises it. */
} nicd_info;

NICD_API int nicd_get_info(nicd_reader* reader, nicd_info* info);

#define NICD_GAP_REASON_SLOTS 16

/* Of what the receive calls have returned since nicd_attach, across restarts. */
typedef struct nicd_totals {
  uint32_t size;
  uint32_t reserved;
  uint64_t delivered; /* Packets, not links. */
  uint64_t lost;      /* Packets, in the gaps that have a count. */
  uint64_t resets;
  uint64_t lost_by_reason[NICD_GAP_REASON_SLOTS]; /* Packets, by nicd_gap_reason. */
  uint64_t gaps_by_reason[NICD_GAP_REASON_SLOTS]; /* Gaps, with or without a count. */
  uint64_t passed_over; /* Packets that only other readers had subscribed to. */
} nicd_totals;

NICD_API int nicd_get_totals(nicd_reader* reader, nicd_totals* totals);

#define NICD_ALL_QUEUES UINT32_MAX

/* The daemon's counters, since nicd_attach or the last RESET for the reader, and since the flow was
 * built for the queue. docs/reference/counters.md defines them. */
typedef struct nicd_counters {
  uint32_t size;
  uint32_t reserved;
  uint64_t delivered;  /* Packets put in the reader's ring. */
  uint64_t dropped;    /* Packets that it has lost, though it may have yet to come to the gap. */
  uint64_t lag;        /* Packets from the first that it has not released to the present. */
  uint64_t behind;     /* Those of them that are not yet in its ring, and so can be overwritten. */
  uint64_t held_bytes; /* Of its quota. */
  uint64_t queue_received;
  uint64_t queue_bytes;
  uint64_t queue_errors;
  uint64_t queue_no_buffer;
  uint64_t queue_uncounted_gaps;
  uint64_t queue_readers;
} nicd_counters;

/* For one of the reader's queues, or their sums. Like nicd_skip, it asks the daemon and waits for
 * the answer, and fails with NICD_E_DOWN while the reader is not attached. */
NICD_API int nicd_get_counters(nicd_reader* reader, uint32_t queue, nicd_counters* counters);

#ifdef __cplusplus
}
#endif

#endif /* NICD_NICD_H_ */
