// The control plane with all its threads, for ThreadSanitizer. It leaves out gRPC, whose library is
// not instrumented, and so plays capture files and calls the Api itself.
#include <nicd/nicd.h>

#include <future>

#include "daemon/control/api.h"
#include "daemon/control/attach/attach_server.h"
#include "daemon/util/log.h"
#include "tests/support/capture_file.h"
#include "tests/support/checks.h"
#include "tests/support/files.h"

namespace nicd::test {
namespace {

template <typename Request>
auto Ask(Api& api, const std::string& text) {
  Request request;
  ParseInto(text, &request);
  return Must(api.Call(request));
}

TEST(Threads, ChangesReadersAndCountersRunSideBySide) {
  log::Configure(log::Level::kError);
  const TempDir dir;
  WriteCapture(dir / "in.pcap", Frames({}, 100));
  PollerSet pollers = Must(PollerSet::Create({}));
  ASSERT_TRUE(pollers.Start().ok());
  const Worker control = Must(StartWorker("control"));
  const auto api = Must(Api::Create({*control, pollers}, Must(StateStore::Open(dir.path())),
                                    [](Names&) { return Reread(); }));
  std::promise<void> started;
  api->Start({}, [&](const absl::Status&) { started.set_value(); });
  started.get_future().wait();
  auto server = Must(control->Call(
      [&] { return AttachServer::Create(dir.path(), api->table(), api->memory_workers()); }));

  std::atomic<bool> done = false;
  std::atomic<uint64_t> packets = 0;
  std::thread reading([&] {
    const nicd_options options = {.size = sizeof options, .run_dir = dir.path().c_str()};
    for (nicd_reader* reader = nullptr; !done; std::this_thread::yield()) {
      if (nicd_attach("f", &options, &reader, nullptr) != NICD_OK) continue;  // It comes and goes.
      for (int i = 0; i < 20; ++i, std::this_thread::yield()) {
        std::array<nicd_entry, 64> entries;
        const int count = nicd_receive(reader, entries.data(), entries.size());
        if (count > 0 && (entries[0].flags & NICD_NOTICE) == 0) ++packets;
        nicd_release_all(reader);
      }
      nicd_detach(reader);
    }
  });
  std::thread watching([&] {
    for (; !done; std::this_thread::yield()) {
      const v1::Stats stats = Must(api->views().Stats());
      for (const v1::FlowStats& flow : stats.flows()) {
        for (const v1::QueueStats& queue : flow.queues()) {
          for (const v1::ReaderStats& reader : queue.readers())
            EXPECT_LE(reader.delivered_packets() + queue.unread_packets(),
                      queue.received_packets());
        }
      }
      Must(api->views().ListFlows());
      Must(api->views().ListInterfaces());
    }
  });
  for (int round = 0; round < 10 || (packets == 0 && round < 1000); ++round) {
    Ask<v1::AddInterfaceRequest>(
        *api, "spec { name: 'i' loop: true device: 'pcap:" + dir / "in.pcap" + "' }");
    Ask<v1::AddFlowRequest>(*api,
                            "spec { name: 'f' buffer_bytes: 0x100000 " + UdpFlow(12345) + " }");
    Ask<v1::AddRulesRequest>(*api, "flow: 'f' rules { ethertype: 0x88f7 }");
    Ask<v1::SetFlowRequest>(*api, "name: 'f' queues: 2 grant { allow_users: '1' }");
    Ask<v1::SetFlowRequest>(*api, "name: 'f' readers: 12 grant { revoke_users: '1' }");
    Ask<v1::DryRunRequest>(*api, "set_flow { name: 'f' queues: 1 }");
    Ask<v1::RemoveRulesRequest>(*api, "flow: 'f' ids: 2");
    Ask<v1::RemoveInterfaceRequest>(*api, "name: 'i' force: true");
  }
  done = true;
  reading.join();
  watching.join();
  EXPECT_GT(packets, 0U);
  control->Call([&] {
    api->Close();
    server.reset();
  });
}

}  // namespace
}  // namespace nicd::test
