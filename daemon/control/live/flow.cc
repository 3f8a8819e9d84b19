#include "daemon/control/live/flow.h"

#include <algorithm>

#include "base/text.h"

namespace nicd {

Flow::Flow(std::shared_ptr<Interface> interface, std::shared_ptr<Intake> intake,
           std::shared_ptr<QueueSet> queues, const v1::FlowSpec& spec)
    : interface_(std::move(interface)), intake_(std::move(intake)), queues_(std::move(queues)) {
  SetLimits(spec);
}

void Flow::SetLimits(const v1::FlowSpec& spec) {
  max_readers_ = spec.max_readers() != 0 ? spec.max_readers() : Queue::kMaxReaders;
  if (!queues_) return;
  readers_ = queues_->blueprint.Readers(spec).value_or(readers_);
  for (const auto& [id, attachment] : attachments_) {
    if (!attachment->has_default_quota) continue;
    for (const auto& [index, lane] : attachment->lanes) lane->LowerQuota(DefaultQuota());
  }
}

absl::StatusOr<uint32_t> Flow::QuotaBlocks(uint32_t queue, uint64_t bytes) const {
  const uint64_t block_bytes = queues()[queue]->pool().block_bytes();
  const uint64_t blocks =
      bytes == 0 ? DefaultQuota()
                 : std::max<uint64_t>(kMinQuotaBlocks,
                                      (std::min(bytes, kMaxPoolBytes) - 1) / block_bytes + 1);
  const uint64_t free = queues()[queue]->unreserved_blocks();
  if (blocks <= free) return blocks;
  return Exhausted(
      "no quota left on flow ", queues_->blueprint.options.spec.name(), ", queue ", queue, ": ",
      BytesText(blocks * block_bytes), " wanted, ", BytesText(free * block_bytes),
      " free; ask for less, stop a reader, or give the flow more --buffer or --readers");
}

void Flow::Attach(uint64_t id, Attachment& attachment, const Grant& grant) {
  used_.AddWhatAllows(attachment.peer, grant);
  attachments_.emplace(id, &attachment);
}

void Flow::Detach(uint64_t id) {
  EndReading(id);
  attachments_.erase(id);
}

void Flow::RecordForNames(const Flow& old) {
  records_for_names_ = !old.names_.all().empty();
  if (!records_for_names_) return;
  for (const auto& queue : queues()) queue->poller().Run([&] { queue->KeepFrom(0); });
}

void Flow::InheritNames(EventLoop& control, const Flow& old) {
  // With another number of queues, any of them may have what a name used to read.
  const bool same_queues = old.queues().size() == queues().size();
  const auto keep = [&](const ReaderNames::Key& key, uint32_t old_queue, Nanos lifetime) {
    for (uint32_t queue = 0; queue < queues().size(); ++queue) {
      if ((same_queues && queue != old_queue) || names_.Find(key, queue) != nullptr) continue;
      names_.Keep(control, key, queues(), queue, {.rebuilt = true}, lifetime);
    }
  };
  for (const auto& [id, attachment] : old.attachments_) {
    if (attachment->name.empty()) continue;
    for (const auto& [queue, lane] : attachment->lanes)
      keep({attachment->peer.uid, attachment->name}, queue, ReaderNames::kLifetime);
  }
  for (const auto& [key, name] : old.names_.all()) {
    for (const auto& [queue, kept] : name.kept) keep(key, queue, kept.expiry - Now());
  }
  for (uint32_t queue = 0; records_for_names_ && queue < queues().size(); ++queue)
    names_.TellQueue(queues(), queue);
}

void Flow::BeginReading(uint64_t id) {
  if (reading_.insert(id).second) interface_->driver().CountReaders(+1);
}

void Flow::EndReading(uint64_t id) {
  if (reading_.erase(id) > 0) interface_->driver().CountReaders(-1);
}

void Flow::EndAllReading() {
  while (!reading_.empty()) EndReading(*reading_.begin());
}

std::shared_ptr<QueueSet> Flow::Close(absl::FunctionRef<Farewell(const Peer&)> farewell) {
  while (!attachments_.empty()) {
    const Attachment& attachment = *attachments_.begin()->second;
    const auto evict = attachment.evict;
    evict(farewell(attachment.peer));
  }
  names_.Clear();
  return std::move(queues_);
}

EventLoop::Handle Flow::Back(EventLoop& control, shm::Fd dmabuf, uint64_t offset, uint64_t bytes,
                             std::function<void(absl::Status)> done) {
  backed_ = true;
  return control.Delegate(
      interface_->worker(),
      [intake = intake_, dmabuf = std::move(dmabuf), offset, bytes]() mutable {
        return intake->StartInto(std::move(dmabuf), offset, bytes);
      },
      [this, done = std::move(done)](const absl::StatusOr<std::weak_ptr<QueueSet>>& queues) {
        if (!queues.ok()) return done(queues.status());
        queues_ = queues->lock();
        done(queues_ ? absl::OkStatus()
                     : absl::UnavailableError("the flow has just been changed; try again"));
      });
}

void Flow::Unback(std::shared_ptr<const void> socket) {
  backed_ = false;
  interface_->worker().Post(
      [intake = intake_, queues = std::move(queues_), socket = std::move(socket)]() mutable {
        intake->Stop();
        queues.reset();
      });
}

}  // namespace nicd
