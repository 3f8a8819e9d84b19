// Who may read a flow, and who may configure the daemon.
#include "tests/e2e/fixture.h"

namespace nicd::test {
namespace {

constexpr gid_t kGroup = 54321;

class Access : public EndToEnd {
 protected:
  void SetUp() override {
    if (geteuid() != 0) GTEST_SKIP() << "needs root: runs programs as nobody";
  }
};

TEST_F(Access, NobodyReadsOnlyTheFlowThatAllowsItAndCannotWriteItsPool) {
  AddFlow({"--allow-user", "nobody"});
  nicd_.AddFlow({"--udp", "999", "--name", "private"});
  Reader reader(nicd_.Client(Nobody()), kFlow, {.write_pool = true});
  ASSERT_TRUE(SendTo(reader, 500));
  EXPECT_EQ(reader.tally().refused_writes, kWaysToWrite);
  EXPECT_EQ(nicd_.Queue(kFlow).readers(0).uid(), Nobody().uid);

  EXPECT_TRUE(FailsWith(Reader(nicd_.Client(Nobody()), "private").process().Wait(),
                        {"no permission", "flow private", "--allow-user"}));
  EXPECT_EQ(nicd_.Queue("private").readers_size(), 0);
}

TEST_F(Access, ASupplementaryGroupIsEnough) {
  AddFlow({"--allow-group", std::to_string(kGroup)});
  Reader member(nicd_.Client(Nobody({7, kGroup})), kFlow);
  EXPECT_TRUE(SendTo(member, 10));
  EXPECT_TRUE(FailsWith(Reader(nicd_.Client(Nobody({7})), kFlow).process().Wait(),
                        {"no permission", kFlow}));
}

TEST_F(Access, OnlyTheAdminGroupSharesControl) {
  const Args add = {"add-flow", "--udp", "12345"};
  const Args refusal = {"permission denied", "control.sock"};
  EXPECT_TRUE(FailsWith(nicd_.Nicctl(add, Nobody({0, kGroup})), refusal));

  nicd_.Stop();
  nicd_.options().flags = {"--admin-group", std::to_string(kGroup)};
  nicd_.Start();
  EXPECT_TRUE(FailsWith(nicd_.Nicctl(add, Nobody()), refusal));
  const Outcome member = nicd_.Nicctl(add, Nobody({kGroup}));
  EXPECT_EQ(member.status, 0) << member;
}

}  // namespace
}  // namespace nicd::test
