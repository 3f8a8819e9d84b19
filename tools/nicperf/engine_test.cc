// The engine on an embedded model, whose doorbell registers can be counted.
#include <gtest/gtest.h>
#include <sys/socket.h>

#include <future>
#include <thread>

#include "tools/nicperf/engine/session.h"
#include "tools/nicsim/embedded.h"

namespace nicperf {
namespace {

using nicd::shm::Fd;

std::array<Fd, 2> SocketPair() {
  std::array<int, 2> pair = {};
  EXPECT_EQ(socketpair(AF_UNIX, SOCK_STREAM, 0, pair.data()), 0);
  return {Fd(pair[0]), Fd(pair[1])};
}

absl::StatusOr<Session> Start(Session::Side side, Fd socket) {
  const LocalOptions options = {.devices = {side == Session::Side::kClient ? "mlx5_0" : "mlx5_1"}};
  NICD_ASSIGN_OR_RETURN(Channel channel, Channel::Over(std::move(socket)));
  NICD_ASSIGN_OR_RETURN(std::vector<Nic> nics, Nic::OpenAll(options));
  return Session::Start(side, options, std::move(nics), std::move(channel));
}

std::future<absl::Status> Serve(Fd socket) {
  return std::async(std::launch::async, [socket = std::move(socket)]() mutable {
    NICD_ASSIGN_OR_RETURN(Session session, Start(Session::Side::kServer, std::move(socket)));
    return session.Serve([](const Result&) {}, nullptr);
  });
}

wire::Test SmallReads(uint32_t threads) {
  wire::Test test;
  test.set_operation(wire::Test::READ);
  test.set_bytes(8);
  test.set_iterations(8);
  test.set_threads(threads);
  test.set_depth(4);
  test.set_signal_every(1);
  test.set_verify(true);
  return test;
}

uint64_t RegistersRungBy96Threads(bool private_doorbells) {
  nicsim::Embedded model({.ports = 2});
  auto [near, far] = SocketPair();
  std::future<absl::Status> server = Serve(std::move(far));
  {
    Session client = *Start(Session::Side::kClient, std::move(near));
    wire::Test test = SmallReads(96);
    test.set_private_doorbells(private_doorbells);
    const absl::StatusOr<Result> result =
        client.Run(test, [&](uint64_t, nicd::Nanos) { model.Step(); });
    EXPECT_EQ(result.ok() ? result->operations() : 0, 96 * 8) << result.status();
    EXPECT_TRUE(client.Finish().ok());
  }
  EXPECT_TRUE(server.get().ok());
  EXPECT_EQ(model.Violations(), std::vector<std::string>());
  return model.GetStats().registers_rung;
}

TEST(Doorbells, EachOf96ThreadsRingsItsOwn) { EXPECT_EQ(RegistersRungBy96Threads(true), 96); }

TEST(Doorbells, WithoutThreadDomainsTheyShare15) { EXPECT_EQ(RegistersRungBy96Threads(false), 15); }

TEST(Handshake, AnotherProgramOrVersionIsNamed) {
  using namespace std::string_literals;
  for (const auto& [greeting, words] : {std::pair("SSH-2.0-OpenSSH\r\n"s, "not nicperf"),
                                        std::pair("nicperf\n\0\0\0\7"s, "protocol 7")}) {
    auto [near, far] = SocketPair();
    ASSERT_GT(write(far.get(), greeting.data(), greeting.size()), 0);
    EXPECT_NE(Channel::Over(std::move(near)).status().message().find(words), std::string::npos)
        << words;
  }
}

TEST(Handshake, ThePeersNumbersAreCheckedAndItsLossEndsTheRun) {
  const nicsim::Embedded model({.ports = 2});
  const auto server_says = [](uint32_t lanes, const wire::Test& test, bool send_endpoints) {
    auto [near, far] = SocketPair();
    std::future<absl::Status> server = Serve(std::move(far));
    std::optional<Channel> client = *Channel::Over(std::move(near));
    wire::Message message;
    message.mutable_hello()->set_lanes(lanes);
    EXPECT_TRUE(client->Send(message).ok());
    EXPECT_TRUE(client->Receive(wire::Message::kHello).ok());
    *message.mutable_test() = test;
    EXPECT_TRUE(client->Send(message).ok());
    message.mutable_endpoints();
    if (send_endpoints) {
      EXPECT_TRUE(client->Send(message).ok());
      server.wait();
    }
    client.reset();
    return nicd::Message(server.get());
  };
  EXPECT_NE(server_says(1, SmallReads(0), false).find("--threads"), std::string::npos);
  EXPECT_NE(server_says(1 << 30, SmallReads(1), false).find("NICs"), std::string::npos);
  EXPECT_NE(server_says(1, SmallReads(1), true).find("another number"), std::string::npos);
  EXPECT_NE(server_says(1, SmallReads(1), false).find("lost the peer"), std::string::npos);
}

}  // namespace
}  // namespace nicperf
