#include "daemon/control/live/sender.h"

#include <sys/eventfd.h>

#include <algorithm>
#include <array>
#include <bit>

#include "base/text.h"
#include "daemon/dataplane/client_memory.h"
#include "daemon/dataplane/send/sender.h"

namespace nicd {

// Shared with the workers' jobs, which can outlast the handle.
struct SenderHandle::Parts {
  // On a memory worker.
  absl::Status Adopt(uint32_t entries) {
    NICD_RETURN_IF_ERROR(completion.Adopt("completion ring"));
    NICD_ASSIGN_OR_RETURN(submit, MapClientWritten(std::move(submit_fd),
                                                   shm::SubmitRingBytes(entries), "submit ring"));
    return buffers.Adopt("buffers");
  }

  // These two are on the interface's worker.
  absl::StatusOr<std::shared_ptr<const SenderPage>> Connect(Driver& driver,
                                                            const shm::SendOffer& offer,
                                                            int socket) {
    Poller& poller = *plan.poller;
    auto made = std::make_unique<Sender>(
        Sender::Setup{poller, submit.data(), completion.mapping.data(), offer.entries,
                      std::span(buffers.mapping.data(), buffers.mapping.size()),
                      offer.longest_frame, socket, doorbell.get()});
    NICD_RETURN_IF_ERROR(poller.Add(*made));
    sender = std::move(made);
    poller.Run([&] { poller.Enlist(*sender); });
    NICD_ASSIGN_OR_RETURN(transmitter, driver.OpenSender(*sender));
    return sender->page();
  }

  void Disconnect() {
    transmitter.reset();
    if (!sender) return;
    Poller& poller = *plan.poller;
    poller.Remove(*sender);
    poller.Run([&] {
      poller.Cancel(*sender);
      poller.Delist(*sender);
    });
    sender.reset();
  }

  SendPlan plan;
  shm::Fd doorbell;
  shm::Fd submit_fd;
  WritableRegion completion;
  shm::Mapping submit;
  // Nothing here writes to them, but Linux before 6.2 pins a shared mapping for a card only if it
  // is writable, and none can be made once the client has sealed.
  WritableRegion buffers;
  std::unique_ptr<Sender> sender;  // Set while it is on the poller.
  std::unique_ptr<Transmitter> transmitter;
};

SenderHandle::SenderHandle(Setup setup, SenderRecord record)
    : setup_(std::move(setup)), record_(std::move(record)), parts_(std::make_shared<Parts>()) {
  setup_.interface.senders().emplace(setup_.id, &record_);
}

SenderHandle::~SenderHandle() {
  setup_.interface.senders().erase(setup_.id);
  setup_.interface.worker().Post([parts = std::move(parts_),
                                  socket = std::move(setup_.socket_owner),
                                  large = offer_.buffer_bytes > MemoryWorkers::kLargeBytes,
                                  &memory = setup_.workers.large]() mutable {
    parts->Disconnect();
    if (large) memory.Post([parts = std::move(parts)] {});
  });
}

void SenderHandle::Prepare(const shm::Request& request, Done done) {
  step_ = setup_.workers.control.Delegate(
      setup_.interface.worker(),
      [&driver = setup_.interface.driver()] { return driver.PlanSender(); },
      [this, request, done = std::move(done)](const absl::StatusOr<SendPlan>& plan) {
        if (!plan.ok()) return done(plan.status());
        parts_->plan = *plan;
        done(MakeMemory(request));
      });
}

absl::Status SenderHandle::MakeMemory(const shm::Request& request) {
  if (request.quota_bytes > shm::kMaxSendBufferBytes ||
      request.ring_entries > shm::kMaxSendEntries) {
    return Invalid("a sender can have ", BytesText(shm::kMaxSendBufferBytes),
                   " of buffers and a ring of ", shm::kMaxSendEntries, " entries; ask for less");
  }
  constexpr uint64_t kGranule = 64 << 10;
  Parts& parts = *parts_;
  offer_.entries = request.ring_entries == 0
                       ? shm::kDefaultSendEntries
                       : std::bit_ceil(std::max(request.ring_entries, shm::kMinSendEntries));
  offer_.buffer_bytes = request.quota_bytes == 0
                            ? shm::kDefaultSendBufferBytes
                            : (request.quota_bytes + kGranule - 1) / kGranule * kGranule;
  offer_.longest_frame = parts.plan.longest_frame;
  offer_.poller_sleeps = parts.plan.poller->core() ? 0 : 1;
  std::ranges::copy(ParseMac(parts.plan.mac).value_or(Mac{}), offer_.mac);
  record_.poller = parts.plan.poller->id();

  if (offer_.poller_sleeps != 0) {
    parts.doorbell.Reset(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
    if (!parts.doorbell) return SystemError("creating a sender's doorbell");
  }
  NICD_ASSIGN_OR_RETURN(
      parts.completion,
      WritableRegion::Create("nicd-completions", shm::CompletionRingBytes(offer_.entries),
                             WritableRegion::Writer::kDaemon));
  parts.submit_fd = shm::CreateRegion("nicd-submissions", shm::SubmitRingBytes(offer_.entries));
  if (!parts.submit_fd) return SystemError("creating a sender's memory");
  NICD_ASSIGN_OR_RETURN(parts.buffers,
                        WritableRegion::Create("nicd-send-buffers", offer_.buffer_bytes,
                                               WritableRegion::Writer::kClient));
  return absl::OkStatus();
}

bool SenderHandle::Offer() const {
  const std::array fds = {parts_->completion.fd.get(), parts_->submit_fd.get(),
                          parts_->buffers.fd.get()};
  return shm::SendMessage(setup_.socket, &offer_, sizeof offer_, fds);
}

void SenderHandle::Start(Done done) {
  step_ = setup_.workers.control.Delegate(
      setup_.workers.For(offer_.buffer_bytes),
      [parts = parts_, entries = offer_.entries] { return parts->Adopt(entries); },
      [this, done = std::move(done)](const absl::Status& status) {
        status.ok() ? Connect(done) : done(status);
      });
}

void SenderHandle::Connect(Done done) {
  step_ = setup_.workers.control.Delegate(
      setup_.interface.worker(),
      [parts = parts_, &driver = setup_.interface.driver(), offer = offer_,
       socket = setup_.socket] { return parts->Connect(driver, offer, socket); },
      [this,
       done = std::move(done)](const absl::StatusOr<std::shared_ptr<const SenderPage>>& page) {
        record_.page = page.value_or(nullptr);
        done(page.status());
      });
}

void SenderHandle::Wake() const {
  if (parts_->doorbell) eventfd_write(parts_->doorbell.get(), 1);
}

}  // namespace nicd
