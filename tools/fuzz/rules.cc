// A rule is refused with a reason, or survives being saved and expands to disjoint patterns.
// Sources: daemon/control/spec.cc base/address.cc daemon/flow/pattern.cc daemon/flow/rule.cc
#include <algorithm>
#include <array>
#include <bit>

#include "daemon/control/spec.h"
#include "daemon/flow/pattern.h"
#include "tools/fuzz/require.h"

namespace nicd {
namespace {

using KeyWords = std::array<uint64_t, sizeof(Key) / 8>;

bool Disjoint(const Pattern& a, const Pattern& b) {
  const auto words = [](const Key& key) { return std::bit_cast<KeyWords>(key); };
  for (size_t i = 0; i < KeyWords().size(); ++i) {
    if ((words(a.value)[i] ^ words(b.value)[i]) & words(a.mask)[i] & words(b.mask)[i]) return true;
  }
  return false;
}

void Check(const v1::Rule& proto) {
  RuleProtos protos;
  *protos.Add() = proto;
  const auto rules = ParseRules(protos);
  Require(rules.ok() || !rules.status().message().empty());
  if (!rules.ok()) return;
  const Match& match = rules->at(0).match;
  Require(Overlap(match, match) && !ToString(match).empty());
  Require(CheckName("flow", SuggestName(match)).ok());

  protos[0] = ToProto(rules->at(0));
  const auto again = ParseRules(protos);
  Require(again.ok() && again->at(0).match == match && again->at(0).join == rules->at(0).join);

  const std::vector<Pattern> patterns = Expand(match);
  Require(!patterns.empty());
  for (size_t i = 1; i < patterns.size(); ++i) {
    Require(Disjoint(patterns[i], patterns[0]) && Disjoint(patterns[i], patterns[i - 1]));
  }
}

}  // namespace
}  // namespace nicd

// The input is a byte that says which fields are set, six 16-bit numbers, then up to four lines.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  std::array<uint16_t, 6> numbers;
  if (size < 1 + sizeof numbers) return 0;
  std::memcpy(numbers.data(), data + 1, sizeof numbers);
  const auto set = [&](int bit) { return (data[0] >> bit & 1) != 0; };
  nicd::v1::Rule rule;
  if (set(0)) rule.set_protocol(set(1) ? "tcp" : "udp");
  rule.set_all(!set(0) && set(1));
  for (const int side : {0, 1}) {
    if (!set(2 + side)) continue;
    auto& ports = side == 0 ? *rule.mutable_dst_ports() : *rule.mutable_src_ports();
    ports.set_first(numbers[2 * side]);
    ports.set_last(numbers[2 * side + 1] + uint32_t{set(7)});
  }
  if (set(4)) rule.set_vlan(numbers[4]);
  if (set(5)) rule.set_ethertype(numbers[5]);
  rule.set_no_join(set(6));
  const uint8_t* const end = data + size;
  const uint8_t* at = data + 1 + sizeof numbers;
  for (std::string* field :
       {rule.mutable_dst(), rule.mutable_src(), rule.mutable_dst_mac(), rule.mutable_src_mac()}) {
    const uint8_t* const stop = std::find(at, end, '\n');
    field->assign(at, stop);
    at = stop == end ? end : stop + 1;
  }
  nicd::Check(rule);
  return 0;
}
