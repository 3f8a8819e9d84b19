#include "tools/nicctl/top/frame.h"

#include <algorithm>
#include <functional>
#include <numeric>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "proto/nicd.pb.h"
#include "tools/nicctl/output/table.h"

namespace nicd::ctl {
namespace {

using Cell = Table::Cell;

Cell Number(const std::string& text) {
  Cell cell(text);
  cell.is_number = true;
  return cell;
}

// At most five characters. A rate that is not 0 never shows as 0.
Cell Scaled(double value) {
  if (value > 0 && value < 0.95) return Number("<1");
  if (value < 999.5) return Number(absl::StrFormat("%.0f", value));
  const char* unit = "kMGTPE";
  for (value /= 1000; value >= 999.5 && unit[1] != '\0'; ++unit) value /= 1000;
  return Number(absl::StrFormat("%.*f%c", value < 9.995 ? 2 : value < 99.95 ? 1 : 0, value, *unit));
}

Cell Percent(double part, double whole) {
  return Number(absl::StrFormat("%.0f%%", whole > 0 ? std::min(100.0, 100 * part / whole) : 0));
}

// The same thing in an earlier snapshot. One that is new has counted from 0.
template <typename Item, typename Key>
const Item& Earlier(const google::protobuf::RepeatedPtrField<Item>& items, const Item& item,
                    Key (Item::*key)() const) {
  for (const Item& candidate : items) {
    if (std::invoke(key, candidate) == std::invoke(key, item)) return candidate;
  }
  return Item::default_instance();
}

class Rates {
 public:
  Rates(const v1::Stats& before, const v1::Stats& now)
      : before_(before),
        now_(now),
        seconds_(std::max(1.0, static_cast<double>(now.monotonic_ns() - before.monotonic_ns())) /
                 1e9) {}

  std::vector<Lines> Tables() {
    for (const v1::InterfaceStats& port : now_.interfaces()) AddInterface(port);
    for (const v1::FlowStats& flow : now_.flows()) AddFlow(flow);
    for (const v1::PollerStats& poller : now_.pollers()) AddPoller(poller);
    std::vector<Lines> tables;
    for (const Table* table : {&ports_, &flows_, &queues_, &readers_, &senders_, &pollers_}) {
      Lines lines = absl::StrSplit(table->Render(), '\n', absl::SkipEmpty());
      if (!lines.empty()) tables.push_back(std::move(lines));
    }
    return tables;
  }

 private:
  // A counter that fell belongs to something that was removed and added again.
  double PerSecond(uint64_t before, uint64_t now) const {
    return static_cast<double>(now >= before ? now - before : now) / seconds_;
  }
  Cell Rate(uint64_t before, uint64_t now) const { return Scaled(PerSecond(before, now)); }
  Cell BitRate(uint64_t before, uint64_t now) const { return Scaled(8 * PerSecond(before, now)); }
  Cell RateIf(bool known, uint64_t before, uint64_t now) const {
    return known ? Rate(before, now) : Number("n/a");
  }

  void AddInterface(const v1::InterfaceStats& port) {
    const auto& old = Earlier(before_.interfaces(), port, &v1::InterfaceStats::name);
    ports_.Add(
        {port.name(),
         RateIf(old.has_dropped_port_packets() && port.has_dropped_port_packets(),
                old.dropped_port_packets(), port.dropped_port_packets()),
         RateIf(old.has_dropped_out_of_buffer_packets() && port.has_dropped_out_of_buffer_packets(),
                old.dropped_out_of_buffer_packets(), port.dropped_out_of_buffer_packets()),
         port.link_downs(), port.device_failures()});
    for (const v1::SenderStats& sender : port.senders()) {
      const auto& was = Earlier(old.senders(), sender, &v1::SenderStats::id);
      senders_.Add({sender.process(), sender.pid(), port.name(),
                    Rate(was.accepted_packets(), sender.accepted_packets()),
                    BitRate(was.accepted_bytes(), sender.accepted_bytes()),
                    Rate(was.refused_packets(), sender.refused_packets()),
                    sender.pending_descriptors()});
    }
  }

  void AddFlow(const v1::FlowStats& flow) {
    const auto& old = Earlier(before_.flows(), flow, &v1::FlowStats::name);
    flows_.Add(
        {flow.name(), flow.interface(),
         RateIf(flow.has_matched_packets() && (old.has_matched_packets() || old.name().empty()),
                old.matched_packets(), flow.matched_packets()),
         Rate(old.received_packets(), flow.received_packets()),
         BitRate(old.received_bytes(), flow.received_bytes()),
         Rate(old.dropped_packets(), flow.dropped_packets()), flow.uncounted_gaps()});
    for (const v1::QueueStats& queue : flow.queues()) {
      AddQueue(absl::StrCat(flow.name(), "/", queue.queue()),
               Earlier(old.queues(), queue, &v1::QueueStats::queue), queue);
    }
  }

  void AddQueue(const std::string& name, const v1::QueueStats& old, const v1::QueueStats& queue) {
    queues_.Add({name, queue.poller(), Rate(old.received_packets(), queue.received_packets()),
                 Rate(old.unread_packets(), queue.unread_packets()),
                 Rate(old.dropped_error_packets(), queue.dropped_error_packets()), queue.resets(),
                 queue.detached_readers()});
    for (const v1::ReaderStats& reader : queue.readers()) {
      const auto& was = Earlier(old.readers(), reader, &v1::ReaderStats::id);
      readers_.Add({reader.name().empty() ? reader.process() : reader.name(), reader.pid(), name,
                    Rate(was.delivered_packets(), reader.delivered_packets()),
                    Rate(was.dropped_ring_packets(), reader.dropped_ring_packets()),
                    Rate(was.dropped_quota_packets(), reader.dropped_quota_packets()),
                    Scaled(static_cast<double>(reader.lag_descriptors() + reader.behind_packets())),
                    Percent(static_cast<double>(reader.held_blocks()),
                            static_cast<double>(reader.quota_blocks()))});
    }
  }

  void AddPoller(const v1::PollerStats& poller) {
    const auto& old = Earlier(before_.pollers(), poller, &v1::PollerStats::poller);
    pollers_.Add({absl::StrCat(poller.poller()),
                  poller.has_core() ? absl::StrCat(poller.core()) : "any", poller.queues(),
                  Percent(PerSecond(old.busy_ns(), poller.busy_ns()), 1e9),
                  Rate(old.sleeps(), poller.sleeps())});
  }

  const v1::Stats& before_;
  const v1::Stats& now_;
  const double seconds_;
  Table ports_ = {"INTERFACE", "DROP-PORT/s", "DROP-NO-BUFFER/s", "LINK-DOWNS", "FAILURES"};
  Table flows_ = {"FLOW", "INTERFACE", "MATCHED/s", "PKT/s", "BIT/s", "DROP/s", "UNCOUNTED"};
  Table queues_ = {"QUEUE", "POLLER", "PKT/s", "UNREAD/s", "DROP-ERROR/s", "RESETS", "DETACHED"};
  Table readers_ = {"READER", "PID", "QUEUE", "PKT/s", "RING/s", "QUOTA/s", "LAG", "HELD"};
  Table senders_ = {"SENDER", "PID", "INTERFACE", "PKT/s", "BIT/s", "REFUSED/s", "PENDING"};
  Table pollers_ = {"POLLER", "CORE", "QUEUES", "LOAD", "SLEEPS/s"};
};

void Clip(std::string& utf8, size_t columns) {
  size_t characters = 0;
  const auto past = [&](char byte) { return (byte & 0xc0) != 0x80 && characters++ == columns; };
  utf8.erase(std::ranges::find_if(utf8, past), utf8.end());
}

}  // namespace

std::vector<Lines> RateTables(const v1::Stats& before, const v1::Stats& now) {
  return Rates(before, now).Tables();
}

Lines Fit(const std::string& title, const std::vector<Lines>& tables, size_t rows, size_t columns) {
  constexpr size_t kLeast = 3;  // The headings, a row, and the count of those hidden.
  std::vector<size_t> heights;
  heights.reserve(tables.size());
  for (const Lines& table : tables) heights.push_back(table.size());
  size_t total = std::accumulate(heights.begin(), heights.end(), 1 + tables.size());
  for (; total > rows && !heights.empty(); --total) {
    size_t& tallest = *std::ranges::max_element(heights);
    if (tallest <= kLeast) break;
    --tallest;
  }
  Lines lines = {title};
  for (size_t i = 0; i < tables.size(); ++i) {
    if (total <= rows) lines.emplace_back();
    std::copy_n(tables[i].begin(), heights[i], std::back_inserter(lines));
    if (const size_t hidden = tables[i].size() - heights[i]; hidden > 0) {
      lines.back() = absl::StrCat("... and ", hidden + 1, " more");
    }
  }
  lines.resize(std::min(lines.size(), rows));
  for (std::string& line : lines) Clip(line, columns);
  return lines;
}

}  // namespace nicd::ctl
