// The commands that use the control API. Each makes one call and prints what comes back.
#pragma once

#include <string>
#include <vector>

#include "absl/status/status.h"
#include "tools/nicctl/options.h"

namespace nicd::ctl {

absl::Status AddInterface(const GlobalOptions& global, const std::string& named,
                          const GivenSettings& settings);
absl::Status SetInterface(const GlobalOptions& global, const std::string& name,
                          const GivenSettings& settings, const GrantOptions& grant);
absl::Status RemoveInterface(const GlobalOptions& global, const std::string& name, bool force);
absl::Status ListInterfaces(const GlobalOptions& global);

absl::Status AddFlow(const GlobalOptions& global, const GivenSettings& settings,
                     const MatchOptions& match);
absl::Status SetFlow(const GlobalOptions& global, const std::string& name,
                     const GivenSettings& settings, const GrantOptions& grant);
absl::Status RemoveFlow(const GlobalOptions& global, const std::string& name);
// Here and in ShowStats, an empty `flow` means all of them.
absl::Status ListFlows(const GlobalOptions& global, const std::string& flow);

absl::Status AddRules(const GlobalOptions& global, const std::string& flow,
                      const MatchOptions& match);
absl::Status RemoveRules(const GlobalOptions& global, const std::string& flow,
                         const std::vector<std::string>& ids);

// Fails if any entry does.
absl::Status Reload(const GlobalOptions& global);

absl::Status ShowStats(const GlobalOptions& global, const std::string& flow);
absl::Status WatchStats(const GlobalOptions& global, const std::string& flow,
                        const WatchOptions& options);

}  // namespace nicd::ctl
