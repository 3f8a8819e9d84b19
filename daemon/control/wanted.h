// Interfaces and flows as somebody wants them: plain values, which never change once in the table.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "daemon/control/access.h"
#include "daemon/control/spec.h"
#include "daemon/flow/rss.h"

namespace nicd {

enum class Origin {
  kFile,       // The configuration file.
  kSaved,      // A call; it is kept in the state directory.
  kTransient,  // A call, for a capture file or a flow on one; it is not kept.
  kImplied,    // An interface that the file's flows need and nobody has named.
};

struct WantedInterface {
  Origin origin = Origin::kSaved;
  v1::InterfaceSpec spec;
  // What a call named, where `spec` has the card's PCI address instead. It is only for showing.
  std::string typed_device;
  std::optional<Grant> grant;  // Nothing until the names have been looked up.
  absl::Status damage;         // Why its saved file cannot be used, if so.
};

struct WantedFlow {
  // The ids must be possible, or the result is damaged.
  static WantedFlow From(const v1::SavedFlow& saved);
  v1::SavedFlow ToSaved() const;
  v1::SavedFlow ToIds() const;  // Only its name, its rules and their ids.

  // Takes the settings that shape its pools.
  void TakeSizes(const WantedFlow& other);

  const std::string& name() const { return spec.name(); }
  const std::string& interface() const { return spec.interface(); }
  Hashing hashing() const;
  bool HasLegacyHash() const { return spec.hash().empty() || spec.hash() == "legacy"; }
  const Rule* FindRule(uint32_t rule_id) const;

  Origin origin = Origin::kSaved;
  v1::FlowSpec spec;        // Without its rules, and with no default filled in.
  std::vector<Rule> rules;  // In the order of their ids.
  uint64_t id = 0;
  uint32_t last_rule_id = 0;
  std::optional<Grant> grant;
  absl::Status damage;
  bool named_after_rule = false;  // The file gave it no name.
  // The saved flow that had this name. It stays on the disk until this one has come up.
  std::shared_ptr<const WantedFlow> replaces;
};

// The entries of a configuration file. Its flows and rules have no ids yet.
struct Declared {
  std::vector<WantedInterface> interfaces;
  std::vector<WantedFlow> flows;
};

bool IsCapture(const v1::InterfaceSpec& spec);

// The rules of `flow` whose ids `other` lacks.
std::vector<Rule> RulesOnlyIn(const WantedFlow& flow, const WantedFlow& other);

// Neither is ever 0. The second is FNV-1a, and the same in every release.
uint64_t RandomId();
uint64_t IdOfText(const std::string& text);

}  // namespace nicd
