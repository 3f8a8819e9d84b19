// C++20 over <nicd/streams.h>, in this header alone. docs/guide/streams.md is the manual.
// Failures throw Error. The `size` of each struct is set here.
#pragma once

#include <nicd/streams.h>

#include <nicd/send.hpp>

namespace nicd {
inline namespace client {
namespace detail {

inline int Check(int result) {
  if (result < 0) throw Error(result, nicd_strerror(result));
  return result;
}

inline void Check(int result, const nicd_error& error) {
  if (result < 0) throw Error(result, error.message);
}

template <typename T>
T Sized(T value = {}) {
  value.size = sizeof value;
  return value;
}

template <typename T>
using Owner = std::unique_ptr<T, void (*)(T*)>;

// Calls `create` with `arguments`, a place for the result and an error.
template <typename T, typename Create, typename... Arguments>
Owner<T> Make(void (*destroy)(T*), Create create, Arguments... arguments) {
  T* made = nullptr;
  nicd_error error;
  Check(create(arguments..., &made, &error), error);
  return {made, destroy};
}

// The address of a temporary, for the length of one call.
template <typename T>
const T* Address(const T& value) {
  return &value;
}

}  // namespace detail

inline nicd_protocol GetProtocol(const std::string& name) {
  auto protocol = detail::Sized<nicd_protocol>();
  nicd_error error;
  detail::Check(nicd_get_protocol(name.c_str(), &protocol, &error), error);
  return protocol;
}

class Tracker {
 public:
  explicit Tracker(const nicd_protocol& protocol)
      : tracker_(detail::Make(nicd_tracker_destroy, nicd_tracker_create,
                              detail::Address(detail::Sized(protocol)))) {}

  void Add(const Batch& batch) {
    detail::Check(nicd_tracker_add(tracker_.get(), batch.entries().data(), batch.entries().size()));
  }

  nicd_stream_counts counts() const {
    auto counts = detail::Sized<nicd_stream_counts>();
    detail::Check(nicd_tracker_get_counts(tracker_.get(), &counts));
    return counts;
  }

 private:
  detail::Owner<nicd_tracker> tracker_;
};

// Any thread may call it. The readers and the chunks' memory outlive it.
class Assembler {
 public:
  Assembler(const nicd_protocol& protocol, const nicd_assembler_options& options)
      : assembler_(detail::Make(nicd_assembler_destroy, nicd_assembler_create,
                                detail::Address(detail::Sized(protocol)),
                                detail::Address(detail::Sized(options)))) {}

  // New memory, or a chunk that has been used.
  void Supply(const nicd_chunk& chunk) { detail::Check(nicd_assembler_supply(get(), &chunk)); }
  // Returns the source's number.
  uint32_t Attach(Reader& reader) {
    return detail::Check(nicd_assembler_attach(get(), reader.get()));
  }

  // Nothing after the time-out, if a signal handler ran, or at the end, which sets `*ended`.
  std::optional<nicd_chunk> Receive(std::chrono::nanoseconds timeout = kForever,
                                    uint32_t source = NICD_ALL_SOURCES, bool* ended = nullptr) {
    nicd_chunk chunk;
    const int result = nicd_assembler_receive(get(), source, &chunk, timeout.count());
    if (ended != nullptr) *ended = result == NICD_NO_MORE_CHUNKS;
    if (result == NICD_E_INTERRUPTED || detail::Check(result) != NICD_CHUNK) return std::nullopt;
    return chunk;
  }

  // To stop: flush, and then take until there is nothing.
  void Flush() { detail::Check(nicd_assembler_flush(get())); }
  std::optional<nicd_chunk> Take() {
    nicd_chunk chunk;
    return detail::Check(nicd_assembler_take(get(), &chunk)) == NICD_CHUNK ? std::optional(chunk)
                                                                           : std::nullopt;
  }

  nicd_stream_counts counts() const {
    auto counts = detail::Sized<nicd_stream_counts>();
    detail::Check(nicd_assembler_get_counts(get(), &counts));
    return counts;
  }

  nicd_assembler* get() const { return assembler_.get(); }

 private:
  detail::Owner<nicd_assembler> assembler_;
};

class Arbiter {
 public:
  // A line for each of the readers, which outlive it.
  Arbiter(const nicd_protocol& protocol, std::span<Reader> readers,
          const nicd_arbiter_options& options = {})
      : arbiter_(detail::Make(nicd_arbiter_destroy, nicd_arbiter_create,
                              detail::Address(detail::Sized(protocol)),
                              detail::Address(detail::Sized(options)), Handles(readers).data(),
                              static_cast<uint32_t>(readers.size()))) {}

  // Valid until the next call. Empty after the time-out, or if a signal handler ran.
  std::span<const nicd_event> Receive(std::chrono::nanoseconds timeout = kForever) {
    const int count = nicd_arbiter_receive(get(), events_.data(), events_.size(), timeout.count());
    if (count == NICD_E_INTERRUPTED || detail::Check(count) == 0) return {};
    ended_ = events_[0].kind == NICD_KIND_END;
    return {events_.data(), static_cast<size_t>(count)};
  }
  bool ended() const { return ended_; }
  void Finish() { detail::Check(nicd_arbiter_finish(get())); }

  nicd_arbiter_counts counts() const {
    auto counts = detail::Sized<nicd_arbiter_counts>();
    detail::Check(nicd_arbiter_get_counts(get(), &counts));
    return counts;
  }
  nicd_race_counts race(uint32_t line) const {
    auto race = detail::Sized<nicd_race_counts>();
    detail::Check(nicd_arbiter_get_line(get(), line, &race, nullptr));
    return race;
  }
  nicd_stream_counts stream(uint32_t line) const {
    auto stream = detail::Sized<nicd_stream_counts>();
    detail::Check(nicd_arbiter_get_line(get(), line, nullptr, &stream));
    return stream;
  }

  nicd_arbiter* get() const { return arbiter_.get(); }

 private:
  static std::vector<nicd_reader*> Handles(std::span<Reader> readers) {
    std::vector<nicd_reader*> handles;
    for (const Reader& reader : readers) handles.push_back(reader.get());
    return handles;
  }

  detail::Owner<nicd_arbiter> arbiter_;
  std::vector<nicd_event> events_ = std::vector<nicd_event>(128);
  bool ended_ = false;
};

// An event's data: in place if it lies in one link, and otherwise copied into `scratch`.
inline std::span<const uint8_t> DataOf(const nicd_event& event, std::vector<uint8_t>& scratch) {
  if (event.data != nullptr || event.header.length == 0) return {event.data, event.header.length};
  scratch.resize(event.header.length);
  return Packet(event.packet).CopyTo(scratch, event.frame_offset);
}

class Pacer {
 public:
  explicit Pacer(const nicd_pace& pace)
      : pacer_(detail::Make(nicd_pacer_destroy, nicd_pacer_create,
                            detail::Address(detail::Sized(pace)))) {}

  // False after the time-out, or if a signal handler ran. See nicd_pacer_wait.
  [[nodiscard]] bool Wait(size_t frame_bytes, uint64_t nanoseconds = 0,
                          std::chrono::nanoseconds timeout = kForever) {
    return nicd_pacer_wait(get(), frame_bytes, nanoseconds, timeout.count()) == NICD_OK;
  }

  nicd_pacer* get() const { return pacer_.get(); }

 private:
  detail::Owner<nicd_pacer> pacer_;
};

// Sends payloads to one destination. See nicd_udp_headers_for.
class UdpSender {
 public:
  UdpSender(const std::string& interface_name, const std::string& source,
            const std::string& destination, const std::optional<nicd_pace>& pace = {},
            const std::string& destination_mac = {}, const nicd_send_options& options = {})
      : sender_(interface_name, options), pacer_(pace) {
    nicd_error error;
    detail::Check(nicd_udp_headers_for(sender_.get(), source.c_str(), destination.c_str(),
                                       destination_mac.c_str(), &headers_, &error),
                  error);
  }

  // Waits for room, and for the pace.
  void Send(std::span<const uint8_t> payload) {
    int result = NICD_E_INTERRUPTED;
    while (result == NICD_E_INTERRUPTED) {
      result = nicd_send_udp(sender_.get(), pacer_ ? pacer_->get() : nullptr, &headers_,
                             payload.data(), payload.size(), NICD_FOREVER);
    }
    if (result == NICD_E_ARGUMENT)
      throw Error(result, "the payload is too long for the interface's MTU");
    if (result < 0) throw Error(result, nicd_sender_last_error(sender_.get()));
  }
  // Destruction abandons what has not left, so call this first.
  void Flush() { sender_.Flush(); }

  nicd_udp_headers& headers() { return headers_; }  // For a VLAN, a hop limit or a traffic class.
  Sender& sender() { return sender_; }

 private:
  Sender sender_;
  std::optional<Pacer> pacer_;
  nicd_udp_headers headers_ = {};
};

}  // namespace client
}  // namespace nicd
