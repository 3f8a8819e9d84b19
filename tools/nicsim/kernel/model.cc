#include "tools/nicsim/kernel/model.h"

#include <infiniband/verbs.h>

#include <thread>

#include "tools/nicsim/kernel/interpose.h"
#include "tools/nicsim/kernel/netdev.h"

// Present only in a program built with ThreadSanitizer.
extern "C" {
[[gnu::weak, gnu::visibility("default")]] void AnnotateIgnoreWritesBegin(const char*, int);
[[gnu::weak, gnu::visibility("default")]] void AnnotateIgnoreWritesEnd(const char*, int);
}

namespace nicsim {
namespace {

constexpr size_t kMaxOutboxBytes = 64 << 20;

}  // namespace

// Drivers order their accesses against a card's with fences, which ThreadSanitizer does not follow.
// So it is told to ignore the model's reads and writes, as it never sees a card's.
class Model::Lock {
 public:
  explicit Lock(Model& model) : guard_(model.mutex_) {
    if (AnnotateIgnoreWritesBegin != nullptr) AnnotateIgnoreWritesBegin(__FILE__, __LINE__);
  }
  ~Lock() {
    if (AnnotateIgnoreWritesEnd != nullptr) AnnotateIgnoreWritesEnd(__FILE__, __LINE__);
  }

 private:
  std::lock_guard<std::mutex> guard_;
};

Model::Model(const Options& options, const std::string& tree, Hooks hooks)
    : options_(options),
      profile_(options),
      hooks_(std::move(hooks)),
      violations_(options.print_violations),
      clock_(options.clock_khz) {
  for (int i = 0; i < options_.ports; ++i) {
    devices_.emplace_back(new Device{i, NetdevName(options_, i),
                                     Port(options_, profile_, violations_, clock_),
                                     PortFiles(tree, options_, i), permissions_, locked_bytes_});
  }
  for (const Fault& fault : options_.faults) Inject(fault);
}

Device& Model::DeviceAt(int port) {
  ValidatePort(options_, port);
  return *devices_[port];
}

bool Model::Present(int port) {
  const Lock lock(*this);
  return port < options_.ports && devices_[port]->present;
}

int Model::Open(int port) {
  const Lock lock(*this);
  const auto fail = [](int error) {
    errno = error;
    return -1;
  };
  if (port >= options_.ports || !devices_[port]->present) return fail(ENOENT);
  Fd file = Context::MakeFile();
  if (!file) return -1;
  if (!MarkFile(file.get(), port == 0 ? FileKind::kDevice0 : FileKind::kDevice1))
    return fail(EMFILE);
  contexts_[file.get()] = std::make_unique<Context>(*devices_[port], file.get());
  if (hooks_.wake) hooks_.wake();
  return file.Release();
}

void Model::Close(int fd) {
  const Lock lock(*this);
  contexts_.erase(fd);
  for (const auto& [file, context] : contexts_) context->CloseChannel(fd);
}

int Model::Execute(int fd, const Call& call) {
  const Lock lock(*this);
  const auto context = contexts_.find(fd);
  if (context == contexts_.end()) return EIO;
  const int error = context->second->Execute(call);
  WakeIfNeeded();
  return error;
}

bool Model::AnswerNetdev(unsigned long request, ifreq& argument) {
  const Lock lock(*this);
  return std::ranges::any_of(
      devices_, [&](const auto& device) { return AnswerNetdevIoctl(*device, request, argument); });
}

size_t Model::Receive(std::span<const FrameView> frames, int port, bool lossless,
                      std::chrono::milliseconds patience) {
  using std::chrono::steady_clock;
  Device& device = DeviceAt(port);
  CheckFrames(frames);
  size_t taken = 0;
  for (steady_clock::time_point stuck_since;;) {
    const size_t before = taken;
    {
      const Lock lock(*this);
      taken += ReceiveLocked(device, frames.subspan(taken), lossless);
      WakeIfNeeded();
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

size_t Model::ReceiveLocked(Device& device, std::span<const FrameView> frames, bool lossless) {
  if (!device.present) {
    device.stats().received += frames.size();
    device.stats().link_drops += frames.size();
    return frames.size();
  }
  const size_t taken = device.port.Receive(frames, lossless);
  device.files.SetOutOfBuffer(device.out_of_buffer());
  return taken;
}

Model::Activity Model::Step() {
  const Lock lock(*this);
  const size_t sent = StepLocked();
  reported_idle_ = !NeedsStepping();
  reported_rules_ = devices_[0]->stats().live(Object::kFlow) > 0;
  return {sent, reported_idle_, reported_rules_};
}

size_t Model::StepLocked() {
  size_t count = 0;
  for (const auto& device : devices_) {
    const uint64_t requests = device->stats().rdma_requests;
    std::vector<Frame> sent = device->port.Step();
    count += device->stats().rdma_requests - requests;
    if (sent.empty()) continue;
    count += sent.size();
    device->files.SetOutOfBuffer(device->out_of_buffer());  // A sniffer may have lost some.
    if (devices_.size() == 2) {
      ReceiveLocked(*devices_[1 - device->index], std::vector<FrameView>(sent.begin(), sent.end()),
                    false);
    }
    if (hooks_.sent && device->index == 0) hooks_.sent(sent);
    if (!keep_sent_) continue;
    for (Frame& frame : sent) outboxes_[device->index].Add(std::move(frame));
  }
  // A reliable connection completes its receives on the other port.
  for (const auto& device : devices_) device->port.FinishCompletions();
  return count;
}

bool Model::NeedsStepping() const {
  return std::ranges::any_of(devices_,
                             [](const auto& device) { return device->port.NeedsStepping(); });
}

void Model::WakeIfNeeded() {
  const bool first_rule = !reported_rules_ && devices_[0]->stats().live(Object::kFlow) > 0;
  if (!hooks_.wake || !(first_rule || (reported_idle_ && NeedsStepping()))) return;
  reported_idle_ = false;
  reported_rules_ |= first_rule;
  hooks_.wake();
}

void Model::Outbox::Add(Frame frame) {
  bytes += frame.size();
  frames.push_back(std::move(frame));
  for (; bytes > kMaxOutboxBytes; frames.pop_front()) bytes -= frames.front().size();
}

void Model::KeepSent(bool keep) {
  const Lock lock(*this);
  keep_sent_ = keep;
}

std::vector<Frame> Model::TakeSent(int port) {
  ValidatePort(options_, port);
  const Lock lock(*this);
  StepLocked();
  Outbox taken = std::exchange(outboxes_[port], {});
  return {std::move_iterator(taken.frames.begin()), std::move_iterator(taken.frames.end())};
}

void Model::Inject(const Fault& fault) {
  Validate(options_, fault);
  const Lock lock(*this);
  Device& device = *devices_[fault.port];
  PendingFaults& pending = device.port.hardware().faults;
  switch (fault.kind) {
    case Fault::kNoNetRaw:
      permissions_.net_raw = false;
      break;
    case Fault::kMemlock:
      permissions_.memlock_limit = fault.value;
      break;
    case Fault::kFailCreate:
      permissions_.creations_until_failure[static_cast<size_t>(fault.object)] =
          std::max<uint64_t>(fault.value, 1);
      break;
    case Fault::kRxError:
      ++pending.rx_errors;
      break;
    case Fault::kRxFatal:
      ++pending.rx_fatals;
      break;
    case Fault::kTxFatal:
      ++pending.tx_fatals;
      break;
    case Fault::kCqOverrun:
      ++pending.cq_overruns;
      break;
    case Fault::kLinkDown:
    case Fault::kLinkUp:
      SetLink(device, fault.kind == Fault::kLinkUp);
      break;
    case Fault::kNoDevice:
    case Fault::kDeviceFatal:
    case Fault::kDeviceReturn:
      SetPresent(device, fault.kind == Fault::kDeviceReturn);
      break;
    case Fault::kPortDrops:
      device.stats().port_drops += fault.value;
      break;
    case Fault::kClear:
      permissions_ = {};
      pending = {};
      break;
  }
}

void Model::SetLink(Device& device, bool up) {
  if (device.port.link_up() == up) return;
  device.port.set_link_up(up);
  device.files.SetLink(up);
  for (const auto& [file, context] : contexts_) {
    if (context->On(device))
      context->PostPortEvent(up ? IBV_EVENT_PORT_ACTIVE : IBV_EVENT_PORT_ERR);
  }
}

void Model::SetPresent(Device& device, bool present) {
  if (std::exchange(device.present, present) == present) return;
  if (present) {
    device.at_return = device.stats();
    device.files.SetOutOfBuffer(0);
  }
  device.files.SetPresent(present);
  for (const auto& [file, context] : contexts_) {
    if (!present && context->On(device)) context->Disassociate();
  }
}

void Model::SetClock(uint64_t nanoseconds) {
  const Lock lock(*this);
  clock_.Set(nanoseconds);
}

void Model::AdvanceClock(uint64_t nanoseconds) {
  const Lock lock(*this);
  clock_.Advance(nanoseconds);
}

Stats Model::GetStats(int port) {
  const Lock lock(*this);
  Stats stats = DeviceAt(port).stats();
  stats.violations = violations_.count();
  return stats;
}

std::vector<Rule> Model::Rules(int port) {
  const Lock lock(*this);
  const Device& device = DeviceAt(port);
  std::vector<Rule> rules;
  for (const auto& [file, context] : contexts_) {
    if (context->On(device)) context->AppendRules(rules);
  }
  return rules;
}

std::vector<std::string> Model::Violations() {
  const Lock lock(*this);
  return violations_.messages();
}

}  // namespace nicsim
