#include "tools/nicctl/flags.h"

#include <CLI/CLI.hpp>
#include <cmath>
#include <span>

#include "absl/strings/numbers.h"
#include "base/usage.h"
#include "proto/match/parse.h"
#include "shm/attach.h"
#include "tools/nicctl/capture/capture.h"
#include "tools/nicctl/commands.h"
#include "tools/nicctl/doctor/doctor.h"
#include "tools/nicctl/loopback/loopback.h"
#include "tools/nicctl/run/extcap.h"
#include "tools/nicctl/run/run.h"
#include "tools/nicctl/send/send.h"
#include "tools/nicctl/streams/streams.h"
#include "tools/nicctl/top/top.h"
#include "version.h"

namespace nicd::ctl {
namespace {

template <typename T>
T ValueOrThrow(const std::string& flag, const absl::StatusOr<T>& value) {
  if (!value.ok()) throw CLI::ValidationError(flag, std::string(value.status().message()));
  return *value;
}

// An empty value is usually an unset shell variable, and would silently mean "the default".
CLI::Option* AddText(CLI::App* app, const std::string& flag, const char* type, std::string& target,
                     const std::string& help) {
  const auto not_empty = [](const std::string& text) { return text.empty() ? "is empty" : ""; };
  return app->add_option(flag, target, help)->type_name(type)->check(not_empty);
}

// Each occurrence takes one word, so that a positional argument may follow it.
CLI::Option* AddList(CLI::App* app, const char* flag, const char* type,
                     std::vector<std::string>& target, const char* help) {
  return app->add_option(flag, target, help)->type_name(type)->allow_extra_args(false);
}

// CLI11's own conversion reads 010 as 8, and wraps -1.
template <typename T>
CLI::Option* AddNumber(CLI::App* app, const char* flag, const char* what, uint64_t min,
                       uint64_t max, T& target, const char* help) {
  const auto set = [=, &target](const std::string& text) {
    target = ValueOrThrow(flag, ParseNumber(text, what, min, max));
  };
  return app->add_option_function<std::string>(flag, set, help)->type_name("N");
}

template <typename T>
CLI::Option* AddSize(CLI::App* app, const char* flag, T& target, const char* help) {
  const auto set = [=, &target](const std::string& text) {
    target = ValueOrThrow(flag, ParsePositiveSize(text, std::numeric_limits<T>::max()));
  };
  return app->add_option_function<std::string>(flag, set, help)->type_name("SIZE");
}

void AddSeconds(CLI::App* app, const char* flag, double& target, const char* help) {
  const auto set = [flag, &target](const std::string& text) {
    if (!absl::SimpleAtod(text, &target) || !(target >= 0.001 && target <= 1e9))
      throw CLI::ValidationError(flag, "must be a number of seconds, from 0.001 to 1e9");
  };
  app->add_option_function<std::string>(flag, set, help)->type_name("SECONDS");
}

CLI::Option* AddInterval(CLI::App* app, const char* flag, WatchOptions& watch, const char* help) {
  const auto set = [flag, &watch](const std::string& text) {
    double seconds = 0;
    if (!absl::SimpleAtod(text, &seconds) || !(seconds >= 0.01 && seconds <= 3600)) {
      throw CLI::ValidationError(flag, "\"" + text +
                                           "\" is not a number of seconds from 0.01 to 3600; a "
                                           "flow's name goes before this flag");
    }
    watch.interval_ms = static_cast<uint32_t>(std::lround(seconds * 1000));
  };
  return app->add_option_function<std::string>(flag, set, help)->type_name("SECONDS");
}

absl::Status CheckRemote(const GlobalOptions& global) {
  const int files = !global.tls_ca.empty() + !global.tls_cert.empty() + !global.tls_key.empty();
  if (global.remote.empty()) {
    // Ignoring them would change this host when another was meant.
    return files == 0 ? absl::OkStatus()
                      : absl::InvalidArgumentError("the --tls- flags need --remote HOST:PORT");
  }
  const size_t colon = global.remote.rfind(':');
  const std::string host = global.remote.substr(0, colon);
  const bool bracketed = host.starts_with('[') && host.ends_with(']');
  uint32_t port = 0;
  if (colon == std::string::npos || host.empty() ||
      host.find_first_of(bracketed ? "/?#, " : "/?#, :") != std::string::npos ||
      !absl::SimpleAtoi(global.remote.substr(colon + 1), &port) || port < 1 || port > UINT16_MAX) {
    return absl::InvalidArgumentError(
        "--remote takes HOST:PORT or [IPV6]:PORT, with a port from 1 to 65535");
  }
  if (files == 3) return absl::OkStatus();
  return absl::InvalidArgumentError("--remote needs --tls-ca, --tls-cert and --tls-key");
}

void AddMatchFlags(CLI::App* app, MatchOptions& match) {
  constexpr char kPorts[] = "PORT[-PORT]|any";
  for (CLI::Option* option : {
           AddList(app, "--udp", kPorts, match.udp, "UDP, to these ports"),
           AddList(app, "--tcp", kPorts, match.tcp, "TCP, to these ports"),
           AddList(app, "--src-port", kPorts, match.src_port, "From these ports"),
           AddList(app, "--dst", "ADDR[/LEN][:PORT]", match.dst,
                   "To this address or range; multicast is joined"),
           AddList(app, "--dst-file", "FILE", match.dst_file, "To each GROUP:PORT that this lists"),
           AddList(app, "--src", "ADDR[/LEN]", match.src, "From this address"),
           AddList(app, "--vlan", "ID", match.vlan, "With this id in the outer VLAN tag"),
           AddList(app, "--dst-mac", "MAC", match.dst_mac, "To this Ethernet address"),
           AddList(app, "--src-mac", "MAC", match.src_mac, "From this Ethernet address"),
           AddList(app, "--ethertype", "TYPE", match.ethertype, "Of this type, as in 0x88f7"),
           app->add_flag("--all", match.all, "Every frame"),
           app->add_flag("--no-join", match.no_join, "Do not join multicast groups"),
       }) {
    option->group("Match (repeat or use commas; each combination is a rule)");
  }
  AddNumber(app, "--queue", "queue", 0, shm::kMaxQueues - 1, match.queue,
            "Pin these rules to this queue, whatever the hash");
}

// With `is_change`, only those that set-flow or set-interface takes.
void AddSettings(CLI::App* app, std::span<const Setting> settings, GivenSettings& given,
                 bool is_change = false) {
  for (const Setting& setting : settings) {
    const char* const help = is_change ? setting.change_help : setting.help;
    if (help == nullptr) continue;
    const std::string flag = setting.flag();
    const auto add = [&setting, &given, flag, is_change](const std::string& text) {
      given.emplace_back(&setting, ValueOrThrow(flag, setting.Parse(text, is_change)));
    };
    if (setting.kind == Setting::kSwitch) {
      const std::string opposite =
          flag.starts_with("--no-") ? ",!--" + flag.substr(5) : ",!--no-" + flag.substr(2);
      const auto set = [&setting, &given, flag](int64_t count) {
        if (count == 0) throw CLI::ValidationError(flag, "it is given with its opposite; drop one");
        given.emplace_back(&setting, count > 0);
      };
      app->add_flag_function(is_change ? flag + opposite : flag, set, help);
    } else if (setting.kind == Setting::kUsers || setting.kind == Setting::kGroups) {
      // Splitting all occurrences together drops a name that is given twice.
      const auto add_each = [add, flag](const std::vector<std::string>& words) {
        std::ranges::for_each(ValueOrThrow(flag, SplitList(flag, words)), add);
      };
      app->add_option_function<std::vector<std::string>>(flag, add_each, help)
          ->type_name(setting.noun)
          ->allow_extra_args(false);
    } else {
      app->add_option_function<std::string>(flag, add, help)
          ->type_name(setting.kind == Setting::kCount    ? "N"
                      : setting.kind == Setting::kSize   ? "SIZE"
                      : setting.kind == Setting::kFactor ? "FACTOR"
                                                         : setting.noun);
    }
  }
}

void AddReadGrantFlags(CLI::App* app, GrantOptions& grant) {
  AddList(app, "--allow-user", "USER", grant.allow_users, "Let this user read the flow too");
  AddList(app, "--revoke-user", "USER", grant.revoke_users,
          "End this user's readers, and allow no more");
  AddList(app, "--allow-group", "GROUP", grant.allow_groups, "Let this group read the flow too");
  AddList(app, "--revoke-group", "GROUP", grant.revoke_groups, "Likewise for a group");
}

void AddSendGrantFlags(CLI::App* app, GrantOptions& grant) {
  AddList(app, "--allow-send-user", "USER", grant.allow_users, "Let this user send any frame");
  AddList(app, "--revoke-send-user", "USER", grant.revoke_users,
          "Close this user's senders, and allow no more");
  AddList(app, "--allow-send-group", "GROUP", grant.allow_groups, "Let this group send any frame");
  AddList(app, "--revoke-send-group", "GROUP", grant.revoke_groups, "Likewise for a group");
}

void AddStreamFlags(CLI::App* app, StreamOptions& stream, const char* file_help,
                    const char* timeout_help) {
  CaptureOptions& capture = stream.capture;
  AddText(app, "--protocol", "NAME", stream.protocol, ProtocolNames())->required();
  AddText(app, "-w,--write", "FILE", capture.file, file_help)->required();
  AddNumber(app, "-c,--count", "packet count", 1, UINT64_MAX, capture.count,
            "Stop after writing this many packets");
  AddSeconds(app, "--duration", capture.duration_seconds, "Stop after this long");
  AddSeconds(app, "--timeout", stream.timeout_seconds, timeout_help);
  AddSize(app, "--hold", stream.hold_bytes, "Or until this much waits behind it (default 64M)");
  AddNumber(app, "--parts", "number of parts", 1, 1 << 24, stream.parts,
            "Packets in a frame, for sls and gvsp (default: as seen)");
  AddNumber(app, "--step", "step", 1, UINT64_MAX, stream.step,
            "From one number to the next (default 1)");
  AddNumber(app, "--session", "session", 0, UINT64_MAX, stream.session,
            "Only this RTP source, VITA 49 stream or SLS module");
  app->add_flag("--require-checksum", stream.require_checksum,
                "Take a packet with a bad checksum as lost");
  AddList(app, "--subscribe", "GROUP:PORT", capture.subscriptions,
          "What to get of an on-demand flow; once for each FLOW");
  app->add_flag("--wait", capture.wait, "Wait for nicd and the flows, if they are not there yet");
  AddSize(app, "--quota", capture.quota_bytes, "Reserve this much of each queue's pool");
}

class CommandLine {
 public:
  CommandLine() {
    app_.set_version_flag("--version", std::string("nicctl ") + kVersion);
    app_.get_formatter()->column_width(34);
    app_.require_subcommand(0, 1);
    AddGlobalFlags(&app_);
    DeclareInterfaceCommands();
    DeclareFlowCommands();
    DeclareWatchingCommands();
    DeclareReadingCommands();
    DeclareStreamCommands();
    DeclareSendingCommands();
  }

  absl::Status Run(int argc, const char* const* argv) {
    words_ = {argv, static_cast<size_t>(argc)};
    try {
      app_.parse(argc, argv);
    } catch (const CLI::Success& help_or_version) {
      app_.exit(help_or_version);
      return absl::OkStatus();
    } catch (const CLI::ValidationError& error) {
      return absl::InvalidArgumentError(error.what());
    } catch (const CLI::ParseError& error) {
      return UsageError(UsageCause(app_, error));
    }
    if (!chosen_) return UsageError("a command is required");
    if (absl::Status status = CheckRemote(global_); !status.ok()) return status;
    return chosen_();
  }

 private:
  absl::Status UsageError(const std::string& cause) const {
    const auto commands = app_.get_subcommands();
    const std::string command = commands.empty() ? "" : commands[0]->get_name() + " ";
    return absl::InvalidArgumentError(cause + "; see nicctl " + command + "--help");
  }

  void AddGlobalFlags(CLI::App* app) {
    AddText(app, "--run-dir", "DIR", global_.run_dir,
            "Where nicd's sockets are (default $NICD_RUN_DIR, or /run/nicd)");
    app->add_flag("--json", global_.json, "Print JSON, the only output that is stable");
    for (CLI::Option* option : {
             AddText(app, "--remote", "HOST:PORT", global_.remote,
                     "Where nicd's --remote-listen is"),
             AddText(app, "--tls-ca", "FILE", global_.tls_ca,
                     "The authority of nicd's certificate"),
             AddText(app, "--tls-cert", "FILE", global_.tls_cert, "Your certificate"),
             AddText(app, "--tls-key", "FILE", global_.tls_key, "Its private key"),
         }) {
      option->group(app == &app_ ? "Another host" : "");  // Accepted anywhere, listed once.
    }
  }

  CLI::App* Declare(const char* name, const char* help, const std::function<absl::Status()>& run) {
    CLI::App* app = app_.add_subcommand(name, help);
    AddGlobalFlags(app);
    return app->callback([this, run] { chosen_ = run; });
  }

  CLI::App* DeclareChange(const char* name, const char* help,
                          const std::function<absl::Status()>& run) {
    CLI::App* app = Declare(name, help, run);
    app->add_flag("--dry-run", global_.dry_run, "Print the plan, and change nothing");
    return app;
  }

  // For a command that needs nicd's memory or its machine.
  CLI::App* DeclareLocal(const char* name, const char* help,
                         const std::function<absl::Status()>& run) {
    return Declare(name, help, [this, name, run] {
      if (global_.remote.empty()) return run();
      return absl::InvalidArgumentError(std::string(name) +
                                        " does not work with --remote: run it on nicd's host");
    });
  }

  void DeclareInterfaceCommands() {
    CLI::App* app = DeclareChange("add-interface", "Take packets from a device",
                                  [this] { return AddInterface(global_, name_, settings_); });
    AddText(app, "DEVICE", "", name_, "mlx5_0, a PCI address, a network device or pcap:FILE")
        ->required();
    AddSettings(app, InterfaceSettings(), settings_);

    app = DeclareChange("set-interface", "Change an interface that is running",
                        [this] { return SetInterface(global_, name_, settings_, grant_); });
    AddText(app, "NAME", "", name_, "The interface")->required();
    AddSendGrantFlags(app, grant_);
    AddSettings(app, InterfaceSettings(), settings_, /*is_change=*/true);

    app = DeclareChange("remove-interface", "Release a device",
                        [this] { return RemoveInterface(global_, name_, force_); });
    AddText(app, "NAME", "", name_, "The interface")->required();
    app->add_flag("--force", force_, "Remove its flows too");

    Declare("list-interfaces", "List the interfaces", [this] { return ListInterfaces(global_); });
  }

  void DeclareFlowCommands() {
    CLI::App* app = DeclareChange("add-flow", "Steer matching packets to a new flow",
                                  [this] { return AddFlow(global_, settings_, match_); });
    AddSettings(app, FlowSettings(), settings_);
    AddMatchFlags(app, match_);

    app = DeclareChange("set-flow", "Change a flow that is running",
                        [this] { return SetFlow(global_, name_, settings_, grant_); });
    AddText(app, "FLOW", "", name_, "The flow")->required();
    AddReadGrantFlags(app, grant_);
    AddSettings(app, FlowSettings(), settings_, /*is_change=*/true);

    app = DeclareChange("remove-flow", "Remove a flow; its readers get END",
                        [this] { return RemoveFlow(global_, name_); });
    AddText(app, "NAME", "", name_, "The flow")->required();

    app = Declare("list-flows", "List the flows, or show one with all its rules",
                  [this] { return ListFlows(global_, name_); });
    AddText(app, "FLOW", "", name_, "Only this flow");

    app = DeclareChange("add-rule", "Add rules to a live flow",
                        [this] { return AddRules(global_, name_, match_); });
    AddText(app, "FLOW", "", name_, "The flow")->required();
    AddMatchFlags(app, match_);

    app = DeclareChange("remove-rule", "Remove rules from a live flow",
                        [this] { return RemoveRules(global_, name_, rule_ids_); });
    AddText(app, "FLOW", "", name_, "The flow")->required();
    app->add_option("RULE", rule_ids_, "Ids, as list-flows FLOW shows")->type_name("")->required();

    DeclareChange("reload", "Apply nicd's configuration file, and show each entry's outcome",
                  [this] { return Reload(global_); });
  }

  void DeclareWatchingCommands() {
    CLI::App* app = Declare("stats", "Show the counters", [this] {
      if (*watch_flag_) return WatchStats(global_, name_, watch_);
      return watch_.count == 0 ? ShowStats(global_, name_) : UsageError("--count needs --watch");
    });
    AddText(app, "FLOW", "", name_, "Only this flow");
    watch_flag_ = AddInterval(app, "--watch", watch_, "Show them again at this interval")
                      ->expected(0, 1)
                      ->default_str("1");
    AddNumber(app, "-n,--count", "count", 1, UINT32_MAX, watch_.count,
              "With --watch: stop after N");

    app = Declare("top", "Watch rates, drops, readers and pollers",
                  [this] { return Top(global_, name_, watch_); });
    AddText(app, "FLOW", "", name_, "Only this flow");
    AddInterval(app, "-d,--interval", watch_, "The time between frames (default 1)");
    AddNumber(app, "-n,--count", "count", 1, UINT32_MAX, watch_.count,
              "Print N plain frames, and exit");

    app = DeclareLocal("doctor", "Check this machine, with or without nicd running",
                       [this] { return Doctor(global_, name_); });
    AddText(app, "DEVICE", "", name_, "Default: nicd's interfaces, or else every RDMA port");
  }

  void DeclareReadingCommands() {
    CLI::App* app = DeclareLocal("capture", "Write a flow's packets to a pcap or pcapng file",
                                 [this] { return Capture(global_, capture_); });
    AddText(app, "FLOW", "", capture_.flow, "The flow")->required();
    AddText(app, "-w,--write", "FILE", capture_.file,
            "The file (pcapng if it ends in .pcapng), or - for standard output")
        ->required();
    AddNumber(app, "-c,--count", "packet count", 1, UINT64_MAX, capture_.count,
              "Stop after this many packets");
    AddSeconds(app, "--duration", capture_.duration_seconds, "Stop after this long");
    AddList(app, "--subscribe", "GROUP:PORT", capture_.subscriptions,
            "What to get of an on-demand flow");
    AddText(app, "--filter", "BPF", capture_.filter, "Write only what matches, as in tcpdump");
    AddText(app, "--name", "LABEL", capture_.name, "Show as this in stats, and keep its place");
    app->add_flag("--resume", capture_.resume, "Go on from where this --name left off");
    app->add_flag("--wait", capture_.wait, "Wait for nicd and the flow, if they are not there yet");
    AddSize(app, "--quota", capture_.quota_bytes, "Reserve this much of each queue's pool");
    AddNumber(app, "--queue", "queue", 0, shm::kMaxQueues - 1, capture_.queue,
              "Read only this queue");
    AddNumber(app, "-s,--snap-length", "snap length", 14, 262144, capture_.snap_length,
              "Keep only this many bytes of each packet");
    AddSize(app, "--rotate-size", capture_.rotate_bytes, "Start a new file rather than pass SIZE");
    AddNumber(app, "--rotate-seconds", "number of seconds", 1, 366 * 86400, capture_.rotate_seconds,
              "Start a new file after this long; FILE may have strftime fields");
    AddNumber(app, "--keep", "file count", 1, 1'000'000, capture_.keep_files,
              "When rotating, delete all but the newest N files");
    AddText(app, "-z,--on-close", "PROGRAM", capture_.on_close,
            "Run this on each finished file, with its name as the last argument");
    AddList(app, "--on-close-arg", "WORD", capture_.on_close_arguments,
            "An argument for that program, before the name (repeat for more)");

    app = DeclareLocal("run", "Run a libpcap or UDP program, which then reads from nicd",
                       [this] { return RunProgram(global_, run_); });
    app->add_flag("-v,--verbose", run_.verbose, "Say which sockets are taken, and why not others");
    app->add_option("PROGRAM", parsed_command_, "With its arguments")->type_name("")->required();
    app->positionals_at_end();
    // CLI11 would take a word in brackets, such as an IPv6 address, for a list.
    app->preparse_callback([this](size_t left) {
      std::span words = words_.last(left);
      for (std::string_view flag; flag != "--" && !words.empty() && words[0][0] == '-';) {
        flag = words[0];
        words = words.subspan(flag == "--run-dir" && words.size() > 1 ? 2 : 1);
      }
      run_.command.assign(words.begin(), words.end());
    });
  }

  void DeclareStreamCommands() {
    CLI::App* app =
        DeclareLocal("assemble", "Write a stream's payloads in order, with zeros for lost ones",
                     [this] { return Assemble(global_, stream_); });
    app->add_option("FLOW", stream_.flows, "The flow")->type_name("")->expected(1)->required();
    AddStreamFlags(app, stream_, "The file, or - for standard output",
                   "Wait this long for a missing packet (default 0.5)");

    app = DeclareLocal("arbitrate", "Merge the A and B lines of a feed into one capture",
                       [this] { return Arbitrate(global_, stream_); });
    app->add_option("FLOW", stream_.flows, "A flow for each of 2 to 8 lines")
        ->type_name("")
        ->required();
    AddStreamFlags(app, stream_,
                   "The file (pcapng if it ends in .pcapng), or - for standard output",
                   "Wait this long for a missing packet (default 0.05)");
  }

  void DeclareSendingCommands() {
    CLI::App* app = DeclareLocal("send", "Send the frames of a pcap or pcapng file",
                                 [this] { return Send(global_, send_); });
    AddText(app, "INTERFACE", "", send_.interface, "The interface")->required();
    AddText(app, "-r,--read", "FILE", send_.file, "The file, or - for standard input")->required();
    AddText(app, "--dst-mac", "MAC", send_.dst_mac, "Send the unicast frames to this address");
    CLI::Option* const rate = AddNumber(app, "--rate", "rate", 1, 1'000'000'000, send_.rate,
                                        "Frames a second (default: as fast as they leave)");
    const auto set_bitrate = [this](const std::string& text) {
      send_.bitrate = ValueOrThrow("--bitrate", ParseBitrate(text));
    };
    CLI::Option* const bitrate =
        app->add_option_function<std::string>("--bitrate", set_bitrate,
                                              "Bits of frames a second, as in 10G or 2.5M")
            ->type_name("RATE")
            ->excludes(rate);
    app->add_flag("--line-rate", send_.line_rate, "Count each frame's preamble, FCS and gap too")
        ->needs(bitrate);
    AddSize(app, "--burst", send_.burst_bytes, "Send at most this much at once (default 64K)")
        ->needs(bitrate);
    const auto set_speed = [this](const std::string& text) {
      send_.speed = ValueOrThrow("--speed", ParseFactor(text));
    };
    app->add_option_function<std::string>("--speed", set_speed,
                                          "Keep the capture's spacing, this many times faster")
        ->type_name("FACTOR")
        ->excludes(rate)
        ->excludes(bitrate);
    const auto set_passes = [this](const std::string& text) {
      send_.passes = text == "forever"
                         ? 0
                         : ValueOrThrow("--loop", ParseNumber(text, "loop count", 1, UINT32_MAX));
    };
    app->add_option_function<std::string>("--loop", set_passes,
                                          "Send the file N times, or until interrupted")
        ->type_name("N")
        ->expected(0, 1)
        ->default_str("forever");
    AddNumber(app, "--timeout", "number of seconds", 1, 86400, send_.timeout_seconds,
              "Give up once nothing has left for N seconds (default 10)");

    app = DeclareLocal("loopback", "Test the cable from one interface to another",
                       [this] { return Loopback(global_, loopback_); });
    AddText(app, "TX", "", loopback_.tx, "The interface that sends")->required();
    AddText(app, "RX", "", loopback_.rx, "The interface that receives")->required();
    AddNumber(app, "--gpu", "GPU number", 0, 255, loopback_.gpu, "Receive into this GPU's memory");
    AddNumber(app, "--size", "frame size", 64, 16000, loopback_.size,
              "Bytes in each frame, without its FCS (default 1024)");
    AddNumber(app, "-c,--count", "frame count", 1, UINT32_MAX, loopback_.count,
              "Frames to send (default 1000)");
    AddNumber(app, "--timeout", "number of seconds", 1, 86400, loopback_.timeout_seconds,
              "Give up once nothing has arrived for N seconds (default 5)");
  }

  CLI::App app_{"Controls nicd, which hands a network card's packets to ordinary processes.",
                "nicctl"};
  std::function<absl::Status()> chosen_;

  GlobalOptions global_{.run_dir = shm::RunDir()};
  GivenSettings settings_;
  MatchOptions match_;
  GrantOptions grant_;
  CaptureOptions capture_;
  std::span<const char* const> words_;
  std::vector<std::string> parsed_command_;
  StreamOptions stream_;
  RunOptions run_;
  SendOptions send_;
  LoopbackOptions loopback_;
  WatchOptions watch_;
  const CLI::Option* watch_flag_ = nullptr;
  std::string name_;  // Of the flow, interface or device that the command acts on.
  std::vector<std::string> rule_ids_;
  bool force_ = false;
};

}  // namespace

absl::Status Run(int argc, const char* const* argv) {
  return IsExtcapCall(argc, argv) ? ServeExtcap(argc, argv) : CommandLine().Run(argc, argv);
}

}  // namespace nicd::ctl
