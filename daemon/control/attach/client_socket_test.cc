#include "daemon/control/attach/client_socket.h"

#include <gtest/gtest.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include <array>
#include <vector>

namespace nicd {
namespace {

// Each of these would keep the test waiting for an hour.
TEST(ClientSocket, ALingeringDescriptorBlocksNeitherReceiveNorClose) {
  const shm::Fd listener(socket(AF_INET, SOCK_STREAM, 0));
  sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  socklen_t size = sizeof address;
  ASSERT_EQ(bind(listener.get(), generic, size), 0);
  ASSERT_EQ(listen(listener.get(), 2), 0);
  ASSERT_EQ(getsockname(listener.get(), generic, &size), 0);

  std::array<int, 2> pair = {};
  ASSERT_EQ(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, pair.data()), 0);
  const shm::Fd client(pair[0]);
  const ClientSocket ours(pair[1]);
  const std::vector<char> unread(1 << 20);
  for (int i = 0; i < 2; ++i) {
    const shm::Fd tcp(socket(AF_INET, SOCK_STREAM, 0));
    ASSERT_EQ(connect(tcp.get(), generic, size), 0);
    for (int n = 0; n < 64 && send(tcp.get(), unread.data(), unread.size(), MSG_DONTWAIT) > 0;) ++n;
    const linger hour = {1, 3600};
    ASSERT_EQ(setsockopt(tcp.get(), SOL_SOCKET, SO_LINGER, &hour, sizeof hour), 0);
    ASSERT_TRUE(shm::SendMessage(client.get(), "x", 1, std::array{tcp.get()}));
  }
  char byte = 0;
  EXPECT_EQ(ours.Receive(&byte, 1), 1);
}

}  // namespace
}  // namespace nicd
