// What a pcap_t for a nicd device does. The handle itself is a dead one of the program's libpcap,
// so that pcap_compile, pcap_geterr and the like work on it unaided.
#pragma once

#include <nicd/send.h>

#include <vector>

#include "client/pcap/libpcap.h"
#include "client/pcap/stream.h"

namespace nicd::pcap {

// Each call returns what libpcap's function of that name does.
class Capture {
 public:
  static constexpr int kLongestSnap = 262144;

  struct Settings {
    int snap_length = kLongestSnap;
    int timeout_ms = 0;
    int precision = PCAP_TSTAMP_PRECISION_MICRO;
    int monitor = 0;
  };

  Capture(pcap_t* handle, std::string name) : handle_(handle), name_(std::move(name)) {}

  const Settings& settings() const { return settings_; }
  int Set(int Settings::*setting, int value);
  int Activate();
  bool is_active() const { return format_ != nullptr; }
  // Has the snap length and precision, for the header of a savefile.
  pcap_t* format() const { return format_ ? format_.get() : handle_; }

  int SetFilter(const bpf_program& program);
  bool nonblocking = false;
  int Descriptor() { return is_active() ? stream_.Descriptor() : -1; }

  int Dispatch(int count, pcap_handler callback, u_char* user);
  int Loop(int count, pcap_handler callback, u_char* user);
  int Next(pcap_pkthdr** header, const u_char** data) {
    const bool plain = filter_.empty() && !broken_.load(std::memory_order_relaxed);
    const nicd_entry* const first = plain ? stream_.NextIfPlain() : nullptr;
    if (first == nullptr) return NextSlowly(header, data);
    Describe(first->length, first->length, first->nanoseconds);
    Count(1);
    *header = &header_;
    *data = first->data;
    return 1;
  }
  void BreakLoop();
  void AfterFork() { stream_.DropBatchAfterFork(); }
  int Stats(pcap_stat* stats);
  int Inject(const void* frame, size_t bytes);

  // Stores the message where pcap_geterr finds it.
  int Fail(int status, const std::string& message) const;

 private:
  struct Close {
    void operator()(pcap_t* handle) const { LIBPCAP(pcap_close)(handle); }
  };

  int FailNotActivated() const;
  void Describe(uint32_t length, uint32_t wire_length, uint64_t time) {
    // Most packets have the second of the one before.
    if (time - second_ >= preload::kSecond) [[unlikely]] {
      seconds_ = time / preload::kSecond;
      second_ = seconds_ * preload::kSecond;
    }
    const auto fraction = static_cast<uint32_t>(time - second_);
    header_.ts = {static_cast<time_t>(seconds_),
                  settings_.precision == PCAP_TSTAMP_PRECISION_NANO ? fraction : fraction / 1000};
    header_.caplen = std::min<uint32_t>(length, settings_.snap_length);
    header_.len = wire_length;
  }
  int NextSlowly(pcap_pkthdr** header, const u_char** data);
  template <typename Take>
  int Read(int most, Take take);
  const u_char* Prepare(const nicd_entry& first);
  bool TakeBreak();
  int Await(preload::Deadline& deadline, bool has_filtered);
  preload::Deadline StartTimeout() const;
  void Count(uint64_t packets) {
    delivered_.store(delivered_.load(std::memory_order_relaxed) + packets,
                     std::memory_order_relaxed);
  }
  int OpenSender();

  pcap_t* const handle_;
  const std::string name_;
  Settings settings_;
  std::unique_ptr<pcap_t, Close> format_;
  std::vector<bpf_insn> filter_;
  std::atomic<bool> broken_ = false;
  bool has_told_end_ = false;
  std::atomic<uint64_t> delivered_ = 0;
  uint64_t seconds_ = 0;
  uint64_t second_ = 0;  // The same, in nanoseconds.
  pcap_pkthdr header_ = {};
  std::vector<u_char> frame_;
  std::unique_ptr<nicd_sender, preload::Freed<nicd_sender_close>> sender_;
  Stream stream_;
};

}  // namespace nicd::pcap
