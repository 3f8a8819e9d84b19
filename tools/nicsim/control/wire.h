// Messages between a model and its clients. Both come from one build, so values travel as they
// lie in memory.
#pragma once

#include <cstdint>
#include <cstring>
#include <string>
#include <type_traits>
#include <vector>

#include "tools/nicsim/kernel/handles.h"
#include "tools/nicsim/simulator.h"

namespace nicsim {

// A request is kWireVersion, an Operation and its arguments. A reply is an error message, which is
// empty on success, and the results.
inline constexpr uint32_t kWireVersion = 0x6e73'0002;
enum class Operation : uint8_t {
  kReceive,
  kTakeSent,
  kInject,
  kSetClock,
  kAdvanceClock,
  kStats,
  kRules,
  kViolations
};

inline constexpr size_t kMaxRequest = 1 << 20;
inline constexpr size_t kMaxReply = 128 << 20;

template <typename T>
concept Plain = std::is_trivially_copyable_v<T> && !std::is_same_v<T, FrameView>;

class Writer {
 public:
  template <typename... T>
  void operator()(const T&... values) {
    (Put(values), ...);
  }
  FrameView bytes() const { return bytes_; }
  void Clear() { bytes_.clear(); }

 private:
  void Append(const void* data, size_t size);

  template <Plain T>
  void Put(const T& value) {
    Append(&value, sizeof(value));
  }
  void Put(FrameView bytes);
  void Put(const Frame& frame) { Put(FrameView(frame)); }
  void Put(const std::string& text);
  void Put(const Rule& rule);
  template <typename T>
  void Put(const std::vector<T>& list) {
    Put(static_cast<uint32_t>(list.size()));
    for (const T& item : list) Put(item);
  }

  Frame bytes_;
};

// Throws Error when the message is too short.
class Reader {
 public:
  explicit Reader(FrameView bytes) : bytes_(bytes) {}

  template <typename... T>
  void operator()(T&... values) {
    (Get(values), ...);
  }
  template <typename T>
  T Read() {
    T value{};
    Get(value);
    return value;
  }

 private:
  FrameView Take(size_t size);

  template <Plain T>
  void Get(T& value) {
    std::memcpy(&value, Take(sizeof(value)).data(), sizeof(value));
  }
  void Get(FrameView& bytes) { bytes = Take(Read<uint32_t>()); }
  void Get(Frame& frame);
  void Get(std::string& text);
  void Get(Rule& rule);
  template <typename T>
  void Get(std::vector<T>& list) {
    for (auto count = Read<uint32_t>(); count > 0; --count) list.push_back(Read<T>());
  }

  FrameView bytes_;
};

// Two connected stream sockets. A child inherits `theirs`. Throws Error.
struct SocketPair {
  SocketPair();

  Fd ours;
  Fd theirs;
};

// Messages on a stream socket, or on a guest's port to its host. These throw Error when the peer
// has gone.
void SendMessage(int socket, FrameView message);
FrameView ReceiveMessage(int socket, size_t limit, Frame& buffer);

// Returns no descriptor, with errno set, if nothing listens there.
Fd Connect(const std::string& path);

// Replaces a socket that nothing listens on. Throws Error.
Fd Listen(const std::string& path);

// Throws the Error that Listen would, without ever accepting a connection.
void CheckCanListen(const std::string& path);

}  // namespace nicsim
