#include "tests/support/process.h"

#include <fcntl.h>
#include <grp.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <csignal>
#include <filesystem>
#include <ostream>

#include "tests/support/files.h"

namespace nicd::test {
namespace {

shm::Fd OpenProgram(const std::string& name) {
  if (name.find('/') != std::string::npos) return shm::Fd(open(name.c_str(), O_PATH | O_CLOEXEC));
  for (const char* directory : {"/usr/bin/", "/usr/sbin/", "/bin/", "/sbin/"}) {
    if (shm::Fd fd = OpenProgram(directory + name)) return fd;
  }
  return {};
}

shm::Fd MakeOutput() {
  shm::Fd fd(Checked(memfd_create("output", MFD_CLOEXEC), "memfd_create"));
  Checked(fcntl(fd.get(), F_SETFL, O_APPEND), "fcntl");
  return fd;
}

std::string Contents(const shm::Fd& fd) {
  return ReadFile("/proc/self/fd/" + std::to_string(fd.get()));
}

Args Environment(Args chosen) {
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view inherited = *entry;
    const auto overrides = [&](const std::string& own) {
      return own.starts_with(inherited.substr(0, inherited.find('=') + 1));
    };
    if (std::ranges::none_of(chosen, overrides)) chosen.emplace_back(inherited);
  }
  return chosen;
}

std::vector<char*> Pointers(const Args& words) {
  std::vector<char*> pointers;
  for (const std::string& word : words) pointers.push_back(const_cast<char*>(word.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

bool Become(const User& user) {
  return setgroups(user.groups.size(), user.groups.data()) == 0 && setgid(user.gid) == 0 &&
         setuid(user.uid) == 0;
}

}  // namespace

Args Join(Args first, const Args& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

std::ostream& operator<<(std::ostream& stream, const Outcome& outcome) {
  return stream << "status " << outcome.status << "\nstdout: " << outcome.out
                << "\nstderr: " << outcome.err;
}

Process::Process(const Args& command, const ProcessOptions& options)
    : program_(command.at(0)), out_(MakeOutput()), err_(MakeOutput()) {
  const shm::Fd program = OpenProgram(program_);
  Checked(program.get(), "opening " + program_);
  const shm::Fd null(Checked(open("/dev/null", O_RDONLY | O_CLOEXEC), "opening /dev/null"));
  const Args environment = Environment(options.environment);
  const std::vector<char*> argv = Pointers(command);
  const std::vector<char*> envp = Pointers(environment);
  const pid_t parent = getpid();
  pid_ = Checked(fork(), "fork");
  if (pid_ != 0) return;

  signal(SIGINT, SIG_DFL);  // A shell's background jobs ignore it.
  // In this order because changing user clears the parent-death signal.
  if (dup2(options.input >= 0 ? options.input : null.get(), STDIN_FILENO) >= 0 &&
      dup2(out_.get(), STDOUT_FILENO) >= 0 && dup2(err_.get(), STDERR_FILENO) >= 0 &&
      (!options.user || Become(*options.user)) && prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 &&
      getppid() == parent) {
    fexecve(program.get(), argv.data(), envp.data());
    execve(argv[0], argv.data(), envp.data());  // A script needs a path.
  }
  _exit(127);
}

Process::~Process() {
  if (!Running()) return;
  kill(pid_, SIGKILL);
  waitpid(pid_, nullptr, 0);
}

std::string Process::out() const { return Contents(out_); }
std::string Process::err() const { return Contents(err_); }

bool Process::Running() {
  if (int raw = 0; !status_ && waitpid(pid_, &raw, WNOHANG) == pid_) {
    status_ = WIFEXITED(raw) ? WEXITSTATUS(raw) : 128 + WTERMSIG(raw);
  }
  return !status_;
}

void Process::Signal(int signal) {
  if (Running()) kill(pid_, signal);
}

void Process::Pause() {
  Signal(SIGSTOP);
  if (!WaitUntil([this] { return ProcStatus(pid_, "State").starts_with('T'); })) {
    throw std::runtime_error(program_ + " did not stop");
  }
}

Outcome Process::Wait(Patience patience) {
  if (!WaitUntil([this] { return !Running(); }, patience)) {
    throw std::runtime_error(program_ + " is still running; it said: " + err());
  }
  return {status_.value_or(0), out(), err()};
}

pid_t Process::Thread(const std::string& name) const {
  const std::string tasks = "/proc/" + std::to_string(pid_) + "/task";
  for (const auto& task : std::filesystem::directory_iterator(tasks)) {
    if (ReadFile(task.path() / "comm") == name + "\n") return std::stoi(task.path().filename());
  }
  throw std::runtime_error(program_ + " has no thread " + name);
}

std::string ProcStatus(pid_t thread, const std::string& field) {
  const std::string status = "\n" + ReadFile("/proc/" + std::to_string(thread) + "/status");
  const size_t found = status.find("\n" + field + ":");
  if (found == std::string::npos) throw std::runtime_error("no " + field + " in /proc");
  const size_t start = status.find_first_not_of(" \t", found + field.size() + 2);
  return status.substr(start, status.find('\n', start) - start);
}

}  // namespace nicd::test
