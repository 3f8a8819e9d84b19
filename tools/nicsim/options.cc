#include "tools/nicsim/options.h"

#include <net/if.h>

#include <charconv>

#include "tools/nicsim/simulator.h"

namespace nicsim {
namespace {

// Each list is in the order of its enumeration.
constexpr std::string_view kCards[] = {"cx4", "cx4lx", "cx5", "cx6dx", "cx7"};
constexpr std::string_view kCapabilities[] = {
    "striding",    "compression",        "csum-stridx",      "flow-counters",
    "cqe-v1",      "enhanced-mpw",       "dmabuf",           "clock-info",
    "rss",         "drop-counters",      "relaxed-ordering", "delay-drop",
    "end-padding", "free-running-clock", "tunnel-offloads"};
constexpr std::string_view kFunctions[] = {"pf", "vf", "switchdev"};
constexpr std::string_view kObjects[kObjectKinds] = {"context", "pd", "mr",   "channel", "cq", "wq",
                                                     "table",   "qp", "flow", "counters"};
constexpr std::string_view kFaults[] = {
    "no-net-raw",   "memlock",       "no-device",  "fail-create",   "rx-error",
    "rx-fatal",     "tx-fatal",      "cq-overrun", "link-down",     "link-up",
    "device-fatal", "device-return", "port-drops", "out-of-buffer", "dmabuf-move",
    "late-attach",  "rename",        "bond",       "unbond",        "clear"};

template <typename T, size_t N>
std::optional<T> Find(const std::string_view (&names)[N], std::string_view name) {
  for (size_t i = 0; i < N; ++i) {
    if (names[i] == name) return static_cast<T>(i);
  }
  return std::nullopt;
}

// Removes the separator and what follows from `text`, and returns what followed.
std::optional<std::string_view> CutSuffix(std::string_view& text, char separator) {
  const size_t at = text.find(separator);
  if (at == std::string_view::npos) return std::nullopt;
  const std::string_view suffix = text.substr(at + 1);
  text = text.substr(0, at);
  return suffix;
}

bool ParseNumber(std::string_view text, uint64_t& value) {
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  return error == std::errc() && end == text.end();
}

void Require(bool condition, const char* message) {
  if (!condition) throw Error(message);
}

}  // namespace

void ValidatePort(const Options& options, int port) {
  Require(port >= 0 && port < options.ports, "there is no such port; a second one needs --pair");
}

void Validate(const Options& options, const Fault& fault) {
  ValidatePort(options, fault.port);
  Require(fault.kind >= 0 && fault.kind <= Fault::kClear &&
              static_cast<unsigned>(fault.object) < kObjectKinds,
          "there is no such fault");
  Require(options.ports == 2 || (fault.kind != Fault::kBond && fault.kind != Fault::kUnbond),
          "a bond needs two ports: add --pair");
  Require(fault.kind != Fault::kRename || fault.value <= 9999, "rename takes 0 to 9999");
}

void Validate(const Options& options) {
  Require(options.ports == 1 || options.ports == 2, "there can be 1 or 2 ports");
  Require(options.clock_khz >= 1'000 && options.clock_khz <= 4'000'000,
          "the clock must run at 1,000 to 4,000,000 kHz");
  Require(options.max_block >= 2 && options.max_block <= 64,
          "a compressed block must hold 2 to 64 packets");
  Require(options.extra_strides <= 7, "a packet can take at most 7 extra strides");
  Require(options.netdev.size() < IFNAMSIZ && options.netdev.find('/') == std::string::npos,
          "a netdev's name has at most 15 characters, and no slash");
  for (const Fault& fault : options.faults) Validate(options, fault);
}

std::optional<Card> ParseCard(std::string_view name) { return Find<Card>(kCards, name); }

std::optional<Function> ParseFunction(std::string_view name) {
  return Find<Function>(kFunctions, name);
}

std::optional<Capability> ParseCapability(std::string_view name) {
  const auto bit = Find<int>(kCapabilities, name);
  if (!bit) return std::nullopt;
  return static_cast<Capability>(1 << *bit);
}

std::optional<Fault> ParseFault(std::string_view text) {
  const auto port = CutSuffix(text, '@');
  auto argument = CutSuffix(text, '=');
  const auto kind = Find<Fault::Kind>(kFaults, text);
  if (!kind || (port && port != "0" && port != "1")) return std::nullopt;

  Fault fault{.kind = *kind, .port = port == "1"};
  if (kind == Fault::kFailCreate) {
    if (!argument) return std::nullopt;
    const std::string_view nth = CutSuffix(*argument, ':').value_or("1");
    const auto object = Find<Object>(kObjects, *argument);
    if (!object || !ParseNumber(nth, fault.value) || fault.value == 0) return std::nullopt;
    fault.object = *object;
  } else if (kind == Fault::kMemlock || kind == Fault::kPortDrops || kind == Fault::kOutOfBuffer ||
             kind == Fault::kRename) {
    if (!argument || !ParseNumber(*argument, fault.value)) return std::nullopt;
  } else if (argument) {
    return std::nullopt;
  }
  return fault;
}

std::string_view Name(Card card) { return kCards[static_cast<size_t>(card)]; }
std::string_view Name(Fault::Kind kind) { return kFaults[kind]; }
std::string_view Name(Object object) { return kObjects[static_cast<size_t>(object)]; }

}  // namespace nicsim
