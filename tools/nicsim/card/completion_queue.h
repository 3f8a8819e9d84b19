// A completion queue: plain and compressed CQEs, overrun, arming.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>

#include "tools/nicsim/card/hardware.h"
#include "tools/nicsim/card/pages.h"

namespace nicsim {

enum Syndrome : uint8_t {
  kNoError = 0,
  kLengthError = 0x01,
  kOperationError = 0x02,
  kProtectionError = 0x04,
  kFlushed = 0x05,
  kRemoteInvalidRequest = 0x12,
  kRemoteAccessError = 0x13,
  kRetriesExceeded = 0x15,
};

// Fields are big-endian.
struct Cqe {
  enum Opcode : uint8_t { kSent = 0, kReceived = 2, kSendError = 13, kReceiveError = 14 };
  static constexpr uint32_t kFiller = 1u << 31;
  // A message this short can lie in the CQE's first bytes, which op_own then says.
  static constexpr size_t kScatterBytes = 32;
  static constexpr uint8_t kScattered = 1 << 2;

  uint16_t tunnel;
  uint16_t wqe_id;
  uint8_t lro[8];
  uint32_t hash;
  uint8_t hash_type;
  uint8_t reserved[3];
  uint16_t checksum;
  uint8_t infiniband[6];
  uint16_t flags;
  uint16_t vlan;
  uint32_t user_index;
  uint8_t metadata[8];
  uint32_t byte_count;
  uint64_t timestamp;  // In an error CQE, the last byte is the syndrome.
  uint32_t tag_or_queue;
  uint16_t wqe_counter;
  uint8_t signature;
  uint8_t op_own;
};
static_assert(sizeof(Cqe) == 64 && offsetof(Cqe, hash) == 12 && offsetof(Cqe, checksum) == 20 &&
              offsetof(Cqe, flags) == 28 && offsetof(Cqe, byte_count) == 44 &&
              offsetof(Cqe, wqe_counter) == 60);

class CompletionQueue {
 public:
  struct Config {
    uint32_t number;
    Pages ring;
    uint32_t* record;
    uint32_t entries;
    uint32_t entry_size;
    uint8_t mini_format;  // Of enum mlx5_ib_cqe_comp_res_format; 0 for no compression.
    bool ignore_overrun;
    bool sees_register = false;  // Arm is called for each request, so the record is not watched.
    std::function<void()> on_completion;  // Empty without a completion channel.
    std::function<void()> on_overrun;
  };

  CompletionQueue(Hardware& hardware, Config config);
  CompletionQueue(const CompletionQueue&) = delete;
  ~CompletionQueue();

  // Must precede each Write or Compress. A full queue overruns, and has no room ever after.
  bool HasRoom();
  void Overrun();
  bool failed() const { return failed_; }

  void Write(const Cqe& cqe);

  // Like Write, but the completion may be held back to share a block with those that follow.
  void Compress(const Cqe& cqe);

  // Ends a batch: writes what was held back, and raises an event if the queue is armed.
  void Finish();

  // The first word that a driver writes to the arming register.
  void Arm(uint32_t request);

  // Raises an event if the queue was armed late. Returns whether that may still happen.
  bool Watch();

 private:
  static constexpr uint32_t kMaxBlock = 64;

  struct Mini {
    uint32_t detail;
    uint32_t byte_count;
  };

  uint8_t* Slot(uint32_t index) const;
  uint32_t Ahead(uint32_t consumer_index) const;
  bool FitsBlock(const Cqe& cqe) const;
  void CloseBlock();
  void Publish(const Cqe& cqe, uint32_t slots);
  void Touch();
  void NotifyIfArmed();

  Hardware& hardware_;
  const Config config_;
  uint32_t produced_ = 0;
  bool failed_ = false;
  bool unfinished_ = false;
  bool watched_ = false;

  Cqe title_{};
  uint32_t held_ = 0;
  std::array<Mini, kMaxBlock> minis_{};

  uint32_t register_ = 0;
  uint32_t& request_;  // That, or the record's second word. Big-endian.
  uint32_t events_ = 0;
  uint32_t after_last_error_ = 0;
};

}  // namespace nicsim
