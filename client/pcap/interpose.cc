// libpcap's functions, for devices named nicd:FLOW. Every other name and handle passes through.
#include <cstdio>
#include <cstring>

#include "client/pcap/handles.h"

namespace nicd::pcap {
namespace {

using Settings = Capture::Settings;

constinit Handles handles;

// Defines a function whose first parameter is `handle`. What follows is its body for a `capture`.
#define FOR_CAPTURE(result, name, parameters, arguments)                 \
  inline result For_##name(Capture& capture, NICD_SPREAD parameters);    \
  NICD_INTERPOSE(result, name, NICD_SPREAD parameters) {                 \
    Capture* const capture = handles.Find(handle);                       \
    if (capture == nullptr) return LIBPCAP(name)(NICD_SPREAD arguments); \
    return For_##name(*capture, NICD_SPREAD arguments);                  \
  }                                                                      \
  inline result For_##name([[maybe_unused]] Capture& capture,            \
                           [[maybe_unused]] NICD_SPREAD parameters)
#define NICD_SPREAD(...) __VA_ARGS__

#define SETTER(name, setting)                                             \
  FOR_CAPTURE(int, name, (pcap_t * handle, int value), (handle, value)) { \
    return capture.Set(setting, value);                                   \
  }

// Its error is in the handle that it was given.
pcap_dumper_t* Checked(Capture& capture, pcap_dumper_t* dumper) {
  if (dumper == nullptr) capture.Fail(PCAP_ERROR, LIBPCAP(pcap_geterr)(capture.format()));
  return dumper;
}

// pcap_freealldevs will free these.
pcap_if_t* DeviceFor(const nicd_flow& flow) {
  const std::string name = std::string("nicd:") + flow.name;
  std::string description = std::string("nicd flow on ") + flow.interface;
  if (flow.queues > 1) description += ", queues @0 to @" + std::to_string(flow.queues - 1);
  if ((flow.flags & NICD_FLOW_ON_DEMAND) != 0) description += ", on demand: add =GROUP:PORT";
  auto* const device = static_cast<pcap_if_t*>(malloc(sizeof(pcap_if_t)));
  if (device == nullptr) return nullptr;
  *device = {.name = strdup(name.c_str()), .description = strdup(description.c_str())};
  device->flags = (flow.flags & NICD_FLOW_UP) != 0
                      ? PCAP_IF_UP | PCAP_IF_RUNNING | PCAP_IF_CONNECTION_STATUS_CONNECTED
                      : PCAP_IF_CONNECTION_STATUS_DISCONNECTED;
  if (device->name != nullptr) return device;
  LIBPCAP(pcap_freealldevs)(device);
  return nullptr;
}

}  // namespace

// ---- Finding and opening

// Flows come last, so that the default device stays what it was.
NICD_INTERPOSE(int, pcap_findalldevs, pcap_if_t** devices, char* error) {
  const int status = LIBPCAP(pcap_findalldevs)(devices, error);
  nicd_flow* first = nullptr;
  if (status != 0 || nicd_list_flows(nullptr, &first, nullptr) != NICD_OK) return status;
  const preload::FlowList list(first);
  for (const nicd_flow* flow = first; flow != nullptr; flow = flow->next) {
    while (*devices != nullptr) devices = &(*devices)->next;
    if ((flow->flags & NICD_FLOW_DMABUF) == 0) *devices = DeviceFor(*flow);
  }
  return 0;
}

NICD_INTERPOSE(int, pcap_lookupnet, const char* device, bpf_u_int32* net, bpf_u_int32* mask,
               char* error) {
  if (!Device::IsOurs(device)) return LIBPCAP(pcap_lookupnet)(device, net, mask, error);
  *net = *mask = 0;  // As for "any".
  return 0;
}

NICD_INTERPOSE(pcap_t*, pcap_create, const char* device, char* error) {
  if (!Device::IsOurs(device)) return LIBPCAP(pcap_create)(device, error);
  [[maybe_unused]] static const int once =
      pthread_atfork(nullptr, nullptr, [] { handles.AfterFork(); });
  pcap_t* const handle = LIBPCAP(pcap_open_dead)(DLT_EN10MB, Capture::kLongestSnap);
  if (handle != nullptr && handles.Add(handle, std::make_unique<Capture>(handle, device)))
    return handle;
  if (handle != nullptr) LIBPCAP(pcap_close)(handle);
  snprintf(error, PCAP_ERRBUF_SIZE, "%s: out of memory, or %zu flows are open", device,
           Handles::kMost);
  return nullptr;
}

NICD_INTERPOSE(void, pcap_close, pcap_t* handle) {
  handles.Remove(handle);
  LIBPCAP(pcap_close)(handle);
}

NICD_INTERPOSE(pcap_t*, pcap_open_live, const char* device, int snap_length, int promiscuous,
               int timeout_ms, char* error) {
  if (!Device::IsOurs(device))
    return LIBPCAP(pcap_open_live)(device, snap_length, promiscuous, timeout_ms, error);
  pcap_t* const handle = Our_pcap_create(device, error);
  if (handle == nullptr) return nullptr;
  Capture& capture = *handles.Find(handle);
  capture.Set(&Settings::snap_length, snap_length);
  capture.Set(&Settings::timeout_ms, timeout_ms);
  const int status = capture.Activate();
  if (status != 0)
    snprintf(error, PCAP_ERRBUF_SIZE, "%s: %s", device, LIBPCAP(pcap_geterr)(handle));
  if (status >= 0) return handle;
  Our_pcap_close(handle);
  return nullptr;
}

// ---- Settings

SETTER(pcap_set_snaplen, &Settings::snap_length)
SETTER(pcap_set_timeout, &Settings::timeout_ms)
SETTER(pcap_set_rfmon, &Settings::monitor)
// The flow decides the first two, and packets always come at once.
SETTER(pcap_set_promisc, nullptr)
SETTER(pcap_set_buffer_size, nullptr)
SETTER(pcap_set_immediate_mode, nullptr)
SETTER(pcap_set_protocol_linux, nullptr)

FOR_CAPTURE(int, pcap_set_tstamp_type, (pcap_t * handle, int type), (handle, type)) {
  const int status = capture.Set(nullptr, type);
  return status == 0 && type != PCAP_TSTAMP_HOST ? PCAP_WARNING_TSTAMP_TYPE_NOTSUP : status;
}
FOR_CAPTURE(int, pcap_set_tstamp_precision, (pcap_t * handle, int precision), (handle, precision)) {
  if (precision != PCAP_TSTAMP_PRECISION_MICRO && precision != PCAP_TSTAMP_PRECISION_NANO)
    return PCAP_ERROR_TSTAMP_PRECISION_NOTSUP;
  return capture.Set(&Settings::precision, precision);
}
FOR_CAPTURE(int, pcap_get_tstamp_precision, (pcap_t * handle), (handle)) {
  return capture.settings().precision;
}
FOR_CAPTURE(int, pcap_can_set_rfmon, (pcap_t * handle), (handle)) { return 0; }
FOR_CAPTURE(int, pcap_activate, (pcap_t * handle), (handle)) { return capture.Activate(); }
FOR_CAPTURE(int, pcap_snapshot, (pcap_t * handle), (handle)) {
  return capture.is_active() ? capture.settings().snap_length : PCAP_ERROR_NOT_ACTIVATED;
}
FOR_CAPTURE(int, pcap_setfilter, (pcap_t * handle, bpf_program* program), (handle, program)) {
  return capture.SetFilter(*program);
}
FOR_CAPTURE(int, pcap_setdirection, (pcap_t * handle, pcap_direction_t direction),
            (handle, direction)) {
  return direction != PCAP_D_OUT ? 0 : capture.Fail(PCAP_ERROR, "a flow has only incoming packets");
}
FOR_CAPTURE(int, pcap_setnonblock, (pcap_t * handle, int on, char* error), (handle, on, error)) {
  static_cast<void>(error);
  capture.nonblocking = on != 0;
  return 0;
}
FOR_CAPTURE(int, pcap_getnonblock, (pcap_t * handle, char* error), (handle, error)) {
  static_cast<void>(error);
  return capture.nonblocking ? 1 : 0;
}
FOR_CAPTURE(int, pcap_get_selectable_fd, (pcap_t * handle), (handle)) {
  return capture.Descriptor();
}
FOR_CAPTURE(int, pcap_fileno, (pcap_t * handle), (handle)) { return capture.Descriptor(); }

// ---- Reading and writing

FOR_CAPTURE(int, pcap_dispatch, (pcap_t * handle, int count, pcap_handler callback, u_char* user),
            (handle, count, callback, user)) {
  return capture.Dispatch(count, callback, user);
}
FOR_CAPTURE(int, pcap_loop, (pcap_t * handle, int count, pcap_handler callback, u_char* user),
            (handle, count, callback, user)) {
  return capture.Loop(count, callback, user);
}
FOR_CAPTURE(int, pcap_next_ex, (pcap_t * handle, pcap_pkthdr** header, const u_char** data),
            (handle, header, data)) {
  return capture.Next(header, data);
}
FOR_CAPTURE(const u_char*, pcap_next, (pcap_t * handle, pcap_pkthdr* header), (handle, header)) {
  pcap_pkthdr* ours = nullptr;
  const u_char* data = nullptr;
  if (capture.Next(&ours, &data) != 1) return nullptr;
  *header = *ours;
  return data;
}
FOR_CAPTURE(void, pcap_breakloop, (pcap_t * handle), (handle)) { capture.BreakLoop(); }
FOR_CAPTURE(int, pcap_stats, (pcap_t * handle, pcap_stat* stats), (handle, stats)) {
  return capture.Stats(stats);
}
FOR_CAPTURE(int, pcap_inject, (pcap_t * handle, const void* frame, size_t bytes),
            (handle, frame, bytes)) {
  return capture.Inject(frame, bytes);
}
FOR_CAPTURE(int, pcap_sendpacket, (pcap_t * handle, const u_char* frame, int bytes),
            (handle, frame, bytes)) {
  return std::min(capture.Inject(frame, std::max(bytes, 0)), 0);
}

FOR_CAPTURE(pcap_dumper_t*, pcap_dump_open, (pcap_t * handle, const char* path), (handle, path)) {
  return Checked(capture, LIBPCAP(pcap_dump_open)(capture.format(), path));
}
FOR_CAPTURE(pcap_dumper_t*, pcap_dump_open_append, (pcap_t * handle, const char* path),
            (handle, path)) {
  return Checked(capture, LIBPCAP(pcap_dump_open_append)(capture.format(), path));
}
FOR_CAPTURE(pcap_dumper_t*, pcap_dump_fopen, (pcap_t * handle, FILE* file), (handle, file)) {
  return Checked(capture, LIBPCAP(pcap_dump_fopen)(capture.format(), file));
}

}  // namespace nicd::pcap
