// The processes that the campaign kills and stops, and those that misbehave.
#pragma once

#include <nicd/nicd.h>
#include <sys/types.h>

#include <functional>
#include <memory>
#include <string>

#include "tests/soak/ledger.h"

namespace nicd::soak {

// A fork with no exec, which is cheap enough to do thousands of times. `body` may use the client
// library but not gRPC, and fails by throwing.
class Child {
 public:
  explicit Child(const std::function<void()>& body);
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child() { Reap(); }

  void StopOrContinue();
  void Kill();  // Throws if it had failed or crashed.
  void Wait();  // Likewise.

 private:
  int Reap();

  pid_t pid_;
  bool stopped_ = false;
};

using ReaderHandle = std::unique_ptr<nicd_reader, decltype(&nicd_detach)>;
// Null if refused. With a name, it resumes.
ReaderHandle TryAttach(const std::string& run_dir, const char* flow, const char* name = nullptr);

// These two carry on until they are killed.
void ReadForever(const std::string& run_dir, const Stream& stream);
void SendForever(const std::string& run_dir);

// False for a frame that claims to be from SendForever and is not what that sends.
bool LeftIntact(test::Bytes frame);

// Attaches, then writes nonsense over every shared page that it can write.
void Scribble(const std::string& run_dir, bool as_sender, uint64_t seed);

}  // namespace nicd::soak
