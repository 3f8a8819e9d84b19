// The daemon's replies as text for a person.
#pragma once

#include <string>

#include "proto/nicd.pb.h"

namespace nicd::ctl {

// The flags that would make this rule, such as "--udp 53 --vlan 7".
std::string DescribeRule(const v1::Rule& rule);

std::string AddedInterfaceView(const v1::Interface& interface);
std::string InterfacesView(const v1::ListInterfacesResponse& list);

std::string AddedFlowView(const v1::Flow& flow);
std::string FlowsView(const v1::ListFlowsResponse& list);
std::string FlowDetailsView(const v1::ListFlowsResponse& list);
// For a user who is no administrator.
std::string ReadableFlowsView(const v1::ListFlowsResponse& list, bool with_rules);
std::string AddedRulesView(const v1::AddRulesResponse& added);

std::string StatsView(const v1::Stats& stats);

}  // namespace nicd::ctl
