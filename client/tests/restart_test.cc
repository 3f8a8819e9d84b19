#include <sys/socket.h>

#include <atomic>
#include <thread>

#include "client/tests/fixture.h"

namespace nicd::test {
namespace {

class RestartTest : public ReaderTest {
 protected:
  void Crash() {
    daemon_.Stop();
    peer_.reset();
  }
};

TEST_F(RestartTest, PassesADmaBufAgainAndDetachesOnlyAfterTheDaemon) {
  shm::Fd memory(memfd_create("device-memory", MFD_CLOEXEC));
  ASSERT_EQ(ftruncate(memory.get(), 12345), 0);
  const auto* base = reinterpret_cast<const uint8_t*>(uintptr_t{1} << 60);
  const nicd_dmabuf dmabuf = {sizeof dmabuf, memory.get(), 4096, 8192, base};
  daemon_.Start({.dma_buf = true});
  ASSERT_EQ(nicd_attach_dmabuf("feed", &options_, &dmabuf, &reader_, &error_), NICD_OK);
  memory.Reset();
  peer_ = daemon_.TakePeer();
  Crash();
  daemon_.Start({.dma_buf = true});
  EXPECT_EQ(Next().flags, NICD_RESET);
  peer_ = daemon_.TakePeer();
  EXPECT_EQ(lseek(peer_->dmabuf.get(), 0, SEEK_END), 12345);
  EXPECT_EQ(peer_->memory.offset, 4096U);
  EXPECT_EQ(Region(1).base, base);

  std::atomic<bool> stopped = false;
  const std::jthread daemon([&] {
    char byte;
    EXPECT_EQ(recv(peer_->socket.get(), &byte, 1, 0), 0);
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
    stopped = true;
    peer_.reset();
  });
  nicd_detach(std::exchange(reader_, nullptr));
  EXPECT_TRUE(stopped);
}

TEST_F(RestartTest, DeliversTheRingThenOneResetAndKeepsHeldPackets) {
  Attach();
  const uint8_t* old_base = Region(0).base;
  peer_->lanes[0].pool.data()[5] = 42;
  peer_->Send({Link(5), Link(6)});
  Crash();
  daemon_.Start({.queues = 2});
  const nicd_entry held[] = {Next(), Next()};
  EXPECT_EQ(Next().flags, NICD_RESET);
  peer_ = daemon_.TakePeer();
  EXPECT_EQ(peer_->request.flow_id, kFlowId);
  peer_->Send({Link(0)});
  EXPECT_EQ(Next().data, Region(0).base);

  EXPECT_EQ(nicd_release(reader_, &held[1], 1), NICD_OK);
  EXPECT_EQ(*held[0].data, 42);
  EXPECT_EQ(nicd_release(reader_, &held[0], 1), NICD_OK);
  EXPECT_FALSE(IsMapped(old_base));
  EXPECT_EQ(nicd_release(reader_, &held[0], 1), NICD_E_NOT_HELD);
  EXPECT_EQ(peer_->Released(), 0U);
  EXPECT_EQ(std::pair(Totals().resets, Totals().delivered), std::pair(1UL, 3UL));
}

TEST_F(RestartTest, SpinningReaderNoticesAndReleaseAllFreesOldRegions) {
  Attach();
  peer_->Send({Link(0)});
  const uint8_t* old_base = Next().data;
  Crash();
  daemon_.Start();
  nicd_entry entry;
  ASSERT_EQ(nicd_receive_spin(reader_, &entry, 1, kPatienceNs), 1);
  EXPECT_EQ(entry.flags, NICD_RESET);
  EXPECT_TRUE(IsMapped(old_base));
  nicd_release_all(reader_);
  EXPECT_FALSE(IsMapped(old_base));
}

TEST_F(RestartTest, OneDescriptorDrivesRetriesWhileTheFlowIsDown) {
  Attach();
  const int fd = nicd_fd(reader_);
  const auto turn = [&] {
    if (nicd_arm(reader_) < 0 || !Readable(fd, kPatienceMs)) throw std::runtime_error("stuck");
    return Receive();
  };
  Crash();
  for (int i = 0; i < 3; ++i) ASSERT_TRUE(turn().empty());
  daemon_.Start({.refusal = shm::Refusal::kDown});
  while (daemon_.refusals() < 2) ASSERT_TRUE(turn().empty());
  daemon_.Start();
  std::vector<nicd_entry> entries;
  while (entries.empty()) entries = turn();
  EXPECT_EQ(entries[0].flags, NICD_RESET);
  peer_ = daemon_.TakePeer();
  EXPECT_EQ(nicd_arm(reader_), 0);
  EXPECT_FALSE(Readable(fd, 0));
  peer_->Send({Link(0)});
  EXPECT_TRUE(Readable(fd, 0));
}

TEST_F(RestartTest, EndsIfTheFlowIsGone) {
  Attach();
  Crash();
  daemon_.Start({.refusal = shm::Refusal::kUnknownFlow});
  const nicd_entry end = Next();
  EXPECT_EQ(std::tuple(end.flags, end.reason), std::tuple(NICD_END, NICD_END_FLOW_REMOVED));
}

TEST_F(RestartTest, EndsWithTheDaemonsWordsIfRefused) {
  Attach();
  Crash();
  daemon_.Start({.refusal = shm::Refusal::kPermission, .message = "no longer"});
  EXPECT_EQ(Next().reason, NICD_END_REFUSED);
  EXPECT_STREQ(nicd_last_error(reader_), "no longer");
}

TEST_F(RestartTest, EndsWithoutReconnect) {
  options_.flags = NICD_NO_RECONNECT;
  Attach();
  peer_.reset();
  EXPECT_EQ(Next().reason, NICD_END_DAEMON_GONE);
}

TEST_F(RestartTest, DoesNotReconnectAfterEndOnAnyQueue) {
  Attach({.queues = 2});
  peer_->Send({shm::EndDescriptor(shm::EndReason::kBadCursor)}, 1);
  peer_.reset();
  EXPECT_EQ(Next().reason, NICD_END_BAD_CURSOR);
}

}  // namespace
}  // namespace nicd::test
