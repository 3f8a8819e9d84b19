#include "tests/support/reader/reader.h"

#include "tests/support/files.h"

namespace nicd::test {

Reader::Reader(ProcessOptions client, const std::string& flow, const ReaderOptions& options)
    : memory_(shm::CreateRegion("tally", sizeof(Tally))),
      page_(shm::Mapping::Of(memory_.get(), sizeof(Tally), shm::Mapping::Access::kReadWrite)),
      process_({Runfile("tests/support/reader/main"), flow}, Prepare(std::move(client), options)) {
  if (!WaitUntil([this] { return tally().attached || !process_.Running(); })) {
    throw std::runtime_error("the reader is stuck attaching to " + flow);
  }
}

ProcessOptions Reader::Prepare(ProcessOptions client, const ReaderOptions& options) {
  Checked(page_ ? 0 : -1, "mapping a tally");
  new (page_.data()) Tally{.options = options};
  client.input = memory_.get();
  return client;
}

testing::AssertionResult Reader::AccountsFor(uint64_t packets) {
  const Tally& t = tally();
  const bool done = WaitUntil([&] { return t.accounted >= packets || !process_.Running(); });
  if (done && t.accounted == packets && t.damaged == 0 && t.misplaced == 0) {
    return testing::AssertionSuccess();
  }
  return testing::AssertionFailure()
         << "of " << packets << " packets, " << t.delivered << " were delivered (" << t.damaged
         << " damaged, " << t.misplaced << " misplaced) and " << t.lost << " lost. "
         << process_.err();
}

testing::AssertionResult Reader::Receives(uint64_t packets) {
  testing::AssertionResult result = AccountsFor(packets);
  if (!result || tally().lost == 0) return result;
  return testing::AssertionFailure() << tally().lost << " of " << packets << " packets were lost";
}

testing::AssertionResult Reader::EndsWith(nicd_end_reason reason) {
  const Outcome outcome = process_.Wait();
  if (outcome.status != 0) return testing::AssertionFailure() << outcome;
  return testing::AssertionResult(tally().end_reason == reason)
         << "the reason was: " << nicd_end_reason_name(tally().end_reason);
}

}  // namespace nicd::test
