#include "tools/nicsim/cli/arguments.h"

#include <unistd.h>

#include <charconv>
#include <cstdio>
#include <filesystem>
#include <utility>

namespace nicsim {

const char kUsage[] = R"(Runs a verbs program on a software model of a ConnectX card.

  nicsim [OPTION...] -- PROGRAM [ARGUMENT...]
  nicsim vm [OPTION...] [-- COMMAND [ARGUMENT...]]
  nicsim ctl SOCKET COMMAND [--port 0|1]

The first form puts the card, and a model of the kernel, into the program's process. The second
boots Debian's kernel on the card in an emulated guest, and runs the command or a shell there.

In a process (at most one of the first three):
  --cable NETDEV       receive and send through a netdev; needs CAP_NET_RAW
  --pair               two devices, mlx5_0 and mlx5_1, cabled to each other
  --replay FILE        play a capture, from the program's first flow rule on
    --rate N           frames a second (10000)
    --loops N          times to play it (for ever)
    --delay MS         wait this long after that first rule (0)
  --function NAME      what the first port is: pf (the default), vf or switchdev
  --numa-node N        (0)
  --newest-group-wins  among overlapping rules of one priority

In a guest:
  --kernel NAME        a series such as 6.12, or a Debian package (the distribution's default)
  --memory MIB         (2048)
  --cpus N             (2)
  --share DIR          let the guest write there; may be repeated
  --systemd            boot systemd, and run the command as a service
  --timeout SECONDS    end the guest after this long, with status 124
  --kernel-log FILE    write the kernel's messages there

The card, in either:
  --control SOCKET     listen there for nicsim ctl; a guest has /run/nicsim.sock in any case
  --card NAME          cx4, cx4lx, cx5, cx6dx (the default) or cx7
  --without NAME       withhold striding, compression, csum-stridx, flow-counters, cqe-v1,
                       enhanced-mpw, dmabuf, clock-info, rss, drop-counters, relaxed-ordering,
                       delay-drop, end-padding, free-running-clock or tunnel-offloads; may be
                       repeated
  --clock-khz N        rate of the timestamp clock (156250)
  --max-block N        packets in a compressed block, 2 to 64 (64)
  --cross-ring-end     let compressed blocks cross the end of the CQ
  --extra-strides N    strides that each packet wastes, 0 to 7 (0)
  --16-bit-cq-index    compare only 16 bits of a CQ's consumer index, as DPDK needs
  --fault FAULT        in force from the start; may be repeated

Commands:
  inject FILE [--lossless]   receive a capture's frames; --lossless waits for buffers
  sent FILE                  write the frames sent since the last such command
  fault FAULT
  stats | rules | violations

Faults (append @1 for the second device):
  no-net-raw  memlock=BYTES  no-device  fail-create=OBJECT[:NTH]  rx-error  rx-fatal  tx-fatal
  cq-overrun  link-down  link-up  device-fatal  device-return  port-drops=COUNT
  out-of-buffer=COUNT  dmabuf-move  late-attach  rename=N  bond  unbond  clear
Objects: context  pd  mr  channel  cq  wq  table  qp  flow  counters
)";

uint64_t NumberArgument(std::string_view option, std::string_view text, uint64_t min,
                        uint64_t max) {
  uint64_t value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  if (error != std::errc() || end != text.end() || value < min || value > max) {
    throw UsageError(std::string(option) + " takes a number from " + std::to_string(min) + " to " +
                     std::to_string(max) + ", not '" + std::string(text) + "'");
  }
  return value;
}

Fault FaultArgument(std::string_view text) {
  const std::optional<Fault> fault = ParseFault(text);
  if (!fault) throw UsageError("'" + std::string(text) + "' is not a fault");
  return *fault;
}

void Complain(std::string_view message) {
  std::fputs("nicsim: ", stderr);
  for (const unsigned char c : message)
    std::fprintf(stderr, c < 0x20 || c == 0x7f ? "\\x%02x" : "%c", c);
  std::fputc('\n', stderr);
}

std::string FindCompanion(const std::string& name) {
  namespace fs = std::filesystem;
  const fs::path here = fs::read_symlink("/proc/self/exe").parent_path();
  for (const char* place : {".", "../lib/nicd"}) {
    std::string path = (here / place / name).lexically_normal();
    if (access(path.c_str(), R_OK) == 0) return path;
  }
  throw Error(name + " is neither in " + here.string() + " nor in ../lib/nicd from there");
}

bool CommandLine::Next() {
  if (attached_) throw UsageError(option_ + " takes no value");
  if (next_ == end_ || **next_ != '-') return false;
  const std::string_view word = *next_++;
  const size_t equals = word.find('=');
  option_ = word.substr(0, equals);
  if (equals != std::string_view::npos) attached_ = word.substr(equals + 1);
  return word != "--";
}

std::string CommandLine::Value() {
  if (!attached_ && next_ != end_ && std::string_view(*next_) != "--") attached_ = *next_++;
  if (!attached_ || attached_->empty()) throw UsageError(option_ + " needs a value");
  return *std::exchange(attached_, std::nullopt);
}

void CommandLine::ParseCardOption(Options& options) {
  if (Is("--card")) {
    options.card = Choice(ParseCard);
  } else if (Is("--without")) {
    options.without |= Choice(ParseCapability);
  } else if (Is("--clock-khz")) {
    options.clock_khz = Number(1'000, 4'000'000);
  } else if (Is("--max-block")) {
    options.max_block = Number(2, 64);
  } else if (Is("--cross-ring-end")) {
    options.blocks_cross_ring_end = true;
  } else if (Is("--extra-strides")) {
    options.extra_strides = Number(0, 7);
  } else if (Is("--16-bit-cq-index")) {
    options.consumer_index_16_bits = true;
  } else if (Is("--fault")) {
    options.faults.push_back(FaultArgument(Value()));
  } else {
    throw UsageError("unknown option " + option_);
  }
}

}  // namespace nicsim
