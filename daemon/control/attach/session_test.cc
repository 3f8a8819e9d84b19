#include "daemon/control/attach/session.h"

#include <gtest/gtest.h>
#include <sys/socket.h>

namespace nicd {
namespace {

// Every release of the library takes any other refusal here as final.
TEST(Session, AsksAClientThatWasStoppedInItsHandshakeToTryAgain) {
  const auto loop = *EventLoop::Create();
  const Table table;
  std::array<int, 2> ends = {};
  ASSERT_EQ(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0, ends.data()), 0);
  const shm::Fd client(ends[0]);
  std::optional<Session> session;
  session.emplace(1, ClientSocket(ends[1]), Peer(), table, MemoryWorkers{*loop, *loop},
                  [&] { session.reset(); });
  ASSERT_TRUE(session->Start().ok());
  loop->Step(0, /*skip=*/Session::kHandshakeTime);
  shm::AttachReply reply;
  ASSERT_GT(shm::ReceiveMessage(client.get(), &reply, sizeof reply), 0);
  EXPECT_EQ(reply.refusal, shm::Refusal::kDown);
  EXPECT_FALSE(session);
}

}  // namespace
}  // namespace nicd
