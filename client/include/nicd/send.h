/* Sending with nicd. Valid C99 and C++; the conventions are those of <nicd/nicd.h>.
 *
 * Allocate a buffer, fill it, and send it in a batch. A full queue takes fewer packets than it was
 * offered, and never drops one.
 */
#ifndef NICD_SEND_H_
#define NICD_SEND_H_

#include <nicd/nicd.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct nicd_sender nicd_sender;

enum nicd_send_flag {
  /* Carry on when nicd restarts, with the same buffers at the same addresses. Links in flight then
   * complete as uncertain, and later ones wait. The library has no thread, so it reconnects during
   * the calls that send, wait, flush, arm, or ask what has completed. */
  NICD_SEND_RECONNECT = 1 << 0
};

typedef struct nicd_send_options {
  uint32_t size;
  uint32_t ring_entries; /* Links in flight, rounded up to a power of two. Default: 4,096. */
  const char* run_dir;
  uint64_t buffer_bytes; /* Default: 4 MiB. */
  int64_t timeout_ns;    /* For the daemon's answer. Default: 5 s. */
  uint32_t flags;        /* nicd_send_flag */
  uint32_t reserved;
} nicd_send_options;

/* `options` and `error` may be NULL. An unknown interface gives NICD_E_UNKNOWN_FLOW. */
NICD_API int nicd_sender_open(const char* interface_name, const nicd_send_options* options,
                              nicd_sender** sender, nicd_error* error);

/* Abandons what has not left yet, so flush first. Accepts NULL, and works in a forked child. */
NICD_API void nicd_sender_close(nicd_sender* sender);

NICD_API const char* nicd_sender_last_error(const nicd_sender* sender);

/* A buffer, aligned to 64 bytes, that is freed once it has been sent. Packets must be sent in the
 * order in which their buffers were allocated. NULL while there is no room. What is left unsent of
 * one buffer is freed with the next, so ask for no more than a third of `buffer_bytes` at once. */
NICD_API uint8_t* nicd_sender_alloc(nicd_sender* sender, size_t bytes);

enum nicd_link_flag {
  NICD_SEND_MORE = 1 << 0, /* The packet continues in the next link. */
  /* Read from a packet's first link. */
  NICD_SEND_IP_CHECKSUM = 1 << 1,
  NICD_SEND_L4_CHECKSUM = 1 << 2
};

/* These 16 bytes are fixed for the life of libnicd.so.1. */
typedef struct nicd_link {
  const uint8_t* data; /* Within the sender's buffers, and unchanged until it completes. */
  uint32_t length;
  uint32_t flags; /* nicd_link_flag */
} nicd_link;

/* Queues as many whole packets as there is room for, and returns the number of links taken. If one
 * of those that fit is impossible, it takes none and fails with NICD_E_ARGUMENT. */
NICD_API int nicd_send(nicd_sender* sender, const nicd_link* links, size_t count);

/* Links complete in order, and are numbered from 0. Returns how many have. */
NICD_API int64_t nicd_sender_completed(nicd_sender* sender);

enum nicd_outcome {
  NICD_SENT = 0,
  NICD_SEND_REFUSED = 1,
  NICD_SEND_UNCERTAIN =
      2 /* The send queue or nicd failed meanwhile: it may or may not have left. */
};

/* The nicd_outcome of a completed link that is among the last `ring_entries` taken. */
NICD_API int nicd_sender_outcome(nicd_sender* sender, uint64_t link);

/* Sleeps until at most `pending` links are incomplete. Fails with NICD_E_TIMEOUT, _INTERRUPTED, or
 * _NO_DAEMON once the daemon or the interface has gone: open another sender then. With
 * NICD_SEND_RECONNECT, that means that nicd has refused to take it back. */
NICD_API int nicd_sender_wait(nicd_sender* sender, uint32_t pending, int64_t timeout_ns);

/* Waits for every link. NICD_E_NOT_SENT if any since the last flush had another outcome than sent.
 */
NICD_API int nicd_sender_flush(nicd_sender* sender, int64_t timeout_ns);

/* Call nicd_sender_arm last before each wait on this descriptor. Unless that returns 1, because
 * links have completed since the last call or none is pending, the next completion makes it
 * readable. */
NICD_API int nicd_sender_fd(const nicd_sender* sender);
NICD_API int nicd_sender_arm(nicd_sender* sender);

typedef struct nicd_sender_info {
  uint32_t size;
  uint32_t ring_entries;
  uint8_t*
      buffers; /* A program that never calls nicd_sender_alloc may lay these out as it likes. */
  uint64_t buffer_bytes;
  uint64_t taken; /* These four count links. */
  uint64_t completed;
  uint64_t refused;
  uint64_t uncertain;
  uint32_t longest_frame;
  uint8_t mac[6]; /* The port's. */
  uint8_t reserved[6];
  uint64_t resets; /* Times it has reconnected. */
} nicd_sender_info;

NICD_API int nicd_sender_get_info(nicd_sender* sender, nicd_sender_info* info);

/* Fixed, like nicd_link. */
typedef struct nicd_udp_headers {
  uint8_t destination_mac[6]; /* All zero with a multicast destination: that group's. */
  uint8_t source_mac[6];
  uint16_t vlan;      /* The tag's priority and id. 0: no tag. */
  uint8_t ip_version; /* 4 or 6. */
  uint8_t hop_limit;  /* 0 means 64. */
  uint8_t source[16]; /* In network byte order; IPv4 takes the first four. */
  uint8_t destination[16];
  uint16_t source_port; /* In host byte order. */
  uint16_t destination_port;
  uint8_t traffic_class;
  uint8_t reserved[3];
} nicd_udp_headers;

#define NICD_MAX_UDP_HEADERS 66

/* Writes the Ethernet, IP and UDP headers for a payload of `payload_bytes`, and returns their
 * length. The checksums are left 0: send the packet with both checksum flags. */
NICD_API int nicd_build_udp(const nicd_udp_headers* headers, size_t payload_bytes, uint8_t* to,
                            size_t capacity);

#ifdef __cplusplus
}
#endif

#endif /* NICD_SEND_H_ */
