#include "client/pcap/stream.h"

#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <syslog.h>

#include <charconv>
#include <cstring>

namespace nicd::pcap {
namespace {

constexpr std::string_view kPrefix = "nicd:";

// A descriptor that the program knows keeps its number.
bool Replace(shm::Fd& known, shm::Fd fresh) {
  if (!known) return static_cast<bool>(known = std::move(fresh));
  return dup3(fresh.get(), known.get(), O_CLOEXEC) >= 0;
}

}  // namespace

bool Device::IsOurs(const char* name) {
  return name != nullptr && std::string_view(name).starts_with(kPrefix);
}

std::optional<Device> Device::Parse(const std::string& name) {
  Device device = {name.substr(kPrefix.size())};
  if (const size_t sign = device.flow.find('='); sign != std::string::npos) {
    device.subscriptions = device.flow.substr(sign + 1);
    device.flow.resize(sign);
  }
  if (const size_t sign = device.flow.find('@'); sign != std::string::npos) {
    const char* const end = device.flow.data() + device.flow.size();
    const auto [stop, error] =
        std::from_chars(device.flow.data() + sign + 1, end, device.queue.emplace());
    if (error != std::errc() || stop != end) return std::nullopt;
    device.flow.resize(sign);
  }
  return device.flow.empty() ? std::nullopt : std::optional(device);
}

// The reading thread's hold on the reader, against a pcap_stats from elsewhere.
class Stream::Turn {
 public:
  explicit Turn(Stream& stream) : busy_(stream.busy_) {
    while (busy_.exchange(true, std::memory_order_acquire)) sched_yield();
  }
  Turn(const Turn&) = delete;
  ~Turn() { busy_.store(false, std::memory_order_release); }

 private:
  std::atomic<bool>& busy_;
};

int Stream::Open(const Device& device) {
  device_ = device;
  const nicd_options options = {.size = sizeof options,
                                .flags = device.queue ? uint32_t{NICD_ONE_QUEUE} : 0,
                                .queue = device.queue.value_or(0)};
  nicd_reader* reader = nullptr;
  nicd_error error;
  int status = nicd_attach(device.flow.c_str(), &options, &reader, &error);
  reader_.reset(reader);
  if (status == NICD_OK && !device.subscriptions.empty())
    status = nicd_subscribe(reader, device.subscriptions.c_str());
  if (status != NICD_OK) {
    error_ = reader != nullptr ? nicd_last_error(reader) : error.message;
    if (error_.find(device.flow) == std::string::npos)
      error_ = "flow " + device.flow + ": " + error_;
    reader_.reset();
    return status;
  }
  on_demand_ = (preload::InfoOf(reader).flags & NICD_ON_DEMAND) != 0;
  raised_ = false;
  epoll_event readable = {.events = EPOLLIN};
  if (Replace(event_, shm::Fd(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK))) &&
      Replace(epoll_, shm::Fd(epoll_create1(EPOLL_CLOEXEC))) &&
      epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, event_.get(), &readable) == 0 &&
      epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, nicd_fd(reader), &readable) == 0) {
    return NICD_OK;
  }
  error_ = "flow " + device.flow + ": " + strerror(errno);
  reader_.reset();
  return NICD_E_SYSTEM;
}

void Stream::Fail(const std::string& why) {
  error_ = why;
  state_ = State::kFailed;
}

bool Stream::Refill() {
  if (state_ != State::kOpen) return false;
  const Turn turn(*this);
  nicd_release_all(reader_.get());
  const int count = nicd_receive(reader_.get(), entries_.data(), entries_.size());
  next_ = entries_.data();
  end_ = next_ + std::max(count, 0);
  host_time_ = 0;
  std::for_each_n(next_, std::min<size_t>(end_ - next_, preload::kPrefetchedAhead + 1),
                  preload::Prefetch);
  if (count == NICD_E_FORKED) {  // A program that opens its device and then becomes a daemon.
    lost_before_reset_ = lost_.load();
    ++uncounted_;
    if (Open(Device(device_)) != NICD_OK) state_ = State::kFailed;
  } else if (count < 0) {
    Fail(nicd_last_error(reader_.get()));
  }
  return count > 0;
}

const nicd_entry* Stream::NextSlowly() {
  while (next_ != end_ || Refill()) {
    const nicd_entry* const first = next_;
    next_ += nicd_packet_links(first);
    if ((first->flags & NICD_NOTICE) == 0) return first;
    Note(*first);
  }
  return nullptr;
}

void Stream::Note(const nicd_entry& notice) {
  if ((notice.flags & NICD_END) != 0) {
    const Turn turn(*this);
    Fail("flow " + device_.flow + " has ended: " + nicd_last_error(reader_.get()));
    if (notice.reason == NICD_END_OF_INPUT) state_ = State::kInputEnded;
    // Its descriptor would stay readable for ever.
    epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, nicd_fd(reader_.get()), nullptr);
    return;
  }
  lost_ += nicd_gap_lost(&notice);
  if (nicd_gap_lost(&notice) != 0) return;
  const bool reset = (notice.flags & NICD_RESET) != 0;
  if (reset) lost_before_reset_ = lost_.load();
  ++uncounted_;
  if (preload::Now() < next_complaint_) return;
  next_complaint_ = preload::Now() + preload::kSecond;
  const std::string text =
      "flow " + device_.flow + " may have lost packets that nobody could count: " +
      (reset ? "nicd restarted, or rebuilt the flow" : nicd_gap_reason_name(notice.reason));
  // Wireshark reads dumpcap's standard error as a protocol.
  if (strcmp(program_invocation_short_name, "dumpcap") != 0) return preload::Say(text);
  syslog(LOG_WARNING, "nicd: %s", text.c_str());
}

// Returns whether there is something to receive already.
bool Stream::Arm() {
  if (std::exchange(raised_, false)) Lower();
  const Turn turn(*this);
  return state_ == State::kOpen && nicd_arm(reader_.get()) != 0;
}

void Stream::Lower() {
  eventfd_t ignored = 0;
  eventfd_read(event_.get(), &ignored);
  raised_ = false;
}

// Lowering the event may swallow a Wake, so the caller must then look for its reason again.
void Stream::Sleep(preload::Nanos timeout) {
  if (raised_) return Lower();
  if (Arm()) return;
  pollfd fds[] = {{event_.get(), POLLIN},
                  {state_ == State::kOpen ? nicd_fd(reader_.get()) : -1, POLLIN}};
  ppoll(fds, std::size(fds), preload::Timeout(timeout).get(), nullptr);
  if (fds[0].revents != 0) Lower();
}

void Stream::Wake() const {
  const int error = errno;
  eventfd_write(event_.get(), 1);
  errno = error;
}

int Stream::Descriptor() {
  if (!std::exchange(watched_, true) && (next_ != end_ || Arm())) Raise();
  return epoll_.get();
}

void Stream::Raise() {
  if (!std::exchange(raised_, true)) Wake();
}

void Stream::Settle(bool end_is_news) {
  if (next_ != end_ || Refill() || (state_ != State::kOpen && end_is_news)) return Raise();
  Arm();
}

// The daemon knows of a loss before the reader has come to its gap.
Stream::Losses Stream::CountLosses() {
  uint64_t lost = std::max(lost_.load(), last_count_.load());
  if (!busy_.exchange(true, std::memory_order_acquire)) {
    nicd_counters counters = {.size = sizeof counters};
    if (nicd_get_counters(reader_.get(), NICD_ALL_QUEUES, &counters) == NICD_OK)
      lost = std::max(lost, lost_before_reset_ + counters.dropped);
    if (state_ == State::kOpen) nicd_arm(reader_.get());  // Asking may have taken a wake-up.
    busy_.store(false, std::memory_order_release);
  }
  last_count_ = lost;
  return {lost, uncounted_};
}

}  // namespace nicd::pcap
