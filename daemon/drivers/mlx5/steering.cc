#include "daemon/drivers/mlx5/steering.h"

#include <bit>

#include "daemon/drivers/mlx5/flow_request.h"

namespace nicd::mlx5 {
namespace {

// A mirror's rule that names no family takes 16 entries for what is not IP, most of them in groups
// of their own.
constexpr uint32_t kMostExactRemainders = 256;

// Null where the kernel has no flow counters. The card is first asked when a rule uses it.
verbs::Counters CreatePacketCounter(ibv_context* context) {
  ibv_counters_init_attr attributes = {};
  verbs::Counters counters(ibv_create_counters(context, &attributes));
  ibv_counter_attach_attr point = {.counter_desc = IBV_COUNTER_PACKETS, .index = 0};
  if (counters && ibv_attach_counters_point_flow(counters.get(), &point, nullptr) != 0)
    counters.reset();
  return counters;
}

}  // namespace

Steering::Steering(Card& card, const FlowOptions& options, RuleTags& tags,
                   std::span<const std::unique_ptr<ReceiveQueue>> queues)
    : card_(card),
      mirror_(options.spec.mirror()),
      hashing_(options.hashing),
      tags_(tags),
      queues_(queues),
      counters_(CreatePacketCounter(card.context())) {}

Steering::~Steering() {
  for (auto& [id, installed] : entries_) Uninstall(installed);
}

absl::StatusOr<ibv_rwq_ind_table*> Steering::TableOf(std::optional<uint8_t> only_queue) {
  verbs::Table& table = tables_[only_queue];
  if (!table) {
    const uint32_t most = card_.caps.rss_table_entries;
    // A smaller table does not see enough of the hash to undo the key.
    const bool legacy = hashing_.legacy() || most < kRssTableEntries;
    const RssTable queues = MakeRssTable(queues_.size(), legacy);
    std::vector<ibv_wq*> wqs(only_queue                                      ? 1
                             : legacy && std::has_single_bit(queues_.size()) ? queues_.size()
                                                                             : most);
    for (size_t hash = 0; hash < wqs.size(); ++hash)
      wqs[hash] = queues_[only_queue.value_or(queues[hash])]->wq();
    ibv_rwq_ind_table_init_attr attributes = {
        .log_ind_tbl_size = static_cast<uint32_t>(std::countr_zero(wqs.size())),
        .ind_tbl = wqs.data()};
    NICD_ASSIGN_OR_RETURN(
        table, verbs::Own<verbs::Table>(ibv_create_rwq_ind_table(card_.context(), &attributes),
                                        "ibv_create_rwq_ind_table", card_.context()));
  }
  return table.get();
}

absl::StatusOr<ibv_qp*> Steering::TargetOf(const Slice& slice, std::optional<uint8_t> only_queue) {
  if (ibv_qp* plain = queues_.front()->qp()) return plain;
  const uint64_t fields = slice.hash_fields;
  if (fields == 0 || queues_.size() == 1) only_queue = only_queue.value_or(0);
  verbs::Qp& qp = hash_qps_[{fields, slice.one_way, only_queue}];
  if (!qp) {
    NICD_ASSIGN_OR_RETURN(ibv_rwq_ind_table * table, TableOf(only_queue));
    RssKey key = slice.one_way ? OneWayKey((fields & IBV_RX_HASH_SRC_IPV6) != 0) : SymmetricKey();
    ibv_qp_init_attr_ex attributes = {
        .qp_type = IBV_QPT_RAW_PACKET,
        .comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_IND_TABLE | IBV_QP_INIT_ATTR_RX_HASH,
        .pd = card_.pd.get(),
        .rwq_ind_tbl = table,
        .rx_hash_conf = {IBV_RX_HASH_FUNC_TOEPLITZ, key.size(), key.data(), fields},
    };
    mlx5dv_qp_init_attr tunnels = {.comp_mask = MLX5DV_QP_INIT_ATTR_MASK_QP_CREATE_FLAGS,
                                   .create_flags = MLX5DV_QP_CREATE_TUNNEL_OFFLOADS};
    ibv_qp* const made = (fields & IBV_RX_HASH_INNER) != 0
                             ? mlx5dv_create_qp(card_.context(), &attributes, &tunnels)
                             : ibv_create_qp_ex(card_.context(), &attributes);
    NICD_ASSIGN_OR_RETURN(qp, verbs::Own<verbs::Qp>(made, "ibv_create_qp_ex", card_.context()));
  }
  return qp.get();
}

std::vector<Slice> Steering::SlicesFor(const Rule& rule, Installed& installed) {
  Slicing slicing = {hashing_, /*hashes=*/queues_.front()->wq() != nullptr, mirror_};
  slicing.hashing.inner &= card_.caps.tunnels;
  if (mirror_ && slicing.hashes && !rule.match.ethertype && rule.match.protocol == Protocol::kAny) {
    slicing.exact_remainder = exact_remainders_ < kMostExactRemainders;
    exact_remainders_ += slicing.exact_remainder ? 1 : 0;
    installed.exact_remainder = slicing.exact_remainder;
    installed.overlapping_remainder = !slicing.exact_remainder;
  }
  return SlicesOf(rule.match, slicing);
}

// Null, with errno, on failure.
verbs::Flow Steering::CreateFlow(ibv_qp* target, const Pattern& pattern, uint16_t priority,
                                 std::optional<uint32_t> tag) {
  const ibv_flow_attr attributes = {.type = IBV_FLOW_ATTR_NORMAL,
                                    .priority = priority,
                                    .port = card_.port.number,
                                    .flags = mirror_ ? uint32_t{IBV_FLOW_ATTR_FLAGS_DONT_TRAP} : 0};
  const auto create = [&](ibv_counters* counters) {
    return verbs::Flow(
        ibv_create_flow(target, FlowRequest(attributes, pattern, tag, counters).get()));
  };
  verbs::Flow flow = create(counters_.get());
  if (!flow && counters_ && !counted_ && errno != EEXIST && errno != ENOSPC) {
    // The card may have no counter to give.
    flow = create(nullptr);
    if (flow) counters_.reset();
  }
  counted_ |= flow && counters_;
  return flow;
}

absl::StatusOr<Steering::Entry> Steering::InstallSlice(const Rule& rule, const Slice& slice,
                                                       std::optional<uint32_t> tag) {
  const Pattern& pattern = slice.pattern;
  // A mirror keeps to one priority, since each would yield a copy.
  uint16_t open = mirror_ ? 1 << rule.rank.value_or(0) : slice.priorities;
  if (const auto used = priorities_.find(pattern); used != priorities_.end()) open &= ~used->second;
  if (open == 0) {
    return Refused(
        "the rule ", ToString(rule.match),
        " repeats what other rules of this flow match; leave out the part that they cover");
  }
  // The flow that is handing this pattern over still has it.
  if (const auto used = card_.priorities.find(pattern); used != card_.priorities.end())
    open &= ~used->second;
  NICD_ASSIGN_OR_RETURN(ibv_qp * target, TargetOf(slice, rule.queue));
  while (open != 0) {
    std::unique_ptr<Placement::Seat> seat = card_.placement.Take(pattern, open);
    if (verbs::Flow flow = CreateFlow(target, pattern, seat->priority(), tag)) {
      priorities_[pattern] |= 1 << seat->priority();
      card_.priorities[pattern] |= 1 << seat->priority();
      return Entry{pattern, std::move(seat), std::move(flow)};
    }
    if (errno == EEXIST) {
      return Refused("another program has the rule ", ToString(rule.match), " on ",
                     card_.port.device, "; stop it, or match something else");
    }
    if (errno != ENOSPC) return verbs::Error("ibv_create_flow", card_.context(), errno);
    open &= ~(1 << seat->priority());
  }
  return Exhausted(
      card_.port.device,
      " has no room for more rules; remove some, or align port ranges to powers of two");
}

absl::Status Steering::InstallRule(const Rule& rule, Installed& installed) {
  std::optional<uint32_t> tag;
  if (card_.caps.direct) tag = tags_.Take(rule.id);
  installed.anonymous = tag && !tags_.Tells(*tag);
  for (const Slice& slice : SlicesFor(rule, installed)) {
    NICD_ASSIGN_OR_RETURN(Entry entry, InstallSlice(rule, slice, tag));
    installed.entries.push_back(std::move(entry));
  }
  return absl::OkStatus();
}

void Steering::Uninstall(Installed& installed) {
  for (const Entry& entry : installed.entries) {
    for (auto* priorities : {&priorities_, &card_.priorities}) {
      if (((*priorities)[entry.pattern] &= ~(1 << entry.seat->priority())) == 0)
        priorities->erase(entry.pattern);
    }
  }
  exact_remainders_ -= installed.exact_remainder;
  installed = {};
}

absl::StatusOr<Steering::Entries> Steering::Install(std::span<const Rule> rules) {
  Entries installed;
  for (const Rule& rule : rules) {
    if (const absl::Status status = InstallRule(rule, installed[rule.id]); !status.ok()) {
      for (auto& [id, one] : installed) Uninstall(one);
      return status;
    }
  }
  return installed;
}

absl::Status Steering::Add(std::span<const Rule> rules) {
  NICD_ASSIGN_OR_RETURN(Entries installed, Install(rules));
  entries_.merge(installed);
  return absl::OkStatus();
}

void Steering::Remove(uint32_t id) {
  if (entries_.size() == 1) Matched();
  if (auto node = entries_.extract(id)) Uninstall(node.mapped());
}

std::vector<std::string> Steering::Notes() const {
  size_t anonymous = 0;
  size_t overlapping = 0;
  for (const auto& [id, installed] : entries_) {
    anonymous += installed.anonymous;
    overlapping += installed.overlapping_remainder;
  }
  std::vector<std::string> notes;
  if (anonymous > 0) {
    notes.push_back(absl::StrCat("packets of ", anonymous,
                                 " rule(s) carry no rule id: a mirror has ", RuleTags::kMirrorSlots,
                                 " to give"));
  }
  if (overlapping > 0) {
    notes.push_back(absl::StrCat("packets of ", overlapping,
                                 " rule(s) may come unhashed, on queue 0: beyond ",
                                 kMostExactRemainders, " rules, give a mirror's an --ethertype"));
  }
  return notes;
}

absl::Status Steering::SetHashing(Hashing hashing, std::span<const Rule> rules) {
  if (queues_.front()->wq() == nullptr) return absl::OkStatus();  // A plain QP has no hash.
  // A mirror that has lost its last rule without a protocol may as well go on without ports.
  if (mirror_ && (hashing.ports || !hashing_.ports)) return absl::OkStatus();
  if (mirror_) {
    return Refused(
        "this mirror hashes on ports, which a rule without --udp or --tcp would end, and a mirror "
        "cannot change its hash while live; add the flow again with --hash-addresses");
  }
  const Hashing before = std::exchange(hashing_, hashing);
  absl::StatusOr<Entries> installed = Install(rules);
  if (!installed.ok()) {
    hashing_ = before;
    return installed.status();
  }
  for (auto& [id, entries] : entries_) Uninstall(entries);
  entries_ = *std::move(installed);
  return absl::OkStatus();
}

// Linux reads a counter only while some rule uses it.
std::optional<uint64_t> Steering::Matched() {
  if (!counters_) return std::nullopt;
  if (!entries_.empty() && ibv_read_counters(counters_.get(), &matched_, 1, 0) != 0)
    return std::nullopt;
  return matched_;
}

}  // namespace nicd::mlx5
