// Sending payloads, for programs that do not want to think about frames.
#include <arpa/inet.h>
#include <netinet/ether.h>

#include <charconv>
#include <optional>
#include <string_view>

#include "client/streams/abi.h"
#include "client/streams/pace/pacer.h"

using namespace nicd::streams;

namespace {

struct Endpoint {
  uint8_t ip_version = 0;
  uint8_t address[16] = {};
  uint16_t port = 0;
};

bool ParseAddress(std::string_view text, Endpoint& endpoint) {
  char terminated[INET6_ADDRSTRLEN] = "";
  if (text.size() >= sizeof terminated) return false;
  std::ranges::copy(text, terminated);
  endpoint.ip_version = text.find(':') == text.npos ? 4 : 6;
  return inet_pton(endpoint.ip_version == 4 ? AF_INET : AF_INET6, terminated, endpoint.address) ==
         1;
}

// The port is 0 if there is none.
std::optional<Endpoint> ParseEndpoint(const char* given) {
  std::string_view text = given != nullptr ? given : "";
  while (text.starts_with(' ')) text.remove_prefix(1);
  while (!text.empty() && text.back() <= ' ') text.remove_suffix(1);
  Endpoint endpoint;
  const size_t colon = text.rfind(':');
  if (colon != text.npos && (text.find(':') == colon || text[colon - 1] == ']')) {
    const auto [end, failure] =
        std::from_chars(text.begin() + colon + 1, text.end(), endpoint.port);
    if (failure != std::errc() || end != text.end() || endpoint.port == 0) return std::nullopt;
    text.remove_suffix(text.size() - colon);
  }
  if (text.starts_with('[') && text.ends_with(']')) text = {text.begin() + 1, text.end() - 1};
  return ParseAddress(text, endpoint) ? std::optional(endpoint) : std::nullopt;
}

int64_t TimeLeft(int64_t deadline) {
  return deadline == kNever ? NICD_FOREVER : std::max<int64_t>(deadline - Now(), 0);
}

// Until half of what is pending has left.
int AwaitRoom(nicd_sender* sender, int64_t deadline) {
  nicd_sender_info info = {.size = sizeof info};
  if (const int status = nicd_sender_get_info(sender, &info); status < 0) return status;
  return nicd_sender_wait(sender, (info.taken - info.completed) / 2, TimeLeft(deadline));
}

}  // namespace

int nicd_udp_headers_for(nicd_sender* sender, const char* source, const char* destination,
                         const char* destination_mac, nicd_udp_headers* headers,
                         nicd_error* error) {
  nicd_sender_info info = {.size = sizeof info};
  if (headers == nullptr || nicd_sender_get_info(sender, &info) != NICD_OK)
    return Refuse(error, "an open sender and a place for the headers are required");
  const std::optional<Endpoint> from = ParseEndpoint(source), to = ParseEndpoint(destination);
  if (!from) return Refuse(error, "the source is not ADDRESS[:PORT], such as 192.0.2.1");
  if (!to || to->port == 0)
    return Refuse(error,
                  "the destination is not ADDRESS:PORT, such as 239.1.2.3:5000 or [ff0e::1]:5000");
  if (from->ip_version != to->ip_version)
    return Refuse(error, "the source and the destination are of different IP versions");
  ether_addr mac = {};
  const bool is_group = to->ip_version == 4 ? to->address[0] >> 4 == 0xe : to->address[0] == 0xff;
  if (destination_mac != nullptr && *destination_mac != '\0') {
    if (ether_aton_r(destination_mac, &mac) == nullptr)
      return Refuse(error, "the destination's MAC is not one such as 02:00:00:00:00:01");
  } else if (!is_group) {
    return Refuse(error,
                  "the destination is not a multicast group, so give its MAC or its router's");
  }
  *headers = {.ip_version = to->ip_version,
              .source_port = from->port != 0 ? from->port : to->port,
              .destination_port = to->port};
  std::ranges::copy(mac.ether_addr_octet, headers->destination_mac);
  std::ranges::copy(info.mac, headers->source_mac);
  std::ranges::copy(from->address, headers->source);
  std::ranges::copy(to->address, headers->destination);
  return NICD_OK;
}

int nicd_send_udp(nicd_sender* sender, nicd_pacer* pacer, const nicd_udp_headers* headers,
                  const void* payload, size_t bytes, int64_t timeout_ns) {
  uint8_t built[NICD_MAX_UDP_HEADERS];
  const int lead = nicd_build_udp(headers, bytes, built, sizeof built);
  nicd_sender_info info = {.size = sizeof info};
  if (const int status = nicd_sender_get_info(sender, &info); status < 0) return status;
  const size_t length = lead + bytes;
  if (lead < 0 || (pacer != nullptr && pacer->needs_times()) ||
      (payload == nullptr && bytes != 0) ||
      length > std::min<uint64_t>(info.longest_frame, info.buffer_bytes / 3)) {
    return NICD_E_ARGUMENT;
  }
  const int64_t deadline = DeadlineAfter(timeout_ns);
  // A buffer is taken last, since one that is not sent stays in the way until the next one is.
  int status =
      info.taken - info.completed == info.ring_entries ? AwaitRoom(sender, deadline) : NICD_OK;
  if (status == NICD_OK && pacer != nullptr)
    status = nicd_pacer_wait(pacer, length, 0, TimeLeft(deadline));
  uint8_t* buffer = nullptr;
  while (status == NICD_OK && (buffer = nicd_sender_alloc(sender, length)) == nullptr)
    status = AwaitRoom(sender, deadline);
  if (status != NICD_OK) return status;
  std::copy_n(static_cast<const uint8_t*>(payload), bytes, std::copy_n(built, lead, buffer));
  const nicd_link link = {buffer, static_cast<uint32_t>(length),
                          NICD_SEND_IP_CHECKSUM | NICD_SEND_L4_CHECKSUM};
  while ((status = nicd_send(sender, &link, 1)) == 0) {
    if ((status = AwaitRoom(sender, deadline)) != NICD_OK) break;
  }
  return std::min(status, 0);
}
