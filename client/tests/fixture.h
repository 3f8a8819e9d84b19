// A reader attached to a fake daemon.
#pragma once

#include <gtest/gtest.h>
#include <nicd/nicd.h>
#include <sys/mman.h>

#include <memory>
#include <vector>

#include "client/tests/fake_daemon.h"

namespace nicd::test {

inline constexpr int64_t kPatienceNs = 20'000'000'000;
inline constexpr int kPatienceMs = 20'000;

inline shm::Descriptor Link(uint64_t offset, uint16_t flags = 0) {
  return {.offset = offset, .length = 1, .flags = flags};
}

// `base` is the start of a page.
inline bool IsMapped(const void* base) { return msync(const_cast<void*>(base), 1, MS_ASYNC) == 0; }

class ReaderTest : public testing::Test {
 protected:
  ~ReaderTest() override { nicd_detach(reader_); }

  int TryAttach() { return nicd_attach("feed", &options_, &reader_, &error_); }

  void Attach(const Script& script = {}) {
    daemon_.Start(script);
    if (TryAttach() != NICD_OK) throw std::runtime_error(error_.message);
    peer_ = daemon_.TakePeer();
  }

  std::vector<nicd_entry> Receive(size_t capacity = 64, int64_t timeout = 0) {
    std::vector<nicd_entry> entries(capacity);
    const int count = nicd_receive_wait(reader_, entries.data(), capacity, timeout);
    if (count < 0) throw std::runtime_error(nicd_last_error(reader_));
    entries.resize(count);
    return entries;
  }

  nicd_entry Next() { return Receive(1, kPatienceNs).at(0); }

  nicd_region Region(uint32_t index) {
    nicd_region region = {.size = sizeof region};
    EXPECT_EQ(nicd_get_region(reader_, index, &region), NICD_OK);
    return region;
  }

  nicd_totals Totals() {
    nicd_totals totals = {.size = sizeof totals};
    EXPECT_EQ(nicd_get_totals(reader_, &totals), NICD_OK);
    return totals;
  }

  FakeDaemon daemon_;
  nicd_options options_ = daemon_.options();
  nicd_error error_ = {};
  nicd_reader* reader_ = nullptr;
  std::unique_ptr<Peer> peer_;
};

}  // namespace nicd::test
