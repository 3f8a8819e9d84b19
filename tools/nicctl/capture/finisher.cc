#include "tools/nicctl/capture/finisher.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstring>
#include <filesystem>
#include <iostream>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "tools/nicctl/output/text.h"

namespace nicd::ctl {
namespace {

bool IsProgram(const std::string& path) {
  std::error_code ignored;
  return std::filesystem::is_regular_file(path, ignored) && access(path.c_str(), X_OK) == 0;
}

// Its output goes to our standard error, which leaves --json alone. In a process group of its own,
// it outlasts the Ctrl-C that ends the capture. Returns 0, or the errno.
int Spawn(std::vector<std::string>& words, pid_t& pid) {
  std::vector<char*> argv(words.size() + 1);
  for (size_t i = 0; i < words.size(); ++i) argv[i] = words[i].data();
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t signals;
  sigemptyset(&signals);
  posix_spawnattr_setsigmask(&attributes, &signals);
  for (const int ignored : {SIGPIPE, SIGXFSZ}) sigaddset(&signals, ignored);
  posix_spawnattr_setsigdefault(&attributes, &signals);
  posix_spawnattr_setflags(&attributes,
                           POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETPGROUP);
  const int error = posix_spawnp(&pid, argv[0], &actions, &attributes, argv.data(), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  return error;
}

absl::Status RunToEnd(std::vector<std::string> words) {
  pid_t pid = 0;
  int status = 0;
  int error = Spawn(words, pid);
  if (error == 0 && waitpid(pid, &status, 0) < 0) error = errno;
  if (error == 0 && status == 0) return absl::OkStatus();
  return absl::AbortedError(absl::StrCat(words.front(), " failed on ", words.back(), ": ",
                                         error != 0 ? std::strerror(error)
                                         : WIFEXITED(status)
                                             ? absl::StrCat("exit status ", WEXITSTATUS(status))
                                             : strsignal(WTERMSIG(status))));
}

}  // namespace

absl::Status Finisher::Check(const std::string& program) {
  bool found = absl::StrContains(program, '/') && IsProgram(program);
  const char* const path = std::getenv("PATH");
  for (const absl::string_view directory :
       absl::StrSplit(path != nullptr ? path : "/bin:/usr/bin", ':')) {
    found |= !absl::StrContains(program, '/') &&
             IsProgram(absl::StrCat(directory.empty() ? "." : directory, "/", program));
  }
  if (found) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat("--on-close: there is no program '", program,
                   "'; it runs with no shell, so give any arguments with --on-close-arg"));
}

Finisher::Finisher(std::vector<std::string> command) : command_(std::move(command)) {
  std::signal(SIGCHLD, SIG_DFL);  // If our parent ignores it, there would be no status to wait for.
  // Signals are for the main thread, which sleeps until one comes.
  sigset_t all, before;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, &before);
  thread_ = std::thread([this] { Serve(); });
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
}

void Finisher::Run(const std::string& path) {
  Post(path.starts_with('-') ? "./" + path : path);  // Or it would pass for a flag.
}

absl::Status Finisher::Wait() {
  if (thread_.joinable()) {
    Post("");
    thread_.join();
  }
  return status_;
}

void Finisher::Post(std::string path) {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [this] { return paths_.size() < kMostWaiting; });
  paths_.push_back(std::move(path));
  changed_.notify_all();
}

void Finisher::Serve() {
  for (;;) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [this] { return !paths_.empty(); });
    std::vector<std::string> words = command_;
    words.push_back(std::move(paths_.front()));
    paths_.pop_front();
    changed_.notify_all();
    lock.unlock();
    if (words.back().empty()) return;
    const absl::Status status = RunToEnd(std::move(words));
    if (!status.ok()) std::cerr << Printable(std::string(status.message())) + "\n";
    status_.Update(status);
  }
}

}  // namespace nicd::ctl
