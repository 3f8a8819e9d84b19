#include "tools/nicsim/control/server.h"

#include "tools/nicsim/control/wire.h"

namespace nicsim {
namespace {

void Answer(Model& model, Reader request, Writer& reply) {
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

void ServeClient(Model& model, int socket) {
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
