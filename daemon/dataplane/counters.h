// Counters, and the pages through which other threads read them without stopping a poller.
#pragma once

#include <array>
#include <atomic>
#include <bit>
#include <cstdint>
#include <span>
#include <thread>
#include <vector>

#include "daemon/dataplane/burst.h"

namespace nicd {

struct QueueCounters {
  uint64_t received = 0;  // With `errors`.
  uint64_t bytes = 0;
  uint64_t errors = 0;
  uint64_t unread = 0;      // Received while no reader was attached.
  uint64_t no_buffer = 0;   // Lost before the queue, and counted.
  ByReason uncounted = {};  // Losses of unknown size.
  ByReason dropped = {};    // The sums of all readers', past and present.
  uint64_t detached = 0;
  uint64_t free_blocks = 0;      // With those that only the history keeps.
  uint64_t history_packets = 0;  // How far back the history reaches.

  // The next packet's.
  uint64_t index() const { return received + no_buffer; }
};

struct ReaderCounters {
  uint64_t id = 0;
  uint64_t delivered = 0;
  ByReason dropped = {};
  uint64_t behind = 0;
  uint64_t wakeups = 0;
  uint64_t lag = 0;
  uint64_t held_blocks = 0;
};

struct SenderCounters {
  uint64_t accepted = 0;  // Packets that passed the checks.
  uint64_t bytes = 0;
  uint64_t refused = 0;
  uint64_t resets = 0;
  uint64_t pending = 0;  // Descriptors submitted and not completed.
};

// A head and its rows under one seqlock, so that a snapshot always adds up. The sequence is odd
// while the poller writes. A reader that sees any new word is sure to see that odd value or a
// later one, since words are stored with release and loaded with acquire.
template <typename Head, typename Row = uint64_t, size_t kMostRows = 0>
class CounterPage {
 public:
  struct Snapshot {
    Head head;
    std::vector<Row> rows;
  };

  // On the poller. `row_at` gives each row by its index.
  template <typename RowAt>
  void Publish(const Head& head, size_t rows, RowAt row_at) {
    const uint64_t sequence = sequence_.load(std::memory_order_relaxed);
    sequence_.store(sequence + 1, std::memory_order_relaxed);
    Store(head, head_);
    row_count_.store(rows, std::memory_order_release);
    for (size_t i = 0; i < rows; ++i) Store(row_at(i), rows_[i]);
    sequence_.store(sequence + 2, std::memory_order_release);
  }
  void Publish(const Head& head) {
    Publish(head, 0, [](size_t) { return Row{}; });
  }

  // On any other thread.
  Snapshot Read() const {
    for (Snapshot snapshot;; std::this_thread::yield()) {
      const uint64_t sequence = sequence_.load(std::memory_order_acquire);
      snapshot.head = Load<Head>(head_);
      snapshot.rows.resize(row_count_.load(std::memory_order_acquire));
      for (size_t i = 0; i < snapshot.rows.size(); ++i) snapshot.rows[i] = Load<Row>(rows_[i]);
      if (sequence % 2 == 0 && sequence == sequence_.load(std::memory_order_relaxed))
        return snapshot;
    }
  }

 private:
  template <typename T, typename Word>
  using Words = std::array<Word, sizeof(T) / sizeof(uint64_t)>;
  template <typename T>
  using Shared = Words<T, std::atomic<uint64_t>>;

  template <typename T>
  static void Store(const T& value, Shared<T>& to) {
    const auto words = std::bit_cast<Words<T, uint64_t>>(value);
    for (size_t i = 0; i < words.size(); ++i) to[i].store(words[i], std::memory_order_release);
  }
  template <typename T>
  static T Load(const Shared<T>& from) {
    Words<T, uint64_t> words;
    for (size_t i = 0; i < words.size(); ++i) words[i] = from[i].load(std::memory_order_acquire);
    return std::bit_cast<T>(words);
  }

  std::atomic<uint64_t> sequence_ = 0;
  Shared<Head> head_ = {};
  std::atomic<uint64_t> row_count_ = 0;
  std::array<Shared<Row>, kMostRows> rows_ = {};
};

inline constexpr uint32_t kMaxReadersPerQueue = 128;
using QueuePage = CounterPage<QueueCounters, ReaderCounters, kMaxReadersPerQueue>;
using SenderPage = CounterPage<SenderCounters>;

}  // namespace nicd
