// A nicd_sender: its buffers, and its end of the submit and completion rings.
#pragma once

#include <nicd/send.h>

#include <span>

#include "client/lib/connection.h"
#include "client/lib/fork.h"
#include "client/lib/heap.h"
#include "shm/attach.h"
#include "shm/region.h"
#include "shm/send_ring.h"

namespace nicd::lib {

class Sender {
 public:
  ~Sender();

  int Open(const char* interface, const nicd_send_options& options);

  uint8_t* Allocate(size_t bytes);
  int Send(std::span<const nicd_link> links);
  uint64_t Reap();
  int Outcome(uint64_t link);
  int Wait(uint32_t pending, int64_t timeout);
  int Flush(int64_t timeout);
  int Arm();
  nicd_sender_info Info();

  bool forked() const { return forked_; }
  int pollable() const { return connection_.socket(); }
  nicd_error* error() { return &error_; }
  const nicd_error* error() const { return &error_; }

 private:
  int Expect(shm::MessageType type, void* message, size_t bytes, std::span<shm::Fd> fds,
             int64_t deadline);
  int Map(std::span<const shm::Fd> fds);
  void RingDoorbell();
  int AskForWakeUp();
  int Gone();

  shm::SubmitRing& submit() const { return *reinterpret_cast<shm::SubmitRing*>(submit_.data()); }
  const shm::CompletionRing& completion() const {
    return *reinterpret_cast<const shm::CompletionRing*>(completion_.data());
  }
  uint8_t OutcomeAt(uint64_t link) const {
    return completion_.data()[sizeof(shm::CompletionRing) + (link & (offer_.entries - 1))];
  }

  shm::SendOffer offer_;
  uint64_t head_ = 0;
  uint64_t completed_ = 0;

  // Buffers are cut from a circle. These count its bytes: freed_ <= sent_ <= allocated_.
  uint64_t allocated_ = 0;
  uint64_t sent_ = 0;
  uint64_t freed_ = 0;
  uint64_t next_offset_ = 0;  // allocated_, within the buffers.
  Array<uint64_t> frees_;     // By slot: what freed_ becomes when that link completes.

  uint64_t refused_ = 0;
  uint64_t uncertain_ = 0;
  uint64_t failures_reported_ = 0;
  uint64_t wake_ = 0;
  uint64_t doorbell_ = 0;
  uint32_t full_rings_ = 0;
  bool gone_ = false;
  bool forked_ = false;

  shm::Mapping completion_;
  shm::Mapping submit_;
  shm::Mapping buffers_;
  Connection connection_;
  ForkWatch fork_watch_;
  nicd_error error_ = {};
};

}  // namespace nicd::lib
