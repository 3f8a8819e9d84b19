// A separate process that reads a flow through the client library and checks every packet.
#pragma once

#include <gtest/gtest.h>

#include "shm/region.h"
#include "tests/support/process.h"
#include "tests/support/reader/tally.h"

namespace nicd::test {

class Reader {
 public:
  // `client` comes from Daemon::Client. Returns once the reader has attached, or has exited.
  Reader(ProcessOptions client, const std::string& flow, const ReaderOptions& options = {});

  const Tally& tally() const { return *reinterpret_cast<const Tally*>(page_.data()); }
  Process& process() { return process_; }

  // Waits until this many packets in all are delivered or reported lost, then expects no more than
  // that, and each delivered one intact and in its place.
  testing::AssertionResult AccountsFor(uint64_t packets);

  // The same, with none lost.
  testing::AssertionResult Receives(uint64_t packets);

  // Waits for it to exit after an END.
  testing::AssertionResult EndsWith(nicd_end_reason reason);

 private:
  ProcessOptions Prepare(ProcessOptions client, const ReaderOptions& options);

  shm::Fd memory_;
  shm::Mapping page_;
  Process process_;
};

}  // namespace nicd::test
