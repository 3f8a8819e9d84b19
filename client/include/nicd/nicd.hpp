// C++20 over <nicd/nicd.h>, in this header alone. docs/guide/client.md is the manual.
#pragma once

#if __cplusplus <= 201703L
#error "<nicd/nicd.hpp> needs C++20: compile with -std=c++20, or use <nicd/nicd.h>"
#endif

#include <nicd/nicd.h>

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <memory>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

namespace nicd {
inline namespace client {

class Error : public std::runtime_error {
 public:
  Error(int code, const char* message) : std::runtime_error(message), code_(code) {}
  nicd_status code() const { return static_cast<nicd_status>(code_); }

 private:
  int code_;
};

// A view of one packet, however many links it has, or of a notice, which has no bytes.
class Packet {
 public:
  // The packet's other links follow `first` in memory.
  explicit Packet(const nicd_entry* first) : first_(first) {}

  bool is_notice() const { return has(NICD_NOTICE); }
  bool is_gap() const { return has(NICD_GAP); }
  bool is_reset() const { return has(NICD_RESET); }
  bool is_end() const { return has(NICD_END); }
  // 0 for a gap that nobody could count.
  uint64_t lost() const { return nicd_gap_lost(first_); }
  uint32_t reason() const { return first_->reason; }
  const char* reason_name() const {
    if (is_gap()) return nicd_gap_reason_name(reason());
    return is_end() ? nicd_end_reason_name(reason()) : "";
  }

  uint16_t flags() const { return first_->flags; }
  bool has(nicd_flag flag) const { return (first_->flags & flag) != 0; }
  uint16_t queue() const { return first_->queue; }
  std::optional<uint64_t> nanoseconds() const { return If(NICD_TIME_VALID, first_->nanoseconds); }
  std::optional<uint32_t> hash() const { return If(NICD_HASH_VALID, first_->hash); }
  std::optional<uint32_t> rule() const { return If(NICD_RULE_VALID, first_->rule); }

  size_t size() const { return nicd_packet_length(first_); }
  size_t wire_size() const { return nicd_packet_wire_length(first_); }
  std::span<const nicd_entry> links() const { return {first_, nicd_packet_links(first_)}; }

  // Returns the part of `to` that was filled.
  std::span<uint8_t> CopyTo(std::span<uint8_t> to, size_t offset = 0) const {
    const int copied = nicd_packet_copy(first_, offset, to.data(), to.size());
    if (copied < 0) throw Error(copied, nicd_strerror(copied));
    return to.first(static_cast<size_t>(copied));
  }

  // The whole frame: in place if it has one link, and otherwise copied into `scratch`.
  std::span<const uint8_t> bytes(std::vector<uint8_t>& scratch) const {
    if (!has(NICD_MORE) && first_->memory == NICD_MEMORY_HOST) {
      return {first_->data, first_->length};
    }
    scratch.resize(size());
    return CopyTo(scratch);
  }

  // Nothing unless this is a whole UDP datagram; nicd_packet_udp tells why not.
  std::optional<nicd_udp> udp() const {
    nicd_udp found;
    if (nicd_packet_udp(first_, &found) != NICD_OK) return std::nullopt;
    return found;
  }

  // The whole UDP payload: in place if it lies in one link, and otherwise copied into `scratch`.
  std::optional<std::span<const uint8_t>> udp_payload(std::vector<uint8_t>& scratch) const {
    const std::optional<nicd_udp> found = udp();
    if (!found) return std::nullopt;
    if (found->contiguous == found->length && found->memory == NICD_MEMORY_HOST) {
      return std::span(found->data, found->length);
    }
    scratch.resize(found->length);
    return CopyTo(scratch, found->offset);
  }

 private:
  template <typename T>
  std::optional<T> If(nicd_flag valid, T value) const {
    return has(valid) ? std::optional(value) : std::nullopt;
  }

  const nicd_entry* first_;
};

// A view of what one receive returned, as a range of Packets.
class Batch {
 public:
  class Iterator {
   public:
    using iterator_concept = std::forward_iterator_tag;
    using value_type = Packet;
    using difference_type = std::ptrdiff_t;

    Iterator() = default;
    explicit Iterator(const nicd_entry* at) : at_(at) {}
    Packet operator*() const { return Packet(at_); }
    Iterator& operator++() {
      at_ += nicd_packet_links(at_);
      return *this;
    }
    Iterator operator++(int) {
      const Iterator before = *this;
      ++*this;
      return before;
    }
    bool operator==(const Iterator&) const = default;

   private:
    const nicd_entry* at_ = nullptr;
  };

  Batch() = default;
  explicit Batch(std::span<const nicd_entry> entries) : entries_(entries) {}

  Iterator begin() const { return Iterator(entries_.data()); }
  Iterator end() const { return Iterator(entries_.data() + entries_.size()); }
  bool empty() const { return entries_.empty(); }
  std::span<const nicd_entry> entries() const { return entries_; }

 private:
  std::span<const nicd_entry> entries_;
};

inline constexpr std::chrono::nanoseconds kForever{NICD_FOREVER};

// Zero and empty mean what they do in nicd_options.
struct ReaderOptions {
  std::string run_dir = {};
  std::optional<uint32_t> queue = {};  // Default: all.
  uint64_t quota_bytes = 0;
  uint32_t ring_entries = 0;
  bool reconnect = true;
  std::chrono::nanoseconds attach_timeout = {};
  size_t batch_entries = 256;  // The most that one receive returns.
  std::string name = {};
  bool resume = false;
};

struct FlowInfo {
  bool has(nicd_flow_flag flag) const { return (flags & flag) != 0; }

  std::string name;
  std::string interface;
  std::string netdev;
  std::vector<nicd_rule> rules;
  uint64_t id = 0;
  uint32_t queues = 0;
  uint32_t flags = 0;
};

// The flows that this user may read. See nicd_list_flows.
inline std::vector<FlowInfo> ListFlows(const std::string& run_dir = {}) {
  nicd_options options = {};
  options.size = sizeof options;
  options.run_dir = run_dir.c_str();
  nicd_flow* first = nullptr;
  nicd_error error;
  if (nicd_list_flows(&options, &first, &error) != NICD_OK) throw Error(error.code, error.message);
  const std::unique_ptr<nicd_flow, void (*)(nicd_flow*)> list(first, nicd_free_flows);
  std::vector<FlowInfo> flows;
  for (const nicd_flow* flow = first; flow != nullptr; flow = flow->next) {
    flows.push_back({flow->name,
                     flow->interface,
                     flow->netdev,
                     {flow->rules, flow->rules + flow->rule_count},
                     flow->id,
                     flow->queues,
                     flow->flags});
  }
  return flows;
}

// Failures throw Error. A Batch and its Packets last until the next receive, and the bytes they
// point to until released: to keep a packet for longer, copy its links().
class Reader {
 public:
  explicit Reader(const std::string& flow, const ReaderOptions& options = {})
      : entries_(options.batch_entries) {
    nicd_options plain = {};
    plain.size = sizeof plain;
    if (options.queue) plain.flags |= NICD_ONE_QUEUE;
    if (!options.reconnect) plain.flags |= NICD_NO_RECONNECT;
    if (options.resume) plain.flags |= NICD_RESUME;
    plain.name = options.name.c_str();
    plain.run_dir = options.run_dir.c_str();
    plain.quota_bytes = options.quota_bytes;
    plain.queue = options.queue.value_or(0);
    plain.ring_entries = options.ring_entries;
    plain.timeout_ns = options.attach_timeout.count();
    nicd_reader* reader = nullptr;
    nicd_error error;
    if (nicd_attach(flow.c_str(), &plain, &reader, &error) != NICD_OK) {
      throw Error(error.code, error.message);
    }
    reader_.reset(reader);
  }

  // For an on-demand flow. See nicd_subscribe.
  void Subscribe(const std::string& matches) { Check(nicd_subscribe(get(), matches.c_str())); }
  void Unsubscribe(const std::string& matches) { Check(nicd_unsubscribe(get(), matches.c_str())); }

  // Sleeps. The batch is empty after the time-out, or if a signal handler ran.
  Batch Receive(std::chrono::nanoseconds timeout = kForever) {
    const int count = nicd_receive_wait(get(), entries_.data(), entries_.size(), timeout.count());
    return count == NICD_E_INTERRUPTED ? Batch() : Received(count);
  }
  Batch Spin(std::chrono::nanoseconds timeout = kForever) {
    return Received(nicd_receive_spin(get(), entries_.data(), entries_.size(), timeout.count()));
  }
  Batch TryReceive() { return Received(nicd_receive(get(), entries_.data(), entries_.size())); }

  // Whether one of the three calls above has returned END, and why.
  bool ended() const { return end_reason_.has_value(); }
  std::optional<uint32_t> end_reason() const { return end_reason_; }

  void ReleaseAll() { Check(nicd_release_all(get())); }
  void Release(std::span<const nicd_entry> entries) {
    Check(nicd_release(get(), entries.data(), entries.size()));
  }
  void Release(Packet packet) { Release(packet.links()); }

  // Discards all that waits to be received. Returns the number of packets.
  uint64_t Skip() {
    uint64_t skipped = 0;
    Check(nicd_skip(get(), &skipped));
    return skipped;
  }

  // Of a held packet, in its queue. See nicd_get_indexes.
  uint64_t IndexOf(Packet packet) const {
    uint64_t index = 0;
    Check(nicd_get_indexes(get(), packet.links().data(), 1, &index));
    return index;
  }

  // See nicd_fd and nicd_arm.
  int fd() const { return Check(nicd_fd(get())); }
  bool Arm() { return Check(nicd_arm(get())) != 0; }

  nicd_info info() const { return Get(nicd_get_info); }
  nicd_totals totals() const { return Get(nicd_get_totals); }
  nicd_counters counters(uint32_t queue = NICD_ALL_QUEUES) const {
    nicd_counters counters = {};
    counters.size = sizeof counters;
    Check(nicd_get_counters(get(), queue, &counters));
    return counters;
  }
  std::vector<nicd_region> regions() const {
    std::vector<nicd_region> regions(info().regions);
    for (uint32_t i = 0; i < regions.size(); ++i) {
      regions[i].size = sizeof(nicd_region);
      Check(nicd_get_region(get(), i, &regions[i]));
    }
    return regions;
  }
  void SetRegionBase(uint32_t index, const void* base) {
    Check(nicd_set_region_base(get(), index, base));
  }

  nicd_reader* get() const { return reader_.get(); }

 private:
  struct Detach {
    void operator()(nicd_reader* reader) const { nicd_detach(reader); }
  };

  int Check(int result) const {
    if (result < 0) [[unlikely]] {
      throw Error(result, nicd_last_error(get()));
    }
    return result;
  }

  Batch Received(int count) {
    if (Check(count) == 1 && (entries_[0].flags & NICD_END) != 0) end_reason_ = entries_[0].reason;
    return Batch({entries_.data(), static_cast<size_t>(count)});
  }

  template <typename Sized>
  Sized Get(int (*get_sized)(nicd_reader*, Sized*)) const {
    Sized sized = {};
    sized.size = sizeof sized;
    Check(get_sized(get(), &sized));
    return sized;
  }

  std::unique_ptr<nicd_reader, Detach> reader_;
  std::vector<nicd_entry> entries_;
  std::optional<uint32_t> end_reason_;
};

}  // namespace client
}  // namespace nicd
