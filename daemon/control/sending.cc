#include "daemon/control/sending.h"

#include <algorithm>
#include <array>
#include <bit>

#include "daemon/util/text.h"

namespace nicd {

absl::StatusOr<std::unique_ptr<Sending>> Sending::Create(Driver& driver,
                                                         const shm::Request& request,
                                                         const Peer& peer,
                                                         std::function<void()> evict) {
  if (request.quota_bytes > shm::kMaxSendBufferBytes ||
      request.ring_entries > shm::kMaxSendEntries) {
    return Invalid("a sender can have ", BytesText(shm::kMaxSendBufferBytes),
                   " of buffers and a ring of ", shm::kMaxSendEntries, " entries; ask for less");
  }
  std::unique_ptr<Sending> self(new Sending(driver, peer));
  self->evict_ = std::move(evict);
  NICD_ASSIGN_OR_RETURN(self->plan_, driver.PlanSender());

  constexpr uint64_t kGranule = 64 << 10;
  shm::SendOffer& offer = self->offer_;
  offer.entries = request.ring_entries == 0
                      ? shm::kDefaultSendEntries
                      : std::bit_ceil(std::max(request.ring_entries, shm::kMinSendEntries));
  offer.buffer_bytes = request.quota_bytes == 0
                           ? shm::kDefaultSendBufferBytes
                           : (request.quota_bytes + kGranule - 1) / kGranule * kGranule;
  offer.longest_frame = self->plan_.longest_frame;
  offer.poller_sleeps = self->plan_.poller->core() ? 0 : 1;
  std::ranges::copy(ParseMac(driver.Describe().mac).value_or(Mac{}), offer.mac);

  NICD_ASSIGN_OR_RETURN(
      self->completion_,
      WritableRegion::Create("nicd-completions", shm::CompletionRingBytes(offer.entries),
                             WritableRegion::Writer::kDaemon));
  self->submit_fd_ = shm::CreateRegion("nicd-submissions", shm::SubmitRingBytes(offer.entries));
  if (!self->submit_fd_) return SystemError("creating a sender's memory");
  NICD_ASSIGN_OR_RETURN(self->buffers_,
                        WritableRegion::Create("nicd-send-buffers", offer.buffer_bytes,
                                               WritableRegion::Writer::kClient));
  return self;
}

Sending::~Sending() {
  transmitter_.reset();
  if (!sender_) return;
  plan_.poller->Remove(*sender_);
  plan_.poller->Run([this] { plan_.poller->Cancel(*sender_); });
}

bool Sending::Offer(int socket) const {
  const std::array fds = {completion_.fd.get(), submit_fd_.get(), buffers_.fd.get()};
  return shm::SendMessage(socket, &offer_, sizeof offer_, fds);
}

absl::Status Sending::Start(int socket) {
  NICD_RETURN_IF_ERROR(completion_.Adopt("completion ring"));
  NICD_ASSIGN_OR_RETURN(
      submit_,
      MapClientWritten(std::move(submit_fd_), shm::SubmitRingBytes(offer_.entries), "submit ring"));
  NICD_RETURN_IF_ERROR(buffers_.Adopt("buffers"));
  auto sender =
      std::make_unique<Sender>(Sender::Setup{*plan_.poller,
                                             submit_.data(),
                                             completion_.mapping.data(),
                                             offer_.entries,
                                             {buffers_.mapping.data(), buffers_.mapping.size()},
                                             offer_.longest_frame,
                                             socket});
  NICD_RETURN_IF_ERROR(plan_.poller->Add(*sender));
  sender_ = std::move(sender);
  NICD_ASSIGN_OR_RETURN(transmitter_, driver_.OpenSender(*sender_));
  return absl::OkStatus();
}

void Sending::Rouse() {
  if (offer_.poller_sleeps != 0) plan_.poller->Run([this] { plan_.poller->Rouse(*sender_); });
}

v1::SenderStats Sending::Stats() const {
  SenderCounters counters;
  if (sender_) plan_.poller->Run([&] { counters = sender_->counters(); });
  v1::SenderStats stats;
  stats.set_pid(peer_.pid);
  stats.set_uid(peer_.uid);
  stats.set_process(peer_.process);
  stats.set_poller(plan_.poller->id());
  stats.set_accepted_packets(counters.accepted);
  stats.set_accepted_bytes(counters.bytes);
  stats.set_refused_packets(counters.refused);
  stats.set_resets(counters.resets);
  stats.set_pending_descriptors(counters.pending);
  return stats;
}

}  // namespace nicd
