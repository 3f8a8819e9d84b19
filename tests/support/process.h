// An owned child process.
#pragma once

#include <sys/types.h>

#include <iosfwd>
#include <optional>
#include <string>
#include <vector>

#include "shm/fd.h"
#include "tests/support/wait.h"

namespace nicd::test {

using Args = std::vector<std::string>;
Args Join(Args first, const Args& second);

struct User {
  uid_t uid = 0;
  gid_t gid = 0;
  std::vector<gid_t> groups;  // Supplementary.
};
inline User Nobody(std::vector<gid_t> groups = {}) { return {65534, 65534, std::move(groups)}; }

struct ProcessOptions {
  Args environment;          // NAME=VALUE, overriding the test's own.
  std::optional<User> user;  // Needs root. The program's directory need not be open to this user.
  int input = -1;            // Default: /dev/null.
};

struct Outcome {
  int status = 0;  // As a shell gives it: 128 + N after signal N.
  std::string out;
  std::string err;
};
std::ostream& operator<<(std::ostream& stream, const Outcome& outcome);

// Killed when destroyed, or when the thread that started it ends. Its output goes to memory, so
// that it never blocks on a test that is not reading.
class Process {
 public:
  // A program without a slash is looked for in the system's directories.
  explicit Process(const Args& command, const ProcessOptions& options = {});
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process();

  pid_t pid() const { return pid_; }
  std::string out() const;  // All so far.
  std::string err() const;
  bool Running();
  void Signal(int signal);

  // Returns once SIGSTOP has taken effect. SIGCONT undoes it.
  void Pause();

  // Throws if the process outlasts `patience`.
  Outcome Wait(Patience patience = kPatience);

  // The id of the thread with this name. Throws if there is none.
  pid_t Thread(const std::string& name) const;

 private:
  std::string program_;
  shm::Fd out_;
  shm::Fd err_;
  pid_t pid_ = -1;
  std::optional<int> status_;
};

inline Outcome RunProgram(const Args& command, const ProcessOptions& options = {}) {
  return Process(command, options).Wait();
}

// A field of a thread's /proc status, such as "VmRSS" or "State", without leading space.
std::string ProcStatus(pid_t thread, const std::string& field);

}  // namespace nicd::test
