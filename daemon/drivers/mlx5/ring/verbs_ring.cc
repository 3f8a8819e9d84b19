#include "daemon/drivers/mlx5/ring/verbs_ring.h"

#include <array>

namespace nicd::mlx5 {

VerbsRing::VerbsRing(const Setup& setup, const Objects& objects)
    : RxRing(setup),
      objects_(objects),
      requests_(layout_.wqes_per_block),
      segments_(layout_.strides_per_block(), {.length = layout_.stride_bytes, .lkey = lkey_}) {
  for (size_t i = 0; i < requests_.size(); ++i) {
    requests_[i].sg_list = &segments_[i * layout_.strides_per_wqe];
    requests_[i].num_sge = static_cast<int>(layout_.strides_per_wqe);
    if (i > 0) requests_[i - 1].next = &requests_[i];
  }
}

uint32_t VerbsRing::PollExtended(Completion* completions, uint32_t most) {
  ibv_cq_ex* cq = objects_.extended;
  ibv_poll_cq_attr attributes = {};
  int error = ibv_start_poll(cq, &attributes);
  uint32_t count = 0;
  if (error == 0) {
    do {
      Completion& completion = completions[count++] = {.status = cq->status};
      if (cq->status != IBV_WC_SUCCESS) continue;
      completion.length = ibv_wc_read_byte_len(cq);
      completion.flags = ibv_wc_read_wc_flags(cq);
      if (objects_.tagged) completion.tag = ibv_wc_read_flow_tag(cq) ^ tags_.salt();
      if (clock_.valid())
        completion.nanoseconds = clock_.ToNanoseconds(ibv_wc_read_completion_ts(cq));
    } while (count < most && (error = ibv_next_poll(cq)) == 0);
    ibv_end_poll(cq);
  }
  if (error != 0 && error != ENOENT) completions[count++] = {.status = IBV_WC_GENERAL_ERR};
  return count;
}

uint32_t VerbsRing::PollPlain(Completion* completions, uint32_t most) {
  std::array<ibv_wc, kMaxCompletions> raw;
  const int count = ibv_poll_cq(objects_.cq, static_cast<int>(most), raw.data());
  if (count < 0) {
    completions[0] = {.status = IBV_WC_GENERAL_ERR};
    return 1;
  }
  for (int i = 0; i < count; ++i) {
    completions[i] = {.status = raw[i].status, .length = raw[i].byte_len, .flags = raw[i].wc_flags};
  }
  return count;
}

bool VerbsRing::Poll() {
  if (!running_) return false;
  const uint32_t strides = layout_.strides_per_wqe;
  const uint32_t most = std::min({kMaxCompletions, Burst::kMaxDescriptors / strides,
                                  (layout_.strides_per_block() - at_.stride) / strides});
  std::array<Completion, kMaxCompletions> completions;
  const uint32_t count = objects_.extended != nullptr ? PollExtended(completions.data(), most)
                                                      : PollPlain(completions.data(), most);
  if (count < most) NoteCaughtUp();
  if (count == 0) return false;

  shm::Descriptor* first = at_.next;
  uint32_t packets = 0;
  const auto publish = [&] {
    if (packets > 0) Publish(std::exchange(first, at_.next), std::exchange(packets, 0));
  };
  for (uint32_t i = 0; i < count; ++i, at_.stride += strides) {
    const Completion& completion = completions[i];
    if (completion.status != IBV_WC_SUCCESS ||
        completion.length - 1 >= strides * layout_.stride_bytes) {
      publish();
      if (completion.status != IBV_WC_LOC_LEN_ERR) {
        Fail(completion.status == IBV_WC_SUCCESS ? Failure::kSense : Failure::kCard);
        return true;
      }
      queue_.ReportLoss(shm::GapReason::kReceiveError, 1);
      continue;
    }
    shm::Descriptor packet = {.nanoseconds = completion.nanoseconds, .rule = completion.tag};
    if (clock_.valid()) packet.flags |= shm::kTimeValid;
    if (packet.rule != 0) packet.flags |= shm::kRuleValid;
    // Verbs has one flag, for IPv4 with both checksums good, and does not tell the hash.
    if ((completion.flags & IBV_WC_IP_CSUM_OK) != 0) {
      packet.flags |= shm::kIpv4 | shm::kIpChecksumOk | shm::kL4ChecksumOk;
    }
    at_.next = Chain(at_.next, packet, at_.stride, completion.length);
    ++packets;
    at_.bytes += completion.length;
  }
  publish();
  if (at_.stride == layout_.strides_per_block()) Refill(*this);
  return true;
}

void VerbsRing::Post(uint32_t /*slot*/, BlockId block) {
  uint64_t address = AddressOf(block);
  for (ibv_sge& segment : segments_) segment.addr = std::exchange(address, address + layout_.pitch);
  ibv_recv_wr* refused = nullptr;
  const int error = objects_.wq != nullptr
                        ? ibv_post_wq_recv(objects_.wq, requests_.data(), &refused)
                        : ibv_post_recv(objects_.qp, requests_.data(), &refused);
  if (error != 0) Fail(Failure::kSense);
}

// The library itself removes a queue's completions when it passes through RESET.
void VerbsRing::DiscardCompletions() {}

Nanos VerbsRing::Arm() {
  if (running_) ibv_req_notify_cq(objects_.cq, 0);
  return kNever;
}

}  // namespace nicd::mlx5
