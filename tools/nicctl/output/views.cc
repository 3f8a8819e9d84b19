#include "tools/nicctl/output/views.h"

#include <span>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "base/size.h"
#include "proto/settings.h"
#include "tools/nicctl/output/table.h"
#include "tools/nicctl/output/text.h"

namespace nicd::ctl {
namespace {

std::optional<uint64_t> IfPresent(bool present, uint64_t value) {
  return present ? std::optional(value) : std::nullopt;
}

std::string Count(int64_t count, const char* noun) {
  return absl::StrCat(count, " ", noun, count == 1 ? "" : "s");
}

std::string WithReason(const std::string& fact, const std::string& reason) {
  return reason.empty() ? fact : absl::StrCat(fact, " (", reason, ")");
}

// Nothing when there is no text.
std::string Note(const std::string& subject, const std::string& text) {
  return text.empty() ? "" : Printable(absl::StrCat(subject, ": ", text)) + "\n";
}

// With a blank line between those that are not empty.
std::string Paragraphs(std::vector<std::string> paragraphs) {
  std::erase(paragraphs, "");
  return absl::StrJoin(paragraphs, "\n");
}

std::string DescribePorts(const v1::PortRange& ports) {
  return ports.last() <= ports.first() ? absl::StrCat(ports.first())
                                       : absl::StrCat(ports.first(), "-", ports.last());
}

std::string SummarizeRules(const v1::FlowSpec& spec) {
  if (spec.rules().empty()) return "";
  std::string first = DescribeRule(spec.rules(0));
  if (spec.rules_size() == 1) return first;
  return absl::StrCat(first, " and ", Count(spec.rules_size() - 1, "more rule"));
}

std::string KindOf(const v1::FlowSpec& spec) {
  if (spec.on_demand()) return spec.mirror() ? "mirror, on demand" : "on demand";
  return spec.mirror() ? "mirror" : "";
}

std::string RulesTable(const google::protobuf::RepeatedPtrField<v1::Rule>& rules) {
  Table table = {"RULE", "MATCH"};
  for (const v1::Rule& rule : rules) table.Add({rule.id(), DescribeRule(rule)});
  return table.Render();
}

std::string Ago(uint64_t milliseconds) { return absl::StrCat(milliseconds / 1000, " s ago"); }

std::string LastQueried(const v1::Join& join) {
  return join.has_queried_ms_ago() ? Ago(join.queried_ms_ago()) : "never";
}

// Up to `most` of each flow.
std::string JoinsTable(std::span<const v1::Flow* const> flows, int most) {
  Table table = {"FLOW", "GROUP", "SOURCE", "VLAN", "NETDEV", "PROTOCOL", "JOINED", "LAST-QUERIED"};
  std::string rest;
  for (const v1::Flow* flow : flows) {
    const int shown = std::min(most, flow->joins_size());
    for (int i = 0; i < shown; ++i) {
      const v1::Join& join = flow->joins(i);
      table.Add({flow->name(), join.group(), join.source().empty() ? "any" : join.source(),
                 join.vlan() != 0 ? absl::StrCat(join.vlan()) : "", join.netdev(), join.protocol(),
                 Ago(join.joined_ms_ago()), LastQueried(join)});
    }
    if (const int64_t more = int64_t{flow->total_joins()} - shown; more > 0)
      rest += Note(flow->name(), "and " + Count(more, "more join"));
  }
  return table.Render() + rest;
}

std::string FlowNotes(const v1::Flow& flow) {
  std::string notes = Note(flow.name(), flow.state_reason());
  for (const std::string& note : flow.notes()) notes += Note(flow.name(), note);
  return notes;
}

std::string FlowDetails(const v1::Flow& flow) {
  const v1::FlowSpec& spec = flow.spec();
  Table table = {"flow", flow.name()};
  table.Add({"id", flow.id()});
  table.Add({"state", flow.state()});
  for (const Setting& setting : FlowSettings()) {
    if (setting.IsSet(spec) && setting.key != std::string_view("name"))
      table.Add({setting.flag().substr(2), setting.Show(spec)});
  }
  table.Add({"huge pages", flow.huge_pages() ? "yes" : "no"});
  if (!flow.numa_nodes().empty()) table.Add({"NUMA nodes", absl::StrJoin(flow.numa_nodes(), ", ")});
  table.Add({"checksums", flow.verifies_checksums() ? "verified" : "not verified"});
  table.Add({"attached readers", absl::StrCat(flow.attached_readers())});
  return Paragraphs({table.Render(), FlowNotes(flow), RulesTable(spec.rules()),
                     JoinsTable(std::array{&flow}, flow.joins_size())});
}

std::string InterfaceCounters(const v1::Stats& stats) {
  Table table = {"INTERFACE", "DROP-PORT", "DROP-NO-BUFFER", "DROP-LINK", "LINK-DOWNS", "FAILURES"};
  for (const v1::InterfaceStats& port : stats.interfaces()) {
    table.Add(
        {port.name(), IfPresent(port.has_dropped_port_packets(), port.dropped_port_packets()),
         IfPresent(port.has_dropped_out_of_buffer_packets(), port.dropped_out_of_buffer_packets()),
         IfPresent(port.has_dropped_link_packets(), port.dropped_link_packets()), port.link_downs(),
         port.device_failures()});
  }
  return table.Render();
}

std::string SenderCounters(const v1::Stats& stats) {
  Table table = {"INTERFACE", "SENDER", "POLLER",  "PID",    "UID",    "PROCESS",
                 "ACCEPTED",  "BYTES",  "REFUSED", "RESETS", "PENDING"};
  for (const v1::InterfaceStats& port : stats.interfaces()) {
    for (const v1::SenderStats& sender : port.senders()) {
      table.Add({port.name(), sender.id(), sender.poller(), sender.pid(), sender.uid(),
                 sender.process(), sender.accepted_packets(), sender.accepted_bytes(),
                 sender.refused_packets(), sender.resets(), sender.pending_descriptors()});
    }
  }
  return table.Render();
}

std::string ReaderCounters(const v1::Stats& stats) {
  Table readers = {"FLOW",      "QUEUE",     "PID",        "UID",        "READER",
                   "DELIVERED", "DROP-RING", "DROP-QUOTA", "DROP-ERROR", "DROP-OTHER",
                   "LAG",       "BEHIND",    "HELD-BLOCKS"};
  Table places = {"FLOW", "QUEUE", "UID", "ABSENT-READER", "BEHIND", "OVERWRITTEN", "EXPIRES-S"};
  for (const v1::FlowStats& flow : stats.flows()) {
    for (const v1::QueueStats& queue : flow.queues()) {
      for (const v1::ReaderStats& reader : queue.readers()) {
        readers.Add({flow.name(), queue.queue(), reader.pid(), reader.uid(),
                     reader.name().empty() ? reader.process() : reader.name(),
                     reader.delivered_packets(), reader.dropped_ring_packets(),
                     reader.dropped_quota_packets(), reader.dropped_error_packets(),
                     reader.dropped_no_buffer_packets() + reader.dropped_overwritten_packets(),
                     absl::StrCat(reader.lag_descriptors(), "/", reader.ring_entries()),
                     reader.behind_packets(),
                     absl::StrCat(reader.held_blocks(), "/", reader.quota_blocks())});
      }
      for (const v1::PlaceStats& place : queue.places()) {
        places.Add({flow.name(), queue.queue(), place.uid(), place.name(), place.behind_packets(),
                    place.behind_packets() > queue.history_packets() ? "yes" : "no",
                    place.expires_in_ns() / 1'000'000'000});
      }
    }
  }
  return Paragraphs({readers.Render(), places.Render()});
}

std::string Subscriptions(const v1::Stats& stats) {
  Table table = {"FLOW", "SUBSCRIPTION", "PID", "UID", "PROCESS"};
  std::string rest;
  for (const v1::FlowStats& flow : stats.flows()) {
    for (const v1::Subscription& one : flow.subscriptions())
      table.Add({flow.name(), one.match(), one.pid(), one.uid(), one.process()});
    if (const int64_t more = flow.total_subscriptions() - flow.subscriptions_size(); more > 0)
      rest += Note(flow.name(), "and " + Count(more, "more subscription"));
  }
  return table.Render() + rest;
}

std::string FlowCounters(const v1::Stats& stats) {
  Table flows = {"FLOW", "INTERFACE", "MATCHED", "PACKETS", "BYTES", "DROPPED", "UNCOUNTED-GAPS"};
  Table queues = {"FLOW",       "QUEUE",          "POLLER",   "PACKETS", "BYTES",    "UNREAD",
                  "DROP-ERROR", "DROP-NO-BUFFER", "OVERRUNS", "RESETS",  "DETACHED", "FREE-BLOCKS"};
  for (const v1::FlowStats& flow : stats.flows()) {
    flows.Add({flow.name(), flow.interface(),
               IfPresent(flow.has_matched_packets(), flow.matched_packets()),
               flow.received_packets(), flow.received_bytes(), flow.dropped_packets(),
               flow.uncounted_gaps()});
    for (const v1::QueueStats& queue : flow.queues()) {
      queues.Add({flow.name(), queue.queue(), queue.poller(), queue.received_packets(),
                  queue.received_bytes(), queue.unread_packets(), queue.dropped_error_packets(),
                  queue.dropped_no_buffer_packets(), queue.overruns(), queue.resets(),
                  queue.detached_readers(),
                  absl::StrCat(queue.free_blocks(), "/", queue.total_blocks())});
    }
  }
  return Paragraphs({flows.Render(), queues.Render(), ReaderCounters(stats), Subscriptions(stats)});
}

std::string PollerCounters(const v1::Stats& stats) {
  Table table = {"POLLER", "CORE", "WHEN-IDLE", "QUEUES", "BUSY-MS", "SLEEPS"};
  for (const v1::PollerStats& poller : stats.pollers()) {
    table.Add({poller.poller(), poller.has_core() ? absl::StrCat(poller.core()) : "any",
               poller.spins() ? "spins" : "sleeps", poller.queues(), poller.busy_ns() / 1'000'000,
               poller.sleeps()});
  }
  return table.Render();
}

}  // namespace

std::string DescribeRule(const v1::Rule& rule) {
  std::vector<std::string> flags;
  const auto add = [&flags](const std::string& flag, const std::string& value) {
    if (!value.empty()) flags.push_back(absl::StrCat("--", flag, " ", value));
  };
  if (rule.all()) flags.emplace_back("--all");
  if (!rule.protocol().empty()) {
    add(rule.protocol(), rule.has_dst_ports() ? DescribePorts(rule.dst_ports()) : "any");
  } else if (rule.has_dst_ports()) {
    add("udp", DescribePorts(rule.dst_ports()));  // Implied by a multicast destination.
  }
  if (rule.has_src_ports()) add("src-port", DescribePorts(rule.src_ports()));
  add("dst", rule.dst());
  add("src", rule.src());
  if (rule.has_vlan()) add("vlan", absl::StrCat(rule.vlan()));
  add("dst-mac", rule.dst_mac());
  add("src-mac", rule.src_mac());
  if (rule.has_ethertype()) add("ethertype", absl::StrFormat("0x%04x", rule.ethertype()));
  if (rule.no_join()) flags.emplace_back("--no-join");
  if (rule.has_queue()) add("queue", absl::StrCat(rule.queue()));
  return absl::StrJoin(flags, " ");
}

std::string AddedInterfaceView(const v1::Interface& interface) {
  return Note("added interface " + interface.name(),
              absl::StrCat(WithReason(interface.state(), interface.state_reason()), ", driver ",
                           interface.driver(), ", receive mode ",
                           WithReason(interface.rx_mode(), interface.rx_mode_reason())));
}

std::string InterfacesView(const v1::ListInterfacesResponse& list) {
  if (list.interfaces().empty()) return "no interfaces\n";
  Table table = {"NAME", "STATE", "DRIVER", "RX-MODE", "DEVICE", "NETDEV",
                 "PCI",  "MAC",   "MTU",    "NUMA",    "FLOWS"};
  std::string notes;
  for (const v1::Interface& port : list.interfaces()) {
    table.Add({port.name(), port.state(), port.driver(), port.rx_mode(), port.device(),
               port.netdev(), port.pci_address(), port.mac(), IfPresent(port.has_mtu(), port.mtu()),
               IfPresent(port.has_numa_node(), port.numa_node()), port.flows()});
    notes += Note(port.name() + " is " + port.state(), port.state_reason());
    notes += Note(port.name() + " uses " + port.rx_mode(), port.rx_mode_reason());
    for (const std::string& note : port.notes()) notes += Note(port.name(), note);
  }
  return Paragraphs({table.Render(), notes});
}

std::string AddedFlowView(const v1::Flow& flow) {
  const v1::FlowSpec& spec = flow.spec();
  return Note(absl::StrCat("added flow ", flow.name(), " on ", spec.interface()),
              absl::StrCat(WithReason(SummarizeRules(spec), spec.on_demand() ? "on demand" : ""),
                           ", ", Count(spec.queues(), "queue"), " of ",
                           FormatSize(spec.buffer_bytes()))) +
         FlowNotes(flow);
}

std::string FlowsView(const v1::ListFlowsResponse& list) {
  if (list.flows().empty()) return "no flows\n";
  Table table = {"NAME", "INTERFACE", "STATE", "QUEUES", "BUFFER", "READERS", "MATCH"};
  std::string notes;
  for (const v1::Flow& flow : list.flows()) {
    const v1::FlowSpec& spec = flow.spec();
    table.Add({flow.name(), spec.interface(), flow.state(), spec.queues(),
               FormatSize(spec.buffer_bytes()), flow.attached_readers(),
               WithReason(SummarizeRules(spec), KindOf(spec))});
    notes += FlowNotes(flow);
  }
  constexpr int kJoinsOfEach = 16;
  return Paragraphs(
      {table.Render(), notes,
       JoinsTable({list.flows().data(), static_cast<size_t>(list.flows_size())}, kJoinsOfEach)});
}

std::string FlowDetailsView(const v1::ListFlowsResponse& list) {
  std::vector<std::string> flows;
  for (const v1::Flow& flow : list.flows()) flows.push_back(FlowDetails(flow));
  return Paragraphs(flows);
}

std::string ReadableFlowsView(const v1::ListFlowsResponse& list, bool with_rules) {
  if (list.flows().empty()) return "no flows that you may read\n";
  Table table = {"NAME", "INTERFACE", "STATE", "QUEUES", "MATCH"};
  for (const v1::Flow& flow : list.flows()) {
    const v1::FlowSpec& spec = flow.spec();
    table.Add({flow.name(), spec.interface(), flow.state(), spec.queues(),
               WithReason(SummarizeRules(spec), KindOf(spec))});
  }
  return Paragraphs({table.Render(), with_rules ? RulesTable(list.flows(0).spec().rules()) : ""});
}

std::string AddedRulesView(const v1::AddRulesResponse& added) {
  std::string notes;
  for (const std::string& note : added.notes()) notes += Printable(note) + "\n";
  return Paragraphs({RulesTable(added.rules()), notes});
}

std::string StatsView(const v1::Stats& stats) {
  return Paragraphs({InterfaceCounters(stats), SenderCounters(stats), FlowCounters(stats),
                     PollerCounters(stats)});
}

}  // namespace nicd::ctl
