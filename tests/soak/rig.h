// The daemon under the model, one control connection to it, and what it holds.
#pragma once

#include <sys/types.h>

#include <memory>
#include <optional>
#include <stdexcept>
#include <string>

#include "tools/nicsim/simulator.h"

namespace nicd::soak {

inline constexpr char kFlow[] = "stream";
inline constexpr char kInterface[] = "mlx5_0";

inline void Require(bool condition, const char* otherwise) {
  if (!condition) throw std::runtime_error(otherwise);
}

class Rig {
 public:
  Rig();
  ~Rig();

  void KillAndRestart();
  void Stop();  // Throws unless the daemon ends cleanly.

  pid_t pid();
  std::string run_dir() const;
  nicsim::Simulator& card();

  // Each says whether the daemon agreed, and throws if it did not answer.
  bool AddFlow(const std::string& name, uint16_t port, uint32_t queues, uint64_t buffer_bytes);
  bool RemoveFlow(const std::string& name);
  std::optional<uint32_t> AddRule(const std::string& flow, uint16_t first, uint16_t last);
  bool RemoveRule(const std::string& flow, uint32_t id);
  bool AnswersANewConnection();

  // All that can be counted exactly: descriptors, shared memory, the card's objects, and clients.
  std::string Holdings();
  int Descriptors();
  int64_t PrivateKib();

 private:
  struct Parts;
  void Connect();

  std::unique_ptr<Parts> parts_;
};

}  // namespace nicd::soak
