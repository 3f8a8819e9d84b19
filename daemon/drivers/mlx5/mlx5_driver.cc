#include "daemon/drivers/mlx5/mlx5_driver.h"

#include <sys/eventfd.h>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/numbers.h"
#include "daemon/drivers/mlx5/receiver.h"
#include "daemon/drivers/mlx5/transmitter.h"
#include "daemon/drivers/netdev.h"
#include "daemon/util/log.h"
#include "daemon/util/text.h"

namespace nicd::mlx5 {
namespace {

constexpr Nanos kRetryInterval = 100 * kMillisecond;
// Keeps a queue that fails again and again from taking over the control thread.
constexpr Nanos kRepairSpacing = 10 * kMillisecond;

constexpr uint32_t kLargestMtu = 9978;
constexpr uint32_t kLongestLinkHeader = 22;  // With two tags.

// A counter that the card keeps since it was last reset, seen as one that starts with the
// interface.
class SinceOpened {
 public:
  std::optional<uint64_t> Update(std::optional<uint64_t> reading) {
    if (!reading) return std::nullopt;
    if (last_) total_ += *reading >= *last_ ? *reading - *last_ : *reading;
    last_ = reading;
    return total_;
  }

 private:
  std::optional<uint64_t> last_;
  uint64_t total_ = 0;
};

class Mlx5Driver final : public Driver {
 public:
  Mlx5Driver(const Host& host, verbs::Port port) : host_(host), port_(std::move(port)) {}

  absl::Status Start(absl::string_view rx_mode) {
    NICD_RETURN_IF_ERROR(OpenCard());
    NICD_ASSIGN_OR_RETURN(choice_, ChooseMode(card_->can, rx_mode));
    alarm_.Reset(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
    if (!alarm_) return SystemError("eventfd");
    NICD_ASSIGN_OR_RETURN(alarm_watch_, host_.loop.Watch(alarm_.get(), [this] { OnAlarm(); }));
    ReadCounters();
    return absl::OkStatus();
  }

  InterfaceInfo Describe() const override {
    InterfaceInfo info = {.driver = "mlx5",
                          .identity = absl::StrCat(StableName(), "/", port_.number),
                          .rx_mode = Name(choice_.mode),
                          .rx_mode_reason = choice_.reason,
                          .device = port_.device,
                          .netdev = port_.netdev,
                          .pci_address = port_.pci_address,
                          .mac = port_.NetdevAttribute("address").value_or(""),
                          .mtu = Mtu(),
                          .numa_node = port_.numa_node};
    if (!link_up_) info.health = absl::UnavailableError("the link is down");
    if (!card_) info.health = DeviceGone();
    return info;
  }

  InterfaceCounters ReadCounters() override {
    const std::string path =
        absl::StrCat(port_.sysfs, "/ports/", port_.number, "/hw_counters/out_of_buffer");
    counters_.out_of_buffer = out_of_buffer_.Update(ReadNumber(path));
    counters_.port_drops = port_drops_.Update(ReadEthtoolCounter(port_.netdev, "rx_discards_phy"));
    return counters_;
  }

  Multicast* multicast() override { return &multicast_; }

  absl::StatusOr<QueuePlan> Plan(const FlowOptions& options) override {
    NICD_ASSIGN_OR_RETURN(const Layout layout, LayoutFor(options));
    const Capabilities& can = card_->can;
    if (options.queues > std::max(1U, can.rss_table_entries)) {
      return Refused(port_.device, " cannot spread a flow over ", options.queues,
                     " queues; leave out --queues");
    }
    QueuePlan plan = {.block_bytes = layout.block_bytes(),
                      .stride_bytes = layout.stride_bytes,
                      .takes_dmabuf = true,
                      .payload_block_bytes = layout.payload_block_bytes(),
                      .shape = {.driver_blocks = layout.posted_blocks,
                                .descriptors_per_block = layout.strides_per_block() *
                                                         (layout.payload_bytes != 0 ? 2 : 1),
                                .clock = can.clock ? shm::Clock::kDevice : shm::Clock::kNone},
                      .numa_node = port_.numa_node,
                      .pollers = host_.pollers.Place(options.queues, port_.numa_node)};
    if (options.compress && ChooseCompression(can, layout.mode) == 0) {
      plan.notes.push_back(absl::StrCat("not compressed: ", port_.device, " cannot do that in ",
                                        Name(layout.mode), " mode"));
    }
    return plan;
  }

  absl::StatusOr<std::unique_ptr<Receiver>> Open(const FlowOptions& options,
                                                 Queues queues) override {
    NICD_ASSIGN_OR_RETURN(const Layout layout, LayoutFor(options));
    if (layout.block_bytes() != queues.front()->pool().block_bytes()) {
      return absl::UnavailableError("the MTU changed while the flow was being added; try again");
    }
    auto receiver = std::make_unique<Mlx5Receiver>(
        Mlx5Receiver::Setup{options, queues, layout, alarm_.get(),
                            [this](Mlx5Receiver* gone) { receivers_.erase(gone); }});
    NICD_RETURN_IF_ERROR(receiver->Build(*card_));
    receivers_.insert(receiver.get());
    return receiver;
  }

  absl::StatusOr<SendPlan> PlanSender() override {
    if (!card_) return DeviceGone();
    if (!card_->can.mlx5)
      return Refused("sending needs an mlx5 device; add ", port_.netdev,
                     " with --driver xdp instead");
    const std::vector<Poller*> pollers =
        host_.pollers.Place(transmitters_.size() + 1, port_.numa_node);
    return SendPlan{pollers.back(), LongestFrame()};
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
  // A device can come back under another name.
  const std::string& StableName() const {
    return port_.pci_address.empty() ? port_.device : port_.pci_address;
  }

  absl::Status DeviceGone() const {
    return absl::UnavailableError(
        absl::StrCat(port_.device, " has failed; nicd is waiting for it to return"));
  }

  std::optional<uint32_t> Mtu() const {
    uint32_t mtu = 0;
    if (!absl::SimpleAtoi(port_.NetdevAttribute("mtu").value_or(""), &mtu)) return std::nullopt;
    return mtu;
  }

  absl::StatusOr<Layout> LayoutFor(const FlowOptions& options) const {
    if (!card_) return DeviceGone();
    return ChooseLayout(card_->can, choice_.mode, options, LongestFrame());
  }

  uint32_t LongestFrame() const {
    return std::min(Mtu().value_or(kLargestMtu), kLargestMtu) + kLongestLinkHeader;
  }

  absl::Status OpenCard() {
    NICD_ASSIGN_OR_RETURN(auto card, Card::Open(port_));
    NICD_ASSIGN_OR_RETURN(event_watch_,
                          host_.loop.Watch(card->context()->async_fd, [this] { OnEvents(); }));
    card_ = std::move(card);
    link_up_ = card_->LinkIsUp();
    if (const absl::Status status = multicast_.Bind(port_.netdev); !status.ok()) {
      log::Error(port_.device, ": ", status.message());
    }
    return absl::OkStatus();
  }

  void OnAlarm() {
    eventfd_t ignored = 0;
    eventfd_read(alarm_.get(), &ignored);
    ScheduleRepair(last_repair_ + kRepairSpacing - Now());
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
            OnLink(event.event_type == IBV_EVENT_PORT_ACTIVE);
          break;
        case IBV_EVENT_CQ_ERR:
          Blame(event.element.cq, /*needs_rebuild=*/true);
          break;
        case IBV_EVENT_WQ_FATAL:
          Blame(event.element.wq, /*needs_rebuild=*/false);
          break;
        case IBV_EVENT_QP_FATAL:
          Blame(event.element.qp, /*needs_rebuild=*/false);
          break;
        default:
          break;
      }
    }
    if (errno != EAGAIN) OnDeviceFailure();
  }

  void Blame(const void* object, bool needs_rebuild) {
    for (Mlx5Receiver* receiver : receivers_) receiver->Blame(object, needs_rebuild);
    for (Mlx5Transmitter* transmitter : transmitters_) transmitter->Blame(object);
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
    card_.reset();
    ScheduleRepair(kRetryInterval);
  }

  void ScheduleRepair(Nanos delay) {
    repair_timer_ = host_.loop.After(delay, [this] {
      last_repair_ = Now();
      if (!Repair()) ScheduleRepair(kRetryInterval);
    });
  }

  bool Repair() {
    if (!card_) {
      std::optional<verbs::Port> port = verbs::FindPort(StableName(), port_.number);
      if (!port) return false;
      port_ = *std::move(port);
      if (!OpenCard().ok()) return false;
      ReadCounters();  // While a count that has restarted is still below its last reading.
      log::Info(port_.device, " is back");
    }
    bool whole = true;
    for (Mlx5Receiver* receiver : receivers_) whole &= receiver->Repair(*card_);
    for (Mlx5Transmitter* transmitter : transmitters_) {
      transmitter->SetLink(link_up_);
      whole &= transmitter->Repair(*card_);
    }
    return whole;
  }

  const Host host_;
  verbs::Port port_;
  ModeChoice choice_;
  std::unique_ptr<Card> card_;  // Null while the device is gone.
  bool link_up_ = false;
  Multicast multicast_;
  absl::flat_hash_set<Mlx5Receiver*> receivers_;
  absl::flat_hash_set<Mlx5Transmitter*> transmitters_;

  InterfaceCounters counters_;
  SinceOpened out_of_buffer_;
  SinceOpened port_drops_;

  shm::Fd alarm_;
  Nanos last_repair_ = 0;
  EventLoop::Handle alarm_watch_;
  EventLoop::Handle event_watch_;
  EventLoop::Handle repair_timer_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Driver>> OpenDriver(const Host& host, const verbs::Port& port,
                                                   absl::string_view rx_mode) {
  auto driver = std::make_unique<Mlx5Driver>(host, port);
  NICD_RETURN_IF_ERROR(driver->Start(rx_mode));
  return driver;
}

}  // namespace nicd::mlx5
