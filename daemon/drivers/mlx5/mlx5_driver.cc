#include "daemon/drivers/mlx5/mlx5_driver.h"

#include <sys/eventfd.h>

#include "absl/container/flat_hash_set.h"
#include "daemon/drivers/mlx5/auditor.h"
#include "daemon/drivers/mlx5/port_watch.h"
#include "daemon/drivers/mlx5/query_tap.h"
#include "daemon/drivers/mlx5/receiver.h"
#include "daemon/drivers/mlx5/transmitter.h"
#include "daemon/util/log.h"

namespace nicd::mlx5 {
namespace {

constexpr Nanos kRetryInterval = 100 * kMillisecond;
// Keeps a queue that fails again and again from taking over the worker.
constexpr Nanos kRepairSpacing = 10 * kMillisecond;
// Likewise for one that is overloaded. An audit interrupts its poller several times.
constexpr Nanos kAuditSpacing = kMillisecond;

// What mlx5e reports as max_mtu on a port of 10,000 bytes: that less MLX5E_ETH_HARD_MTU.
constexpr uint32_t kLargestMtu = 9978;
// mlx5e sets the port to the MTU plus MLX5E_ETH_HARD_MTU: a header, one tag, and the FCS.
constexpr uint32_t kSentHeaderBytes = 18;
// Buffers leave room for a second tag, since a card need not hold arriving frames to that.
constexpr uint32_t kReceivedHeaderBytes = 22;

// A device can come back under another name.
std::string StableName(const verbs::Port& port) {
  return port.pci_address.empty() ? port.device : port.pci_address;
}

class Mlx5Driver final : public Driver {
 public:
  Mlx5Driver(const DriverContext& context, verbs::Port port, const DriverOptions& options)
      : context_(context),
        options_(options),
        stable_name_(StableName(port)),
        stable_number_(port.mlx5 && port.role != verbs::Port::Role::kRepresentor ? 0 : port.number),
        port_(std::move(port)) {}

  absl::Status Start() {
    NICD_RETURN_IF_ERROR(OpenCard());
    NICD_ASSIGN_OR_RETURN(choice_, ChooseMode(card_->caps, options_.rx_mode));
    alarm_.Reset(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
    if (!alarm_) return SystemError("eventfd");
    NICD_ASSIGN_OR_RETURN(alarm_watch_, context_.loop.Watch(alarm_.get(), [this] { OnAlarm(); }));
    return absl::OkStatus();
  }

  InterfaceInfo Describe() override {
    LookAtPort();
    InterfaceInfo info = {.driver = "mlx5",
                          .identity = IdentityOf(port_),
                          .rx_mode = Name(choice_.mode),
                          .rx_mode_reason = choice_.reason,
                          .device = port_.device,
                          .netdev = port_.netdev,
                          .pci_address = port_.pci_address,
                          .mac = port_.NetdevAttribute("address").value_or(""),
                          .mtu = port_.NetdevNumber("mtu"),
                          .numa_node = port_.numa_node};
    if (!link_up_) info.health = absl::UnavailableError("the link is down");
    if (!card_) info.health = DeviceGone();
    return info;
  }

  InterfaceCounters ReadCounters() override {
    LookAtPort();
    counters_.out_of_buffer = watch_.ReadOutOfBuffer();
    LookForPortDrops();
    return counters_;
  }

  HostPort* host_port() override { return &host_port_; }

  absl::StatusOr<QueuePlan> Plan(const FlowOptions& options) override {
    NICD_ASSIGN_OR_RETURN(const Layout layout, LayoutFor(options));
    const Capabilities& caps = card_->caps;
    if (options.spec.queues() > std::max(1U, caps.rss_table_entries)) {
      return Refused(port_.device, " cannot spread a flow over ", options.spec.queues(),
                     " queues; leave out --queues");
    }
    if (options.hashing.inner && options.spec.mirror())
      return Refused(
          "a card cannot hash a mirror inside tunnels; leave out --hash-inner or --mirror");
    QueuePlan plan = {.block_bytes = layout.block_bytes(),
                      .descriptors_per_block = layout.descriptors_per_block(),
                      .stride_bytes = layout.stride_bytes,
                      .takes_dmabuf = true,
                      .tunes_card = true,
                      .payload_block_bytes = layout.payload_block_bytes(),
                      .shape = {.driver_blocks = layout.posted_blocks,
                                .clock = caps.clock ? shm::Clock::kDevice : shm::Clock::kNone,
                                .verifies_checksums = layout.mode != RxMode::kVerbs},
                      .numa_node = port_.numa_node,
                      .pollers = context_.pollers.Place(options.spec.queues(), port_.numa_node),
                      .driver_bytes = uint64_t{layout.most_completions()} * 2 * sizeof(Cqe),
                      .driver_descriptors = 1,
                      .driver_mappings = 4};
    if (options.spec.compress() && ChooseCompression(caps, layout.mode) == 0) {
      plan.notes.push_back(absl::StrCat("not compressed: ", port_.device, " cannot do that in ",
                                        Name(layout.mode), " mode"));
    }
    if (options.hashing.inner && !caps.tunnels) {
      plan.notes.push_back(
          absl::StrCat("hashed on outer headers: ", port_.device, " cannot look inside tunnels"));
    }
    const uint32_t flags = ChooseWqFlags(caps, options);
    if (options.spec.delay_drop() && (flags & IBV_WQ_FLAGS_DELAY_DROP) == 0) {
      plan.notes.push_back(absl::StrCat("no delay drop: ", port_.device, " cannot do that"));
    }
    if (options.spec.end_padding() && (flags & IBV_WQ_FLAGS_PCI_WRITE_END_PADDING) == 0) {
      plan.notes.push_back(absl::StrCat("no end padding: ", port_.device, " cannot do that"));
    }
    return plan;
  }

  absl::StatusOr<std::unique_ptr<Receiver>> Open(const FlowOptions& options,
                                                 Queues queues) override {
    NICD_ASSIGN_OR_RETURN(const Layout layout, LayoutFor(options));
    if (layout.block_bytes() != queues.front()->pool().block_bytes()) {
      return absl::UnavailableError("the MTU changed while the flow was being added; try again");
    }
    LookForPortDrops();  // Earlier ones do not concern this flow.
    auto receiver = std::make_unique<Mlx5Receiver>(
        Mlx5Receiver::Setup{options, queues, layout, options_.relaxed_ordering, alarm_.get(),
                            [this](Mlx5Receiver* gone) {
                              if (receivers_.contains(gone)) LookForPortDrops();
                              auditor_.Remove(*gone);
                              receivers_.erase(gone);
                            }});
    NICD_RETURN_IF_ERROR(receiver->Build(*card_));
    receivers_.insert(receiver.get());
    auditor_.Add(*receiver);
    return receiver;
  }

  absl::StatusOr<SendPlan> PlanSender() override {
    if (!card_) return DeviceGone();
    if (!card_->caps.mlx5)
      return Refused("sending needs an mlx5 device; add ", port_.netdev,
                     " with --driver xdp instead");
    LookAtPort();
    const std::vector<Poller*> pollers =
        context_.pollers.Place(transmitters_.size() + 1, port_.numa_node);
    return SendPlan{pollers.back(), Mtu() + kSentHeaderBytes,
                    port_.NetdevAttribute("address").value_or("")};
  }

  absl::StatusOr<std::unique_ptr<Transmitter>> OpenSender(Sender& sender) override {
    if (!card_) return DeviceGone();
    auto transmitter = std::make_unique<Mlx5Transmitter>(
        sender, alarm_.get(), [this](Mlx5Transmitter* gone) { transmitters_.erase(gone); });
    transmitter->SetLink(link_up_);
    NICD_RETURN_IF_ERROR(transmitter->Build(*card_));
    transmitters_.insert(transmitter.get());
    return transmitter;
  }

 private:
  absl::Status DeviceGone() const {
    return absl::UnavailableError(
        absl::StrCat(port_.device, " has failed; nicd is waiting for it to return"));
  }

  uint32_t Mtu() const {
    return std::min<uint64_t>(port_.NetdevNumber("mtu").value_or(kLargestMtu), kLargestMtu);
  }

  absl::StatusOr<Layout> LayoutFor(const FlowOptions& options) {
    if (!card_) return DeviceGone();
    LookAtPort();
    return ChooseLayout(card_->caps, choice_.mode, options, Mtu() + kReceivedHeaderBytes);
  }

  absl::Status OpenCard() {
    NICD_ASSIGN_OR_RETURN(auto card, Card::Open(port_));
    NICD_ASSIGN_OR_RETURN(event_watch_,
                          context_.loop.Watch(card->context()->async_fd, [this] { OnEvents(); }));
    card_ = std::move(card);
    watch_.Restart(port_);
    link_up_ = card_->LinkIsUp().value_or(false);
    BindHostPort();
    KeepLooking();
    return absl::OkStatus();
  }

  void BindHostPort() {
    bound_ = {port_.netdev, port_.NetdevNumber("ifindex")};
    host_port_.Bind(port_.netdev);
  }

  absl::Status TapQueries(bool wanted) {
    if (!wanted || (query_tap_ && query_tap_->failed())) query_tap_.reset();
    if (!wanted || !card_ || query_tap_) return absl::OkStatus();
    NICD_ASSIGN_OR_RETURN(
        query_tap_,
        QueryTap::Open(*card_, context_.loop, std::bind_front(&HostPort::Hear, &host_port_)));
    return absl::OkStatus();
  }

  void KeepLooking() {
    look_timer_ = context_.loop.After(PortWatch::kInterval, [this] {
      LookAtPort();
      LookForPortDrops();
      auditor_.Review();
      KeepLooking();
    });
  }

  // The port discards frames before it steers them, so they may have been any flow's.
  void LookForPortDrops() {
    counters_.port_drops = watch_.ReadPortDrops(port_);
    if (counters_.port_drops.value_or(0) <= announced_port_drops_) return;
    announced_port_drops_ = *counters_.port_drops;
    for (Mlx5Receiver* receiver : receivers_) receiver->ReportLoss(shm::GapReason::kOverrun);
  }

  void LookAtPort(bool loss_announced = false) {
    if (!card_) return;
    port_.FindNetdev();
    // A device that is going answers nothing, and its event is about to say so.
    const std::optional<PortWatch::Link> link = watch_.ReadLink(*card_, port_, loss_announced);
    // A visit to another namespace drops the memberships and the link, and may keep the index.
    if (std::pair(port_.netdev, port_.NetdevNumber("ifindex")) != bound_ ||
        (link && link->was_lost))
      BindHostPort();
    if (!link) return;
    if (link->was_lost) OnLink(false);
    OnLink(link->up);
  }

  void OnAlarm() {
    eventfd_t ignored = 0;
    eventfd_read(alarm_.get(), &ignored);
    ScheduleRepair(last_repair_ + kRepairSpacing - Now());
    audit_timer_ = context_.loop.After(last_audit_ + kAuditSpacing - Now(), [this] {
      auditor_.Audit();
      last_audit_ = Now();
    });
  }

  void OnEvents() {
    ibv_async_event event = {};
    while (ibv_get_async_event(card_->context(), &event) == 0) {
      ibv_ack_async_event(&event);
      switch (event.event_type) {
        case IBV_EVENT_DEVICE_FATAL:
          OnDeviceFailure();
          return;
        case IBV_EVENT_PORT_ERR:
        case IBV_EVENT_PORT_ACTIVE:
          if (event.element.port_num == port_.number)
            LookAtPort(/*loss_announced=*/event.event_type == IBV_EVENT_PORT_ERR);
          break;
        case IBV_EVENT_CQ_ERR:
          OnObjectError(event.element.cq, /*needs_rebuild=*/true);
          break;
        case IBV_EVENT_WQ_FATAL:
          OnObjectError(event.element.wq, /*needs_rebuild=*/false);
          break;
        case IBV_EVENT_QP_FATAL:
          OnObjectError(event.element.qp, /*needs_rebuild=*/false);
          break;
        default:
          break;
      }
    }
    if (errno != EAGAIN) OnDeviceFailure();
  }

  void OnObjectError(const void* object, bool needs_rebuild) {
    for (Mlx5Receiver* receiver : receivers_) receiver->OnObjectError(object, needs_rebuild);
    for (Mlx5Transmitter* transmitter : transmitters_) transmitter->OnObjectError(object);
    OnAlarm();
  }

  void OnLink(bool up) {
    if (std::exchange(link_up_, up) == up) return;
    log::Warn(port_.device, ": link ", up ? "up" : "down");
    for (Mlx5Transmitter* transmitter : transmitters_) transmitter->SetLink(up);
    if (up) return;
    ++counters_.link_downs;
    for (Mlx5Receiver* receiver : receivers_) receiver->ReportLoss(shm::GapReason::kLinkDown);
  }

  void OnDeviceFailure() {
    log::Error(DeviceGone().message());
    ++counters_.device_failures;
    for (Mlx5Receiver* receiver : receivers_) {
      receiver->Dismantle(DeviceGone());
      receiver->ReportLoss(shm::GapReason::kDeviceFailure);
    }
    for (Mlx5Transmitter* transmitter : transmitters_) transmitter->Dismantle();
    event_watch_ = {};
    look_timer_ = {};
    watch_.Stop();
    query_tap_.reset();
    card_.reset();
    ScheduleRepair(kRetryInterval);
  }

  void ScheduleRepair(Nanos delay) {
    repair_timer_ = context_.loop.After(delay, [this] {
      last_repair_ = Now();
      if (!Repair()) ScheduleRepair(kRetryInterval);
    });
  }

  bool Repair() {
    if (!card_) {
      std::optional<verbs::Port> port = verbs::FindPort(stable_name_, stable_number_);
      if (!port) return false;
      port_ = *std::move(port);
      if (!OpenCard().ok()) return false;
      log::Info(port_.device, " is back");
    }
    // A device that is being removed fails its queues before its event says why.
    if (!card_->LinkIsUp().has_value()) return false;
    bool whole = true;
    for (Mlx5Receiver* receiver : receivers_) whole &= receiver->Repair(*card_);
    auditor_.Audit();
    for (Mlx5Transmitter* transmitter : transmitters_) {
      transmitter->SetLink(link_up_);
      whole &= transmitter->Repair(*card_);
    }
    return whole;
  }

  const DriverContext context_;
  const DriverOptions options_;
  // How to find the port again. A bond or switchdev mode may give it another device and number.
  const std::string stable_name_;
  const uint8_t stable_number_;
  verbs::Port port_;
  ModeChoice choice_;
  std::unique_ptr<Card> card_;  // Null while the device is gone.
  bool link_up_ = false;
  HostPort host_port_{context_.loop,
                      {.tap_queries = std::bind_front(&Mlx5Driver::TapQueries, this)}};
  std::pair<std::string, std::optional<uint64_t>> bound_;  // Its device's name and index.
  std::unique_ptr<QueryTap> query_tap_;
  absl::flat_hash_set<Mlx5Receiver*> receivers_;
  absl::flat_hash_set<Mlx5Transmitter*> transmitters_;

  InterfaceCounters counters_;
  PortWatch watch_;
  uint64_t announced_port_drops_ = 0;
  Auditor auditor_{context_.loop, [this] { return watch_.ReadOutOfBuffer(); }};
  Nanos last_audit_ = 0;

  shm::Fd alarm_;
  Nanos last_repair_ = 0;
  EventLoop::Handle alarm_watch_;
  EventLoop::Handle event_watch_;
  EventLoop::Handle repair_timer_;
  EventLoop::Handle audit_timer_;
  EventLoop::Handle look_timer_;
};

}  // namespace

std::string IdentityOf(const verbs::Port& port) {
  return absl::StrCat(StableName(port), "/", port.number);
}

absl::Status CheckPort(const verbs::Port& port, const DriverOptions& options) {
  NICD_ASSIGN_OR_RETURN(const auto card, Card::Open(port));
  return ChooseMode(card->caps, options.rx_mode).status();
}

absl::StatusOr<std::unique_ptr<Driver>> OpenDriver(const DriverContext& context,
                                                   const verbs::Port& port,
                                                   const DriverOptions& options) {
  auto driver = std::make_unique<Mlx5Driver>(context, port, options);
  NICD_RETURN_IF_ERROR(driver->Start());
  return driver;
}

}  // namespace nicd::mlx5
