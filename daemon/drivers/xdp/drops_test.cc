#include "daemon/drivers/xdp/drops.h"

#include <gtest/gtest.h>

#include "absl/strings/match.h"
#include "daemon/drivers/xdp/filter.h"
#include "daemon/drivers/xdp/socket.h"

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

TEST(OverrunWatch, TheStacksOwnDropsAndHarmlessRefillsAreNoOverrun) {
  const auto overruns = [](const DeviceDrops& drops) {
    return OverrunWatch({.missed = 3, .dropped = 10, .failed_refills = 4}).HasOverrun(drops, 1);
  };
  EXPECT_FALSE(overruns({3, 10, 4}));
  EXPECT_FALSE(overruns({3, 99, 4}));
  EXPECT_FALSE(overruns({3, 10, 99}));
  EXPECT_FALSE(overruns({}));  // A driver that has reset its counters.
  EXPECT_TRUE(overruns({4, 10, 4}));
  EXPECT_TRUE(overruns({3, 11, 5}));
}

TEST(OverrunWatch, WaitsForADriverThatRefreshesItsCountersLate) {
  OverrunWatch watch;
  EXPECT_FALSE(watch.HasOverrun({0, 0, 5}, 10 * kSecond));
  EXPECT_TRUE(watch.HasOverrun({0, 7, 5}, 14 * kSecond));
  EXPECT_FALSE(watch.HasOverrun({0, 8, 5}, 16 * kSecond));
}

TEST(Socket, ZeroCopyHasTwiceTheChunksThatTheDevicesRingTakes) {
  EXPECT_EQ(Socket::ZeroCopyChunks(0), 2048U);
  EXPECT_EQ(Socket::ZeroCopyChunks(2048), 4096U);
  EXPECT_EQ(Socket::ZeroCopyChunks(8160), 16384U);
  EXPECT_EQ(Socket::ZeroCopyChunks(UINT32_MAX), 32768U);
}

TEST(Filter, ADriversRefusalNamesItsUsualCauses) {
  for (const int error : {EINVAL, ERANGE, EOPNOTSUPP}) {
    const std::string native = Message(AttachError(error, /*native=*/true));
    EXPECT_TRUE(absl::StrContains(native, "MTU") && absl::StrContains(native, "lro off")) << native;
    EXPECT_FALSE(absl::StrContains(AttachError(error, /*native=*/false).message(), "MTU"));
  }
  EXPECT_TRUE(absl::IsAlreadyExists(AttachError(EBUSY, /*native=*/true)));
}

}  // namespace
}  // namespace nicd::xdp
