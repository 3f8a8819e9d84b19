#include "daemon/control/views.h"

#include <algorithm>

#include "absl/strings/str_format.h"
#include "daemon/drivers/host/netdev.h"

namespace nicd {
namespace {

using Intakes = std::map<std::shared_ptr<Interface>, std::vector<std::shared_ptr<Intake>>>;

template <typename Row, typename Entry>
void SetState(const Entry& entry, const absl::Status& health, Row& row) {
  const absl::Status& why = entry.up ? health : entry.trouble;
  row.set_state(entry.up && health.ok() ? "up" : "down");
  row.set_state_reason(Message(why));
  if (entry.up && !entry.trouble.ok())
    row.add_notes(absl::StrCat("the last reload did not apply: ", entry.trouble.message()));
}

v1::Interface Describe(const InterfaceEntry& entry) {
  v1::Interface row;
  v1::InterfaceSpec& spec = *row.mutable_spec() = entry.wanted->spec;
  row.set_name(spec.name());
  if (!entry.live) {
    SetState(entry, entry.trouble, row);
    return row;
  }
  Interface& interface = *entry.live;
  interface.Refresh([&interface] { interface.ReadInfo(); });
  const InterfaceInfo info = interface.info();
  SetState(entry, info.health, row);
  const v1::InterfaceSpec& defaults = interface.device().spec;
  if (!entry.wanted->typed_device.empty()) spec.set_device(entry.wanted->typed_device);
  if (spec.rx_mode().empty() && !IsCapture(spec)) spec.set_rx_mode("auto");
  spec.set_port(defaults.port());
  if (defaults.has_wait_readers()) spec.set_wait_readers(defaults.wait_readers());
  row.set_driver(info.driver);
  row.set_rx_mode(info.rx_mode);
  row.set_rx_mode_reason(info.rx_mode_reason);
  row.set_device(info.device);
  row.set_netdev(info.netdev);
  row.set_pci_address(info.pci_address);
  row.set_mac(info.mac);
  for (const auto& [netdev, address] : HostAddresses()) {
    if (netdev == info.netdev) row.add_addresses(ToString(address));
  }
  for (const std::string& note : info.notes) row.add_notes(note);
  if (info.mtu) row.set_mtu(*info.mtu);
  if (info.numa_node) row.set_numa_node(*info.numa_node);
  return row;
}

// On the control thread: what only it may read.
void DescribeLive(const Flow& flow, v1::Flow& row) {
  row.set_attached_readers(flow.attachments().size());
  row.mutable_spec()->set_readers(flow.readers());
  const QueueSet* set = flow.queue_set().get();
  if (set == nullptr) return;
  row.mutable_spec()->set_stride_bytes(set->blueprint.plan.stride_bytes);
  if (!set->blueprint.options.spec.dmabuf())
    row.mutable_spec()->set_buffer_bytes(set->blueprint.options.pool_bytes);
  row.set_verifies_checksums(set->blueprint.plan.shape.verifies_checksums);
  row.set_huge_pages(std::ranges::all_of(
      set->queues, [](const auto& queue) { return queue->pool().huge_pages(); }));
  row.mutable_numa_nodes()->Add(set->numa_nodes.begin(), set->numa_nodes.end());
  row.mutable_notes()->Add(set->notes.begin(), set->notes.end());
}

void DescribeJoins(const JoinList& list, v1::Flow& row) {
  const Nanos now = Now();
  row.set_total_joins(list.total);
  for (const JoinList::Join& join : list.first) {
    v1::Join& out = *row.add_joins();
    out.set_group(ToString(join.channel.group));
    if (join.channel.source) out.set_source(ToString(*join.channel.source));
    out.set_vlan(join.vlan);
    out.set_netdev(list.netdev);
    out.set_protocol(igmp::Name(join.version, join.channel.group.ipv6));
    out.set_joined_ms_ago((now - join.joined) / kMillisecond);
    if (join.queried) out.set_queried_ms_ago((now - *join.queried) / kMillisecond);
  }
}

void DescribeTheRest(const FlowEntry& entry, bool with_rules, v1::Flow& row) {
  const WantedFlow& flow = *entry.wanted;
  v1::FlowSpec spec = flow.spec;
  Intake::Reading reading;
  if (entry.live) {
    CompleteSpec(spec).IgnoreError();
    const Hashing hashing = flow.hashing();
    spec.set_hash_addresses(!hashing.ports);
    if (spec.queues() > 1 || spec.hash().empty()) spec.set_hash(Name(hashing.kind));
    spec.MergeFrom(row.spec());
    reading = entry.live->intake()->reading();
  }
  if (with_rules) {
    for (const Rule& rule : flow.rules) *spec.add_rules() = ToProto(rule);
    if (reading.joins) DescribeJoins(*reading.joins, row);
  }
  *row.mutable_spec() = std::move(spec);
  row.set_name(flow.name());
  row.set_id(absl::StrFormat("%016x", flow.id));
  for (const std::string& note : reading.notes) row.add_notes(note);
  SetState(entry, reading.health, row);
}

}  // namespace

absl::Status Views::OnControlThread(absl::FunctionRef<absl::Status()> work) const {
  absl::Status status;
  return threads_.control.TryCall([&] { status = work(); }) ? status : ShuttingDown();
}

absl::Status Views::ForEachFlow(const std::string& only,
                                absl::FunctionRef<void(const FlowEntry&)> visit) const {
  if (only.empty()) {
    for (const auto& [name, entry] : table_.flows) visit(entry);
    return absl::OkStatus();
  }
  NICD_ASSIGN_OR_RETURN(const FlowEntry* entry, table_.FindFlow(only));
  visit(*entry);
  return absl::OkStatus();
}

absl::StatusOr<v1::ListInterfacesResponse> Views::ListInterfaces(const std::string& only) const {
  std::vector<InterfaceEntry> entries;
  std::map<std::string, uint32_t> flows;
  NICD_RETURN_IF_ERROR(OnControlThread([&] {
    for (const auto& [name, entry] : table_.interfaces) {
      if (only.empty() || name == only) entries.push_back(entry);
    }
    return ForEachFlow("", [&](const FlowEntry& entry) { ++flows[entry.wanted->interface()]; });
  }));
  v1::ListInterfacesResponse response;
  for (const InterfaceEntry& entry : entries)
    (*response.add_interfaces() = Describe(entry)).set_flows(flows[entry.wanted->spec.name()]);
  return response;
}

absl::StatusOr<v1::ListFlowsResponse> Views::ListFlows(const std::string& only,
                                                       bool with_rules) const {
  std::vector<FlowEntry> entries;
  v1::ListFlowsResponse response;
  NICD_RETURN_IF_ERROR(OnControlThread([&] {
    return ForEachFlow(only, [&](const FlowEntry& entry) {
      entries.push_back(entry);
      v1::Flow& row = *response.add_flows();
      if (entry.live) DescribeLive(*entry.live, row);
    });
  }));
  // Many clients of gRPC take no reply of over 4 MiB.
  const size_t most_joins = !with_rules ? 0 : only.empty() ? 1024 : 16384;
  Intakes intakes;
  for (const FlowEntry& entry : entries) {
    if (entry.live) intakes[entry.live->interface()].push_back(entry.live->intake());
  }
  for (auto& [interface, its_intakes] : intakes) {
    interface->Refresh([most_joins, intakes = std::move(its_intakes)] {
      for (const auto& intake : intakes) intake->ReadState(most_joins);
    });
  }
  for (int i = 0; i < response.flows_size(); ++i)
    DescribeTheRest(entries[i], with_rules, *response.mutable_flows(i));
  return response;
}

}  // namespace nicd
