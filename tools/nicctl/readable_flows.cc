#include "tools/nicctl/readable_flows.h"

#include <netinet/in.h>

#include <nicd/nicd.hpp>

#include "absl/strings/str_format.h"
#include "base/address.h"

namespace nicd::ctl {
namespace {

Prefix PrefixOf(const nicd_rule& rule, const uint8_t* address, uint8_t bits) {
  Prefix prefix = Prefix::Of({address, rule.ethertype == 0x0800 ? 4U : 16U});
  prefix.length = bits;
  return prefix;
}

bool IsAny(const uint16_t* ports) { return ports[0] == 0 && ports[1] == UINT16_MAX; }

void Assign(const uint16_t* ports, v1::PortRange* range) {
  range->set_first(ports[0]);
  range->set_last(ports[1]);
}

v1::Rule ToProto(const nicd_rule& rule) {
  const auto has = [&](nicd_rule_field field) { return (rule.fields & field) != 0; };
  const Prefix dst = PrefixOf(rule, rule.dst, rule.dst_bits);
  v1::Rule proto;
  if (rule.protocol != 0) proto.set_protocol(rule.protocol == IPPROTO_TCP ? "tcp" : "udp");
  if (!IsAny(rule.dst_ports)) Assign(rule.dst_ports, proto.mutable_dst_ports());
  if (!IsAny(rule.src_ports)) Assign(rule.src_ports, proto.mutable_src_ports());
  if (rule.dst_bits != 0) proto.set_dst(ToString(dst));
  if (rule.src_bits != 0) proto.set_src(ToString(PrefixOf(rule, rule.src, rule.src_bits)));
  if (rule.ethertype != 0 && rule.dst_bits == 0 && rule.src_bits == 0)
    proto.set_ethertype(rule.ethertype);
  if (has(NICD_RULE_VLAN)) proto.set_vlan(rule.vlan);
  if (has(NICD_RULE_DST_MAC)) proto.set_dst_mac(ToString(std::to_array(rule.dst_mac)));
  if (has(NICD_RULE_SRC_MAC)) proto.set_src_mac(ToString(std::to_array(rule.src_mac)));
  proto.set_all(proto.ByteSizeLong() == 0);
  proto.set_id(rule.id);
  proto.set_no_join(dst.IsMulticast() && !has(NICD_RULE_JOINS));
  if (has(NICD_RULE_QUEUE)) proto.set_queue(rule.queue);
  return proto;
}

void Describe(const FlowInfo& flow, v1::Flow& row) {
  row.set_name(flow.name);
  row.set_id(absl::StrFormat("%016x", flow.id));
  row.set_state(flow.has(NICD_FLOW_UP) ? "up" : "down");
  v1::FlowSpec& spec = *row.mutable_spec();
  spec.set_name(flow.name);
  spec.set_interface(flow.interface);
  spec.set_queues(flow.queues);
  spec.set_on_demand(flow.has(NICD_FLOW_ON_DEMAND));
  spec.set_mirror(flow.has(NICD_FLOW_MIRROR));
  spec.set_dmabuf(flow.has(NICD_FLOW_DMABUF));
  for (const nicd_rule& rule : flow.rules) *spec.add_rules() = ToProto(rule);
}

}  // namespace

absl::StatusOr<v1::ListFlowsResponse> ListReadableFlows(const std::string& run_dir,
                                                        const std::string& only) try {
  v1::ListFlowsResponse list;
  for (const FlowInfo& flow : client::ListFlows(run_dir)) {
    if (only.empty() || flow.name == only) Describe(flow, *list.add_flows());
  }
  if (only.empty() || !list.flows().empty()) return list;
  return absl::NotFoundError("there is no flow " + only +
                             " that you may read; nicctl list-flows shows those");
} catch (const Error& error) {
  return absl::UnavailableError(error.what());
}

}  // namespace nicd::ctl
