// The parsers, and what a tracker makes of their numbers.
#include <gmock/gmock.h>

#include <map>
#include <random>
#include <set>

#include "client/streams/sequence/decoder.h"
#include "client/streams/tests/traffic.h"

namespace nicd::test {
namespace {

using testing::FieldsAre;

// The same for a frame in one link and in many.
std::optional<nicd_header> Parse(nicd_protocol protocol, const Frame& payload,
                                 uint32_t kind = NICD_KIND_DATA) {
  const streams::Decoder decoder(Checked(protocol));
  nicd_event events[2] = {};
  bool parsed[2];
  for (const int chained : {0, 1}) {
    Wire wire;
    wire.Add(payload, {.link_bytes = chained != 0 ? 47 : UINT32_MAX});
    parsed[chained] = decoder.Decode(wire.entries.data(), events[chained]) == streams::Decoded::kOk;
  }
  EXPECT_EQ(parsed[0], parsed[1]);
  if (!parsed[0]) return std::nullopt;
  EXPECT_EQ(events[0].kind, kind);
  EXPECT_EQ(memcmp(&events[0].header, &events[1].header, sizeof(nicd_header)), 0);
  EXPECT_EQ(events[0].frame_offset, events[1].frame_offset);
  return events[0].header;
}

auto Essence(const std::optional<nicd_header>& found) {
  const nicd_header& header = found.value();
  return std::tuple(header.number, header.count, header.part, header.offset, header.length);
}

nicd_stream_counts Track(const nicd_protocol& protocol, const Wire& wire) {
  Tracker tracker(protocol);
  tracker.Add(Batch(wire.entries));
  return tracker.counts();
}

auto Losses(const nicd_stream_counts& counts) {
  return std::tuple(counts.lost, counts.late, counts.repeated, counts.strays, counts.restarts);
}

TEST(Fields, AnyOffsetWidthAndOrderEqualsReadingBitByBit) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 3000; ++trial) {
    const nicd_field field = {static_cast<uint32_t>(random() % 100),
                              static_cast<uint16_t>(2 + random() % 63),
                              static_cast<uint16_t>(trial % 2)};
    const size_t field_bytes = (field.bit_offset + field.bits + 7) / 8;
    Frame payload(field_bytes + random() % 9);
    for (uint8_t& byte : payload) byte = random();
    uint64_t wanted = 0;
    for (uint32_t i = 0, at = field.bit_offset; i < field.bits; ++i, ++at) {
      wanted = field.order == NICD_BIG_ENDIAN
                   ? wanted << 1 | (payload[at / 8] >> (7 - at % 8) & 1)
                   : wanted | uint64_t{payload[at / 8] >> at % 8 & 1U} << i;
    }
    const nicd_protocol protocol = {.size = sizeof protocol, .number = field};
    ASSERT_THAT(Essence(Parse(protocol, payload)),
                FieldsAre(wanted, 1, 0, field_bytes, payload.size() - field_bytes));
    payload.resize(field_bytes - 1);
    ASSERT_FALSE(Parse(protocol, payload));
  }
}

TEST(Fields, TypeSessionPartAndTrailer) {
  nicd_protocol protocol = {.size = sizeof protocol,
                            .number = {8, 8},
                            .session = {16, 8},
                            .part = {24, 8},
                            .type = {0, 4},
                            .data_type = 5,
                            .trailer_bytes = 1,
                            .first_part = 1};
  EXPECT_THAT(Essence(Parse(protocol, {0x5f, 9, 3, 2, 0, 0, 0})), FieldsAre(9, 1, 1, 4, 2));
  EXPECT_TRUE(Parse(protocol, {0x6f}, NICD_KIND_OTHER));
  EXPECT_FALSE(Parse(protocol, {0x5f, 9, 3, 0, 0}));
  protocol.flags = NICD_ONE_SESSION;
  EXPECT_FALSE(Parse(protocol, {0x5f, 9, 3, 2, 0}));
  protocol.only_session = 3;
  EXPECT_TRUE(Parse(protocol, {0x5f, 9, 3, 2, 0}));
}

TEST(Fields, ACallbackCannotPointOutsideThePayload) {
  nicd_protocol protocol = {.size = sizeof protocol, .number = {.bits = 8}};
  protocol.parser = [](void*, const uint8_t* bytes, size_t, size_t, nicd_header* header) {
    header->number = header->offset = bytes[0];
    header->length = 2;
    return 0;
  };
  EXPECT_THAT(Essence(Parse(protocol, {1, 0, 0})), FieldsAre(1, 1, 0, 1, 2));
  EXPECT_FALSE(Parse(protocol, {2, 0, 0}));
}

TEST(Fields, ImpossibleDescriptionsAreRefused) {
  for (const nicd_protocol& protocol :
       std::vector<nicd_protocol>{{},
                                  {.number = {0, 65}},
                                  {.number = {1 << 20, 8}},
                                  {.number = {0, 8}, .count = {8, 8}, .part = {16, 8}},
                                  {.number = {0, 8}, .parts = 4},
                                  {.number = {0, 8}, .step = 200},
                                  {.flags = 1 << 20, .number = {0, 8}}}) {
    EXPECT_THROW(Tracker{protocol}, Error);
  }
  EXPECT_THAT([] { GetProtocol("mold"); },
              testing::ThrowsMessage<Error>(testing::HasSubstr("moldudp64, mdp3")));
}

TEST(Presets, FindTheirNumbersAndData) {
  const auto parse = [](const char* name, const Frame& payload, uint32_t kind = NICD_KIND_DATA) {
    return Parse(GetProtocol(name), payload, kind);
  };
  EXPECT_THAT(Essence(parse("MoldUDP64", Mold(1ULL << 40, 100))),
              FieldsAre(1ULL << 40, 100, 0, 20, 1000));
  EXPECT_TRUE(parse("moldudp64", Mold(5, 0xffff), NICD_KIND_HEARTBEAT));
  Frame wrong_count = Mold(1, 100);
  wrong_count[19] = 101;
  EXPECT_FALSE(parse("moldudp64", wrong_count));
  EXPECT_THAT(Essence(parse("mdp3", Frame{1, 2} + Frame(15))), FieldsAre(0x201, 1, 0, 12, 5));

  Frame iex(46);
  iex[14] = 2;
  iex[25] = 1;
  EXPECT_THAT(Essence(parse("iextp", iex)), FieldsAre(256, 2, 0, 40, 6));

  Frame rtp = Rtp(0xfffe, Frame(8) + Frame{0, 0, 0, 1} + Frame(404) + Frame{0, 0, 3});
  rtp[0] = 0xb2;  // Padding, an extension and two contributing sources.
  EXPECT_THAT(Essence(parse("rtp", rtp)), FieldsAre(0xfffe, 1, 0, 28, 400));
  EXPECT_TRUE(parse("rtp", {0x80, 200, 0, 0}, NICD_KIND_OTHER));

  Frame vita = Vita(19, Frame(40));
  vita[0] |= 0x0c;  // A class and a trailer.
  EXPECT_THAT(Essence(parse("vita49", vita)), FieldsAre(3, 1, 0, 28, 28));
  vita[0] = 0x40;
  EXPECT_TRUE(parse("vita49", vita, NICD_KIND_OTHER));

  Frame spead = Spead(9, 500, 100, Frame(64));
  std::swap_ranges(&spead[8], &spead[16], &spead[32]);
  EXPECT_THAT(Essence(parse("spead", spead)), FieldsAre(9, 1, 100, 40, 64));
  EXPECT_FALSE(parse("spead", Spead(9, 150, 100, Frame(64))));

  EXPECT_THAT(Essence(parse("sls", Sls(8, 127, Frame(10)))), FieldsAre(8, 1, 127, 48, 10));
  EXPECT_THAT(Essence(parse("gvsp", Gvsp(8, 1, 3, Frame(10)))), FieldsAre(8, 1, 0, 8, 10));
  Frame extended = Gvsp(0, 0, 0x83);
  PutBig(extended, 1ULL << 33, 8);
  PutBig(extended, 5, 4);
  EXPECT_THAT(Essence(parse("gvsp", extended + Frame(3))), FieldsAre(1ULL << 33, 1, 4, 20, 3));
  EXPECT_TRUE(parse("gvsp", Gvsp(8, 0, 1), NICD_KIND_OTHER));
  EXPECT_TRUE(parse("gvsp", Gvsp(8, 9, 2), NICD_KIND_TRAILER));
}

TEST(Tracker, CountsAsASetOfNumbersDoes) {
  for (uint32_t seed = 0; seed < 40; ++seed) {
    std::mt19937 random(seed);
    std::multimap<uint64_t, uint64_t> arrivals;
    for (uint64_t number = 65000; number < 67000; ++number) {
      if (random() % 500 == 0 && number < 66000) number += 150 + random() % 500;
      for (int copies = random() % 20 == 0 ? 2 * (random() % 2) : 1; copies-- != 0;)
        arrivals.emplace(number + (random() % 10 == 0 ? random() % 12 : 0), number);
    }
    Wire wire;
    std::set<uint64_t> seen;
    uint64_t strays = 0;
    for (const auto& [time, number] : arrivals) {
      wire.Add(Rtp(number));
      seen.insert(number);
      if (seen.size() % 300 == 0) wire.Add(Rtp(number + 5000 + 2000 * ++strays));
    }
    const nicd_stream_counts counts = Track(GetProtocol("rtp"), wire);
    ASSERT_THAT(Losses(counts), FieldsAre(*seen.rbegin() - *seen.begin() + 1 - seen.size(),
                                          testing::Gt(0), arrivals.size() - seen.size(), strays, 0))
        << seed;
  }
}

TEST(Tracker, AConfirmedJumpOrANewSourceIsARestart) {
  Wire wire;
  for (const int number : {40000, 500, 501, 502, 9000, 9001, 100, 101}) wire.Add(Rtp(number));
  for (const int number : {102, 103}) wire.Add(Rtp(number, {}, 8));
  wire.Add({1});
  const nicd_stream_counts counts = Track(GetProtocol("rtp"), wire);
  EXPECT_THAT(Losses(counts), FieldsAre(0, 0, 0, 1, 3));
  EXPECT_EQ(counts.malformed, 1);
}

TEST(Tracker, AShortAcquisitionStartsAgainAfterASilence) {
  Wire wire;
  for (const uint64_t second : {1, 3}) {
    for (uint64_t i = second == 1 ? 0 : 5; i < 12; ++i)
      wire.Add(Sls(1 + i / 4, i % 4), {.nanoseconds = second * 1'000'000'000});
  }
  EXPECT_THAT(Losses(Track(GetProtocol("sls"), wire)), FieldsAre(0, 0, 0, 0, 1));
}

TEST(Tracker, TellsThisHostsLossFromTheNetworks) {
  Wire wire;
  for (const int number : {1, 2, 5}) wire.Add(Rtp(number));
  wire.AddGap(3);
  wire.Add(Rtp(10));
  wire.AddGap(0);
  for (const int number : {20, 22}) wire.Add(Rtp(number));
  const nicd_stream_counts counts = Track(GetProtocol("rtp"), wire);
  EXPECT_THAT(std::tuple(counts.lost, counts.lost_in_nicd, counts.dropped, counts.uncounted_drops),
              FieldsAre(16, 12, 3, 1));
}

TEST(Tracker, ALongLossOnThisHostIsNoRestart) {
  for (const uint64_t lost : {5000, 40000, 65536, 200000}) {
    Wire wire;
    for (const int number : {1, 2}) wire.Add(Rtp(number));
    wire.AddGap(lost);
    wire.Add(Rtp(lost + 5));
    EXPECT_THAT(Losses(Track(GetProtocol("rtp"), wire)), FieldsAre(lost + 2, 0, 0, 0, 0));
  }
}

TEST(Tracker, Vita49sClockCountsTheWrapsOfItsFourBits) {
  for (const uint64_t lost : {1, 11, 15, 16, 17, 32, 5000}) {
    Wire wire;
    for (uint64_t i = 0; i < 20; ++i) wire.Add(Vita(999'995 + i + (i < 10 ? 0 : lost)));
    EXPECT_THAT(Losses(Track(GetProtocol("vita49"), wire)), FieldsAre(lost, 0, 0, 0, 0));
  }
}

TEST(Tracker, GvspSkipsBlockZeroAndCountsPackets) {
  Wire wire;
  for (const int block : {65534, 65535, 1, 3}) {
    for (int packet = 0; packet <= 5; ++packet) {
      if (block != 1 || packet != 4)
        wire.Add(Gvsp(block, packet, packet == 0 ? 1 : packet == 5 ? 2 : 3));
    }
  }
  EXPECT_THAT(Losses(Track(GetProtocol("gvsp"), wire)), FieldsAre(5, 0, 0, 0, 0));
}

TEST(Tracker, ATimestampCountsInSteps) {
  const nicd_protocol protocol = {
      .size = sizeof protocol, .flags = NICD_WRAPS, .number = {0, 32}, .step = 1000};
  Wire wire;
  for (const uint64_t i : {0, 1, 2, 5, 6}) {
    Frame payload;
    PutBig(payload, UINT32_MAX - 3500 + 1000 * i, 4);
    wire.Add(payload);
  }
  EXPECT_THAT(Losses(Track(protocol, wire)), FieldsAre(2, 0, 0, 0, 0));
}

}  // namespace
}  // namespace nicd::test
