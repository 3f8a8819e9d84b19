// The C entry points for senders: they check arguments and hand over to Sender.
#include <nicd/send.h>

#include <algorithm>
#include <climits>
#include <cstring>

#include "client/lib/error.h"
#include "client/lib/sender.h"

struct nicd_sender : nicd::lib::Sender {};

namespace {

using nicd::lib::Fail;

// Programs have been built with these sizes: a struct that grows must still accept them.
constexpr size_t kFirstOptionsBytes = 32;
constexpr size_t kFirstInfoBytes = 72;
static_assert(offsetof(nicd_send_options, flags) == kFirstOptionsBytes &&
              offsetof(nicd_sender_info, resets) == kFirstInfoBytes);
static_assert(sizeof(nicd_send_options) == 40 && sizeof(nicd_sender_info) == 80 &&
              sizeof(nicd_link) == 16 && sizeof(nicd_udp_headers) == 56);

bool Usable(const nicd_sender* sender) { return sender != nullptr && !sender->forked(); }
int Refuse(const nicd_sender* sender) {
  return sender != nullptr && sender->forked() ? NICD_E_FORKED : NICD_E_ARGUMENT;
}

class Writer {
 public:
  explicit Writer(uint8_t* to) : to_(to) {}
  void Bytes(const uint8_t* bytes, size_t count) { to_ = std::copy_n(bytes, count, to_); }
  void Words(std::initializer_list<size_t> words) {
    for (const size_t word : words) {
      *to_++ = word >> 8 & 0xff;
      *to_++ = word & 0xff;
    }
  }

 private:
  uint8_t* to_;
};

void WriteDestinationMac(const nicd_udp_headers& headers, Writer& out) {
  const uint8_t* group = headers.destination;
  const bool given = std::any_of(headers.destination_mac, headers.destination_mac + 6,
                                 [](uint8_t byte) { return byte != 0; });
  if (!given && headers.ip_version == 6 && group[0] == 0xff) {
    out.Words({0x3333});
    out.Bytes(group + 12, 4);
  } else if (!given && headers.ip_version == 4 && group[0] >> 4 == 0xe) {
    out.Words({0x0100, 0x5e00U | (group[1] & 0x7f)});
    out.Bytes(group + 2, 2);
  } else {
    out.Bytes(headers.destination_mac, 6);
  }
}

}  // namespace

int nicd_sender_open(const char* interface_name, const nicd_send_options* options,
                     nicd_sender** sender, nicd_error* error) {
  nicd_error ignored;
  if (error == nullptr) error = &ignored;
  if (sender == nullptr) return Fail(error, NICD_E_ARGUMENT, "nowhere to store the sender");
  *sender = nullptr;
  nicd_send_options known = {.size = sizeof known};
  const size_t size = options != nullptr ? options->size : sizeof known;
  const auto* bytes = reinterpret_cast<const uint8_t*>(options);
  const bool sized = size >= kFirstOptionsBytes && size <= 4096;
  if (options != nullptr && sized) memcpy(&known, options, std::min(size, sizeof known));
  if (!sized || (known.flags & ~NICD_SEND_RECONNECT) != 0 || known.reserved != 0 ||
      (size > sizeof known &&
       std::any_of(bytes + sizeof known, bytes + size, [](uint8_t byte) { return byte != 0; }))) {
    return Fail(error, NICD_E_ARGUMENT,
                "set the options' size to their sizeof, and no option that this libnicd lacks");
  }
  auto* fresh = nicd::lib::New<nicd_sender>();
  if (fresh == nullptr) return nicd::lib::FailCall(error, "malloc");
  if (fresh->Open(interface_name, known) != NICD_OK) {
    *error = *fresh->error();
    nicd::lib::Delete(fresh);
    return error->code;
  }
  *error = {};
  *sender = fresh;
  return NICD_OK;
}

void nicd_sender_close(nicd_sender* sender) {
  if (sender != nullptr) nicd::lib::Delete(sender);
}

const char* nicd_sender_last_error(const nicd_sender* sender) {
  return Usable(sender) ? sender->error()->message : nicd_strerror(Refuse(sender));
}

uint8_t* nicd_sender_alloc(nicd_sender* sender, size_t bytes) {
  return Usable(sender) ? sender->Allocate(bytes) : nullptr;
}

int nicd_send(nicd_sender* sender, const nicd_link* links, size_t count) {
  return Usable(sender) && (links != nullptr || count == 0) && count <= INT_MAX
             ? sender->Send({links, count})
             : Refuse(sender);
}

int64_t nicd_sender_completed(nicd_sender* sender) {
  return Usable(sender) ? static_cast<int64_t>(sender->Completed()) : Refuse(sender);
}

int nicd_sender_outcome(nicd_sender* sender, uint64_t link) {
  return Usable(sender) ? sender->Outcome(link) : Refuse(sender);
}

int nicd_sender_wait(nicd_sender* sender, uint32_t pending, int64_t timeout_ns) {
  return Usable(sender) ? sender->Wait(pending, timeout_ns) : Refuse(sender);
}

int nicd_sender_flush(nicd_sender* sender, int64_t timeout_ns) {
  return Usable(sender) ? sender->Flush(timeout_ns) : Refuse(sender);
}

int nicd_sender_fd(const nicd_sender* sender) {
  return Usable(sender) ? sender->pollable() : Refuse(sender);
}

int nicd_sender_arm(nicd_sender* sender) { return Usable(sender) ? sender->Arm() : Refuse(sender); }

int nicd_sender_get_info(nicd_sender* sender, nicd_sender_info* info) {
  if (!Usable(sender) || info == nullptr || info->size < kFirstInfoBytes) return Refuse(sender);
  nicd_sender_info known = sender->Info();
  known.size = std::min<size_t>(info->size, sizeof known);
  memcpy(info, &known, known.size);
  return NICD_OK;
}

int nicd_build_udp(const nicd_udp_headers* headers, size_t payload_bytes, uint8_t* to,
                   size_t capacity) {
  if (headers == nullptr || to == nullptr || (headers->ip_version != 4 && headers->ip_version != 6))
    return NICD_E_ARGUMENT;
  const bool ipv6 = headers->ip_version == 6;
  const size_t length = (headers->vlan != 0 ? 18 : 14) + (ipv6 ? 40 : 20) + 8;
  if (capacity < length || payload_bytes > 0xffff - (ipv6 ? 8U : 28U)) return NICD_E_ARGUMENT;

  constexpr size_t kUdp = 17;
  constexpr size_t kDontFragment = 0x4000;
  const size_t hops = headers->hop_limit != 0 ? headers->hop_limit : 64;
  const size_t traffic_class = headers->traffic_class;
  Writer out(to);
  WriteDestinationMac(*headers, out);
  out.Bytes(headers->source_mac, 6);
  if (headers->vlan != 0) out.Words({0x8100, headers->vlan});
  if (ipv6) {
    out.Words({0x86dd, 0x6000 | traffic_class << 4, 0, 8 + payload_bytes, kUdp << 8 | hops});
  } else {
    out.Words({0x0800, 0x4500 | traffic_class, 28 + payload_bytes, 0, kDontFragment,
               hops << 8 | kUdp, 0});
  }
  out.Bytes(headers->source, ipv6 ? 16 : 4);
  out.Bytes(headers->destination, ipv6 ? 16 : 4);
  out.Words({headers->source_port, headers->destination_port, 8 + payload_bytes, 0});
  return static_cast<int>(length);
}
