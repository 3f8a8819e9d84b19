// The daemon's own control plane, attach socket and poller, stepped by the benchmark's thread.
#pragma once

#include <nicd/nicd.h>

#include <memory>
#include <string>

#include "daemon/control/attach/attach_server.h"
#include "daemon/tests/stepped.h"
#include "tools/bench/common/machine.h"

namespace nicd::bench {

struct Detach {
  void operator()(nicd_reader* reader) const { nicd_detach(reader); }
};
using ClientReader = std::unique_ptr<nicd_reader, Detach>;

ClientReader AttachOrThrow(const std::string& run_dir, const std::string& flow,
                           const char* name = nullptr);

class Stage {
 public:
  Stage();
  ~Stage() { api().Close(); }

  // On the model's only port.
  Queue& AddUdpFlow(uint16_t port, v1::FlowSpec spec = {});
  ClientReader Attach(uint16_t port, const char* name = nullptr);

  Poller& poller() { return *nicd_.pollers().all().front(); }
  EventLoop& loop() { return nicd_.loop(); }
  const std::string& run_dir() const { return run_dir_.path(); }
  Api& api() { return nicd_.api(); }
  Flow& FlowNamed(const std::string& name) { return nicd_.FlowNamed(name); }

 private:
  ScratchDirectory run_dir_;
  test::Stepped nicd_;
  std::unique_ptr<AttachServer> server_;
};

// Receives and releases what is there. Returns the packets and adds their lengths to `bytes`.
// Throws on a gap.
uint64_t Drain(nicd_reader* reader, uint64_t& bytes);

}  // namespace nicd::bench
