/* Numbered streams over libnicd: tracking, assembling, arbitrating and pacing. Link with
 * -lnicd-streams -lnicd. Valid C99 and C++, with the conventions of <nicd/nicd.h>.
 * docs/guide/streams.md is the manual.
 */
#ifndef NICD_STREAMS_H_
#define NICD_STREAMS_H_

#include <nicd/send.h>

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Protocols ---- */

enum nicd_byte_order {
  NICD_BIG_ENDIAN = 0,   /* Bit 0 is the first byte's highest. */
  NICD_LITTLE_ENDIAN = 1 /* Bit 0 is the first byte's lowest. */
};

/* A number in the UDP payload. */
typedef struct nicd_field {
  uint32_t bit_offset;
  uint16_t bits;  /* Up to 64. 0: the protocol has no such field. */
  uint16_t order; /* nicd_byte_order */
} nicd_field;

enum nicd_kind {
  NICD_KIND_DATA = 0,
  NICD_KIND_OTHER = 1,     /* Valid, but outside the sequence, like a VITA 49 context packet. */
  NICD_KIND_HEARTBEAT = 2, /* It has no data, and carries the number that comes next. */
  NICD_KIND_TRAILER = 3,   /* It has no data, and says that its number has just `part` parts. */
  /* These come only from an arbiter. */
  NICD_KIND_GAP = 4,
  NICD_KIND_RESTART = 5,     /* A new session, or numbers that began afresh. */
  NICD_KIND_SESSION_END = 6, /* The sender has said that the session is over. */
  NICD_KIND_END = 7          /* Nothing follows. Every later call repeats it. */
};

enum nicd_header_flag {
  NICD_HEADER_LAST = 1 << 0, /* The last part of its number. */
  NICD_HEADER_SESSION_END = 1 << 1,
  NICD_HEADER_TIME = 1 << 2 /* `time` is set. */
};

/* What a protocol's header says. Fixed, like nicd_entry. */
typedef struct nicd_header {
  uint64_t number;
  uint64_t session;
  /* A clock of any unit that rises evenly with the number while `time_base` stays the same. It
   * tells how often a narrow number has wrapped during a loss. */
  uint64_t time;
  uint32_t time_base;
  uint32_t count;       /* The numbers that the packet takes: its messages, or else 1. */
  uint32_t part;        /* The second level: an index from 0, or an offset in bytes. */
  uint32_t whole_bytes; /* With NICD_PART_IS_OFFSET: of all parts together, or 0 if unknown. */
  uint32_t offset;      /* Of the data, in the UDP payload. */
  uint32_t length;      /* Of the data. */
  uint32_t flags;       /* nicd_header_flag */
  uint32_t bits;        /* The width of `number`, which starts as the protocol's. */
} nicd_header;

/* Fills `header`, which starts as one packet whose data is the whole payload, and returns a
 * nicd_kind or NICD_E_MALFORMED. Of the payload's `length` bytes, only `available` are at `bytes`:
 * return NICD_E_TRUNCATED to be called again with more. */
typedef int (*nicd_parser)(void* context, const uint8_t* bytes, size_t available, size_t length,
                           nicd_header* header);

enum nicd_protocol_flag {
  NICD_WRAPS = 1 << 0,
  NICD_SKIPS_ZERO = 1 << 1, /* It wraps to 1. */
  NICD_HAS_COUNT = 1 << 2,  /* These three follow from the fields, unless there is a parser. */
  NICD_HAS_SESSION = 1 << 3,
  NICD_HAS_PARTS = 1 << 4,
  NICD_PART_IS_OFFSET = 1 << 5,
  NICD_KNOWN_START = 1 << 6,     /* A new session begins at `first_number`. */
  NICD_ONE_SESSION = 1 << 7,     /* Any but `only_session` is ignored. */
  NICD_REQUIRE_CHECKSUM = 1 << 8 /* A packet without NICD_L4_CHECKSUM_OK is malformed. */
};

typedef struct nicd_protocol {
  uint32_t size;
  uint32_t flags;     /* nicd_protocol_flag */
  nicd_parser parser; /* If set, it replaces the fields and sizes, except for `number.bits`. */
  void* context;
  nicd_field number;
  nicd_field count; /* Of messages, up to 32 bits. A packet with 0 is a heartbeat. */
  nicd_field session;
  nicd_field part; /* Up to 32 bits. */
  nicd_field type; /* A packet is data only if this is `data_type`. */
  uint64_t data_type;
  uint32_t header_bytes; /* Before the data. Default: up to the end of the last field. */
  uint32_t trailer_bytes;
  uint32_t first_part; /* What `part` counts from. */
  uint32_t parts;      /* In each number. An assembler needs it; the others can learn it. */
  uint64_t step;       /* From one number to the next, as for a timestamp. Default: 1. */
  uint64_t first_number;
  uint64_t only_session;
  uint64_t longest_gap; /* In steps. A longer jump is a restart. Default: 2^40. */
} nicd_protocol;

/* moldudp64, mdp3, iextp, rtp, vita49, spead, sls or gvsp. Set `protocol->size` first. */
NICD_API int nicd_get_protocol(const char* name, nicd_protocol* protocol, nicd_error* error);

/* The presets' names, and NULL after the last. */
NICD_API const char* nicd_protocol_name(uint32_t index);

/* ---- Tracking ----
 * One thread at a time may use a tracker, an arbiter or a pacer. */

/* `lost` and `lost_in_nicd` count messages where the protocol has a count; all else is packets. */
typedef struct nicd_stream_counts {
  uint32_t size;
  uint32_t reserved;
  uint64_t packets; /* All that came. */
  uint64_t lost;
  uint64_t lost_in_nicd; /* The part of `lost` that is this host's. The rest is the network's. */
  uint64_t late;
  uint64_t repeated;
  uint64_t malformed; /* Cut short, a fragment, too large, or not of the protocol. */
  uint64_t ignored;   /* Not UDP, outside the sequence, or of a session that is not wanted. */
  uint64_t strays;    /* Far from the stream, with no other packet to confirm it. */
  uint64_t heartbeats;
  uint64_t restarts;
  uint64_t dropped;         /* In the reader's gaps, whether or not the numbers show it yet. */
  uint64_t uncounted_drops; /* The reader's RESETs, and its gaps with no count. */
} nicd_stream_counts;

typedef struct nicd_tracker nicd_tracker;

NICD_API int nicd_tracker_create(const nicd_protocol* protocol, nicd_tracker** tracker,
                                 nicd_error* error);
NICD_API void nicd_tracker_destroy(nicd_tracker* tracker); /* Each destroy accepts NULL. */

/* Give it all that a receive returned, notices included. */
NICD_API int nicd_tracker_add(nicd_tracker* tracker, const nicd_entry* entries, size_t count);

/* A late packet is taken off `lost` again. */
NICD_API int nicd_tracker_get_counts(nicd_tracker* tracker, nicd_stream_counts* counts);

/* ---- Assembling ----
 * A chunk has a slot for each payload of `numbers` numbers. All calls are safe on any thread. */

#define NICD_MAX_SOURCES 64
#define NICD_ALL_SOURCES UINT32_MAX

typedef struct nicd_assembler_options {
  uint32_t size;
  uint32_t slot_bytes; /* The longest payload; with NICD_PART_IS_OFFSET, the longest whole. */
  uint32_t numbers;    /* In a chunk. Default: 1. */
  uint32_t window;     /* The most chunks that are open at once. Default: 4. */
  int64_t timeout_ns;  /* A chunk is closed after so long with no packet. Default: 1 s. */
} nicd_assembler_options;

enum nicd_chunk_flag { NICD_CHUNK_RESTART = 1 << 0 /* The first after a restart. */ };

/* Fixed, like nicd_entry. The user sets the first four members, and the assembler the rest. */
typedef struct nicd_chunk {
  uint8_t* data;     /* `slot_bytes` for each slot. What was not received is zero. */
  uint8_t* present;  /* A byte for each slot: 1 if all of its payload came. */
  uint32_t* lengths; /* The bytes received for each slot. It may be NULL. */
  void* user;
  uint64_t index;  /* Chunks are handed out in this order, from 0. */
  uint64_t number; /* That of slot 0. */
  uint64_t session;
  uint64_t lost_before; /* Slots of the chunks before this one for which nothing came at all. */
  uint32_t begin;       /* The stream covers the slots from `begin` up to `end`. That is all, */
  uint32_t end;         /* unless it began, paused or ended in this chunk. */
  uint32_t missing;     /* Among those. */
  uint32_t flags;       /* nicd_chunk_flag */
} nicd_chunk;

typedef struct nicd_assembler nicd_assembler;

NICD_API int nicd_assembler_create(const nicd_protocol* protocol,
                                   const nicd_assembler_options* options,
                                   nicd_assembler** assembler, nicd_error* error);
NICD_API void nicd_assembler_destroy(nicd_assembler* assembler);

/* Lends memory, or returns a chunk for reuse. Supply at least `window` before the first packet.
 * While none is free, packets wait in nicd. */
NICD_API int nicd_assembler_supply(nicd_assembler* assembler, const nicd_chunk* chunk);

/* Adds a source, and returns its number. The assembler does all of this reader's receiving and
 * releasing, and the caller detaches it afterwards. With NULL, the caller adds the packets. */
NICD_API int nicd_assembler_attach(nicd_assembler* assembler, nicd_reader* reader);

enum nicd_assembled {
  NICD_NO_CHUNK = 0,
  NICD_CHUNK = 1,
  NICD_NO_MORE_CHUNKS = 2 /* This call's sources have ended, and no closed chunk waits. */
};

/* Reads `source`, or NICD_ALL_SOURCES, until a chunk is closed. Returns a nicd_assembled. Several
 * threads may each read their own source, and any of them may get a chunk. A second thread on one
 * source gets NICD_E_ARGUMENT. */
NICD_API int nicd_assembler_receive(nicd_assembler* assembler, uint32_t source, nicd_chunk* chunk,
                                    int64_t timeout_ns);

/* For a source with no reader. Returns how many entries it has taken, which may be released. If
 * that is fewer than `count`, take and supply chunks, and offer the rest again. */
NICD_API int nicd_assembler_add(nicd_assembler* assembler, uint32_t source,
                                const nicd_entry* entries, size_t count);

/* The next closed chunk, or one that has timed out. It neither reads nor waits. */
NICD_API int nicd_assembler_take(nicd_assembler* assembler, nicd_chunk* chunk);

/* Has the open chunks closed without waiting, for nicd_assembler_take. */
NICD_API int nicd_assembler_flush(nicd_assembler* assembler);

/* `lost` counts the missing slots of closed chunks, and `late` what came for those afterwards. */
NICD_API int nicd_assembler_get_counts(nicd_assembler* assembler, nicd_stream_counts* counts);

/* ---- Arbitrating ---- */

#define NICD_MAX_LINES 8

enum nicd_arbiter_flag {
  /* The lines reorder packets, so that only the time-out or `hold_bytes` ends a wait. */
  NICD_LINES_REORDER = 1 << 0
};

typedef struct nicd_arbiter_options {
  uint32_t size;
  uint32_t flags;     /* nicd_arbiter_flag */
  int64_t timeout_ns; /* For a missing message. Default: 50 ms. */
  uint64_t
      hold_bytes; /* For packets behind a gap. When it is full, the wait ends. Default: 64 MiB. */
} nicd_arbiter_options;

/* Fixed, like nicd_entry. Its pointers are valid until the arbiter's next call that gives events.
 */
typedef struct nicd_event {
  /* In a gap or a restart only `number`, `part` and `session` are set, to where it begins. */
  nicd_header header;
  const nicd_entry* packet; /* The frame, or NULL for a notice. */
  const uint8_t* data;      /* NULL if it spans links: use nicd_packet_copy at `frame_offset`. */
  uint64_t lost;            /* In a gap: as nicd_stream_counts has them, */
  uint64_t lost_in_nicd;    /* and how many of those a line might have had, but for this host. */
  uint32_t frame_offset;
  uint32_t skip; /* Leading messages, or with NICD_PART_IS_OFFSET bytes, that were given before. */
  uint32_t kind; /* nicd_kind, but never a heartbeat. */
  uint32_t line;
} nicd_event;

/* For moldudp64 and iextp: where in an event's data the message `index` begins, with its 16-bit
 * length. The event's `count` gives the end of the last. NICD_E_MALFORMED if the data is too short.
 */
NICD_API int nicd_message_offset(const nicd_protocol* protocol, const nicd_event* event,
                                 uint32_t index);

typedef struct nicd_arbiter nicd_arbiter;

/* The arbiter does all of the readers' receiving and releasing, and the caller detaches them
 * afterwards. If `readers` is NULL, the caller offers the packets. `options` may be NULL. */
NICD_API int nicd_arbiter_create(const nicd_protocol* protocol, const nicd_arbiter_options* options,
                                 nicd_reader* const* readers, uint32_t lines,
                                 nicd_arbiter** arbiter, nicd_error* error);
NICD_API void nicd_arbiter_destroy(nicd_arbiter* arbiter);

/* Stores up to `capacity` events, and returns their number: 0 if none came in time. It sleeps
 * unless `timeout_ns` is 0, and then fails with NICD_E_INTERRUPTED if a signal handler ran. */
NICD_API int nicd_arbiter_receive(nicd_arbiter* arbiter, nicd_event* events, size_t capacity,
                                  int64_t timeout_ns);

/* Without readers: the next entries of a line. They stay in use until a receive returns 0. */
NICD_API int nicd_arbiter_offer(nicd_arbiter* arbiter, uint32_t line, const nicd_entry* entries,
                                size_t count);

/* Stops reading. Receives then give what is held, with its gaps, and NICD_KIND_END. */
NICD_API int nicd_arbiter_finish(nicd_arbiter* arbiter);

typedef struct nicd_arbiter_counts {
  uint32_t size;
  uint32_t reserved;
  uint64_t packets; /* Of data, handed on. */
  uint64_t messages;
  uint64_t gaps;
  uint64_t lost;
  uint64_t lost_in_nicd;
  uint64_t late; /* Packets that came after their gap was reported, or their session replaced. */
  uint64_t restarts;
  uint64_t held_bytes;
} nicd_arbiter_counts;

typedef struct nicd_race_counts {
  uint32_t size;
  uint32_t reserved;
  uint64_t wins;   /* Packets of this line that were handed on. */
  uint64_t losses; /* Those that brought nothing new. */
  uint64_t leads;  /* Wins whose copy was then seen on another line, */
  int64_t lead_ns; /* and by how much later in all, going by the packets' times. */
  int64_t longest_lead_ns;
} nicd_race_counts;

NICD_API int nicd_arbiter_get_counts(nicd_arbiter* arbiter, nicd_arbiter_counts* counts);

/* `stream` is what a tracker of that line alone would count. Either may be NULL. */
NICD_API int nicd_arbiter_get_line(nicd_arbiter* arbiter, uint32_t line, nicd_race_counts* race,
                                   nicd_stream_counts* stream);

/* ---- Pacing ---- */

/* Set one of the three rates. */
typedef struct nicd_pace {
  uint32_t size;
  uint32_t overhead_bytes; /* Counted for each frame. 24 makes `bits_per_second` the line's rate. */
  double bits_per_second;
  double packets_per_second;
  double speed;         /* Times the pace of the frames' own times. */
  uint64_t burst_bytes; /* With `bits_per_second`: the most at once. Default: 64 KiB. */
} nicd_pace;

typedef struct nicd_pacer nicd_pacer;

NICD_API int nicd_pacer_create(const nicd_pace* pace, nicd_pacer** pacer, nicd_error* error);
NICD_API void nicd_pacer_destroy(nicd_pacer* pacer);

/* Waits until a frame is due, and counts it as sent. `nanoseconds` is its own time, for `speed`.
 * After NICD_E_TIMEOUT or NICD_E_INTERRUPTED it has not been counted. */
NICD_API int nicd_pacer_wait(nicd_pacer* pacer, size_t frame_bytes, uint64_t nanoseconds,
                             int64_t timeout_ns);

/* As nicd_send, but it waits until the first packet is due, and takes only those that are. */
NICD_API int nicd_send_paced(nicd_sender* sender, nicd_pacer* pacer, const nicd_link* links,
                             size_t count, int64_t timeout_ns);

/* Fills `headers` from "ADDRESS[:PORT]" and "ADDRESS:PORT", with IPv6 addresses in brackets, and
 * the port's MAC. Only a unicast destination needs `destination_mac`; it may be NULL. */
NICD_API int nicd_udp_headers_for(nicd_sender* sender, const char* source, const char* destination,
                                  const char* destination_mac, nicd_udp_headers* headers,
                                  nicd_error* error);

/* Copies one payload behind its headers and queues it, waiting for room and for `pacer`, which may
 * be NULL. NICD_E_ARGUMENT if the frame would be longer than the port allows. */
NICD_API int nicd_send_udp(nicd_sender* sender, nicd_pacer* pacer, const nicd_udp_headers* headers,
                           const void* payload, size_t bytes, int64_t timeout_ns);

#ifdef __cplusplus
}
#endif

#endif /* NICD_STREAMS_H_ */
