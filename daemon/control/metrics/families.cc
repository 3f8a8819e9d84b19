// Stats is walked by reflection, so every number in it becomes nicd_SCOPE_FIELD. The table adds
// only a type and help; a field that it lacks is exported without them, which fails the tests.
#include "daemon/control/metrics/families.h"

#include <google/protobuf/reflection.h>

#include <algorithm>
#include <array>
#include <map>
#include <string>
#include <string_view>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "version.h"

namespace nicd {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;
using prometheus::MetricType;
using Labels = std::vector<prometheus::ClientMetric::Label>;
using Families = std::map<std::string, prometheus::MetricFamily>;

struct Meaning {
  std::string_view field;  // SCOPE_FIELD.
  MetricType type;
  std::string_view help;
};
constexpr MetricType kCounter = MetricType::Counter;
constexpr MetricType kGauge = MetricType::Gauge;
constexpr auto kMeanings = std::to_array<Meaning>({
    {"build_info", kGauge, "Always 1, with the daemon's version."},
    {"interface_up", kGauge, "Whether the interface is up."},
    {"interface_dropped_port_packets", kCounter, "Frames the port discarded before steering."},
    {"interface_dropped_out_of_buffer_packets", kCounter, "Packets that found no buffer posted."},
    {"interface_dropped_link_packets", kCounter, "The device's rx_dropped, the kernel's own too."},
    {"interface_link_downs", kCounter, "Times the link went down."},
    {"interface_device_failures", kCounter, "Times the device failed or was removed."},
    {"sender_poller", kGauge, "The poller that serves the sender."},
    {"sender_accepted_packets", kCounter, "Packets that went on to the driver."},
    {"sender_accepted_bytes", kCounter, "Bytes that went on to the driver."},
    {"sender_refused_packets", kCounter, "Packets refused for a bad descriptor."},
    {"sender_resets", kCounter, "Times the send queue was reset or rebuilt."},
    {"sender_pending_descriptors", kGauge, "Descriptors submitted and not yet completed."},
    {"flow_up", kGauge, "Whether the flow is up."},
    {"flow_received_packets", kCounter, "Packets that reached the flow's queues."},
    {"flow_received_bytes", kCounter, "Bytes of the flow's good packets."},
    {"flow_matched_packets", kCounter, "Packets that matched the flow's rules in the card."},
    {"flow_dropped_packets", kCounter, "Counted loss of every kind, departed readers' included."},
    {"flow_total_subscriptions", kGauge, "Subscriptions of an on-demand flow's readers."},
    {"flow_uncounted_gaps", kCounter, "Losses of unknown size."},
    {"queue_poller", kGauge, "The poller that serves the queue."},
    {"queue_received_packets", kCounter, "Packets that reached the queue, errors included."},
    {"queue_received_bytes", kCounter, "Bytes of the queue's good packets."},
    {"queue_dropped_error_packets", kCounter, "Packets that completed with an error."},
    {"queue_dropped_no_buffer_packets", kCounter, "Packets dropped before the queue, and counted."},
    {"queue_dropped_ring_packets", kCounter, "Packets that any reader lost to a full ring."},
    {"queue_dropped_quota_packets", kCounter, "Packets that any reader lost to a full quota."},
    {"queue_dropped_overwritten_packets", kCounter,
     "Packets that named readers came too late for."},
    {"queue_overruns", kCounter, "Drops before the queue whose share cannot be told."},
    {"queue_history_packets", kGauge, "How far back the history reaches."},
    {"queue_unread_packets", kCounter, "Good packets that arrived with no reader attached."},
    {"queue_resets", kCounter, "Times the queue was reset or rebuilt after a fault."},
    {"queue_block_bytes", kGauge, "The size of a block."},
    {"queue_total_blocks", kGauge, "Blocks in the pool."},
    {"queue_free_blocks", kGauge, "Blocks that neither the driver nor any reader holds."},
    {"queue_driver_blocks", kGauge, "The driver's share of the pool."},
    {"queue_unreserved_blocks", kGauge, "Blocks that new readers can have as quota."},
    {"queue_detached_readers", kCounter, "Readers detached for an impossible cursor."},
    {"reader_delivered_packets", kCounter, "Packets put in the reader's ring."},
    {"reader_dropped_ring_packets", kCounter, "Packets lost because the ring was full."},
    {"reader_dropped_quota_packets", kCounter, "Packets lost because the whole quota was held."},
    {"reader_dropped_error_packets", kCounter, "The queue's errors since the reader attached."},
    {"reader_dropped_no_buffer_packets", kCounter,
     "Packets dropped before the queue, and counted."},
    {"reader_dropped_overwritten_packets", kCounter, "Packets overwritten before it resumed."},
    {"reader_skipped_packets", kCounter, "Packets of the history that it asked to skip."},
    {"reader_behind_packets", kGauge, "Packets that wait for it in the history."},
    {"reader_lag_descriptors", kGauge, "Descriptors published and not yet released."},
    {"reader_ring_entries", kGauge, "The length of the reader's ring."},
    {"reader_held_blocks", kGauge, "Blocks charged to the reader."},
    {"reader_quota_blocks", kGauge, "The most blocks that the reader can hold."},
    {"reader_wakeups", kCounter, "Wake-ups sent to the reader."},
    {"place_behind_packets", kGauge, "Packets since a named reader that is away left off."},
    {"place_expires_in_ns", kGauge, "Time until its place is forgotten."},
    {"poller_core", kGauge, "The core that the poller is pinned to."},
    {"poller_spins", kGauge, "Whether the poller spins when idle."},
    {"poller_queues", kGauge, "Queues placed on the poller."},
    {"poller_busy_ns", kCounter, "Time spent in passes that found work."},
    {"poller_sleeps", kCounter, "Times the poller went to sleep."},
});

void Add(Families& families, const std::string& field, const Labels& labels, double value) {
  prometheus::MetricFamily& family = families[field];
  const bool nanoseconds = field.ends_with("_ns");
  if (family.name.empty()) {
    const auto* meaning = std::ranges::find(kMeanings, field, &Meaning::field);
    if (meaning != kMeanings.end()) {
      family.type = meaning->type;
      family.help = meaning->help;
    }
    family.name =
        absl::StrCat("nicd_", nanoseconds ? field.substr(0, field.size() - 2) + "seconds" : field,
                     family.type == kCounter ? "_total" : "");
  }
  prometheus::ClientMetric& metric = family.metric.emplace_back();
  metric.label = labels;
  metric.counter.value = metric.gauge.value = metric.untyped.value =
      nanoseconds ? value / 1e9 : value;
}

uint64_t Number(const Message& row, const FieldDescriptor* field) {
  switch (field->cpp_type()) {
    case FieldDescriptor::CPPTYPE_BOOL:
      return row.GetReflection()->GetBool(row, field) ? 1 : 0;
    case FieldDescriptor::CPPTYPE_UINT32:
      return row.GetReflection()->GetUInt32(row, field);
    default:
      return row.GetReflection()->GetUInt64(row, field);
  }
}

void AddRow(Families& families, const Message& row, Labels labels);

void AddChildren(Families& families, const Message& parent, const Labels& labels) {
  std::vector<const FieldDescriptor*> fields;
  parent.GetReflection()->ListFields(parent, &fields);
  for (const FieldDescriptor* field : fields) {
    if (!field->is_repeated() || field->message_type() == nullptr) continue;
    if (field->message_type() == v1::Subscription::descriptor()) continue;  // It counts nothing.
    for (const Message& row : parent.GetReflection()->GetRepeatedFieldRef<Message>(parent, field))
      AddRow(families, row, labels);
  }
}

// A row's first field identifies it, and labels it and its children under the scope's name.
void AddRow(Families& families, const Message& row, Labels labels) {
  const auto& type = *row.GetDescriptor();
  const std::string scope = absl::AsciiStrToLower(type.name().substr(0, type.name().find("Stats")));
  std::vector<const FieldDescriptor*> values;
  for (int i = 0; i < type.field_count(); ++i) {
    const FieldDescriptor* field = type.field(i);
    if (field->is_repeated()) continue;
    const std::string label = i == 0 ? scope : std::string(field->name());
    if (field->cpp_type() == FieldDescriptor::CPPTYPE_STRING) {
      const std::string text = row.GetReflection()->GetString(row, field);
      if (label != "name" || !text.empty()) labels.push_back({label, text});
    } else if (i == 0 || label == "pid" || label == "uid") {
      labels.push_back({label, absl::StrCat(Number(row, field))});
    } else if (!field->has_presence() || row.GetReflection()->HasField(row, field)) {
      values.push_back(field);
    }
  }
  for (const FieldDescriptor* field : values)
    Add(families, absl::StrCat(scope, "_", field->name()), labels,
        static_cast<double>(Number(row, field)));
  AddChildren(families, row, labels);
}

}  // namespace

std::vector<prometheus::MetricFamily> ToMetrics(const v1::Stats& stats,
                                                const v1::ListInterfacesResponse& interfaces,
                                                const v1::ListFlowsResponse& flows) {
  Families families;
  Add(families, "build_info", {{"version", kVersion}}, 1);
  for (const v1::Interface& interface : interfaces.interfaces()) {
    Add(families, "interface_up", {{"interface", interface.name()}},
        interface.state() == "up" ? 1 : 0);
  }
  for (const v1::Flow& flow : flows.flows()) {
    Add(families, "flow_up", {{"flow", flow.name()}, {"interface", flow.spec().interface()}},
        flow.state() == "up" ? 1 : 0);
  }
  AddChildren(families, stats, {});

  std::vector<prometheus::MetricFamily> result;
  result.reserve(families.size());
  for (auto& [field, family] : families) result.push_back(std::move(family));
  return result;
}

}  // namespace nicd
