#include "client/pcap/capture.h"

#include <cstdio>
#include <cstring>

namespace nicd::pcap {
namespace {

using preload::kSecond;

// What pcap_dispatch takes for "all that is in the buffer", which under load is never empty.
constexpr int kBufferful = 4096;
constexpr int kTryAgain = 1;

int PcapStatusOf(int status) {
  if (status == NICD_E_UNKNOWN_FLOW) return PCAP_ERROR_NO_SUCH_DEVICE;
  return status == NICD_E_PERMISSION ? PCAP_ERROR_PERM_DENIED : PCAP_ERROR;
}

}  // namespace

int Capture::Fail(int status, const std::string& message) const {
  snprintf(LIBPCAP(pcap_geterr)(handle_), PCAP_ERRBUF_SIZE, "%s", message.c_str());
  return status;
}

int Capture::FailNotActivated() const {
  return Fail(PCAP_ERROR_NOT_ACTIVATED, "the capture has not been activated");
}

int Capture::Set(int Settings::*setting, int value) {
  if (is_active()) return Fail(PCAP_ERROR_ACTIVATED, "the capture has been activated already");
  if (setting != nullptr) settings_.*setting = value;
  return 0;
}

int Capture::Activate() {
  if (const int status = Set(nullptr, 0); status != 0) return status;
  if (settings_.monitor != 0) return Fail(PCAP_ERROR_RFMON_NOTSUP, "a flow has no monitor mode");
  if (settings_.snap_length <= 0 || settings_.snap_length > kLongestSnap)
    settings_.snap_length = kLongestSnap;
  const std::optional<Device> device = Device::Parse(name_);
  if (!device)
    return Fail(PCAP_ERROR_NO_SUCH_DEVICE,
                "write nicd:FLOW, nicd:FLOW@QUEUE or nicd:FLOW=GROUP:PORT");
  if (const int status = stream_.Open(*device); status != NICD_OK)
    return Fail(PcapStatusOf(status), stream_.error());
  format_.reset(LIBPCAP(pcap_open_dead_with_tstamp_precision)(DLT_EN10MB, settings_.snap_length,
                                                              settings_.precision));
  if (!format_) return Fail(PCAP_ERROR, "out of memory");
  if (!stream_.lacks_subscriptions()) return 0;
  return Fail(PCAP_WARNING, "flow " + device->flow + " is on demand, so nothing will come; write " +
                                name_ + "=GROUP:PORT");
}

int Capture::SetFilter(const bpf_program& program) {
  if (!is_active()) return FailNotActivated();
  if (LIBPCAP(bpf_validate)(program.bf_insns, static_cast<int>(program.bf_len)) == 0)
    return Fail(PCAP_ERROR, "the filter is no valid BPF program");
  filter_.assign(program.bf_insns, program.bf_insns + program.bf_len);
  // Programs give the empty filter, which accepts everything, where the user has given none.
  if (filter_[0].code == (BPF_RET | BPF_K) &&
      filter_[0].k >= static_cast<uint32_t>(settings_.snap_length))
    filter_.clear();
  return 0;
}

// Fills `header_`. Null if the filter leaves the packet out.
[[gnu::always_inline]] inline const u_char* Capture::Prepare(const nicd_entry& first) {
  const u_char* data = first.data;
  uint32_t length = first.length;
  uint32_t wire_length = length;
  if ((first.flags & (NICD_MORE | NICD_TRUNCATED)) != 0) [[unlikely]] {
    wire_length = nicd_packet_wire_length(&first);
    frame_.resize(length = nicd_packet_length(&first));
    nicd_packet_copy(&first, 0, frame_.data(), length);
    data = frame_.data();
  }
  if (!filter_.empty()) {
    const uint32_t wanted = LIBPCAP(bpf_filter)(filter_.data(), data, wire_length, length);
    if (wanted == 0) return nullptr;
    length = std::min(length, wanted);
  }
  Describe(length, wire_length,
           (first.flags & NICD_TIME_VALID) != 0 ? first.nanoseconds : stream_.host_time());
  return data;
}

void Capture::BreakLoop() {
  broken_ = true;
  if (is_active()) stream_.Wake();
}

bool Capture::TakeBreak() {
  if (!broken_.load(std::memory_order_relaxed)) [[likely]]
    return false;
  stream_.Lower();
  broken_ = false;
  return true;
}

preload::Deadline Capture::StartTimeout() const {
  if (nonblocking) return preload::Deadline(0);
  return preload::Deadline(settings_.timeout_ms > 0 ? settings_.timeout_ms * preload::kMillisecond
                                                    : preload::kNever);
}

// When no packet is waiting. Returns kTryAgain, or what the read should.
int Capture::Await(preload::Deadline& deadline, bool has_filtered) {
  if (stream_.state() == Stream::State::kFailed) return Fail(PCAP_ERROR, stream_.error());
  // A played file ends as a savefile does. A program that reads on finds a silent device.
  if (stream_.state() == Stream::State::kInputEnded && !std::exchange(has_told_end_, true))
    return PCAP_ERROR_BREAK;
  const preload::Nanos left = deadline.Left();
  // The descriptor has promised a packet, which the filter then took away.
  if (left == 0 || (has_filtered && stream_.is_watched())) return 0;
  stream_.Sleep(left);
  return kTryAgain;
}

// Hands `take` up to `most` packets, each described by `header_`. It waits only for the first.
template <typename Take>
[[gnu::always_inline]] inline int Capture::Read(int most, Take take) {
  preload::Deadline deadline = StartTimeout();
  int taken = 0;
  for (int filtered = 0; taken < most;) {
    if (taken == 0 && TakeBreak()) return PCAP_ERROR_BREAK;
    // As in libpcap, a break that comes after some packets is kept for the next read.
    if (taken > 0 && broken_.load(std::memory_order_relaxed)) break;
    const nicd_entry* const first = stream_.Next();
    if (first == nullptr) {
      if (taken > 0) break;
      if (const int result = Await(deadline, filtered > 0); result != kTryAgain) return result;
    } else if (const u_char* const data = Prepare(*first)) {
      Count(1);
      ++taken;
      take(data);
    } else if (++filtered % kBufferful == 0 && (taken > 0 || deadline.Left() == 0)) {
      break;
    }
  }
  return taken;
}

int Capture::Dispatch(int count, pcap_handler callback, u_char* user) {
  if (!is_active()) return FailNotActivated();
  const int result = Read(count > 0 ? count : kBufferful,
                          [&](const u_char* data) { callback(user, &header_, data); });
  if (stream_.is_watched()) stream_.Settle(!has_told_end_);
  return result;
}

int Capture::Loop(int count, pcap_handler callback, u_char* user) {
  for (;;) {
    const bool had_ended = has_told_end_;
    const int result = Dispatch(count, callback, user);
    if (result < 0) return had_ended != has_told_end_ ? 0 : result;
    if (count > 0 && (count -= result) == 0) return 0;
  }
}

int Capture::NextSlowly(pcap_pkthdr** header, const u_char** data) {
  if (!is_active()) return FailNotActivated();
  *header = &header_;
  const int result = Read(1, [data](const u_char* taken) { *data = taken; });
  if (!stream_.is_watched()) return result;
  // Settling may give the batch back, and the program holds this packet until its next read.
  if (result == 1 && stream_.is_last() && *data != frame_.data()) {
    frame_.assign(*data, *data + header_.caplen);
    *data = frame_.data();
  }
  stream_.Settle(!has_told_end_);
  return result;
}

int Capture::Stats(pcap_stat* stats) {
  if (!is_active()) return FailNotActivated();
  const Stream::Losses losses = stream_.CountLosses();
  // On Linux, what was received includes what was dropped.
  stats->ps_recv = delivered_.load(std::memory_order_relaxed) + losses.packets;
  stats->ps_drop = losses.packets;
  stats->ps_ifdrop = losses.uncounted;
  return 0;
}

int Capture::OpenSender() {
  nicd_flow* flow = nullptr;
  nicd_error error;
  if (nicd_list_flows(nullptr, &flow, &error) != NICD_OK) return Fail(PCAP_ERROR, error.message);
  const preload::FlowList list(flow);
  const nicd_flow* ours = flow;
  while (ours != nullptr && ours->name != stream_.flow()) ours = ours->next;
  if (ours == nullptr) return Fail(PCAP_ERROR, "flow " + stream_.flow() + " has gone");
  const nicd_send_options options = {.size = sizeof options, .flags = NICD_SEND_RECONNECT};
  nicd_sender* sender = nullptr;
  if (nicd_sender_open(ours->interface, &options, &sender, &error) != NICD_OK)
    return Fail(PCAP_ERROR, error.message);
  sender_.reset(sender);
  return 0;
}

// As on a socket, the frame has left when this returns, so closing loses none.
int Capture::Inject(const void* frame, size_t bytes) {
  if (!is_active()) return FailNotActivated();
  if (!sender_ && OpenSender() != 0) return PCAP_ERROR;
  uint8_t* const buffer = nicd_sender_alloc(sender_.get(), bytes);
  if (buffer == nullptr)
    return Fail(PCAP_ERROR, "no room for the frame: is it too long, or the link down?");
  memcpy(buffer, frame, bytes);
  const nicd_link link = {buffer, static_cast<uint32_t>(bytes)};
  if (nicd_send(sender_.get(), &link, 1) == 1 &&
      nicd_sender_flush(sender_.get(), kSecond) == NICD_OK)
    return static_cast<int>(bytes);
  const std::string why = nicd_sender_last_error(sender_.get());
  sender_.reset();  // Or the frame would leave later, after all.
  return Fail(PCAP_ERROR, why);
}

}  // namespace nicd::pcap
