#include "daemon/drivers/xdp/xdp_driver.h"

#include <sys/eventfd.h>

#include "absl/strings/str_join.h"
#include "daemon/drivers/netdev.h"
#include "daemon/drivers/xdp/attachment.h"
#include "daemon/drivers/xdp/send_queue.h"
#include "daemon/util/log.h"
#include "daemon/util/text.h"

namespace nicd::xdp {
namespace {

// A change in the number of queues is no link event, and a failed attachment deserves another try.
constexpr Nanos kCheckInterval = 2 * kSecond;

// A look at an overloaded device interrupts its pollers.
constexpr Nanos kLookSpacing = 10 * kMillisecond;

constexpr uint32_t kTaggedHeaderBytes = 18;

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
  absl::Status SetHashPorts(bool ports) override { return sink_->SetHashPorts(ports); }
  std::optional<uint64_t> Matched() override { return sink_->Matched(); }
  absl::Status Health() const override { return health_; }

 private:
  std::unique_ptr<Receiver> sink_;
  const absl::Status& health_;
};

class XdpDriver final : public Driver, private software::Selector {
 public:
  XdpDriver(const Host& host, Link link, std::string rx_mode, Filter filter)
      : loop_(host.loop),
        pollers_(host.pollers.Place(
            std::min<size_t>(host.pollers.all().size(), software::kMaxSorters), std::nullopt)),
        rx_mode_(std::move(rx_mode)),
        link_(std::move(link)),
        filter_(std::move(filter)),
        stage_(pollers_, shm::Clock::kRealtime, std::nullopt, this),
        send_queue_(*pollers_.front()) {}

  absl::Status Start() {
    NICD_ASSIGN_OR_RETURN(events_, WatchLinks());
    NICD_ASSIGN_OR_RETURN(watch_, loop_.Watch(events_.get(), [this] { Check(); }));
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
            .mac = link_.mac,
            .mtu = link_.mtu};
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

  Multicast* multicast() override { return &multicast_; }

  absl::StatusOr<QueuePlan> Plan(const FlowOptions& options) override {
    if (options.mirror) {
      return Refused(
          "AF_XDP cannot mirror: a frame goes either to nicd or to the kernel; attach another "
          "reader to the flow that owns the packets, or use tcpdump for those that none owns");
    }
    QueuePlan plan = stage_.Plan(options);
    if (link_.kind.empty() && StripsVlanTags(link_.name)) {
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
                    std::min(link_.mtu + kTaggedHeaderBytes, SendQueue::kLongestFrame), link_.mac};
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
    NICD_ASSIGN_OR_RETURN(attachment_,
                          Attachment::Create(link_, rx_mode_, filter_, stage_, alarm_.get()));
    overruns_ = OverrunWatch({link_.missed, link_.dropped});
    send_queue_.SetSocket(&attachment_->send_socket());
    if (const absl::Status status = multicast_.Bind(link_.name); !status.ok()) {
      log::Warn(link_.name, ": ", status.message());
    }
    return absl::OkStatus();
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
    DiscardLinkEvents(events_.get());
    timer_ = loop_.After(kCheckInterval, [this] { Check(); });
    const absl::StatusOr<Link> link = FindLink(link_.name);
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
    if (attachment_ && !attachment_->Covers(*link)) Detach(shm::GapReason::kQueueReset);
    link_ = *link;
    if (!attachment_) NICD_RETURN_IF_ERROR(Attach());
    return link_.up ? absl::OkStatus() : absl::UnavailableError("the link is down");
  }

  EventLoop& loop_;
  const std::vector<Poller*> pollers_;  // The first has queue 0, which also sends.
  std::string rx_mode_;
  Link link_;  // As last seen.
  Filter filter_;
  software::Stage stage_;
  SendQueue send_queue_;
  Multicast multicast_;
  shm::Fd alarm_;
  std::unique_ptr<Attachment> attachment_;  // Null while the device is away.
  absl::Status health_;
  InterfaceCounters counters_;
  uint64_t earlier_drops_ = 0;
  OverrunWatch overruns_;
  Nanos last_look_ = 0;
  shm::Fd events_;
  EventLoop::Handle watch_;
  EventLoop::Handle timer_;
  EventLoop::Handle alarm_watch_;
  EventLoop::Handle look_timer_;
};

// A device on top of others would see frames late, and without their tags.
absl::Status CheckKind(const Link& link) {
  if (!link.ethernet) return Refused("it is not an Ethernet device");
  const bool vlan = link.kind == "vlan";
  if (!vlan && link.kind != "bond" && link.kind != "team") return absl::OkStatus();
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

absl::StatusOr<std::unique_ptr<Driver>> OpenNetdev(const Host& host, const std::string& netdev,
                                                   const std::string& rx_mode) {
  NICD_ASSIGN_OR_RETURN(Link link, FindLink(netdev));
  NICD_ASSIGN_OR_RETURN(Filter filter, Filter::Load());
  auto driver = std::make_unique<XdpDriver>(host, std::move(link), rx_mode, std::move(filter));
  NICD_RETURN_IF_ERROR(driver->Start());
  return driver;
}

}  // namespace

bool IsNetdev(const std::string& name) { return FindLink(name).ok(); }

std::string IdentityOf(const std::string& netdev) { return "netdev/" + netdev; }

// Each queue has a socket, its memory and three rings, and may hand frames to other pollers. The
// rest is the program and its maps.
Demand DemandOf(const std::string& netdev) {
  const uint64_t queues = CountReceiveQueues(netdev);
  const uint64_t chunks = queues * Socket::kReceiveChunks + Socket::kSendChunks;
  const uint64_t handoffs =
      std::min<uint64_t>(queues, software::kMaxSorters) * (software::kMaxSorters - 1);
  return {.heap_bytes =
              chunks * Socket::kChunkBytes + handoffs * software::Handoff::kMemoryBytes + (8 << 20),
          .descriptors = queues + 8,
          .mappings = 4 * queues + 8};
}

absl::Status CheckNetdev(const std::string& netdev, const std::string& rx_mode) {
  const absl::StatusOr<Link> link = FindLink(netdev);
  absl::Status status = link.ok() ? CheckKind(*link) : link.status();
  if (status.ok()) status = CheckModeOn(*link, rx_mode);
  return WithContext(absl::StrCat("cannot use ", Quoted(netdev)), status);
}

absl::StatusOr<std::unique_ptr<Driver>> OpenDriver(const Host& host, const std::string& netdev,
                                                   const std::string& rx_mode) {
  NICD_RETURN_IF_ERROR(CheckNetdev(netdev, rx_mode));
  auto driver = OpenNetdev(host, netdev, rx_mode);
  if (!driver.ok())
    return WithContext(absl::StrCat("cannot use ", Quoted(netdev)), driver.status());
  return driver;
}

}  // namespace nicd::xdp
