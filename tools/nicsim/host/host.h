// A model inside someone else's program, and the threads that drive it.
#pragma once

#include <optional>
#include <string>

#include "tools/nicsim/host/cable.h"
#include "tools/nicsim/host/launch.h"
#include "tools/nicsim/host/replay.h"
#include "tools/nicsim/kernel/model.h"

namespace nicsim {

// Never destroyed: the program may use verbs until its last instruction.
class Host {
 public:
  explicit Host(const std::string& tree);  // Throws Error.

  Model& model() { return model_; }

  // Removes the control socket's name, if this process listens there.
  void RemoveControlSocket() const;

 private:
  void Wake();
  [[noreturn]] void Run();
  void ReceiveFromCable();

  const Launch launch_;
  std::optional<Cable> cable_;
  std::optional<Replay> replay_;
  Fd listener_;
  Fd wake_;
  bool running_ = false;  // Guarded by the model's lock.
  Model model_;
};

}  // namespace nicsim
