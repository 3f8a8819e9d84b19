// Clients that speak the attach protocol themselves, and wrongly. Each leaves a bystander unharmed.
#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include <random>

#include "shm/attach.h"
#include "shm/ring.h"
#include "tests/e2e/fixture.h"

namespace nicd::test {
namespace {

using shm::Mapping;
using shm::Refusal;

constexpr int kPunch = FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE;

shm::Request FlowRequest(uint16_t version = shm::kNewestVersion) {
  shm::Request request = {.newest_version = version};
  std::ranges::copy(kFlow, request.name);
  return request;
}

class RawClient {
 public:
  explicit RawClient(const Daemon& nicd)
      : socket_(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0)) {
    sockaddr_un address = {};
    EXPECT_TRUE(shm::SocketAddress(nicd.run_dir().c_str(), shm::kAttachSocket, &address));
    Checked(connect(socket_.get(), reinterpret_cast<sockaddr*>(&address), sizeof address),
            "connect");
  }

  void Send(const void* message, size_t bytes) const {
    EXPECT_TRUE(shm::SendMessage(socket_.get(), message, bytes));
  }

  shm::AttachReply Ask(const void* message, size_t bytes) const {
    Send(message, bytes);
    shm::AttachReply reply;
    EXPECT_EQ(Receive(&reply, sizeof reply), sizeof reply);
    return reply;
  }

  // The first half of the handshake.
  void Map(uint16_t version = shm::kNewestVersion) {
    const shm::Request request = FlowRequest(version);
    ASSERT_EQ(Ask(&request, sizeof request).refusal, Refusal::kNone);
    shm::QueueOffer lane;
    ASSERT_EQ(Receive(&lane, sizeof lane, fds_), version == 1 ? 72 : sizeof lane);
    ASSERT_EQ(tables_fd() >= 0, version != 1);
    ring_ = Mapping::Of(ring_fd(), lane.ring_bytes, Mapping::Access::kRead);
    cursor_ = Mapping::Of(cursor_fd(), lane.cursor_bytes, Mapping::Access::kReadWrite);
    ASSERT_TRUE(ring_ && cursor_);
  }

  shm::AttachReply Confirm(int seals = F_SEAL_FUTURE_WRITE | F_SEAL_SEAL) const {
    EXPECT_EQ(fcntl(cursor_fd(), F_ADD_SEALS, seals), 0);
    const shm::Mapped mapped;
    return Ask(&mapped, sizeof mapped);
  }

  bool HungUp() const {
    char byte = 0;
    return WaitUntil([&] { return shm::ReceiveMessage(socket_.get(), &byte, 1) == 0; });
  }

  int ring_fd() const { return fds_[0].get(); }
  int cursor_fd() const { return fds_[1].get(); }
  int pool_fd() const { return fds_[2].get(); }
  int tables_fd() const { return fds_[3].get(); }
  shm::CursorPage& cursor() const { return *reinterpret_cast<shm::CursorPage*>(cursor_.data()); }

  uint64_t head() const { return reinterpret_cast<const shm::RingHeader*>(ring_.data())->head; }

  shm::Descriptor Newest() const {
    const auto* header = reinterpret_cast<const shm::RingHeader*>(ring_.data());
    const auto* slots = reinterpret_cast<const shm::Descriptor*>(header + 1);
    return header->slots == 0 ? slots[(header->head - 1) % header->entries]
                              : slots[(header->slots_written - 1) % header->slots];
  }

 private:
  ssize_t Receive(void* message, size_t bytes, std::span<shm::Fd> fds = {}) const {
    pollfd readable = {.fd = socket_.get(), .events = POLLIN};
    poll(&readable, 1, kPatience.count());
    return shm::ReceiveMessage(socket_.get(), message, bytes, fds);
  }

  shm::Fd socket_;
  shm::Fd fds_[shm::kMaxMessageFds];
  Mapping ring_;
  Mapping cursor_;
};

class Protocol : public EndToEnd {
 protected:
  void SetUp() override {
    AddFlow();
    bystander_.emplace(nicd_.Client(), kFlow);
    unreserved_ = nicd_.Queue(kFlow).unreserved_blocks();
  }

  void TearDown() override {
    EXPECT_TRUE(SendTo(*bystander_, 1000));
    EXPECT_EQ(bystander_->tally().lost, 0);
    EXPECT_TRUE(WaitUntil([&] { return nicd_.Queue(kFlow).unreserved_blocks() == unreserved_; }));
  }

  std::optional<Reader> bystander_;
  uint64_t unreserved_ = 0;
};

class EachProtocol : public Protocol, public testing::WithParamInterface<uint16_t> {};
INSTANTIATE_TEST_SUITE_P(Version, EachProtocol, testing::Values(1, 2));

TEST_P(EachProtocol, AnImpossibleCursorDetachesItsWriterAlone) {
  RawClient client(nicd_);
  ASSERT_NO_FATAL_FAILURE(client.Map(GetParam()));
  ASSERT_EQ(client.Confirm().refusal, Refusal::kNone);
  ASSERT_TRUE(SendTo(*bystander_, 1000));
  client.cursor().released = uint64_t{1} << 40;
  ASSERT_TRUE(SendTo(*bystander_, 1000));

  EXPECT_TRUE(client.HungUp());
  const shm::Descriptor last = client.Newest();
  shm::Descriptor end = shm::EndDescriptor(shm::EndReason::kBadCursor);
  if (GetParam() != 1) end.length = end.nanoseconds = client.head() - 1;  // Its index and position.
  EXPECT_EQ(std::memcmp(&last, &end, sizeof end), 0);
  const v1::QueueStats queue = nicd_.Queue(kFlow);
  EXPECT_EQ(queue.detached_readers(), 1);
  ASSERT_EQ(queue.readers_size(), 1);
  EXPECT_EQ(queue.readers(0).pid(), bystander_->process().pid());
  EXPECT_TRUE(Contains(nicd_.process().err(), "impossible cursor"));
}

// The test stands between a real reader and the daemon, and makes the reader a future one.
TEST_F(Protocol, VersionMismatch) {
  const TempDir relay_dir;
  sockaddr_un address = {};
  ASSERT_TRUE(shm::SocketAddress(relay_dir.path().c_str(), shm::kAttachSocket, &address));
  const shm::Fd relay(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  Checked(bind(relay.get(), reinterpret_cast<sockaddr*>(&address), sizeof address), "bind");
  Checked(listen(relay.get(), 1), "listen");
  Process reader({Runfile("client/receiver")},
                 {.environment = {"NICD_RUN_DIR=" + relay_dir.path()}});
  shm::Fd peer;
  shm::Request request;
  ASSERT_TRUE(WaitUntil([&] {
    if (!peer) peer.Reset(accept4(relay.get(), nullptr, nullptr, SOCK_CLOEXEC));
    return peer && shm::ReceiveMessage(peer.get(), &request, sizeof request) > 0;
  }));
  request.oldest_version = 900;
  request.newest_version = 901;

  const RawClient client(nicd_);
  const shm::AttachReply reply = client.Ask(&request, sizeof request);
  EXPECT_EQ(reply.refusal, Refusal::kVersion);
  EXPECT_TRUE(client.HungUp());
  ASSERT_TRUE(shm::SendMessage(peer.get(), &reply, sizeof reply));
  EXPECT_TRUE(FailsWith(reader.Wait(), {"version mismatch", "900 to 901", "upgrade"}));
}

TEST_F(Protocol, GarbageIsRefused) {
  const RawClient silent(nicd_);
  const shm::Request good = FlowRequest();
  std::mt19937 random(1);
  for (int round = 0; round < 200; ++round) {
    // Every other one starts well, so as to get past the first checks.
    Frame message(round == 0 ? 100'000 : 1 + random() % (2 * sizeof good));
    for (uint8_t& byte : message) byte = random();
    if (round % 2 != 0) {
      std::memcpy(message.data(), &good, std::min(message.size(), random() % sizeof good / 3));
    }
    const RawClient client(nicd_);
    EXPECT_NE(client.Ask(message.data(), message.size()).refusal, Refusal::kNone);
    ASSERT_TRUE(client.HungUp()) << "round " << round;
  }

  RawClient halfway(nicd_);
  ASSERT_NO_FATAL_FAILURE(halfway.Map());
  EXPECT_EQ(halfway.Ask(&good, sizeof good).refusal, Refusal::kMalformed);
}

TEST_F(Protocol, ACursorPageThatCanStillBePunchedIsRefused) {
  RawClient client(nicd_);
  ASSERT_NO_FATAL_FAILURE(client.Map());
  const shm::AttachReply reply = client.Confirm(F_SEAL_SEAL);
  EXPECT_EQ(reply.refusal, Refusal::kMalformed);
  EXPECT_TRUE(Contains(reply.message, "sealed its cursor page"));
  EXPECT_TRUE(client.HungUp());
}

TEST_F(Protocol, NoDescriptorLetsAClientChangeWhatThePollerMaps) {
  RawClient client(nicd_);
  ASSERT_NO_FATAL_FAILURE(client.Map());
  // Harmless as yet: the daemon has not mapped it.
  EXPECT_EQ(fallocate(client.cursor_fd(), kPunch, 0, 4096), 0);
  client.cursor().wake = 0;  // Faults it in again.
  ASSERT_EQ(client.Confirm().refusal, Refusal::kNone);
  for (const int fd :
       {client.cursor_fd(), client.ring_fd(), client.pool_fd(), client.tables_fd()}) {
    EXPECT_NE(fallocate(fd, kPunch, 0, shm::kHugePageBytes), 0);
    EXPECT_NE(ftruncate(fd, 0), 0);
    EXPECT_LT(pwrite(fd, "x", 1, 0), 0);
    EXPECT_FALSE(Mapping::Of(fd, 4096, Mapping::Access::kReadWrite));
  }
  EXPECT_NE(madvise(&client.cursor(), 4096, MADV_REMOVE), 0);
  EXPECT_TRUE(SendTo(*bystander_, 1000));
  EXPECT_EQ(nicd_.Queue(kFlow).readers_size(), 2);
}

}  // namespace
}  // namespace nicd::test
