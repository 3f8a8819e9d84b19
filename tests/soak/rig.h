// The daemon, its wire, one control connection to it, and what it holds.
#pragma once

#include <sys/types.h>

#include <functional>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>

#include "tests/soak/wire.h"

namespace nicd::soak {

inline constexpr char kFlow[] = "stream";
inline constexpr char kInterface[] = "port";

inline void Require(bool condition, const char* otherwise) {
  if (!condition) throw std::runtime_error(otherwise);
}

class Rig {
 public:
  explicit Rig(const Setup& setup);
  ~Rig();

  void KillAndRestart();
  void Stop();  // Throws unless the daemon ends cleanly.

  pid_t pid();
  std::string run_dir() const;
  Wire& wire() { return *wire_; }
  bool has_card() const { return setup_.driver == Setup::Driver::kMlx5; }
  nicsim::Simulator& card();

  // Runs `meanwhile` while the poller's thread alone is stopped.
  void HoldUpPoller(const std::function<void()>& meanwhile);

  // Each says whether the daemon agreed, and throws if it did not answer.
  bool AddFlow(const std::string& name, uint16_t port, uint32_t queues, uint64_t buffer_bytes);
  bool RemoveFlow(const std::string& name);
  std::optional<uint32_t> AddRule(const std::string& flow, uint16_t first, uint16_t last);
  bool RemoveRule(const std::string& flow, uint32_t id);
  bool SetMaxReaders(const std::string& flow, uint32_t readers);
  bool SetBuffer(const std::string& flow, uint64_t bytes);
  bool Reload(const std::string& flows);  // Their part of nicd.toml.
  bool AnswersANewConnection();

  // All that can be counted exactly: descriptors, shared memory, the card's objects, and clients.
  std::string Holdings();
  int Descriptors();
  int64_t PrivateKib();

 private:
  struct Parts;
  void Connect();

  void Declare(const std::string& flows) const;

  const Setup& setup_;
  std::unique_ptr<Wire> wire_ = Wire::Create(setup_);
  std::unique_ptr<Parts> parts_;
};

}  // namespace nicd::soak
