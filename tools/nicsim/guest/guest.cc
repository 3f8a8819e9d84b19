#include "tools/nicsim/guest/guest.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <csignal>
#include <cstdio>
#include <deque>
#include <filesystem>
#include <fstream>
#include <regex>

#include "tools/nicsim/control/server.h"
#include "tools/nicsim/pci/proxy.h"

namespace nicsim {
namespace {

using Words = std::vector<std::string>;

constexpr int kMisbehaved = 123;
constexpr int kTimedOut = 124;
constexpr int kBroken = 125;

// Ended when destroyed, or when this process ends.
class Child {
 public:
  Child(const Words& command, bool keeps_input) : pid_(fork()) {
    if (pid_ < 0) throw Error(std::string("cannot fork: ") + std::strerror(errno));
    if (pid_ > 0) return;
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    if (!keeps_input) dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
    std::vector<char*> argv;
    for (const std::string& word : command) argv.push_back(const_cast<char*>(word.c_str()));
    argv.push_back(nullptr);
    execvp(argv[0], argv.data());
    std::fprintf(stderr, "nicsim: cannot run %s: %s\n", argv[0], std::strerror(errno));
    _exit(kBroken);
  }
  Child(const Child&) = delete;
  ~Child() {
    if (pid_ > 0) kill(pid_, SIGTERM);
  }

  void Terminate() const { kill(pid_, SIGTERM); }
  bool Succeeds() {
    int status = 0;
    return waitpid(std::exchange(pid_, 0), &status, 0) > 0 && status == 0;
  }

 private:
  pid_t pid_;
};

// A file that children inherit and can open by its path, and that no ending leaves behind.
struct Scratch {
  explicit Scratch(Fd from = Fd(memfd_create("nicsim", 0))) : file(std::move(from)) {}

  Fd file;
  std::string path = "/proc/self/fd/" + std::to_string(file.get());
};

Scratch OpenLog(const std::string& path) {
  if (path.empty()) return Scratch();
  Fd file(open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC, 0666));
  if (!file) throw Error("cannot write " + path + ": " + std::strerror(errno));
  if (!std::filesystem::is_regular_file(path)) throw Error("--kernel-log takes an ordinary file");
  return Scratch(std::move(file));
}

Words Export(const std::string& directory, const std::string& tag, const char* more) {
  // QEMU reads two commas as one.
  return {"-virtfs", "local,security_model=none,multidevs=remap,mount_tag=" + tag + more +
                         ",path=" + std::regex_replace(directory, std::regex(","), ",,")};
}

Words MachineArguments(const Guest& guest, bool interactive) {
  const std::string memory = std::to_string(guest.memory_mib) + "M";
  // With a thread for each CPU, QEMU drops their concurrent accesses to the card as re-entrant.
  Words words = {
      "qemu-system-x86_64",
      "-accel",
      "tcg,thread=single",
      "-cpu",
      "max,la57=off",
      "-smp",
      std::to_string(guest.cpus),
      "-m",
      memory,
      "-object",
      "memory-backend-memfd,id=ram,share=on,size=" + memory,
      "-machine",
      "memory-backend=ram",
      "-nodefaults",
      "-no-reboot",
      "-display",
      "none",
      "-nic",
      "none",
      "-chardev",
      interactive ? "stdio,id=user,signal=off" : "stdio,id=user",
      "-serial",
      "chardev:user",
      "-append",
      "console=ttyS1 loglevel=5 oops=panic panic=-1 mitigations=off mlx5_core.prof_sel=1"};
  std::ranges::copy(Export("/", "root", ",readonly=on"), std::back_inserter(words));
  for (size_t i = 0; i < guest.shares.size(); ++i) {
    std::ranges::copy(Export(guest.shares[i], "share" + std::to_string(i), ""),
                      std::back_inserter(words));
  }
  return words;
}

// QEMU exits with 0 whatever happened, so the verdict is in the kernel's console.
Guest::Outcome Judge(const std::string& log, size_t violations) {
  constexpr size_t kLinesShown = 40;
  constexpr std::string_view kVerdict = "nicsim: the command exited with status ";
  const std::regex alarm("] (WARNING: CPU|BUG:|Oops|general protection|.*hw csum failure)");
  std::optional<int> status;
  bool alarmed = false;
  std::deque<std::string> shown;
  std::ifstream file(log);
  for (std::string line; std::getline(file, line);) {
    if (const size_t at = line.find(kVerdict); at != std::string::npos) {
      status = std::stoi(line.substr(at + kVerdict.size()));
    }
    if (!alarmed && std::regex_search(line, alarm)) {
      alarmed = true;
      shown.clear();
    }
    if (!alarmed && shown.size() == kLinesShown) shown.pop_front();
    if (shown.size() < kLinesShown) shown.push_back(line);
  }
  if (alarmed || !status) {
    for (const std::string& line : shown) std::fprintf(stderr, "%s\n", line.c_str());
  }
  const int failure = status.value_or(0) != 0 ? status.value_or(0) : kMisbehaved;
  if (alarmed) return {failure, "the guest's kernel reported a bug"};
  if (!status) return {kBroken, "the guest ended before its command did"};
  if (violations > 0) return {failure, "the card saw violations, which are printed above"};
  return {*status};
}

}  // namespace

Guest::Outcome Guest::Run() const {
  PciCard::Check(card);
  const Scratch log = OpenLog(kernel_log);
  if (!control_socket.empty()) CheckCanListen(control_socket);
  const bool interactive = command.empty() && isatty(STDIN_FILENO);

  const Scratch kernel_image;
  const Scratch initramfs;
  Words make = {image_maker,
                kernel,
                kernel_image.path,
                initramfs.path,
                std::filesystem::read_symlink("/proc/self/exe"),
                systemd ? "systemd" : "plain",
                std::to_string(shares.size())};
  make.insert(make.end(), shares.begin(), shares.end());
  make.insert(make.end(), command.begin(), command.end());
  if (!Child(make, true).Succeeds()) return {kBroken};

  // Never destroyed, since the threads that serve clients are not stopped.
  static Proxy& proxy = *new Proxy(card);
  static SocketPair control;
  Words words = MachineArguments(*this, interactive);
  std::ranges::copy(proxy.QemuArguments(), std::back_inserter(words));
  words.insert(
      words.end(),
      {"-kernel", kernel_image.path, "-initrd", initramfs.path, "-serial", "file:" + log.path,
       "-chardev", "socket,id=control,fd=" + std::to_string(control.theirs.get()), "-device",
       "virtio-serial-pci,max_ports=2", "-device", "virtserialport,nr=1,chardev=control"});
  Child qemu(words, interactive);
  proxy.CloseQemusEnds();
  control.theirs = Fd();

  const auto serve = [](int client) { ServeClient(proxy.card(), client); };
  Spawn("nicsim-guest", [serve] { serve(control.ours.get()); });
  if (!control_socket.empty()) AcceptClients(Listen(control_socket).Release(), serve);

  using std::chrono::steady_clock;
  const bool in_time =
      proxy.Serve(timeout ? steady_clock::now() + *timeout : steady_clock::time_point::max());
  if (!in_time) {
    qemu.Terminate();
    proxy.Serve(steady_clock::time_point::max());
  }
  qemu.Succeeds();
  if (!control_socket.empty()) unlink(control_socket.c_str());
  if (!in_time) return {kTimedOut, "the guest was still running at its --timeout"};
  return Judge(log.path, proxy.card().GetStats(0).violations);
}

}  // namespace nicsim
