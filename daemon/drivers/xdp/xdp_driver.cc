#include "daemon/drivers/xdp/xdp_driver.h"

#include <sys/eventfd.h>

#include "absl/strings/str_join.h"
#include "base/netlink.h"
#include "base/text.h"
#include "daemon/drivers/host/netdev.h"
#include "daemon/drivers/xdp/attachment.h"
#include "daemon/drivers/xdp/maps.h"
#include "daemon/drivers/xdp/send_queue.h"
#include "daemon/util/log.h"

namespace nicd::xdp {
namespace {

// No event tells that another program has let go of a queue, or that a driver has changed them.
constexpr Nanos kCheckInterval = kSecond;

// Between tries that may disturb the device, while it stays as it was when the last one failed.
constexpr Nanos kFirstBackOff = 2 * kSecond;
constexpr Nanos kLongestBackOff = 600 * kSecond;

// A look at an overloaded device interrupts its pollers.
constexpr Nanos kLookSpacing = 10 * kMillisecond;

constexpr uint32_t kTaggedHeaderBytes = 18;
constexpr uint32_t kDoublyTaggedHeaderBytes = 22;

absl::Status CheckModeOn(const Link& link, const std::string& mode) {
  if (mode == "auto" || mode == "generic") return absl::OkStatus();
  if (mode != "zero-copy" && mode != "native") {
    return Invalid("AF_XDP has no receive mode ", Quoted(mode),
                   "; the modes are auto, zero-copy, native and generic");
  }
  const std::optional<XdpFeatures> features = ReadXdpFeatures(link.index);
  if (!features || (mode == "native" ? features->native : features->zero_copy))
    return absl::OkStatus();
  return Refused(mode == "native" ? "native XDP" : mode, " was refused: the driver of ", link.name,
                 " lacks it; try --rx-mode auto");
}

// The stage's receiver, with the interface's health.
class XdpReceiver final : public Receiver {
 public:
  XdpReceiver(std::unique_ptr<Receiver> sink, const absl::Status& health)
      : sink_(std::move(sink)), health_(health) {}

  absl::Status AddRules(std::span<const Rule> rules) override { return sink_->AddRules(rules); }
  void RemoveRules(std::span<const uint32_t> ids) override { sink_->RemoveRules(ids); }
  absl::Status SetHashing(Hashing hashing) override { return sink_->SetHashing(hashing); }
  std::optional<uint64_t> Matched() override { return sink_->Matched(); }
  absl::Status Health() const override { return health_; }
  std::vector<std::string> Notes() const override { return sink_->Notes(); }

 private:
  std::unique_ptr<Receiver> sink_;
  const absl::Status& health_;
};

// Those on the device's NUMA node, if there are any.
std::vector<Poller*> PollersFor(const PollerSet& pollers, std::optional<uint32_t> numa_node) {
  std::vector<Poller*> chosen = pollers.Place(software::kMaxSorters, numa_node);
  chosen.erase(std::find(chosen.begin() + 1, chosen.end(), chosen.front()), chosen.end());
  return chosen;
}

class XdpDriver final : public Driver, private software::Selector {
 public:
  XdpDriver(const DriverContext& context, std::string name, Link link, std::string rx_mode,
            Filter filter)
      : loop_(context.loop),
        name_(std::move(name)),
        numa_node_(NumaNodeOf(link)),
        pollers_(PollersFor(context.pollers, numa_node_)),
        rx_mode_(std::move(rx_mode)),
        link_(std::move(link)),
        filter_(std::move(filter)),
        stage_(pollers_, shm::Clock::kRealtime, numa_node_, this),
        send_queue_(*pollers_.front()) {}

  absl::Status Start() {
    NICD_ASSIGN_OR_RETURN(events_, WatchLinks());
    NICD_ASSIGN_OR_RETURN(watch_, loop_.Watch(events_.get(), [this] { Check(); }));
    if (absl::StatusOr<shm::Fd> events = WatchEthtool(); events.ok()) {
      ethtool_events_ = *std::move(events);
      NICD_ASSIGN_OR_RETURN(ethtool_watch_,
                            loop_.Watch(ethtool_events_.get(), [this] { Check(); }));
    }
    NICD_ASSIGN_OR_RETURN(query_watch_, loop_.Watch(filter_.queries_fd(), [this] {
      filter_.TakeQueries([this](std::span<const uint8_t> frame) { host_port_.Hear(frame); });
    }));
    alarm_.Reset(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
    if (!alarm_) return SystemError("eventfd");
    NICD_ASSIGN_OR_RETURN(alarm_watch_, loop_.Watch(alarm_.get(), [this] { OnAlarm(); }));
    NICD_RETURN_IF_ERROR(Attach());
    Check();
    return absl::OkStatus();
  }

  InterfaceInfo Describe() override {
    return {.driver = "xdp",
            .identity = IdentityOf(link_.name),
            .health = health_,
            .rx_mode = attachment_ ? attachment_->mode() : "",
            .rx_mode_reason = attachment_ ? attachment_->reason() : "",
            .device = link_.name,
            .netdev = link_.name,
            .mac = ToString(link_.mac),
            .mtu = link_.mtu,
            .numa_node = numa_node_};
  }

  InterfaceCounters ReadCounters() override {
    InterfaceCounters counters = counters_;
    counters.out_of_buffer = earlier_drops_ + (attachment_ ? attachment_->Drops().frames : 0);
    if (const auto link = FindLink(link_.name); link.ok()) {
      counters.port_drops = link->missed;
      counters.link_drops = link->dropped;
    }
    return counters;
  }

  HostPort* host_port() override { return &host_port_; }

  absl::StatusOr<QueuePlan> Plan(const FlowOptions& options) override {
    if (options.spec.mirror()) {
      return Refused(
          "AF_XDP cannot mirror: a frame goes either to nicd or to the kernel; attach another "
          "reader to the flow that owns the packets, or use tcpdump for those that none owns");
    }
    QueuePlan plan =
        stage_.Plan(options, {.possible = std::min(link_.mtu + kDoublyTaggedHeaderBytes,
                                                   software::Handoff::kLongestFrame)});
    if (link_.kind.empty() && HasFeatureOn(link_.name, "rx-vlan-hw-parse")) {
      plan.notes.push_back(absl::StrCat(link_.name,
                                        " removes VLAN tags before nicd sees them; to keep them, "
                                        "run ethtool -K ",
                                        link_.name, " rxvlan off"));
    }
    return plan;
  }

  absl::StatusOr<std::unique_ptr<Receiver>> Open(const FlowOptions& options,
                                                 Queues queues) override {
    LookForDrops();  // Earlier ones do not concern this flow.
    return std::make_unique<XdpReceiver>(stage_.Open(options, queues), health_);
  }

  absl::StatusOr<SendPlan> PlanSender() override {
    return SendPlan{pollers_.front(),
                    std::min(link_.mtu + kTaggedHeaderBytes, SendQueue::kLongestFrame),
                    ToString(link_.mac)};
  }

  absl::StatusOr<std::unique_ptr<Transmitter>> OpenSender(Sender& sender) override {
    return send_queue_.Open(sender);
  }

  // Trying a mode means letting go of the device for a moment, so what is known comes first.
  absl::Status CheckMode(const std::string& rx_mode) override {
    NICD_RETURN_IF_ERROR(CheckModeOn(link_, rx_mode));
    const bool passed_over = attachment_ && rx_mode_ == "auto" && rx_mode != attachment_->mode() &&
                             (rx_mode == "zero-copy" || rx_mode == "native") &&
                             attachment_->mode() != "zero-copy";
    return passed_over ? Refused(attachment_->reason(), "; keep --rx-mode auto") : absl::OkStatus();
  }

  absl::Status SetMode(const std::string& rx_mode) override {
    const std::string before = std::exchange(rx_mode_, rx_mode);
    if (!attachment_ || rx_mode == before || rx_mode == attachment_->mode())
      return absl::OkStatus();
    Detach(shm::GapReason::kQueueReset);
    absl::Status status = Attach();
    if (!status.ok()) rx_mode_ = before;
    Check();
    return status;
  }

 private:
  // The device's index, MTU and queues, and the mode that is wanted.
  using Shape = std::tuple<uint32_t, uint32_t, uint32_t, std::string>;
  struct Failure {
    Shape shape;
    absl::Status status;
    Nanos time;
    Nanos pause;
  };

  absl::Status CheckRoom(std::span<const Pattern> patterns) const override {
    return filter_.CheckRoom(patterns);
  }
  absl::Status Select(std::span<const Pattern> patterns) override { return filter_.Add(patterns); }

  void Deselect(std::span<const Pattern> patterns) override {
    filter_.Remove(patterns);
    if (attachment_) attachment_->Drain();
    LookForDrops();
  }

  absl::Status Attach() {
    auto attachment =
        Attachment::Create(link_, rx_mode_, {filter_, stage_, alarm_.get(), numa_node_});
    is_taken_ = absl::IsAlreadyExists(attachment.status());
    if (is_taken_) return Refused(attachment.status().message());
    NICD_ASSIGN_OR_RETURN(attachment_, std::move(attachment));
    failure_.reset();
    overruns_ = OverrunWatch({link_.missed, link_.dropped});
    send_queue_.SetSocket(&attachment_->send_socket());
    host_port_.Bind(link_.name);
    return absl::OkStatus();
  }

  absl::Status Reattach() {
    NICD_RETURN_IF_ERROR(Attachment::Check(link_.name));
    const Shape shape = {link_.index, link_.mtu, CountReceiveQueues(link_.name), rx_mode_};
    if (failure_ && failure_->shape != shape) failure_.reset();
    if (failure_ && Now() < failure_->time + failure_->pause) return failure_->status;
    absl::Status status = Attach();
    if (status.ok()) return status;
    const Nanos back_off =
        std::clamp(failure_ ? 2 * failure_->pause : 0, kFirstBackOff, kLongestBackOff);
    failure_ = {shape, status, Now(), is_taken_ ? kCheckInterval / 2 : back_off};
    return status;
  }

  // Frames of the new queues have gone to the kernel meanwhile.
  void FollowQueues(const Link& link) {
    const uint32_t queues = CountReceiveQueues(link.name);
    if (!attachment_->Suits(link) || queues < attachment_->queues())
      return Detach(shm::GapReason::kQueueReset);
    if (queues == attachment_->queues()) return;
    if (!attachment_->GrowTo(queues).ok()) return Detach(shm::GapReason::kQueueReset);
    attachment_->Drain();
    stage_.ReportLoss(shm::GapReason::kQueueReset);
  }

  // The gap follows the last frame that came before it.
  void Detach(shm::GapReason reason) {
    attachment_->Stop();
    stage_.ReportLoss(reason);
    earlier_drops_ += attachment_->Drops().frames;
    send_queue_.SetSocket(nullptr);
    attachment_.reset();
  }

  void LookForDrops(const Link& link) {
    attachment_->LookForDrops();
    const DeviceDrops drops = {link.missed, link.dropped, attachment_->Drops().failed_refills};
    if (!overruns_.HasOverrun(drops, Now())) return;
    attachment_->Drain();
    stage_.ReportLoss(shm::GapReason::kOverrun);
  }

  void LookForDrops() {
    last_look_ = Now();
    if (const auto link = FindLink(link_.name);
        attachment_ && link.ok() && link->index == link_.index)
      LookForDrops(*link);
  }

  void OnAlarm() {
    eventfd_t ignored = 0;
    eventfd_read(alarm_.get(), &ignored);
    look_timer_ = loop_.After(last_look_ + kLookSpacing - Now(), [this] { LookForDrops(); });
  }

  void Check() {
    netlink::Discard(events_.get());
    if (ethtool_events_) netlink::Discard(ethtool_events_.get());
    timer_ = loop_.After(kCheckInterval, [this] { Check(); });
    const absl::StatusOr<Link> link = FindLink(name_);
    if (!link.ok() && !absl::IsNotFound(link.status())) return;
    const absl::Status health = Follow(link);
    send_queue_.SetLink(health.ok());
    if (health == health_) return;
    health_ = health;
    log::Write(health.ok() ? log::Level::kInfo : log::Level::kWarning,
               absl::StrCat(link_.name, ": ", health.ok() ? "receiving again" : health.message()));
  }

  // Catches up with the device, and returns its health.
  absl::Status Follow(const absl::StatusOr<Link>& link) {
    if (attachment_ &&
        (!link.ok() || link->index != link_.index || !attachment_->send_socket().IsBound())) {
      ++counters_.device_failures;
      Detach(shm::GapReason::kDeviceFailure);
    }
    if (!link.ok()) return absl::UnavailableError("the device has gone");
    if (attachment_ && link_.up && (!link->up || link->carrier_losses != link_.carrier_losses)) {
      ++counters_.link_downs;
      attachment_->Drain();
      stage_.ReportLoss(shm::GapReason::kLinkDown);
    }
    if (attachment_) LookForDrops(*link);
    if (attachment_) FollowQueues(*link);
    if (std::exchange(link_, *link).name != link->name) host_port_.Bind(link_.name);
    if (!attachment_) NICD_RETURN_IF_ERROR(Reattach());
    return link_.up ? absl::OkStatus() : absl::UnavailableError("the link is down");
  }

  EventLoop& loop_;
  const std::string name_;  // The device's name or altname, as it was given.
  const std::optional<uint32_t> numa_node_;
  const std::vector<Poller*> pollers_;  // The first has queue 0, which also sends.
  std::string rx_mode_;
  Link link_;  // As last seen.
  Filter filter_;
  software::Stage stage_;
  SendQueue send_queue_;
  HostPort host_port_{loop_, {.filters_flows = true}};
  shm::Fd alarm_;
  std::unique_ptr<Attachment> attachment_;  // Null while the device is away.
  bool is_taken_ = false;  // The last try failed for another program, and so disturbed nothing.
  std::optional<Failure> failure_;
  absl::Status health_;
  InterfaceCounters counters_;
  uint64_t earlier_drops_ = 0;
  OverrunWatch overruns_;
  Nanos last_look_ = 0;
  shm::Fd events_;
  shm::Fd ethtool_events_;
  EventLoop::Handle watch_;
  EventLoop::Handle ethtool_watch_;
  EventLoop::Handle query_watch_;
  EventLoop::Handle timer_;
  EventLoop::Handle alarm_watch_;
  EventLoop::Handle look_timer_;
};

// A device on top of others would see frames late, and without their tags.
absl::Status CheckKind(const Link& link) {
  if (!link.ethernet) return Refused("it is not an Ethernet device");
  const bool vlan = link.kind == "vlan";
  if (!vlan && !link.is_bond()) return absl::OkStatus();
  NICD_ASSIGN_OR_RETURN(const std::vector<Link> links, ListLinks());
  std::vector<std::string> names;
  for (const Link& other : links) {
    if (vlan ? other.index == link.parent : other.master == link.index) names.push_back(other.name);
  }
  if (vlan) {
    return Refused("it is a VLAN device; add ", names.empty() ? "its parent" : names.front(),
                   " instead, and give its flows --vlan");
  }
  return Refused("it is a ", link.kind, "; add its members instead (",
                 names.empty() ? "it has none yet" : absl::StrJoin(names, ", "), ")");
}

absl::StatusOr<std::unique_ptr<Driver>> OpenNetdev(const DriverContext& context,
                                                   const std::string& netdev,
                                                   const std::string& rx_mode) {
  NICD_ASSIGN_OR_RETURN(Link link, FindLink(netdev));
  NICD_RETURN_IF_ERROR(Attachment::Check(netdev));
  NICD_ASSIGN_OR_RETURN(Filter filter, Filter::Load());
  auto driver =
      std::make_unique<XdpDriver>(context, netdev, std::move(link), rx_mode, std::move(filter));
  NICD_RETURN_IF_ERROR(driver->Start());
  return driver;
}

}  // namespace

std::string IdentityOf(const std::string& netdev) { return "netdev/" + netdev; }

// Each queue has a socket, its memory and three rings, and may hand frames to other pollers. The
// rest is the program and its maps.
Demand DemandOf(const std::string& netdev) {
  const uint64_t queues = std::min<uint64_t>(CountReceiveQueues(netdev), kXdpMaxQueues);
  const uint64_t chunks =
      queues * Socket::ZeroCopyChunks(ReceiveRingSize(netdev)) + Socket::kSendChunks;
  const uint64_t handoffs =
      std::min<uint64_t>(queues, software::kMaxSorters) * (software::kMaxSorters - 1);
  return {.heap_bytes =
              chunks * Socket::kChunkBytes + handoffs * software::Handoff::kMemoryBytes + (8 << 20),
          .descriptors = queues + 16,
          .mappings = 4 * queues + 10};
}

absl::Status CheckNetdev(const std::string& netdev, const std::string& rx_mode) {
  const absl::StatusOr<Link> link = FindLink(netdev);
  absl::Status status = link.ok() ? CheckKind(*link) : link.status();
  if (status.ok()) status = CheckModeOn(*link, rx_mode);
  return WithContext(absl::StrCat("cannot use ", Quoted(netdev)), status);
}

absl::StatusOr<std::unique_ptr<Driver>> OpenDriver(const DriverContext& context,
                                                   const std::string& netdev,
                                                   const std::string& rx_mode) {
  NICD_RETURN_IF_ERROR(CheckNetdev(netdev, rx_mode));
  auto driver = OpenNetdev(context, netdev, rx_mode);
  if (!driver.ok())
    return WithContext(absl::StrCat("cannot use ", Quoted(netdev)), driver.status());
  return driver;
}

}  // namespace nicd::xdp
