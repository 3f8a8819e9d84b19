#include "tools/nicsim/control/server.h"

#include <sys/socket.h>

#include <csignal>
#include <thread>

#include "tools/nicsim/control/wire.h"

namespace nicsim {
namespace {

void Answer(Board& model, Reader request, Writer& reply) {
  if (request.Read<uint32_t>() != kWireVersion) {
    throw Error("the client and the model come from different versions of nicsim");
  }
  reply(std::string());
  switch (request.Read<Operation>()) {
    case Operation::kReceive: {
      int port = 0;
      uint8_t lossless = 0;
      std::chrono::milliseconds patience{};
      std::vector<FrameView> frames;
      request(port, lossless, patience, frames);
      return reply(model.Receive(frames, port, lossless, patience));
    }
    case Operation::kTakeSent:
      return reply(model.TakeSent(request.Read<int>()));
    case Operation::kInject:
      return model.Inject(request.Read<Fault>());
    case Operation::kSetClock:
      return model.SetClock(request.Read<uint64_t>());
    case Operation::kAdvanceClock:
      return model.AdvanceClock(request.Read<uint64_t>());
    case Operation::kStats:
      return reply(model.GetStats(request.Read<int>()));
    case Operation::kRules:
      return reply(model.Rules(request.Read<int>()));
    case Operation::kViolations:
      return reply(model.Violations());
  }
  throw Error("there is no such operation");
}

}  // namespace

void Spawn(const char* name, std::function<void()> body) {
  sigset_t all;
  sigset_t old;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &old);
  std::thread([name, body = std::move(body)] {
    pthread_setname_np(pthread_self(), name);
    body();
  }).detach();
  pthread_sigmask(SIG_SETMASK, &old, nullptr);
}

void AcceptClients(int listener, const std::function<void(int socket)>& serve) {
  Spawn("nicsim-listen", [listener, serve] {
    while (true) {
      const int client = accept4(listener, nullptr, nullptr, SOCK_CLOEXEC);
      if (client >= 0) {
        Spawn("nicsim-control", [client, serve] { serve(Fd(client).get()); });
      } else {  // The program is out of descriptors.
        std::this_thread::sleep_for(std::chrono::milliseconds(500));
      }
    }
  });
}

void ServeClient(Board& model, int socket) {
  Frame buffer;
  try {
    while (true) {
      const Reader request(ReceiveMessage(socket, kMaxRequest, buffer));
      Writer reply;
      try {
        Answer(model, request, reply);
      } catch (const Error& error) {
        reply.Clear();
        reply(std::string(error.what()));
      }
      SendMessage(socket, reply.bytes());
    }
  } catch (const Error&) {
    return;  // The client has gone, or is none of ours.
  }
}

}  // namespace nicsim
