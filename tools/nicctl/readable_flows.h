// What a user who is no administrator can learn of the flows.
#pragma once

#include "absl/status/statusor.h"
#include "proto/nicd.pb.h"

namespace nicd::ctl {

// Those that the user may read, or with `only`, that one. Fields that need an administrator stay
// unset.
absl::StatusOr<v1::ListFlowsResponse> ListReadableFlows(const std::string& run_dir,
                                                        const std::string& only);

}  // namespace nicd::ctl
