// The real daemon on veth pairs, for benchmarks.
#pragma once

#include <filesystem>

#include "base/clock.h"
#include "tests/support/files.h"
#include "tests/support/process.h"
#include "tools/bench/common/machine.h"

namespace nicd::bench {

// The real daemon, on the caller's core, with no --cores so that it sleeps when idle.
class Daemon {
 public:
  Daemon()
      : process_({Program("daemon/nicd"), "--run-dir", run_dir(), "--state-dir",
                  scratch_.path() + "/state"}) {
    const auto ready = [&] { return process_.err().find(" is ready in ") != std::string::npos; };
    const bool started = test::WaitUntil(ready);
    Require(started, "nicd did not start: " + process_.err());
    Require(clock_getcpuclockid(process_.pid(), &clock_) == 0, "nicd has no CPU clock");
  }

  std::string run_dir() const { return scratch_.path() + "/run"; }
  Nanos cpu() const { return Now(clock_); }

  // Adds the device, and a flow of the same name.
  void Serve(const std::string& device, const std::string& group, uint16_t port) const {
    Nicctl({"add-interface", device, "--rx-mode", "native"});
    Nicctl({"add-flow", "--interface", device, "--name", device, "--dst", group, "--udp",
            std::to_string(port)});
  }

  static std::string Program(const std::string& path) { return test::Runfile(path); }

 private:
  void Nicctl(const test::Args& arguments) const {
    const test::Outcome outcome =
        test::RunProgram(test::Join({Program("tools/nicctl/nicctl")}, arguments),
                         {.environment = {"NICD_RUN_DIR=" + run_dir()}});
    Require(outcome.status == 0, outcome.err);
  }

  ScratchDirectory scratch_;
  test::Process process_;
  clockid_t clock_ = 0;
};

// Makes a veth pair, and returns the sending end. Without IPv6 addresses both ends are silent.
inline std::string AddPair(const std::string& device) {
  std::string peer = device + "-tx";
  Shell("ip link add " + device + " type veth peer name " + peer);
  for (const std::string& end : {device, peer}) {
    Shell("ip link set " + end + " addrgenmode none && ip link set " + end + " up");
  }
  Shell("ip address add 192.0.2.2/24 dev " + device);
  return peer;
}

}  // namespace nicd::bench
