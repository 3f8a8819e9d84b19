// Whatever frame is taken for a query gets an answer that fits the smallest MTU of IPv6.
// Sources: daemon/drivers/host/igmp.cc daemon/drivers/host/responder.cc
// Sources: daemon/drivers/software/parse.cc
#include "daemon/drivers/host/responder.h"
#include "tools/fuzz/require.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace nicd;
  const std::optional<igmp::Query> query = igmp::ParseQuery({data, size});
  if (!query) return 0;
  const Prefix group = query->group.value_or(*ParsePrefix(query->ipv6 ? "ff15::4" : "239.1.2.3"));
  Responder responder;
  responder.Join({group}, 0);
  responder.Hear(*query, 0);
  const std::vector<igmp::Record> records = responder.TakeDue(query->max_response);
  if (records.empty()) return 0;  // Some groups are never reported.
  const auto frames = igmp::BuildReports(records, responder.version(), {.tags = query->tags});
  Require(!frames.empty());
  for (const igmp::Bytes& frame : frames) Require(frame.size() <= 1280);
  return 0;
}
