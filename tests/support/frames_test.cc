#include "tests/support/frames.h"

#include <gtest/gtest.h>

#include <fstream>

#include "tests/support/files.h"
#include "tests/support/process.h"

namespace nicd::test {
namespace {

std::string Tcpdump(const Frame& frame) {
  const TempDir dir;
  const auto size = static_cast<uint32_t>(frame.size());
  // A pcap file's header, for Ethernet, and its first record's.
  const uint32_t headers[] = {0xa1b2c3d4, 0x00040002, 0, 0, 65535, 1, 0, 0, size, size};
  std::ofstream(dir / "frame")
      .write(reinterpret_cast<const char*>(headers), sizeof headers)
      .write(reinterpret_cast<const char*>(frame.data()), size);
  return RunProgram({"tcpdump", "-envvr", dir / "frame"}).out;
}

TEST(Frames, AreWhatTcpdumpTakesThemFor) {
  const std::string v6 = "2001:db8::2";
  const std::pair<Headers, Args> cases[] = {
      {{}, {"192.0.2.1.40000 > 192.0.2.2.12345", "udp sum ok"}},
      {{.vlans = {5, 6}, .dst = v6}, {"QinQ", "vlan 5", "vlan 6", "udp sum ok"}},
      {{.vlans = {7}, .protocol = kTcp}, {"vlan 7", "(correct)"}},
      {{.dst = v6, .protocol = kTcp}, {"2001:db8::1.40000", "(correct)"}},
      {{.dst = "239.129.2.3"}, {"> 01:00:5e:01:02:03"}},
      {{.dst = "ff15::123"}, {"> 33:33:00:00:01:23"}},
      {{.fragment = Fragment::kFirst}, {"offset 0, flags [+]"}},
      {{.fragment = Fragment::kLater}, {"offset 1480"}},
      {{.dst = v6, .fragment = Fragment::kLater}, {"frag (", ":1480|"}},
  };
  for (const auto& [headers, phrases] : cases) {
    const std::string text = Tcpdump(FrameBuilder(headers).Numbered(1, 1001));
    for (const std::string& phrase : phrases) EXPECT_NE(text.find(phrase), text.npos) << text;
    EXPECT_EQ(text.find("bad cksum"), text.npos) << text;
  }
}

TEST(Frames, ANumberedPayloadShowsAnyChange) {
  for (size_t length = 16; length < 50; ++length) {
    Frame payload(length);
    FillNumbered(payload, 77, 5);
    EXPECT_EQ(CheckNumbered(payload, 5), 77U);
    EXPECT_FALSE(CheckNumbered(payload, 6));
    EXPECT_FALSE(CheckNumbered(Bytes(payload).first(length - 1), 5));
    for (uint8_t& byte : payload) {
      byte ^= 1;
      EXPECT_FALSE(CheckNumbered(payload, 5));
      byte ^= 1;
    }
  }
}

}  // namespace
}  // namespace nicd::test
