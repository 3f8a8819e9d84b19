#include "tools/nicctl/streams/summary.h"

#include <iostream>

#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "tools/nicctl/output/text.h"

namespace nicd::ctl {
namespace {

struct Count {
  uint64_t nicd_stream_counts::*member;
  const char* json_name;
  const char* phrase;  // Null: only in JSON.
};

constexpr Count kCounts[] = {
    {&nicd_stream_counts::packets, "received_packets", nullptr},
    {&nicd_stream_counts::late, "reordered_packets", "out of order"},
    {&nicd_stream_counts::repeated, "repeated_packets", "repeated"},
    {&nicd_stream_counts::malformed, "malformed_packets", "malformed"},
    {&nicd_stream_counts::ignored, "ignored_packets", "outside the sequence"},
    {&nicd_stream_counts::strays, "stray_packets", "with stray numbers"},
    {&nicd_stream_counts::heartbeats, "heartbeats", "heartbeats"},
    {&nicd_stream_counts::dropped, "dropped_packets", "dropped in nicd"},
    {&nicd_stream_counts::uncounted_drops, "uncounted_drops", "uncounted losses in nicd"},
};

std::string JsonOf(const nicd_stream_counts& counts) {
  std::string json;
  for (const Count& count : kCounts)
    absl::StrAppend(&json, ",\"", count.json_name, "\":", counts.*count.member);
  return json;
}

std::string TextOf(const nicd_stream_counts& counts) {
  std::string text = absl::StrCat(counts.packets, " received");
  for (const Count& count : kCounts) {
    if (count.phrase != nullptr && counts.*count.member != 0)
      absl::StrAppend(&text, ", ", counts.*count.member, " ", count.phrase);
  }
  return text;
}

void WarnOfMismatch(const std::string& flow, const std::string& protocol,
                    const nicd_stream_counts& counts) {
  if (counts.malformed + counts.strays <= counts.packets / 4 && counts.restarts < 10) return;
  std::cerr << Printable(absl::StrCat("warning: much of flow ", flow, " is not one stream of ",
                                      protocol,
                                      "; check --protocol, and see --session and --step")) +
                   "\n";
}

}  // namespace

void StreamSummary::Note(const nicd_event& event) {
  if (event.kind < NICD_KIND_GAP || event.kind == NICD_KIND_END || ++noted_ > kMostListed + 1)
    return;
  const nicd_header& at = event.header;
  std::string text = "end of session";
  if (noted_ > kMostListed) {
    text = "further gaps and restarts are only counted";
  } else if (event.kind == NICD_KIND_RESTART) {
    text = absl::StrCat("restart at ", at.number);
  } else if (event.kind == NICD_KIND_GAP) {
    gaps_.push_back(absl::StrCat("{\"first\":", at.number, ",\"part\":", at.part,
                                 ",\"count\":", event.lost, "}"));
    text = absl::StrCat("gap: ", event.lost, " from ", at.number);
    if ((merger_.protocol().flags & NICD_HAS_PARTS) != 0)
      absl::StrAppend(&text, ", part ", at.part);
    if (event.lost_in_nicd != 0) absl::StrAppend(&text, " (", event.lost_in_nicd, " in nicd)");
  }
  if (!json_) std::cerr << text + "\n";
}

const char* StreamSummary::unit() const {
  return (merger_.protocol().flags & NICD_HAS_COUNT) != 0 ? "messages" : "packets";
}

std::string StreamSummary::JsonOfLoss(uint64_t lost_in_nicd) const {
  const nicd_arbiter_counts counts = merger_.arbiter().counts();
  return absl::StrCat(
      "\"protocol\":",
      JsonString(absl::AsciiStrToLower(absl::StripAsciiWhitespace(options_.protocol))),
      ",\"unit\":\"", unit(), "\",\"messages\":", counts.messages, ",\"lost\":", counts.lost,
      ",\"lost_in_nicd\":", lost_in_nicd, ",\"lost_on_network\":", counts.lost - lost_in_nicd,
      ",\"late_packets\":", counts.late, ",\"restarts\":", counts.restarts,
      ",\"gaps\":", counts.gaps, ",\"gap_ranges\":[", absl::StrJoin(gaps_, ","), "]");
}

std::string StreamSummary::TextOfLoss(uint64_t lost_in_nicd) const {
  const nicd_arbiter_counts counts = merger_.arbiter().counts();
  std::string text = absl::StrCat(counts.lost, " ", unit(), " lost in ", counts.gaps,
                                  counts.gaps == 1 ? " gap" : " gaps");
  if (counts.lost != 0)
    absl::StrAppend(&text, " (", counts.lost - lost_in_nicd, " on the network, ", lost_in_nicd,
                    " in nicd)");
  if (counts.late != 0) absl::StrAppend(&text, ", ", counts.late, " packets too late");
  if (counts.restarts != 0) absl::StrAppend(&text, ", restarts: ", counts.restarts);
  return text;
}

void StreamSummary::PrintAssembled(const PayloadFile::Counts& file) const {
  const nicd_stream_counts line = merger_.arbiter().stream(0);
  const uint64_t lost_in_nicd = std::min(line.lost_in_nicd, merger_.arbiter().counts().lost);
  const uint64_t written = merger_.written_packets();
  WarnOfMismatch(options_.flows[0], options_.protocol, line);
  if (file.unfilled_gaps != 0)
    std::cerr << absl::StrCat("warning: gaps of over 1 GiB got no zeros: ", file.unfilled_gaps,
                              "\n");
  Print(json_ ? absl::StrCat("{\"flow\":", JsonString(options_.flows[0]),
                             ",\"written_packets\":", written, ",\"written_bytes\":", file.bytes,
                             ",\"zero_bytes\":", file.zero_bytes, ",\"unfilled_gaps\":",
                             file.unfilled_gaps, JsonOf(line), ",", JsonOfLoss(lost_in_nicd), "}")
              : absl::StrCat(written, " payloads written, ", TextOfLoss(lost_in_nicd), "\n",
                             file.bytes, " bytes, ", file.zero_bytes,
                             " of them in place of what was lost\n", TextOf(line)));
}

void StreamSummary::PrintArbitrated(uint64_t written_frames) const {
  const Arbiter& arbiter = merger_.arbiter();
  std::vector<std::string> lines;
  for (uint32_t i = 0; i < options_.flows.size(); ++i) {
    const std::string& flow = options_.flows[i];
    const nicd_stream_counts line = arbiter.stream(i);
    const nicd_race_counts race = arbiter.race(i);
    const int64_t lead = race.lead_ns / static_cast<int64_t>(std::max<uint64_t>(race.leads, 1));
    WarnOfMismatch(flow, options_.protocol, line);
    lines.push_back(
        json_ ? absl::StrCat("{\"flow\":", JsonString(flow), ",\"wins\":", race.wins,
                             ",\"losses\":", race.losses, ",\"mean_lead_ns\":", lead,
                             ",\"longest_lead_ns\":", race.longest_lead_ns, ",\"lost\":", line.lost,
                             ",\"lost_in_nicd\":", line.lost_in_nicd, JsonOf(line), "}")
              : absl::StrFormat("%s: %d first, %d later, a mean lead of %.1f us; %s, %d %s missing",
                                Printable(flow), race.wins, race.losses,
                                static_cast<double>(lead) / 1000, TextOf(line), line.lost, unit()));
  }
  const uint64_t lost_in_nicd = arbiter.counts().lost_in_nicd;
  Print(json_ ? absl::StrCat("{\"written_packets\":", written_frames, ",", JsonOfLoss(lost_in_nicd),
                             ",\"lines\":[", absl::StrJoin(lines, ","), "]}")
              : absl::StrCat(written_frames, " packets written, ", TextOfLoss(lost_in_nicd), "\n",
                             absl::StrJoin(lines, "\n")));
}

void StreamSummary::Print(const std::string& summary) const {
  (json_ && options_.capture.file != "-" ? std::cout : std::cerr) << summary + "\n";
}

}  // namespace nicd::ctl
