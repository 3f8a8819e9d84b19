#include "tools/nicsim/guest/relay.h"

#include <fcntl.h>

#include <mutex>

#include "tools/nicsim/control/server.h"
#include "tools/nicsim/control/wire.h"

namespace nicsim {
namespace {

// Whole messages alone are passed on, so a client that dies cannot leave half of one on the port.
void Relay(int client, int port, std::mutex& turn) {
  Frame request_buffer;
  Frame reply_buffer;
  try {
    while (true) {
      const FrameView request = ReceiveMessage(client, kMaxRequest, request_buffer);
      std::unique_lock lock(turn);
      SendMessage(port, request);
      const FrameView reply = ReceiveMessage(port, kMaxReply, reply_buffer);
      lock.unlock();
      SendMessage(client, reply);
    }
  } catch (const Error&) {
    return;  // The client has gone.
  }
}

}  // namespace

int StartRelay(const std::string& port, const std::string& socket_path) {
  const Fd host(open(port.c_str(), O_RDWR | O_CLOEXEC));
  if (!host) throw Error("cannot open " + port + ": " + std::strerror(errno));
  const Fd listener = Listen(socket_path);
  if (daemon(0, 0) != 0) throw Error(std::string("cannot fork: ") + std::strerror(errno));
  std::mutex turn;
  AcceptClients(listener.get(), [&](int client) { Relay(client, host.get(), turn); });
  while (true) pause();
}

}  // namespace nicsim
