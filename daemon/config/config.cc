#include "daemon/config/config.h"

#include <filesystem>
#include <fstream>
#include <regex>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/link.h"
#include "base/text.h"
#include "capture/names.h"
#include "daemon/config/match.h"
#include "daemon/config/nesting.h"
#include "daemon/config/section.h"
#include "daemon/dataplane/poller_set.h"
#include "daemon/flow/overlap.h"
#include "daemon/util/headroom.h"
#include "daemon/util/log.h"

namespace nicd {
namespace {

using config::Keys;
using google::protobuf::RepeatedPtrField;
using Reader = Keys::mapped_type;

// More than can be up, since some may be for devices that this machine lacks.
constexpr size_t kMaxDeclaredInterfaces = size_t{4} * kMaxInterfaces;

// What a value takes in the parser's tree, and a rule once it is read.
constexpr uint64_t kBytesPerValue = 256;
constexpr uint64_t kBytesPerRule = 512;

Reader Into(std::string* field, bool lower_case = false) {
  return [=](const toml::node& node) {
    NICD_ASSIGN_OR_RETURN(*field, config::Text(node));
    if (lower_case) absl::AsciiStrToLower(field);
    return absl::OkStatus();
  };
}

// Users or groups. One that does not exist as written may in lower case.
Reader Into(RepeatedPtrField<std::string>* field, Names& known,
            absl::StatusOr<id_t> (Names::*look_up)(const std::string&)) {
  return [field, resolve = std::bind_front(look_up, &known)](const toml::node& node) {
    NICD_ASSIGN_OR_RETURN(const auto names, config::Texts(node));
    NICD_RETURN_IF_ERROR(CheckGrantSize(names.size()));
    for (const std::string& name : names) {
      const absl::Status as_written = resolve(name).status();
      if (!as_written.ok() && !resolve(absl::AsciiStrToLower(name)).ok())
        return absl::Status(as_written);
      *field->Add() = as_written.ok() ? name : absl::AsciiStrToLower(name);
    }
    return absl::OkStatus();
  };
}

template <typename Message, typename Field, typename Value>
Reader Into(Message& message, void (Message::*set)(Field),
            absl::StatusOr<Value> (*read)(const toml::node&)) {
  return [=, &message](const toml::node& node) {
    NICD_ASSIGN_OR_RETURN(const Value value, read(node));
    if (static_cast<Field>(value) != value) return Invalid("that is too large");
    (message.*set)(value);
    return absl::OkStatus();
  };
}

class Parser {
 public:
  Parser(const std::string& path, Names& names, Headroom& headroom)
      : directory_(std::filesystem::absolute(path).parent_path()),
        names_(names),
        headroom_(headroom) {}

  absl::StatusOr<Config> Read(const toml::table& root) {
    std::vector<const toml::node*> flows;
    Keys keys = {{"interface",
                  [&](const toml::node& node) {
                    return config::ForEachTable(node,
                                                [&](auto& table) { return ReadInterface(table); });
                  }},
                 {"flow", [&](const toml::node& node) {
                    flows.push_back(&node);
                    return absl::OkStatus();
                  }}};
    for (const char* key : {"cores", "admin_group", "log_level", "metrics_listen", "remote_listen",
                            "tls_cert", "tls_key", "tls_client_ca"}) {
      keys[key] = [this, key](const toml::node& node) { return ReadSetting(key, node); };
    }
    NICD_RETURN_IF_ERROR(config::ReadTable(root, keys));
    for (const toml::node* node : flows) {
      NICD_RETURN_IF_ERROR(config::At(node->source(), config::ForEachTable(*node, [&](auto& table) {
                                        return ReadFlow(table);
                                      })));
    }
    NICD_RETURN_IF_ERROR(CheckOverlap());
    return std::move(config_);
  }

 private:
  absl::Status ReadSetting(const std::string& key, const toml::node& node) {
    std::string& value = config_.settings[key];
    if (key == "cores") {
      NICD_ASSIGN_OR_RETURN(const auto cores, config::Texts(node));
      value = absl::StrJoin(cores, ",");
      return value.empty() ? absl::OkStatus() : ParseCores(value).status();
    }
    NICD_RETURN_IF_ERROR(Into(&value, key == "log_level")(node));
    if (key.starts_with("tls_")) value = directory_ / value;
    if (key == "admin_group") return names_.Group(value).status();
    if (key == "log_level" && !log::ParseLevel(value))
      return Invalid("choose debug, info, warning or error");
    return absl::OkStatus();
  }

  absl::Status ReadInterface(const toml::table& table) {
    using Spec = v1::InterfaceSpec;
    Spec spec;
    std::string speed = "0";
    NICD_RETURN_IF_ERROR(config::ReadTable(
        table, {{"device", Into(spec.mutable_device())},
                {"name", Into(spec.mutable_name())},
                {"driver", Into(spec.mutable_driver(), true)},
                {"rx_mode", Into(spec.mutable_rx_mode(), true)},
                {"port", Into(spec, &Spec::set_port, config::Count)},
                {"no_relaxed_ordering", Into(spec, &Spec::set_no_relaxed_ordering, config::Truth)},
                {"allow_send_user", Into(spec.mutable_allow_send_users(), names_, &Names::User)},
                {"allow_send_group", Into(spec.mutable_allow_send_groups(), names_, &Names::Group)},
                {"speed", Into(&speed)},
                {"loop", Into(spec, &Spec::set_loop, config::Truth)},
                {"wait_readers", Into(spec, &Spec::set_wait_readers, config::Count)}}));
    double factor = 0;
    if (!absl::SimpleAtod(speed, &factor)) return Invalid("speed must be a number");
    spec.set_speed(factor);
    if (spec.device().empty())
      return Invalid("an interface needs a device, such as device = \"mlx5_0\"");
    if (const std::optional<std::string> written = capture::FileOfDevice(spec.device())) {
      if (written == "-") return Invalid("nicd has no standard input; name a FIFO (man mkfifo)");
      const std::string file = directory_ / *written;
      spec.set_device("pcap:" + file);
      if (spec.name().empty()) spec.set_name(capture::InterfaceNameFor(file));
    } else if (!FindLink(spec.device()).ok()) {
      absl::AsciiStrToLower(
          spec.mutable_device());  // Only a network device's name can have capitals.
    }
    if (spec.name().empty()) spec.set_name(spec.device());
    NICD_RETURN_IF_ERROR(CheckName("interface", spec.name()));
    NICD_RETURN_IF_ERROR(OneOf("driver", spec.driver(), {"auto", "mlx5", "xdp"}));
    NICD_RETURN_IF_ERROR(OneOf("rx_mode", spec.rx_mode(),
                               {"auto", "striding", "striding-scatter", "legacy", "verbs",
                                "zero-copy", "native", "generic"}));
    NICD_ASSIGN_OR_RETURN(const Grant grant, Grant::Resolve(spec.allow_send_users(),
                                                            spec.allow_send_groups(), names_));
    if (interface_names_.size() >= kMaxDeclaredInterfaces)
      return Invalid("a file can have ", kMaxDeclaredInterfaces, " interfaces");
    if (!interface_names_.emplace(absl::AsciiStrToLower(spec.name()), spec.name()).second) {
      return Invalid("there is already an interface ", spec.name(), "; give this one another name");
    }
    config_.declared.interfaces.push_back(
        {.origin = Origin::kFile, .spec = std::move(spec), .grant = grant});
    return absl::OkStatus();
  }

  static absl::Status OneOf(absl::string_view key, const std::string& value,
                            const std::vector<std::string>& choices) {
    if (value.empty() || std::ranges::count(choices, value) > 0) return absl::OkStatus();
    return Invalid(Quoted(value), " is no ", key, "; choose from ", absl::StrJoin(choices, ", "));
  }

  absl::Status ReadFlow(const toml::table& table) {
    using Spec = v1::FlowSpec;
    Spec spec;
    RuleProtos further;
    config::MatchKeys match(directory_, config_.warnings);
    Keys keys = {{"name", Into(spec.mutable_name())},
                 {"interface", Into(spec.mutable_interface())},
                 {"queues", Into(spec, &Spec::set_queues, config::Count)},
                 {"readers", Into(spec, &Spec::set_readers, config::Count)},
                 {"max_readers", Into(spec, &Spec::set_max_readers, config::Count)},
                 {"buffer", Into(spec, &Spec::set_buffer_bytes, config::Size)},
                 {"stride", Into(spec, &Spec::set_stride_bytes, config::Size)},
                 {"split", Into(spec, &Spec::set_split_bytes, config::Size)},
                 {"compress", Into(spec, &Spec::set_compress, config::Truth)},
                 {"delay_drop", Into(spec, &Spec::set_delay_drop, config::Truth)},
                 {"end_padding", Into(spec, &Spec::set_end_padding, config::Truth)},
                 {"mirror", Into(spec, &Spec::set_mirror, config::Truth)},
                 {"dmabuf", Into(spec, &Spec::set_dmabuf, config::Truth)},
                 {"hash_addresses", Into(spec, &Spec::set_hash_addresses, config::Truth)},
                 {"hash_inner", Into(spec, &Spec::set_hash_inner, config::Truth)},
                 {"hash", Into(spec.mutable_hash())},
                 {"on_demand", Into(spec, &Spec::set_on_demand, config::Truth)},
                 {"promiscuous", Into(spec, &Spec::set_promiscuous, config::Truth)},
                 {"allow_user", Into(spec.mutable_allow_users(), names_, &Names::User)},
                 {"allow_group", Into(spec.mutable_allow_groups(), names_, &Names::Group)},
                 {"rule", [&](const toml::node& node) {
                    return config::ForEachTable(node, [&](const toml::table& rule) {
                      config::MatchKeys own(directory_, config_.warnings);
                      Keys match_keys;
                      own.AddTo(match_keys);
                      NICD_RETURN_IF_ERROR(config::ReadTable(rule, match_keys));
                      return own.AppendRules(further);
                    });
                  }}};
    match.AddTo(keys);
    NICD_RETURN_IF_ERROR(config::ReadTable(table, keys));
    if (match.any() || further.empty())
      NICD_RETURN_IF_ERROR(match.AppendRules(*spec.mutable_rules()));
    spec.mutable_rules()->MergeFrom(further);
    places_.push_back(table.source());
    return AddFlow(std::move(spec));
  }

  absl::Status AddFlow(v1::FlowSpec spec) {
    NICD_ASSIGN_OR_RETURN(std::vector<Rule> rules, ParseRules(spec.rules()));
    NICD_RETURN_IF_ERROR(
        headroom_.Take({.heap_bytes = rules.size() * kBytesPerRule}, "this flow").status());
    spec.clear_rules();
    const bool unnamed = spec.name().empty();
    if (unnamed) spec.set_name(SuggestName(rules.front().match));
    NICD_RETURN_IF_ERROR(CheckName("flow", spec.name()));
    NICD_ASSIGN_OR_RETURN(const Grant grant,
                          Grant::Resolve(spec.allow_users(), spec.allow_groups(), names_));
    TidyHash(spec);
    v1::FlowSpec completed = spec;
    NICD_RETURN_IF_ERROR(CompleteSpec(completed));
    NICD_RETURN_IF_ERROR(CheckPins(rules, completed.queues()));
    if (const auto named = interface_names_.find(absl::AsciiStrToLower(spec.interface()));
        named != interface_names_.end()) {
      spec.set_interface(named->second);
    } else if (spec.interface().empty() && interface_names_.size() == 1) {
      spec.set_interface(interface_names_.begin()->second);
    } else if (!spec.interface().empty() || !interface_names_.empty()) {
      return Invalid("flow ", spec.name(),
                     " needs the name of an [[interface]] of this file as its interface");
    }

    std::vector<WantedFlow>& flows = config_.declared.flows;
    if (flows.size() >= kMaxFlows) return Invalid("there can be ", kMaxFlows, " flows");
    if (!flow_names_.insert(spec.name()).second)
      return Invalid("there is already a flow ", spec.name(), "; give this one another name");
    // The copy leaves behind the memory that the rules had.
    flows.push_back({.origin = Origin::kFile,
                     .spec = spec,
                     .rules = std::move(rules),
                     .grant = grant,
                     .named_after_rule = unnamed});
    return absl::OkStatus();
  }

  absl::Status CheckOverlap() const {
    const std::vector<WantedFlow>& flows = config_.declared.flows;
    std::map<std::string, OverlapIndex> indexes;  // By interface.
    for (uint32_t i = 0; i < flows.size(); ++i) {
      if (flows[i].spec.mirror()) continue;
      OverlapIndex& index = indexes[flows[i].interface()];
      for (const Rule& rule : flows[i].rules) index.Add(rule, i);
    }
    absl::Status status;
    for (uint32_t i = 1; i < flows.size() && status.ok(); ++i) {
      if (flows[i].spec.mirror()) continue;
      OverlapIndex& index = indexes[flows[i].interface()];
      const auto earlier = [&](uint32_t other) { return other < i && status.ok(); };
      const auto refuse = [&](uint32_t other, const Rule& rule) {
        status = config::At(
            places_[i], Invalid("flow ", flows[i].name(), " overlaps flow ", flows[other].name(),
                                " (", ToString(rule.match), "); narrow one, or make one a mirror"));
      };
      for (const Rule& rule : flows[i].rules) index.Search(rule.match, earlier, refuse);
    }
    return status;
  }

  const std::filesystem::path directory_;  // Relative paths start here.
  Names& names_;
  Headroom& headroom_;
  Config config_;
  std::map<std::string, std::string> interface_names_;  // By their lower case.
  std::set<std::string> flow_names_;
  std::vector<toml::source_region> places_;  // By flow.
};

// TOML has no sizes, but `buffer = 64M` can mean only one thing. So can `ethertype = 88e1`, which
// TOML would take for 880.
std::string QuoteBareValues(absl::string_view text) {
  static const std::regex bare_size(
      R"((\s*(buffer|stride|split)\s*=\s*)(\d+ ?[kmgt]i?b?)(\s*(#.*)?\s*))", std::regex::icase);
  static const std::regex bare_type(R"((\s*(ethertype)\s*=\s*)((?:0x)?[\da-f]{3,4})(\s*(#.*)?\s*))",
                                    std::regex::icase);
  constexpr size_t kLongestTried = 200;
  std::string quoted;
  for (const absl::string_view line : absl::StrSplit(text, '\n')) {
    std::cmatch parts;
    const bool bare = line.size() < kLongestTried && absl::StrContains(line, '=') &&
                      (std::regex_match(line.begin(), line.end(), parts, bare_size) ||
                       std::regex_match(line.begin(), line.end(), parts, bare_type));
    absl::StrAppend(&quoted, bare ? parts.format("$1\"$3\"$4") : line, "\n");
  }
  quoted.pop_back();
  return quoted;
}

}  // namespace

absl::StatusOr<Config> ParseConfig(absl::string_view text, const std::string& path, Names& names) {
  if (absl::StartsWith(text, "\xff\xfe") || absl::StartsWith(text, "\xfe\xff"))
    return Invalid(path, ":1: this file is UTF-16; save it as UTF-8");
  NICD_RETURN_IF_ERROR(config::CheckNesting(text, path));
  const uint64_t values =
      std::ranges::count_if(text, [](char c) { return absl::StrContains("=,.[", c); });
  NICD_ASSIGN_OR_RETURN(Headroom headroom, Headroom::Measure());
  NICD_RETURN_IF_ERROR(
      headroom.Take({.heap_bytes = 4 * text.size() + values * kBytesPerValue}, "reading " + path)
          .status());
  try {
    return Parser(path, names, headroom).Read(toml::parse(QuoteBareValues(text), path));
  } catch (const std::bad_alloc&) {
    return OutOfMemory("reading " + path);
  } catch (const toml::parse_error& error) {
    return Invalid(path, ":", error.source().begin.line,
                   ": not TOML: ", Quoted(std::string(error.description())),
                   "; text, such as an address, goes in quotes");
  }
}

absl::StatusOr<Config> LoadConfig(const std::string& path, Names& names) {
  std::error_code error;
  const uintmax_t bytes = std::filesystem::file_size(path, error);
  if (error)
    return Invalid("cannot read ", Quoted(path), ": ", error.message(), "; check --config");
  if (bytes > kMaxConfigBytes)
    return Invalid(Quoted(path), " is larger than ", BytesText(kMaxConfigBytes),
                   "; check --config");
  std::string text(bytes, '\0');
  if (!std::ifstream(path, std::ios::binary)
           .read(text.data(), static_cast<std::streamsize>(bytes))) {
    return Invalid("cannot read ", Quoted(path), "; check its mode");
  }
  return ParseConfig(text, path, names);
}

}  // namespace nicd
