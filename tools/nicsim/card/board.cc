#include "tools/nicsim/card/board.h"

#include <algorithm>
#include <thread>

// Present only in a program built with ThreadSanitizer.
extern "C" {
[[gnu::weak, gnu::visibility("default")]] void AnnotateIgnoreWritesBegin(const char*, int);
[[gnu::weak, gnu::visibility("default")]] void AnnotateIgnoreWritesEnd(const char*, int);
}

namespace nicsim {
namespace {

constexpr size_t kMaxOutboxBytes = 64 << 20;

}  // namespace

Board::Lock::Lock(Board& board) : guard_(board.mutex_) {
  if (AnnotateIgnoreWritesBegin != nullptr) AnnotateIgnoreWritesBegin(__FILE__, __LINE__);
}

Board::Lock::~Lock() {
  if (AnnotateIgnoreWritesEnd != nullptr) AnnotateIgnoreWritesEnd(__FILE__, __LINE__);
}

Board::Board(const Options& options)
    : options_(options),
      profile_(options),
      violations_(options.print_violations),
      clock_(options.clock_khz) {
  for (int i = 0; i < options_.ports; ++i) {
    ports_.push_back(
        std::make_unique<Port>(Hardware{options_, profile_, violations_, creations_}, clock_));
  }
}

size_t Board::Receive(std::span<const FrameView> frames, int port, bool lossless,
                      std::chrono::milliseconds patience) {
  using std::chrono::steady_clock;
  ValidatePort(options_, port);
  CheckFrames(frames);
  size_t taken = 0;
  for (steady_clock::time_point stuck_since;;) {
    const size_t before = taken;
    {
      const Lock lock(*this);
      taken += Arrive(port, frames.subspan(taken), lossless);
      FinishCompletions();
      AfterActivity();
    }
    if (taken == frames.size()) return taken;
    if (taken > before || stuck_since == steady_clock::time_point())
      stuck_since = steady_clock::now();
    const auto waited = steady_clock::now() - stuck_since;
    if (waited >= patience) return taken;
    std::this_thread::sleep_for(std::clamp<steady_clock::duration>(
        waited / 4, std::chrono::microseconds(20), std::chrono::milliseconds(2)));
  }
}

size_t Board::Arrive(int port, std::span<const FrameView> frames, bool lossless) {
  if (Alive(port)) return ports_[port]->Receive(frames, lossless);
  Stats& stats = ports_[port]->hardware().stats;
  stats.received += frames.size();
  stats.link_drops += frames.size();
  return frames.size();
}

size_t Board::Step() {
  size_t count = 0;
  std::array<std::vector<Frame>, 2> leaving;
  for (int i = 0; i < options_.ports; ++i) {
    const uint64_t& requests = ports_[i]->hardware().stats.rdma_requests;
    const uint64_t before = requests;
    if (Alive(i)) ports_[i]->RunSendQueues(leaving[i], leaving[1 - i]);
    count += requests - before;
  }
  for (int i = 0; i < options_.ports; ++i) {
    std::vector<Frame>& frames = leaving[i];
    ports_[i]->Transmit(frames);
    if (frames.empty()) continue;
    count += frames.size();
    if (options_.ports == 2)
      Arrive(1 - i, std::vector<FrameView>(frames.begin(), frames.end()), false);
    OnSent(i, frames);
    if (!keep_sent_) continue;
    for (Frame& frame : frames) outboxes_[i].Add(std::move(frame));
  }
  for (const auto& port : ports_) port->Tidy();
  return count;
}

bool Board::NeedsStepping() const { return std::ranges::any_of(ports_, &Port::NeedsStepping); }

// A bond, like a reliable connection, writes completions on the other port.
void Board::FinishCompletions() {
  for (const auto& port : ports_) port->FinishCompletions();
}

void Board::Outbox::Add(Frame frame) {
  bytes += frame.size();
  frames.push_back(std::move(frame));
  for (; bytes > kMaxOutboxBytes; frames.pop_front()) bytes -= frames.front().size();
}

void Board::KeepSent(bool keep) {
  const Lock lock(*this);
  keep_sent_ = keep;
}

std::vector<Frame> Board::TakeSent(int port) {
  ValidatePort(options_, port);
  const Lock lock(*this);
  Step();
  AfterActivity();
  Outbox taken = std::exchange(outboxes_[port], {});
  return {std::move_iterator(taken.frames.begin()), std::move_iterator(taken.frames.end())};
}

void Board::Inject(const Fault& fault) {
  Validate(options_, fault);
  const Lock lock(*this);
  Port& port = *ports_[fault.port];
  PendingFaults& pending = port.hardware().faults;
  switch (fault.kind) {
    case Fault::kRxError:
      ++pending.rx_errors;
      return;
    case Fault::kRxFatal:
      ++pending.rx_fatals;
      return;
    case Fault::kTxFatal:
      ++pending.tx_fatals;
      return;
    case Fault::kCqOverrun:
      ++pending.cq_overruns;
      return;
    case Fault::kPortDrops:
      port.hardware().stats.port_drops += fault.value;
      return;
    case Fault::kLinkDown:
    case Fault::kLinkUp:
      if (port.link_up() == (fault.kind == Fault::kLinkUp)) return;
      port.set_link_up(fault.kind == Fault::kLinkUp);
      break;
    case Fault::kFailCreate:
      OnFault(fault);  // First, as it may refuse.
      creations_.countdowns[static_cast<size_t>(fault.object)] = std::max<uint64_t>(fault.value, 1);
      return;
    case Fault::kClear:
      pending = {};
      creations_ = {};
      break;
    default:
      break;
  }
  OnFault(fault);
  AfterActivity();
}

void Board::SetClock(uint64_t nanoseconds) {
  const Lock lock(*this);
  clock_.Set(nanoseconds);
}

void Board::AdvanceClock(uint64_t nanoseconds) {
  const Lock lock(*this);
  clock_.Advance(nanoseconds);
}

Stats Board::GetStats(int port) {
  ValidatePort(options_, port);
  const Lock lock(*this);
  Stats stats = ports_[port]->hardware().stats;
  stats.violations = violations_.count();
  return stats;
}

std::vector<Rule> Board::Rules(int port) {
  ValidatePort(options_, port);
  const Lock lock(*this);
  return ListRules(port);
}

std::vector<std::string> Board::Violations() {
  const Lock lock(*this);
  return violations_.messages();
}

}  // namespace nicsim
