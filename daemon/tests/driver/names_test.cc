// How long a named reader's place lasts.
#include "daemon/tests/driver/testbed.h"

namespace nicd::test {
namespace {

TEST(ReaderNames, APlaceExpiresAndItsHistoryIsFreed) {
  OnModel m;
  Must(m.bed.AddFlow("f", UdpFlow(12345)));
  Flow& flow = m.bed.FlowNamed("f");
  flow.names().Keep(m.bed.loop(), {7, "tape"}, flow.queues(), 0, {});
  m.bed.Send(Frames({}, 100));
  const v1::QueueStats before = m.bed.QueueStats("f");
  ASSERT_EQ(before.places_size(), 1);
  EXPECT_EQ(before.places(0).behind_packets(), 100);
  EXPECT_EQ(before.history_packets(), 100);
  EXPECT_NEAR(before.places(0).expires_in_ns(), 3600 * kSecond, 60 * kSecond);

  flow.names().Keep(m.bed.loop(), {7, "tape"}, flow.queues(), 0, {}, /*lifetime=*/0);
  m.bed.loop().Step();
  const v1::QueueStats after = m.bed.QueueStats("f");
  EXPECT_EQ(after.places_size(), 0);
  EXPECT_EQ(after.history_packets(), 0);
  EXPECT_TRUE(flow.names().all().empty());
}

}  // namespace
}  // namespace nicd::test
