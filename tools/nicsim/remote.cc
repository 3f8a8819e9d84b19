#include "tools/nicsim/remote.h"

#include <mutex>
#include <thread>

#include "tools/nicsim/control/wire.h"

namespace nicsim {

class Remote::Connection {
 public:
  explicit Connection(Fd socket) : socket_(std::move(socket)) {}

  template <typename Result, typename... Arguments>
  Result Call(Operation operation, const Arguments&... arguments) {
    const std::lock_guard lock(mutex_);
    request_.Clear();
    request_(kWireVersion, operation, arguments...);
    SendMessage(socket_.get(), request_.bytes());
    Reader reply(ReceiveMessage(socket_.get(), kMaxReply, buffer_));
    if (const auto error = reply.Read<std::string>(); !error.empty()) throw Error(error);
    if constexpr (!std::is_void_v<Result>) return reply.Read<Result>();
  }

 private:
  std::mutex mutex_;
  Fd socket_;
  Writer request_;
  Frame buffer_;
};

Remote::Remote(const std::string& socket_path, std::chrono::milliseconds patience) {
  const auto deadline = std::chrono::steady_clock::now() + patience;
  Fd socket;
  while (!(socket = Connect(socket_path))) {
    if ((errno != ENOENT && errno != ECONNREFUSED) ||
        std::chrono::steady_clock::now() >= deadline) {
      throw Error("cannot connect to " + socket_path + ": " + std::strerror(errno) +
                  "; is a verbs program running under nicsim --control with that socket?");
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
  connection_ = std::make_unique<Connection>(std::move(socket));
}

Remote::~Remote() = default;

size_t Remote::Offer(std::span<const FrameView> frames, int port, Delivery delivery) {
  constexpr size_t kPieceBytes = 256 << 10;
  CheckFrames(frames);
  size_t taken = 0;
  std::vector<FrameView> piece;
  while (taken < frames.size()) {
    piece.clear();
    for (size_t i = taken, bytes = 0; i < frames.size() && bytes < kPieceBytes; ++i) {
      piece.push_back(frames[i]);
      bytes += frames[i].size();
    }
    const auto count = connection_->Call<size_t>(
        Operation::kReceive, port, uint8_t{delivery.lossless}, delivery.patience, piece);
    taken += count;
    if (count < piece.size()) break;
  }
  return taken;
}

std::vector<Frame> Remote::TakeSent(int port) {
  return connection_->Call<std::vector<Frame>>(Operation::kTakeSent, port);
}

void Remote::Inject(const Fault& fault) { connection_->Call<void>(Operation::kInject, fault); }

void Remote::SetClock(uint64_t nanoseconds) {
  connection_->Call<void>(Operation::kSetClock, nanoseconds);
}

void Remote::AdvanceClock(uint64_t nanoseconds) {
  connection_->Call<void>(Operation::kAdvanceClock, nanoseconds);
}

Stats Remote::GetStats(int port) { return connection_->Call<Stats>(Operation::kStats, port); }

std::vector<Rule> Remote::Rules(int port) {
  return connection_->Call<std::vector<Rule>>(Operation::kRules, port);
}

std::vector<std::string> Remote::Violations() {
  return connection_->Call<std::vector<std::string>>(Operation::kViolations);
}

}  // namespace nicsim
