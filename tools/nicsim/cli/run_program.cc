// nicsim [OPTION...] -- PROGRAM: prepares the tree, then becomes the program.
#include <sys/stat.h>

#include <cstdio>
#include <cstring>
#include <filesystem>

#include "tools/nicsim/cli/arguments.h"
#include "tools/nicsim/cli/capture.h"
#include "tools/nicsim/control/wire.h"
#include "tools/nicsim/host/cable.h"
#include "tools/nicsim/host/launch.h"
#include "tools/nicsim/host/replay.h"
#include "tools/nicsim/kernel/sysfs.h"

namespace nicsim {
namespace {

namespace fs = std::filesystem;

class CommandLine {
 public:
  CommandLine(int argc, char** argv) : next_(argv + 1), end_(argv + argc) {
    while (next_ != end_ && **next_ == '-' && !help) {
      const std::string_view word = *next_++;
      if (word == "--") break;
      const size_t equals = word.find('=');
      option_ = word.substr(0, equals);
      if (equals != std::string_view::npos) attached_ = word.substr(equals + 1);
      if (!ParseTraffic() && !ParseCardOption()) throw UsageError("unknown option " + option_);
      if (attached_) throw UsageError(option_ + " takes no value");
    }
    if (help) return;
    if (next_ == end_) throw UsageError("name a program to run, after --");
    if (!options_.netdev.empty() + launch.replay + (options_.ports == 2) > 1) {
      throw UsageError("choose one of --cable, --replay and --pair");
    }
    if (paces_replay_ && !launch.replay)
      throw UsageError("--rate, --loops and --delay need --replay");
    Validate(options_);
  }

  char** program() const { return next_; }

  bool help = false;
  Launch launch;
  std::string capture;

 private:
  std::string Value() {
    if (!attached_ && next_ != end_ && std::string_view(*next_) != "--") attached_ = *next_++;
    if (!attached_ || attached_->empty()) throw UsageError(option_ + " needs a value");
    return *std::exchange(attached_, std::nullopt);
  }

  uint64_t Number(uint64_t min, uint64_t max) { return NumberArgument(option_, Value(), min, max); }

  template <typename Parse>
  auto Choice(Parse parse) {
    const std::string name = Value();
    const auto choice = parse(name);
    if (!choice) throw UsageError(option_ + " does not take '" + name + "'");
    return *choice;
  }

  bool ParseTraffic() {
    paces_replay_ |= option_ == "--rate" || option_ == "--loops" || option_ == "--delay";
    if (option_ == "--help" || option_ == "-h") {
      help = true;
    } else if (option_ == "--cable") {
      options_.netdev = Value();
    } else if (option_ == "--pair") {
      options_.ports = 2;
    } else if (option_ == "--replay") {
      capture = Value();
      launch.replay = true;
    } else if (option_ == "--rate") {
      launch.rate = Number(1, 10'000'000);
    } else if (option_ == "--loops") {
      launch.loops = Number(1, 1'000'000'000);
    } else if (option_ == "--delay") {
      launch.delay_ms = Number(0, 3'600'000);
    } else if (option_ == "--control") {
      launch.control_socket = fs::absolute(Value());
    } else {
      return false;
    }
    return true;
  }

  bool ParseCardOption() {
    if (option_ == "--card") {
      options_.card = Choice(ParseCard);
    } else if (option_ == "--without") {
      options_.without |= Choice(ParseCapability);
    } else if (option_ == "--clock-khz") {
      options_.clock_khz = Number(1'000, 4'000'000);
    } else if (option_ == "--numa-node") {
      options_.numa_node = static_cast<int>(Number(0, 1023));
    } else if (option_ == "--max-block") {
      options_.max_block = Number(2, 64);
    } else if (option_ == "--cross-ring-end") {
      options_.blocks_cross_ring_end = true;
    } else if (option_ == "--extra-strides") {
      options_.extra_strides = Number(0, 7);
    } else if (option_ == "--newest-group-wins") {
      options_.newest_group_wins = true;
    } else if (option_ == "--16-bit-cq-index") {
      options_.consumer_index_16_bits = true;
    } else if (option_ == "--fault") {
      options_.faults.push_back(FaultArgument(Value()));
    } else {
      return false;
    }
    return true;
  }

  char** next_;
  char** end_;
  std::string option_;
  std::optional<std::string> attached_;
  bool paces_replay_ = false;
  Options& options_ = launch.options;
};

std::string FindLibrary() {
  const fs::path here = fs::read_symlink("/proc/self/exe").parent_path();
  for (const char* place : {"libnicsim.so", "../lib/nicd/libnicsim.so"}) {
    std::string path = (here / place).lexically_normal();
    if (access(path.c_str(), R_OK) != 0) continue;
    if (path.find_first_of(" :") == std::string::npos) return path;
    throw Error("LD_PRELOAD cannot name " + path + "; install to a path without spaces or colons");
  }
  throw Error("libnicsim.so is neither in " + here.string() + " nor in ../lib/nicd from there");
}

void Prepend(const char* variable, const std::string& item) {
  const char* old = std::getenv(variable);
  setenv(variable, (old != nullptr && *old != 0 ? item + ":" + old : item).c_str(), 1);
}

// The library opens these itself. Trying them here gives an error before the program starts.
void CheckSockets(const Launch& launch) {
  if (!launch.options.netdev.empty()) const Cable cable(launch.options.netdev);
  if (!launch.control_socket.empty()) CheckCanListen(launch.control_socket);
}

}  // namespace

int RunProgram(int argc, char** argv) {
  const CommandLine line(argc, argv);
  if (line.help) return std::fputs(kUsage, stdout) < 0;
  const std::string library = FindLibrary();
  CheckSockets(line.launch);

  const struct Tree {
    ~Tree() { RemoveTree(root); }
    std::string root = MakeTreeDirectory();
  } tree;
  // The program may change its user before it reads the tree.
  const mode_t mask = umask(022);
  BuildTree(tree.root, line.launch.options);
  line.launch.Save(tree.root);
  umask(mask);
  if (line.launch.replay) {
    ReplayWriter writer(tree.root);
    ReadCapture(line.capture, [&](FrameView frame) { writer.Add(frame); });
    writer.Finish();
  }

  setenv(kTreeVariable, tree.root.c_str(), 1);
  Prepend("LD_PRELOAD", library);
  // AddressSanitizer wants to be the first library, but all that ours replaces leads on to it.
  Prepend("ASAN_OPTIONS", "verify_asan_link_order=0");
  execvp(*line.program(), line.program());
  const int error = errno;
  Complain(std::string("cannot run ") + *line.program() + ": " + std::strerror(error));
  return error == ENOENT ? 127 : 126;
}

}  // namespace nicsim
