#include "daemon/drivers/xdp/drops.h"

#include <gtest/gtest.h>

namespace nicd::xdp {
namespace {

TEST(SocketDrops, CountsFramesAndNotFailedRefills) {
  const SocketDrops drops = SocketDrops::Of({.rx_dropped = 7,
                                             .rx_invalid_descs = 100,
                                             .rx_ring_full = 20,
                                             .rx_fill_ring_empty_descs = 5000});
  EXPECT_EQ(drops.frames, 27U);
  EXPECT_EQ(drops.failed_refills, 5000U);
}

TEST(DeviceDrops, TheStacksOwnDropsAndHarmlessRefillsAreNoOverrun) {
  const DeviceDrops before = {.missed = 3, .dropped = 10, .failed_refills = 4};
  EXPECT_FALSE(before.HasOverrunSince(before));
  EXPECT_FALSE((DeviceDrops{3, 99, 4}).HasOverrunSince(before));
  EXPECT_FALSE((DeviceDrops{3, 10, 99}).HasOverrunSince(before));
  EXPECT_FALSE(DeviceDrops().HasOverrunSince(before));  // A driver that has reset its counters.
  EXPECT_TRUE((DeviceDrops{4, 10, 4}).HasOverrunSince(before));
  EXPECT_TRUE((DeviceDrops{3, 11, 5}).HasOverrunSince(before));
}

}  // namespace
}  // namespace nicd::xdp
