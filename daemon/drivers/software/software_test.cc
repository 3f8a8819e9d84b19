// Seeded properties of the parser and the classifier.
#include <gtest/gtest.h>

#include <map>
#include <random>

#include "absl/container/flat_hash_set.h"
#include "daemon/drivers/software/stage.h"

namespace nicd::software {
namespace {

// Builds a random frame header by header, noting what a parser knows once each is whole.
class Sample {
 public:
  explicit Sample(uint32_t seed) : random_(seed) {
    Add(12);
    std::copy_n(&bytes[0], 6, known_.key.dst_mac.begin());
    std::copy_n(&bytes[6], 6, known_.key.src_mac.begin());
    const uint16_t type = Pick({kEthertypeIpv4, kEthertypeIpv6, 0x88f7});
    const uint32_t tags = random_() % (kMaxVlanTags + 1);
    for (uint32_t tag = 0; tag <= tags; ++tag) {
      const bool in_outer_tag = tag == 1;
      if (tag > 0) Add(2);
      if (in_outer_tag) {
        known_.key.vlan = Get(bytes.size() - 2) & 0xfff;
        known_.key.traits = Key::kTagged;
      }
      Set(Add(2), known_.key.ethertype = tag == tags ? type : Pick({0x8100, 0x88a8, 0x9100}));
      Note(bytes.size());
    }
    const uint8_t protocol = Pick({6, 17, 1});
    if (type == kEthertypeIpv4) Ipv4(protocol);
    if (type == kEthertypeIpv6) Ipv6(protocol);
    Add(30);
  }

  Parsed ExpectedOfFirst(size_t length) const {
    return std::prev(stages_.upper_bound(length))->second;
  }

  std::vector<uint8_t> bytes;

 private:
  uint16_t Pick(std::initializer_list<uint16_t> values) {
    return values.begin()[random_() % values.size()];
  }
  size_t Add(size_t count) {
    std::generate_n(std::back_inserter(bytes), count, std::ref(random_));
    return bytes.size() - count;
  }
  uint16_t Get(size_t at) const { return bytes[at] * 256 + bytes[at + 1]; }
  void Set(size_t at, uint16_t word) {
    bytes[at] = word / 256;
    bytes[at + 1] = word % 256;
  }
  void Note(size_t length) { stages_[length] = known_; }

  void NoteIp(size_t at, size_t source, size_t address_bytes, uint16_t flags) {
    std::copy_n(&bytes[at + source], address_bytes, known_.key.src_ip.begin());
    std::copy_n(&bytes[at + source + address_bytes], address_bytes, known_.key.dst_ip.begin());
    known_.flags = flags;
    known_.ip_offset = at;
    Note(bytes.size());
  }

  void Ipv4(uint8_t protocol) {
    const uint32_t words = 5 + random_() % 11;
    const size_t at = Add(4 * words);
    const uint16_t fragment = Pick({0, 0, 0x4000, 0x2000, 0x0001, 0x1000});
    const bool whole = fragment == 0 || fragment == 0x4000;
    bytes[at] = 0x40 + words;
    Set(at + 6, fragment);
    known_.key.protocol = bytes[at + 9] = protocol;
    NoteIp(at, 12, 4, whole ? shm::kIpv4 : shm::kIpv4 | shm::kFragment);
    if (whole) Transport(protocol);
  }

  void Ipv6(uint8_t protocol) {
    std::vector<uint8_t> chain(random_() % 4);
    for (uint8_t& header : chain) header = Pick({0, 43, 60, 60, 44});
    chain.push_back(protocol);
    const size_t ip = Add(40);
    bytes[ip] = 0x60;
    known_.key.protocol = bytes[ip + 6] = chain[0];
    NoteIp(ip, 8, 16, shm::kIpv6);
    for (size_t i = 0; i + 1 < chain.size(); ++i) {
      const bool fragment = chain[i] == 44;
      const uint32_t extra = fragment ? 0 : random_() % 3;
      const size_t at = Add(8 + 8 * extra);
      known_.key.protocol = bytes[at] = chain[i + 1];
      bytes[at + 1] = extra;
      if (fragment) known_.flags |= shm::kFragment;
      Note(at + 8);
      if (fragment) return;
    }
    Transport(protocol);
  }

  void Transport(uint8_t protocol) {
    if (protocol == 1) return;
    known_.payload_offset = Add(protocol == 6 ? 20 : 8);
    known_.key.src_port = Get(known_.payload_offset);
    known_.key.dst_port = Get(known_.payload_offset + 2);
    known_.key.traits |= Key::kHasPorts;
    known_.flags |= protocol == 6 ? shm::kTcp : shm::kUdp;
    Note(bytes.size());
  }

  std::mt19937 random_;
  Parsed known_ = {};
  std::map<size_t, Parsed> stages_ = {{0, {}}};
};

TEST(Parse, KnowsEveryWholeHeaderAtEveryTruncation) {
  for (uint32_t seed = 0; seed < 3000; ++seed) {
    const Sample sample(seed);
    for (size_t length = 0; length <= sample.bytes.size(); ++length) {
      // A copy, so that a sanitizer sees any read past the end.
      const std::vector<uint8_t> cut(sample.bytes.begin(), sample.bytes.begin() + length);
      const Parsed expected = sample.ExpectedOfFirst(length);
      Parsed got;
      Parse(cut.data(), length, got);
      ASSERT_TRUE(got.key == expected.key && got.flags == expected.flags &&
                  got.ip_offset == expected.ip_offset &&
                  (expected.payload_offset == 0 || got.payload_offset == expected.payload_offset))
          << "seed " << seed << ", length " << length;
    }
  }
}

bool Matches(const Pattern& pattern, const Key& key) {
  using Bytes = std::array<uint8_t, sizeof(Key)>;
  Bytes masked = std::bit_cast<Bytes>(key);
  std::ranges::transform(masked, std::bit_cast<Bytes>(pattern.mask), masked.begin(),
                         std::bit_and<>());
  return masked == std::bit_cast<Bytes>(pattern.value);
}

TEST(Classifier, AgreesWithALinearSearchAsPatternsComeAndGo) {
  const auto poller = Poller::Create(0, std::nullopt);
  ASSERT_TRUE(poller.ok());
  for (const uint32_t masks : {1, 2, 3, 12}) {
    std::mt19937 random(masks);
    const auto below = [&](uint32_t bound) { return static_cast<uint16_t>(random() % bound); };
    Classifier classifier(std::array{poller->get()});
    std::vector<Classifier::Entry> live;
    uint32_t last_rule = 0;
    size_t hits = 0;
    for (int round = 0; round < 100; ++round) {
      std::vector<Classifier::Entry> added(round == 50 ? 2000 : below(8));
      for (auto& [pattern, target] : added) {
        const uint32_t shape = below(masks);
        pattern.mask = {.vlan = uint16_t(0xfff << shape / 4),
                        .dst_port = uint16_t(0xffff << shape % 4)};
        pattern.value = {.vlan = uint16_t(below(8) & pattern.mask.vlan),
                         .dst_port = uint16_t(below(64) & pattern.mask.dst_port)};
        target.mark = ++last_rule;
      }
      classifier.Add(added);
      live.insert(live.end(), added.begin(), added.end());
      std::ranges::shuffle(live, random);
      const size_t kept = live.size() - std::min<size_t>(live.size(), below(round < 60 ? 4 : 140));
      classifier.Remove(std::span(live).subspan(kept));
      live.resize(kept);
      absl::flat_hash_set<Pattern> distinct;
      for (const Classifier::Entry& entry : live) distinct.insert(entry.pattern);
      ASSERT_EQ(classifier.size(), distinct.size());

      for (int i = 0; i < 50; ++i) {
        const Key key = {.vlan = below(8), .dst_port = below(64), .src_port = below(9)};
        const uint32_t rule = classifier.view(0).Find(key).mark;
        const auto explains = [&](const Classifier::Entry& entry) {
          return (rule == 0 || entry.target.mark == rule) && Matches(entry.pattern, key);
        };
        ASSERT_EQ(std::ranges::any_of(live, explains), rule != 0)
            << masks << " masks, round " << round;
        hits += rule != 0;
      }
    }
    EXPECT_GT(hits, 200U);
  }
}

}  // namespace
}  // namespace nicd::software
