// The fake daemon restarts, with new regions, under a Python reader.
#include "client/tests/fixture.h"
#include "tests/support/process.h"

namespace nicd::test {
namespace {

constexpr char kProgram[] = R"(
import gc, nicd, sys
reader = nicd.Reader("feed", run_dir=sys.argv[1])
old = reader.receive().frames.rows()
print(reader.receive(), reader.receive().frames.rows())
reader.close()
del reader
gc.collect()
print(old)
)";

TEST(Python, AViewOutlivesAReset) {
  FakeDaemon daemon;
  daemon.Start();
  Process python({"/usr/bin/python3", "-B", "-c", kProgram, daemon.run_dir()},
                 {.environment = {"PYTHONPATH=client/python"}});
  std::unique_ptr<Peer> peer = daemon.TakePeer();
  peer->lanes[0].pool.data()[5] = 42;
  peer->Send({Link(5)});
  daemon.Stop();
  peer.reset();

  daemon.Start();
  peer = daemon.TakePeer();
  peer->lanes[0].pool.data()[5] = 43;
  peer->Send({Link(5)});
  const Outcome outcome = python.Wait();
  EXPECT_EQ(outcome.out, "Reset() [[43]]\n[[42]]\n") << outcome;
}

}  // namespace
}  // namespace nicd::test
