#include <CLI/CLI.hpp>
#include <map>

#include "absl/strings/numbers.h"
#include "base/size.h"
#include "base/text.h"
#include "base/usage.h"
#include "tools/nicperf/plan.h"
#include "version.h"

namespace nicperf {
namespace {

constexpr uint32_t kLargestSweptBytes = 4 << 20;

// CLI11's own conversion reads 010 as 8, and wraps -1.
uint64_t Number(const std::string& flag, const std::string& text, uint64_t most = UINT32_MAX) {
  uint64_t value = 0;
  if (!absl::SimpleAtoi(text, &value) || value > most) {
    throw CLI::ValidationError(
        flag, absl::StrCat(nicd::Quoted(text), " is not a whole number from 0 to ", most));
  }
  return value;
}

uint32_t Size(const std::string& flag, const std::string& text) {
  const absl::StatusOr<uint64_t> size = nicd::ParseSize(text);
  if (!size.ok() || *size == 0 || *size > kMaxMessageBytes)
    throw CLI::ValidationError(flag, nicd::Quoted(text) + " is not a size from 1 to 1G");
  return *size;
}

class Flags {
 public:
  Flags() {
    app_.failure_message(nicd::UsageMessage);
    app_.set_version_flag("--version", std::string("nicperf ") + nicd::kVersion);
    app_.add_option("SERVER", options_.server,
                    "The server to measure against; without one, be the server");
    app_.add_flag("--self", options_.self, "Be both client and server, in this process")
        ->excludes("SERVER");
    app_.add_flag("--json", options_.json, "Print one JSON object in place of the table");
    AddLocalFlags();
    AddTestFlags();
  }

  std::variant<Options, int> Parse(int argc, const char* const* argv) {
    try {
      app_.parse(argc, argv);
    } catch (const CLI::ParseError& error) {
      return app_.exit(error) == 0 ? 0 : 2;
    }
    FillDefaults();
    return options_;
  }

 private:
  CLI::Option* Value(const std::string& flag, const char* type, const char* help,
                     const std::function<void(const std::string&)>& take) {
    return app_.add_option_function<std::string>(flag, take, help)->type_name(type)->group(group_);
  }
  CLI::Option* List(const std::string& flag, const char* type, const char* help,
                    const std::function<void(const std::vector<std::string>&)>& take) {
    return app_.add_option_function<std::vector<std::string>>(flag, take, help)
        ->type_name(type)
        ->delimiter(',')
        ->allow_extra_args(false)
        ->group(group_);
  }
  void Numbers(const std::string& flag, const char* help, std::vector<uint32_t>& to) {
    List(flag, "N,...", help, [flag, &to](const auto& texts) {
      to.clear();
      for (const std::string& text : texts) to.push_back(Number(flag, text));
    });
  }
  CLI::Option* Switch(const std::string& flag, const char* help,
                      const std::function<void()>& take) {
    return app_.add_flag_callback(flag, take, help)->group(group_);
  }
  template <typename T>
  void Choice(const std::string& flag, const char* help, const std::map<std::string, T>& choices,
              const std::function<void(T)>& take) {
    Value(flag, "", help, [=](const std::string& text) {
      take(choices.at(text));
    })->transform(CLI::IsMember(choices, CLI::ignore_case));
  }

  void AddLocalFlags() {
    group_ = "Each side's own";
    LocalOptions& local = options_.local;
    Value("--port", "N", "The TCP port (default: 18515)",
          [&](auto text) { options_.port = Number("--port", text, 65535); });
    Value("--bind", "ADDRESS", "Where the server listens (default: everywhere)",
          [&](auto text) { options_.bind = std::move(text); });
    List("-d,--device", "NAME[:PORT],...",
         "NICs to use in rotation (default: the first active one)",
         [&](auto names) { local.devices = std::move(names); });
    Value("--gid-index", "N", "Default: RoCE v2, with the TCP connection's address",
          [&](auto text) { local.gid_index = Number("--gid-index", text); });
    Value("--tclass", "N", "The traffic class of this side's packets: 4 times the DSCP (default 0)",
          [&](auto text) { local.traffic_class = Number("--tclass", text); });
    Value("--mtu", "BYTES", "Default: the lower of the two ports'",
          [&](auto text) { local.mtu = Size("--mtu", text); });
    Choice<MemoryKind>("--memory", "Where the buffers are (default: host)",
                       {{"host", MemoryKind::kHost},
                        {"hugepage", MemoryKind::kHugePages},
                        {"cuda", MemoryKind::kCuda},
                        {"level-zero", MemoryKind::kLevelZero}},
                       [&](MemoryKind kind) { local.memory = kind; });
    Numbers("--gpu", "GPUs to use in rotation (default: 0)", local.gpus);
    Switch("--no-relaxed-ordering", "Keep the NIC's writes in order on the bus",
           [&] { local.relaxed_ordering = false; });
    Switch("--peer-memory", "Register GPU memory by pointer, not as a dma-buf",
           [&] { local.peer_memory = true; });
    Switch("--odp", "Register host memory for on-demand paging", [&] { local.odp = true; });
    Value("--proxy", "BLOCK", "Stage writes from a GPU through host memory, in blocks of this size",
          [&](auto text) { local.proxy_block_bytes = Size("--proxy", text); });
  }

  void AddTestFlags() {
    group_ = "The test, which the client chooses";
    Test& test = options_.test;
    Choice<Test::Operation>("--op", "The operation (default: write)",
                            {{"write", Test::WRITE},
                             {"read", Test::READ},
                             {"send", Test::SEND},
                             {"cas", Test::CAS},
                             {"faa", Test::FAA}},
                            [&](Test::Operation operation) { test.set_operation(operation); });
    List(
        "--size", "BYTES,...|all",
        "Message sizes; all doubles from 1 to 4M (default: 64K; 8 for atomics, latency and sweeps)",
        [&](const auto& texts) {
          for (const std::string& text : texts) {
            for (uint32_t bytes = 1; text == "all" && bytes <= kLargestSweptBytes; bytes *= 2)
              options_.sizes.push_back(bytes);
            if (text != "all") options_.sizes.push_back(Size("--size", text));
          }
        });
    iterations_ = Value(
        "-n,--iterations", "N", "Operations by each thread (default: 1000)",
        [&](auto text) { test.set_iterations(Number("--iterations", text, kMaxIterations)); });
    Value("--duration", "SECONDS", "Run each test for this long instead (default in a sweep: 1)",
          [&](auto text) {
            double seconds = 0;
            if (!absl::SimpleAtod(text, &seconds) ||
                !(seconds >= 0.001 && seconds * 1000 <= kMaxDurationMs)) {
              throw CLI::ValidationError("--duration", "must be from 0.001 to 86400 seconds");
            }
            test.set_duration_ms(static_cast<uint32_t>(seconds * 1000));
          })
        ->excludes(iterations_);
    Numbers("--depth", "Requests that each thread has outstanding (default: 128)", options_.depths);
    Value("--signal-every", "N",
          "Ask for one completion in N requests, at most the depth (default: 16)",
          [&](auto text) { test.set_signal_every(Number("--signal-every", text)); });
    test.set_signal_every(16);
    Switch("--inline", "Put writes and sends of up to 256 bytes in the request itself",
           [&] { test.set_send_inline(true); });
    Switch("--latency", "One request at a time, timed from posting to completion",
           [&] { test.set_latency(true); });
    CLI::Option* both = Switch("--bidirectional", "Both sides issue requests",
                               [&] { test.set_direction(Test::BOTH); });
    Switch("--reverse", "The server issues them", [&] {
      test.set_direction(Test::FROM_SERVER);
    })->excludes(both);
    Switch("--verify", "Check the bytes, or the counter, afterwards",
           [&] { test.set_verify(true); });

    group_ = "Scaling over threads";
    options_.threads.clear();
    Numbers("--threads", "Default: 1", options_.threads);
    Choice<bool>("--doorbell",
                 "Whether each thread has its own doorbell register (default: shared)",
                 {{"shared", false}, {"per-thread", true}},
                 [&](bool own) { test.set_private_doorbells(own); });
    Value("--throttle", "off|auto|N", "Limit each thread's outstanding requests (default: off)",
          [&](const std::string& text) {
            test.set_tune_throttle(text == "auto");
            if (text != "auto" && text != "off") test.set_throttle(Number("--throttle", text));
          });
    Choice<bool>("--backoff", "Back off from failed compare-and-swaps (default: off)",
                 {{"off", false}, {"auto", true}}, [&](bool on) { test.set_backoff(on); });
    Switch("--sweep",
           "Run the grid of threads and depths with each technique on and off, and draw it",
           [&] { options_.sweep = true; });
  }

  void FillDefaults() {
    Test& test = options_.test;
    if (options_.sizes.empty())
      options_.sizes = {IsAtomic(test) || test.latency() || options_.sweep ? 8U : 65536U};
    if (options_.depths.empty()) {
      options_.depths = test.latency()   ? std::vector{1U}
                        : options_.sweep ? std::vector{1U, 8U, 32U}
                                         : std::vector{128U};
    }
    if (options_.threads.empty()) {
      for (uint32_t threads = 1; options_.sweep && threads < PhysicalCores(); threads *= 2)
        options_.threads.push_back(threads);
      options_.threads.push_back(options_.sweep ? PhysicalCores() : 1);
    }
    if (iterations_->count() == 0 && test.duration_ms() == 0)
      options_.sweep ? test.set_duration_ms(1000) : test.set_iterations(1000);
  }

  CLI::App app_{
      "Measures RDMA bandwidth and latency, into host or GPU memory, and how they scale over "
      "threads.",
      "nicperf"};
  Options options_;
  std::string group_;
  CLI::Option* iterations_ = nullptr;
};

}  // namespace

std::variant<Options, int> ParseFlags(int argc, const char* const* argv) {
  return Flags().Parse(argc, argv);
}

}  // namespace nicperf
