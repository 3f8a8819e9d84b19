// nicsim ctl SOCKET COMMAND: a Remote for the shell.
#include <cinttypes>
#include <cstdio>

#include "tools/nicsim/cli/arguments.h"
#include "tools/nicsim/cli/capture.h"
#include "tools/nicsim/cli/commands.h"
#include "tools/nicsim/remote.h"

namespace nicsim {
namespace {

void Inject(Remote& model, const std::string& path, int port, bool lossless) {
  constexpr size_t kBatch = 256;
  std::vector<Frame> batch;
  size_t total = 0;
  const auto flush = [&] {
    size_t taken = batch.size();
    if (lossless) {
      taken = model.ReceiveLossless(batch, port);
    } else {
      model.Receive(batch, port);
    }
    total += taken;
    if (taken < batch.size()) {
      throw Error("after " + std::to_string(total) + " frames, no buffer was posted for 10 s");
    }
    batch.clear();
  };
  ReadCapture(path, [&](FrameView frame) {
    batch.emplace_back(frame.begin(), frame.end());
    if (batch.size() == kBatch) flush();
  });
  flush();
}

void PrintStats(const Stats& s) {
  const std::pair<const char*, uint64_t> counts[] = {
      {"received", s.received},
      {"delivered", s.delivered},
      {"out_of_buffer", s.out_of_buffer},
      {"rx_errors", s.rx_errors},
      {"queue_down", s.queue_down},
      {"to_kernel", s.to_kernel},
      {"marked", s.marked},
      {"rule_drops", s.rule_drops},
      {"port_drops", s.port_drops},
      {"link_drops", s.link_drops},
      {"oversized", s.oversized},
      {"sent", s.sent},
      {"fillers", s.fillers},
      {"blocks", s.blocks},
      {"compressed", s.compressed},
      {"cq_events", s.cq_events},
      {"registers_rung", s.registers_rung},
      {"relaxed_regions", s.relaxed_regions},
      {"delay_drop_queues", s.delay_drop_queues},
      {"padding_queues", s.padding_queues},
      {"traffic_class", s.traffic_class},
      {"registered_bytes", s.registered_bytes},
      {"violations", s.violations},
  };
  for (const auto& [name, count] : counts) std::printf("%s %" PRIu64 "\n", name, count);
  for (int kind = 0; kind < kObjectKinds; ++kind) {
    std::printf("live_%s %" PRIu64 "\n", std::string(Name(static_cast<Object>(kind))).c_str(),
                s.objects[kind]);
  }
}

void PrintRule(const Rule& rule) {
  std::printf("%s: priority=%u%s%s tag=%u qp=%u packets=%" PRIu64 "\n", rule.match.c_str(),
              rule.priority, rule.dont_trap ? " dont-trap" : "",
              rule.multicast_table ? " multicast-table" : "", rule.tag, rule.qp_number,
              rule.packets);
}

}  // namespace

int RunControl(const ControlRequest& request) {
  const std::vector<std::string>& words = request.words;
  const int port = request.port;
  const auto is = [&](const char* command, size_t arguments) {
    return words.size() == 2 + arguments && words[1] == command;
  };
  const auto connect = [&] { return Remote(words[0], std::chrono::seconds(2)); };

  if (is("inject", 1)) {
    Remote model = connect();
    Inject(model, words[2], port, request.lossless);
  } else if (is("sent", 1)) {
    Remote model = connect();
    WriteCapture(words[2], [&] { return model.TakeSent(port); });
  } else if (is("fault", 1)) {
    Fault fault = FaultArgument(words[2]);
    fault.port |= port;
    connect().Inject(fault);
  } else if (is("stats", 0)) {
    PrintStats(connect().GetStats(port));
  } else if (is("rules", 0)) {
    for (const Rule& rule : connect().Rules(port)) PrintRule(rule);
  } else if (is("violations", 0)) {
    for (const std::string& violation : connect().Violations()) std::puts(violation.c_str());
  } else {
    throw UsageError(
        "ctl takes a socket, then inject FILE, sent FILE, fault FAULT, stats, rules or violations");
  }
  return 0;
}

}  // namespace nicsim
