#include "tools/nicsim/tests/process.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/wait.h>

#include <filesystem>
#include <fstream>
#include <thread>

namespace nicsim {
namespace {

int ExitStatus(int status) {
  return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

}  // namespace

// Bazel's own scratch directory has too long a name for a socket.
LauncherFixture::LauncherFixture() : directory_("/tmp/launcher-test-XXXXXX") {
  if (mkdtemp(directory_.data()) == nullptr) throw Error("cannot make a scratch directory");
}

LauncherFixture::~LauncherFixture() {
  if (pid_ > 0) {
    kill(pid_, SIGKILL);
    Finish();
  }
  if (HasFailure()) std::cerr << Output();
  std::filesystem::remove_all(directory_);
}

std::string LauncherFixture::Command(const std::string& arguments) const {
  return "BIN=$PWD/tools/nicsim; ECHO=$BIN/tests/echo; cd " + directory_ +
         " && export TMPDIR=$PWD && exec \"$BIN/nicsim\" >>output 2>&1 " + arguments;
}

void LauncherFixture::Start(const std::string& arguments) {
  const std::string command = Command(arguments);
  int ends[2];
  ASSERT_EQ(pipe2(ends, O_CLOEXEC), 0);
  pid_ = fork();
  if (pid_ == 0) {
    dup2(ends[0], STDIN_FILENO);
    execl("/bin/sh", "sh", "-c", command.c_str(), nullptr);
    _exit(127);
  }
  close(ends[0]);
  input_ = ends[1];
}

void LauncherFixture::Tell(const std::string& input) const {
  ASSERT_EQ(write(input_, input.data(), input.size()), std::ssize(input));
}

int LauncherFixture::Finish() {
  close(input_);
  int status = 0;
  if (!Eventually([&] { return waitpid(pid_, &status, WNOHANG) == pid_; })) {
    kill(pid_, SIGKILL);
    waitpid(pid_, &status, 0);
  }
  pid_ = -1;
  return ExitStatus(status);
}

int LauncherFixture::Run(const std::string& arguments) const {
  return ExitStatus(std::system((Command(arguments) + " </dev/null").c_str()));
}

std::string LauncherFixture::Output() const {
  std::ostringstream text;
  text << std::ifstream(Path("output")).rdbuf();
  return text.str();
}

bool LauncherFixture::MakeCable() {
  if (unshare(CLONE_NEWNET) != 0) return false;
  std::ofstream("/proc/sys/net/ipv6/conf/default/disable_ipv6") << 1;
  return std::system(
             "PATH=$PATH:/usr/sbin:/sbin; ip link add card mtu 9100 type veth peer name peer mtu "
             "9100 && ip link set card up && ip link set peer up") == 0;
}

bool LauncherFixture::Eventually(const std::function<bool()>& condition) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(30);
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::sleep_for(std::chrono::microseconds(200));
  }
  return true;
}

std::vector<Frame> LauncherFixture::AwaitSent(Remote& model, size_t count) {
  std::vector<Frame> sent;
  Eventually([&] {
    for (Frame& frame : model.TakeSent()) sent.push_back(std::move(frame));
    return sent.size() >= count;
  });
  return sent;
}

}  // namespace nicsim
