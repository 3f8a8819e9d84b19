// nicsim's command line.
#include <CLI/CLI.hpp>
#include <charconv>
#include <filesystem>
#include <span>

#include "tools/nicsim/cli/arguments.h"
#include "tools/nicsim/cli/commands.h"
#include "tools/nicsim/guest/guest.h"
#include "tools/nicsim/guest/relay.h"

namespace nicsim {
namespace {

namespace fs = std::filesystem;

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

// One form's options. Each may be repeated.
class Form {
 public:
  void Text(const std::string& name, const std::function<void(const std::string&)>& take) {
    app_.add_option(name)
        ->type_size(1)
        ->expected(1)
        ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll)
        ->each([name, take](const std::string& text) {
          if (text.empty() || text == "--") throw UsageError(name + " needs a value");
          take(text);
        });
  }

  // CLI11's own conversion reads 010 as 8, and wraps -1.
  template <typename T>
  void Number(const std::string& name, uint64_t min, uint64_t max, T& target) {
    Text(name, [=, &target](const std::string& text) {
      uint64_t value = 0;
      const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
      if (error != std::errc() || *end != '\0' || value < min || value > max) {
        throw UsageError(name + " takes a number from " + std::to_string(min) + " to " +
                         std::to_string(max) + ", not '" + text + "'");
      }
      target = static_cast<T>(value);
    });
  }

  void Choice(const std::string& name, auto parse, auto take) {
    Text(name, [=](const std::string& text) {
      const auto choice = parse(text);
      if (!choice) throw UsageError(name + " does not take '" + text + "'");
      take(*choice);
    });
  }

  void Flag(const std::string& name, bool& target) { app_.add_flag(name, target); }

  void CardOptions(Options& card) {
    Choice("--card", ParseCard, [&card](auto kind) { card.card = kind; });
    Choice("--without", ParseCapability, [&card](auto capability) { card.without |= capability; });
    Number("--clock-khz", 1'000, 4'000'000, card.clock_khz);
    Number("--max-block", 2, 64, card.max_block);
    Flag("--cross-ring-end", card.blocks_cross_ring_end);
    Number("--extra-strides", 0, 7, card.extra_strides);
    Flag("--16-bit-cq-index", card.consumer_index_16_bits);
    Text("--fault",
         [&card](const std::string& text) { card.faults.push_back(FaultArgument(text)); });
  }

  // Returns the command that follows the options, which is the end of `argv`.
  char** ParseBeforeCommand(int argc, char** argv) {
    const std::vector<std::string> rest = Parse(argc, argv, /*stops_at_word=*/true);
    if (!rest.empty() && rest[0] != "--" && rest[0].starts_with('-'))
      throw UsageError("unknown option " + rest[0]);
    return argv + argc - rest.size() + (!rest.empty() && rest[0] == "--" ? 1 : 0);
  }

  std::vector<std::string> Parse(int argc, char** argv, bool stops_at_word) {
    app_.allow_extras()->prefix_command(stops_at_word);
    // What follows -- is the command's, whatever CLI11 would make of it.
    char** const mark = std::find(argv + 1, argv + argc, std::string_view("--"));
    app_.parse(static_cast<int>(mark - argv), argv);
    std::vector<std::string> rest = app_.remaining();
    // CLI11 takes the next word as the value of `--name=`, which an unset variable leaves behind.
    for (const std::string_view word :
         std::span(argv + 1, stops_at_word ? mark - rest.size() : mark)) {
      if (word.starts_with("--") && word.find('=') == word.size() - 1)
        throw UsageError(std::string(word.substr(0, word.size() - 1)) + " needs a value");
    }
    rest.insert(rest.end(), mark, argv + argc);
    return rest;
  }

  bool Has(const std::string& name) const { return app_.count(name) != 0; }

 private:
  CLI::App app_;
};

int ProgramForm(int argc, char** argv) {
  ProgramRequest request;
  Launch& launch = request.launch;
  Options& options = launch.options;
  bool is_pair = false;
  Form form;
  form.Text("--cable", [&](const std::string& netdev) { options.netdev = netdev; });
  form.Flag("--pair", is_pair);
  form.Text("--replay", [&](const std::string& file) { request.capture = file; });
  form.Number("--rate", 1, 10'000'000, launch.rate);
  form.Number("--loops", 1, 1'000'000'000, launch.loops);
  form.Number("--delay", 0, 3'600'000, launch.delay_ms);
  form.Text("--control",
            [&](const std::string& path) { launch.control_socket = fs::absolute(path); });
  form.Choice("--function", ParseFunction, [&](auto function) { options.function = function; });
  form.Number("--numa-node", 0, 1023, options.numa_node);
  form.Flag("--newest-group-wins", options.newest_group_wins);
  form.CardOptions(options);
  request.program = form.ParseBeforeCommand(argc, argv);
  launch.replay = !request.capture.empty();
  if (is_pair) options.ports = 2;

  if (*request.program == nullptr) throw UsageError("name a program to run, after --");
  if (!options.netdev.empty() + launch.replay + is_pair > 1)
    throw UsageError("choose one of --cable, --replay and --pair");
  if ((form.Has("--rate") || form.Has("--loops") || form.Has("--delay")) && !launch.replay)
    throw UsageError("--rate, --loops and --delay need --replay");
  Validate(options);
  return RunProgram(request);
}

int GuestForm(int argc, char** argv) {
  Guest guest;
  Form form;
  form.Text("--kernel", [&](const std::string& name) { guest.kernel = name; });
  form.Number("--memory", 512, 256 << 10, guest.memory_mib);
  form.Number("--cpus", 1, 8, guest.cpus);
  form.Text("--share", [&](const std::string& directory) {
    if (!fs::is_directory(directory)) throw UsageError("--share: no directory " + directory);
    guest.shares.push_back(fs::canonical(directory));
    if (guest.shares.size() > Guest::kMaxShares) throw UsageError("--share takes 8 directories");
  });
  form.Flag("--systemd", guest.systemd);
  uint32_t seconds = 0;
  form.Number("--timeout", 1, 1'000'000, seconds);
  form.Text("--kernel-log", [&](const std::string& path) { guest.kernel_log = path; });
  form.Text("--control",
            [&](const std::string& path) { guest.control_socket = fs::absolute(path); });
  form.CardOptions(guest.card);
  guest.command.assign(form.ParseBeforeCommand(argc, argv), argv + argc);
  if (seconds != 0) guest.timeout = std::chrono::seconds(seconds);

  Validate(guest.card);
  guest.image_maker = FindCompanion("guest-image");
  const Guest::Outcome outcome = guest.Run();
  if (!outcome.complaint.empty()) Complain(outcome.complaint);
  return outcome.status;
}

int ControlForm(int argc, char** argv) {
  ControlRequest request;
  Form form;
  form.Flag("--lossless", request.lossless);
  form.Number("--port", 0, 1, request.port);
  request.words = form.Parse(argc, argv, /*stops_at_word=*/false);
  for (const std::string& word : request.words) {
    if (word.starts_with("--")) throw UsageError("unknown option " + word);
  }
  return RunControl(request);
}

int Misused(const std::exception& error) {
  Complain(std::string(error.what()) + "; see nicsim --help");
  return 2;
}

}  // namespace
}  // namespace nicsim

int main(int argc, char** argv) {
  const std::string_view form = argc > 1 ? argv[1] : "";
  try {
    if (form == "ctl") return nicsim::ControlForm(argc - 1, argv + 1);
    if (form == "vm") return nicsim::GuestForm(argc - 1, argv + 1);
    if (form == "--relay" && argc == 4) return nicsim::StartRelay(argv[2], argv[3]);
    return nicsim::ProgramForm(argc, argv);
  } catch (const CLI::CallForHelp&) {
    return std::fputs(nicsim::kUsage, stdout) < 0;
  } catch (const CLI::ParseError& error) {
    return nicsim::Misused(error);
  } catch (const nicsim::UsageError& error) {
    return nicsim::Misused(error);
  } catch (const std::exception& error) {
    nicsim::Complain(error.what());
    return form == "ctl" ? 1 : 125;
  }
}
