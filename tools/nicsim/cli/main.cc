#include <charconv>
#include <cstdio>

#include "tools/nicsim/cli/arguments.h"

namespace nicsim {

const char kUsage[] = R"(Runs a verbs program on a software model of a ConnectX card.

  nicsim [OPTION...] -- PROGRAM [ARGUMENT...]
  nicsim ctl SOCKET COMMAND [--port 0|1]

Traffic (at most one of the first three):
  --cable NETDEV       receive and send through a netdev; needs CAP_NET_RAW
  --pair               two devices, mlx5_0 and mlx5_1, cabled to each other
  --replay FILE        play a capture, from the program's first flow rule on
    --rate N           frames a second (10000)
    --loops N          times to play it (for ever)
    --delay MS         wait this long after that first rule (0)
  --control SOCKET     listen there for nicsim ctl

The card:
  --card NAME          cx4, cx4lx, cx5, cx6dx (the default) or cx7
  --without NAME       withhold striding, compression, csum-stridx, flow-counters, cqe-v1,
                       enhanced-mpw, dmabuf, clock-info, rss or drop-counters; may be repeated
  --clock-khz N        rate of the timestamp clock (156250)
  --numa-node N        (0)
  --max-block N        packets in a compressed block, 2 to 64 (64)
  --cross-ring-end     let compressed blocks cross the end of the CQ
  --extra-strides N    strides that each packet wastes, 0 to 7 (0)
  --newest-group-wins  among overlapping rules of one priority
  --16-bit-cq-index    compare only 16 bits of a CQ's consumer index, as DPDK needs
  --fault FAULT        in force from the start; may be repeated

Commands:
  inject FILE [--lossless]   receive a capture's frames; --lossless waits for buffers
  sent FILE                  write the frames sent since the last such command
  fault FAULT
  stats | rules | violations

Faults (append @1 for the second device):
  no-net-raw  memlock=BYTES  no-device  fail-create=OBJECT[:NTH]  rx-error  rx-fatal  tx-fatal
  cq-overrun  link-down  link-up  device-fatal  device-return  port-drops=COUNT  clear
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

}  // namespace nicsim

int main(int argc, char** argv) {
  const bool control = argc > 1 && std::string_view(argv[1]) == "ctl";
  try {
    return control ? nicsim::RunControl(argc - 1, argv + 1) : nicsim::RunProgram(argc, argv);
  } catch (const nicsim::UsageError& error) {
    nicsim::Complain(std::string(error.what()) + "; see nicsim --help");
    return 2;
  } catch (const std::exception& error) {
    nicsim::Complain(error.what());
    return control ? 1 : 125;
  }
}
