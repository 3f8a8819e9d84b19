#include "tools/nicctl/capture/summary.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "tools/nicctl/output/text.h"

namespace nicd::ctl {
namespace {

constexpr uint32_t kRestart = NICD_GAP_REASON_SLOTS;

struct LossKind {
  uint32_t reason;
  const char* json_name;
  const char* phrase;
  bool counts_packets;  // Otherwise it counts events, each of which lost an unknown number.
};

constexpr LossKind kLossKinds[] = {
    {NICD_GAP_RING_FULL, "dropped_ring_packets", "lost to a full ring", true},
    {NICD_GAP_QUOTA, "dropped_quota_packets", "lost to a full quota", true},
    {NICD_GAP_RECEIVE_ERROR, "dropped_error_packets", "lost to receive errors", true},
    {NICD_GAP_QUEUE_RESET, "queue_resets", "queue resets", false},
    {NICD_GAP_LINK_DOWN, "link_downs", "link failures", false},
    {NICD_GAP_DEVICE_FAILURE, "device_failures", "device failures", false},
    {kRestart, "restarts", "restarts of nicd", false},
    {NICD_GAP_NO_BUFFER, "dropped_no_buffer_packets", "lost before the queue, for want of a buffer",
     true},
    {NICD_GAP_OVERRUN, "overruns", "overruns before the queue", false},
    {NICD_GAP_OVERWRITTEN, "dropped_overwritten_packets", "overwritten before it resumed", true},
};

}  // namespace

void CaptureSummary::Count(Packet notice) {
  lost += notice.lost();
  if (notice.is_reset() || notice.reason() < kRestart)
    losses[notice.is_reset() ? kRestart : notice.reason()] += std::max<uint64_t>(notice.lost(), 1);
}

std::string CaptureSummary::Text() const {
  std::string text =
      absl::StrCat(written, written == 1 ? " packet" : " packets", " written, ", lost, " lost");
  if (filtered != 0) absl::StrAppend(&text, ", ", filtered, " filtered out");
  for (const LossKind& kind : kLossKinds) {
    const uint64_t count = losses[kind.reason];
    if (count == 0) continue;
    absl::StrAppend(&text, "\n",
                    kind.counts_packets
                        ? absl::StrCat(count, " ", kind.phrase)
                        : absl::StrCat(kind.phrase, ", with uncounted loss: ", count));
  }
  return text;
}

std::string CaptureSummary::Json(const std::string& flow) const {
  std::string json = absl::StrCat("{\"flow\":", JsonString(flow), ",\"written_packets\":", written,
                                  ",\"dropped_packets\":", lost);
  for (const LossKind& kind : kLossKinds)
    absl::StrAppend(&json, ",\"", kind.json_name, "\":", losses[kind.reason]);
  return absl::StrCat(json, ",\"filtered_packets\":", filtered,
                      ",\"resumed\":", resumed ? "true" : "false", "}");
}

}  // namespace nicd::ctl
