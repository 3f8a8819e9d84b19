#include <gtest/gtest.h>
#include <nicd/nicd.h>

#include <random>
#include <string>
#include <vector>

namespace {

using Bytes = std::vector<uint8_t>;

Bytes Hex(const std::string& text) {
  Bytes bytes;
  for (size_t i = 0; i < text.size(); i += 2)
    bytes.push_back(std::stoi(text.substr(i, 2), nullptr, 16));
  return bytes;
}

const std::string kMacs(24, '0');
const std::string kUdp =
    "04d23039000c0000"
    "61626364";  // 1234 to 12345: "abcd".

std::string Ipv4(const std::string& start, const std::string& fragment = "4000",
                 const std::string& protocol = "11") {
  return "0800" + start + "0000" + fragment + "40" + protocol + std::string(20, '0');
}

std::string Ipv6(const std::string& length, const std::string& next) {
  return "86dd60000000" + length + next + "40" + std::string(64, '0');
}

// Each link has an allocation of its own, so that a sanitizer sees any read past its end.
struct Chain {
  Chain(const Bytes& frame, size_t link_bytes) {
    for (size_t at = 0; at == 0 || at < frame.size(); at += link_bytes) {
      const Bytes& part = parts.emplace_back(
          frame.begin() + at, frame.begin() + std::min(at + link_bytes, frame.size()));
      links.push_back(
          {.data = part.data(), .length = static_cast<uint32_t>(part.size()), .flags = NICD_MORE});
    }
    links.back().flags = 0;
  }
  std::vector<Bytes> parts;
  std::vector<nicd_entry> links;
};

const std::string kGoodFrames[] = {
    kMacs + Ipv4("45000020") + kUdp,
    kMacs + "88a8000181000002" + Ipv4("46000024") + "01010101" + kUdp,
    kMacs + "81000002" + Ipv6("000c", "11") + kUdp,
    // Hop-by-hop, an atomic fragment, authentication, destination options.
    kMacs + Ipv6("0038", "00") + "2c00000000000000" + "3300000000000001" + "3c01" +
        std::string(20, '0') + "1101" + std::string(28, '0') + kUdp,
};

TEST(PacketTest, FindsThePayloadHoweverTheFrameIsSplitOrPadded) {
  for (const std::string& hex : kGoodFrames) {
    const Bytes frame = Hex(hex + "ffffff");
    for (size_t link_bytes = 1; link_bytes <= frame.size(); ++link_bytes) {
      const Chain chain(frame, link_bytes);
      const nicd_entry* first = chain.links.data();
      ASSERT_EQ(nicd_packet_links(first), chain.links.size());
      ASSERT_EQ(nicd_packet_length(first), frame.size());
      nicd_udp udp;
      ASSERT_EQ(nicd_packet_udp(first, &udp), NICD_OK) << hex;
      ASSERT_EQ(std::tuple(udp.source_port, udp.destination_port, udp.length),
                std::tuple(1234, 12345, 4U));
      ASSERT_EQ(udp.contiguous, std::min<size_t>(4, link_bytes - udp.offset % link_bytes));
      ASSERT_EQ(std::string(udp.data, udp.data + udp.contiguous),
                std::string("abcd", udp.contiguous));
      ASSERT_EQ(frame[udp.ip_offset] >> 4, udp.ip_version);
      char copy[16] = {};
      ASSERT_EQ(nicd_packet_copy(first, udp.offset, copy, sizeof copy), 7);
      ASSERT_STREQ(copy, "abcd\xff\xff\xff");
    }
  }
}

TEST(PacketTest, EveryPrefixIsTruncated) {
  for (const std::string& hex : kGoodFrames) {
    const size_t payload_offset = hex.size() / 2 - 4;
    for (size_t size = 0; size < hex.size() / 2; ++size) {
      const Chain chain(Hex(hex.substr(0, 2 * size)), 1000);
      nicd_udp udp;
      ASSERT_EQ(nicd_packet_udp(chain.links.data(), &udp), NICD_E_TRUNCATED);
      ASSERT_EQ(udp.length, std::max(size, payload_offset) - payload_offset);
    }
  }
}

TEST(PacketTest, SaysWhyThereIsNoPayload) {
  for (const auto& [hex, status] : {
           std::pair{"0806" + kUdp, NICD_E_NOT_UDP},
           {Ipv4("45000020", "0000", "06") + kUdp, NICD_E_NOT_UDP},
           {Ipv6("000c", "3a") + kUdp, NICD_E_NOT_UDP},
           {Ipv4("45000020", "2000") + kUdp, NICD_E_FRAGMENT},
           {Ipv4("45000020", "0001") + kUdp, NICD_E_FRAGMENT},
           {Ipv6("0014", "2c") + "1100000100000000" + kUdp, NICD_E_FRAGMENT},
           {Ipv4("44000020") + kUdp, NICD_E_MALFORMED},
           {Ipv4("4500001f") + kUdp, NICD_E_MALFORMED},
           {Ipv4("45000020") + "04d230390007000061626364", NICD_E_MALFORMED},
       }) {
    nicd_udp udp;
    EXPECT_EQ(nicd_packet_udp(Chain(Hex(kMacs + hex), 1000).links.data(), &udp), status) << hex;
    EXPECT_EQ(udp.data, nullptr);
  }
}

TEST(PacketTest, FindsAPayloadInDeviceMemoryWithoutReadingIt) {
  const Bytes headers = Hex(kGoodFrames[0]);
  const nicd_entry links[] = {{.data = headers.data(), .length = 42, .flags = NICD_MORE},
                              {.length = 4, .memory = NICD_MEMORY_DEVICE}};
  nicd_udp udp;
  ASSERT_EQ(nicd_packet_udp(links, &udp), NICD_OK);
  EXPECT_EQ(std::tuple(udp.contiguous, udp.memory), std::tuple(4U, NICD_MEMORY_DEVICE));
  EXPECT_EQ(nicd_packet_udp(&links[1], &udp), NICD_E_TRUNCATED);
}

TEST(PacketTest, DamagedFramesStayInBoundsAndReadAlikeAsChains) {
  std::mt19937 random(1);
  for (int i = 0; i < 20'000; ++i) {
    Bytes frame = Hex(kGoodFrames[i % std::size(kGoodFrames)]);
    for (int j = 0; j < 3; ++j) frame[random() % frame.size()] = random();
    nicd_udp whole, split;
    ASSERT_EQ(nicd_packet_udp(Chain(frame, 1000).links.data(), &whole),
              nicd_packet_udp(Chain(frame, 5 + random() % 40).links.data(), &split));
    ASSERT_EQ(std::pair(whole.offset, whole.length), std::pair(split.offset, split.length));
    ASSERT_LE(whole.offset + whole.length, frame.size());
  }
}

}  // namespace
