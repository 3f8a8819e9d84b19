#include "daemon/config/config.h"

#include <filesystem>
#include <fstream>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "base/link.h"
#include "base/text.h"
#include "capture/names.h"
#include "daemon/config/match.h"
#include "daemon/config/nesting.h"
#include "daemon/config/old_spellings.h"
#include "daemon/config/section.h"
#include "daemon/dataplane/poller_set.h"
#include "daemon/drivers/kinds.h"
#include "daemon/flow/overlap.h"
#include "daemon/util/headroom.h"
#include "daemon/util/log.h"
#include "proto/settings.h"

namespace nicd {
namespace {

using config::Keys;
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

  Keys KeysOf(std::span<const Setting> settings, google::protobuf::Message& spec) {
    Keys keys;
    for (const Setting& setting : settings) {
      keys[setting.key] = [this, &setting, &spec](const toml::node& node) {
        NICD_ASSIGN_OR_RETURN(const Setting::Value value, ValueOf(setting, node));
        return setting.Put(value, spec);
      };
    }
    return keys;
  }

  absl::StatusOr<Setting::Value> ValueOf(const Setting& setting, const toml::node& node) {
    const auto as_value = [](const auto& read) -> absl::StatusOr<Setting::Value> {
      NICD_RETURN_IF_ERROR(read.status());
      return Setting::Value(*read);
    };
    if (setting.kind == Setting::kSwitch) return as_value(config::Truth(node));
    if (setting.kind == Setting::kCount) return as_value(config::Count(node));
    if (setting.kind == Setting::kSize) return as_value(config::Size(node));
    if (setting.kind == Setting::kUsers) return as_value(NamesOf(node, &Names::User));
    if (setting.kind == Setting::kGroups) return as_value(NamesOf(node, &Names::Group));
    NICD_ASSIGN_OR_RETURN(const std::string text, config::Text(node));
    if (setting.kind != Setting::kFactor)
      return Setting::Value(setting.kind == Setting::kWord ? absl::AsciiStrToLower(text) : text);
    double factor = 0;
    if (!absl::SimpleAtod(text, &factor)) return Invalid(setting.key, " must be a number");
    return Setting::Value(factor);
  }

  absl::StatusOr<std::vector<std::string>> NamesOf(
      const toml::node& node, absl::StatusOr<id_t> (Names::*look_up)(const std::string&)) {
    NICD_ASSIGN_OR_RETURN(std::vector<std::string> names, config::Texts(node));
    NICD_RETURN_IF_ERROR(CheckGrantSize(names.size()));
    const auto exists = [&](const std::string& name) { return (names_.*look_up)(name).status(); };
    const auto warn = [&](const std::string& text) {
      config_.warnings.emplace_back(config::At(node.source(), Invalid(text)).message());
    };
    for (std::string& name : names) {
      NICD_ASSIGN_OR_RETURN(name, config::ResolveName(name, exists, warn));
    }
    return names;
  }

  absl::Status ReadInterface(const toml::table& table) {
    v1::InterfaceSpec spec;
    Keys keys = KeysOf(InterfaceSettings(), spec);
    keys["device"] = Into(spec.mutable_device());
    NICD_RETURN_IF_ERROR(config::ReadTable(table, keys));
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
    NICD_RETURN_IF_ERROR(OneOf("driver", spec.driver(), DriverNames()));
    NICD_RETURN_IF_ERROR(OneOf("rx_mode", spec.rx_mode(), RxModeNames()));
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
    v1::FlowSpec spec;
    RuleProtos further;
    config::MatchKeys match(directory_, config_.warnings);
    Keys keys = KeysOf(FlowSettings(), spec);
    keys["rule"] = [&](const toml::node& node) {
      return config::ForEachTable(node, [&](const toml::table& rule) {
        config::MatchKeys own(directory_, config_.warnings);
        Keys match_keys;
        own.AddTo(match_keys);
        NICD_RETURN_IF_ERROR(config::ReadTable(rule, match_keys));
        return own.AppendRules(further);
      });
    };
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
    std::vector<std::string> warnings;
    const toml::table root = toml::parse(config::QuoteBareValues(text, path, warnings), path);
    NICD_ASSIGN_OR_RETURN(Config config, Parser(path, names, headroom).Read(root));
    config.warnings.insert(config.warnings.begin(), warnings.begin(), warnings.end());
    return config;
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
