#include "tools/bench/common/stage.h"

#include <future>

namespace nicd::bench {

ClientReader AttachOrThrow(const std::string& run_dir, const std::string& flow, const char* name) {
  const nicd_options options = {.size = sizeof options, .run_dir = run_dir.c_str(), .name = name};
  nicd_reader* reader = nullptr;
  nicd_error error = {};
  const int status = nicd_attach(flow.c_str(), &options, &reader, &error);
  Require(status == NICD_OK, error.message);
  return ClientReader(reader);
}

Stage::Stage()
    : nicd_(run_dir_.path(), nullptr, std::array{TwoCores()[0]}),
      server_(Must(AttachServer::Create(run_dir_.path(), api().table(), api().memory_workers()))) {}

Queue& Stage::AddUdpFlow(uint16_t port, v1::FlowSpec spec) {
  v1::Rule& rule = *spec.add_rules();
  rule.set_protocol("udp");
  rule.mutable_dst_ports()->set_first(port);
  v1::AddFlowRequest request;
  *request.mutable_spec() = std::move(spec);
  return *FlowNamed(Must(api().Call(request)).name()).queues().front();
}

ClientReader Stage::Attach(uint16_t port, const char* name) {
  auto reader = std::async(std::launch::async, [&] {
    return AttachOrThrow(run_dir_.path(), absl::StrCat("udp-", port), name);
  });
  while (reader.wait_for(std::chrono::seconds(0)) != std::future_status::ready)
    loop().Step(kMillisecond);
  return reader.get();
}

uint64_t Drain(nicd_reader* reader, uint64_t& bytes) {
  std::array<nicd_entry, 256> entries;
  const int count = nicd_receive(reader, entries.data(), entries.size());
  Require(count >= 0, "nicd_receive failed");
  uint32_t flags = 0;
  for (int i = 0; i < count; ++i) {
    bytes += entries[i].length;
    flags |= entries[i].flags;
  }
  Require((flags & (NICD_NOTICE | NICD_MORE)) == 0, "a reader lost packets");
  nicd_release_all(reader);
  return count;
}

}  // namespace nicd::bench
