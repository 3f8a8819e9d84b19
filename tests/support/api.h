// A client of a daemon's gRPC API, without gRPC's headers.
#pragma once

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "proto/nicd.pb.h"

namespace nicd::test {

class Api {
 public:
  explicit Api(const std::string& run_dir);
  ~Api();

  absl::StatusOr<v1::Interface> Call(const v1::AddInterfaceRequest& request);
  absl::StatusOr<v1::ListInterfacesResponse> Call(const v1::ListInterfacesRequest& request);
  absl::StatusOr<v1::Flow> Call(const v1::AddFlowRequest& request);
  absl::StatusOr<v1::RemoveFlowResponse> Call(const v1::RemoveFlowRequest& request);
  absl::StatusOr<v1::ListFlowsResponse> Call(const v1::ListFlowsRequest& request);
  absl::StatusOr<v1::AddRulesResponse> Call(const v1::AddRulesRequest& request);
  absl::StatusOr<v1::RemoveRulesResponse> Call(const v1::RemoveRulesRequest& request);
  absl::StatusOr<v1::Stats> Call(const v1::GetStatsRequest& request);

 private:
  struct Channel;
  std::unique_ptr<Channel> channel_;
};

}  // namespace nicd::test
