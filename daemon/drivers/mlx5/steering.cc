#include "daemon/drivers/mlx5/steering.h"

#include <bit>
#include <cstring>

#include "daemon/flow/rss.h"

namespace nicd::mlx5 {
namespace {

// Priorities, first served first. Mirrors take 0 to 7, by rank. The kernel refuses one pattern
// twice at a priority, so owners have several: for two rules that share a pattern, and for
// replacing an entry with no moment in between. A pattern with no ethertype comes last, to take
// only what its IPv4 and IPv6 twins leave.
constexpr uint16_t kOwnerPriorities = 0x1f00;
constexpr uint16_t kRemainderPriorities = 0xe000;
static_assert(std::countr_zero(kOwnerPriorities) == kMirrorRanks);

// An ibv_flow_attr and the specs that follow it.
class FlowRequest {
 public:
  explicit FlowRequest(const ibv_flow_attr& attributes) : attributes_(attributes) {
    attributes_.size = sizeof attributes_;
  }

  template <typename Spec>
  void Add(ibv_flow_spec_type type, Spec spec) {
    spec.type = type;
    spec.size = sizeof spec;
    std::memcpy(&specs_[attributes_.size - sizeof attributes_], &spec, sizeof spec);
    attributes_.size += sizeof spec;
    ++attributes_.num_of_specs;
  }

  ibv_flow_attr* get() { return &attributes_; }

 private:
  ibv_flow_attr attributes_;
  std::array<uint8_t, 256> specs_ = {};
};

ibv_flow_eth_filter EthernetOf(const Key& key) {
  ibv_flow_eth_filter filter = {.ether_type = htobe16(key.ethertype),
                                .vlan_tag = htobe16(key.vlan)};
  std::ranges::copy(key.dst_mac, filter.dst_mac);
  std::ranges::copy(key.src_mac, filter.src_mac);
  return filter;
}

template <typename Filter>
Filter AddressesOf(const Key& key) {
  Filter filter = {};
  std::memcpy(&filter.dst_ip, key.dst_ip.data(), sizeof filter.dst_ip);
  std::memcpy(&filter.src_ip, key.src_ip.data(), sizeof filter.src_ip);
  return filter;
}

ibv_flow_tcp_udp_filter PortsOf(const Key& key) {
  return {htobe16(key.dst_port), htobe16(key.src_port)};
}

void AddMatch(const Pattern& pattern, FlowRequest& request) {
  const auto& [value, mask] = pattern;
  request.Add(IBV_FLOW_SPEC_ETH,
              ibv_flow_spec_eth{.val = EthernetOf(value), .mask = EthernetOf(mask)});
  if (value.ethertype == kEthertypeIpv4) {
    request.Add(IBV_FLOW_SPEC_IPV4,
                ibv_flow_spec_ipv4{.val = AddressesOf<ibv_flow_ipv4_filter>(value),
                                   .mask = AddressesOf<ibv_flow_ipv4_filter>(mask)});
  } else if (value.ethertype == kEthertypeIpv6) {
    request.Add(IBV_FLOW_SPEC_IPV6,
                ibv_flow_spec_ipv6{.val = AddressesOf<ibv_flow_ipv6_filter>(value),
                                   .mask = AddressesOf<ibv_flow_ipv6_filter>(mask)});
  }
  if (mask.protocol != 0) {
    request.Add(Protocol{value.protocol} == Protocol::kTcp ? IBV_FLOW_SPEC_TCP : IBV_FLOW_SPEC_UDP,
                ibv_flow_spec_tcp_udp{.val = PortsOf(value), .mask = PortsOf(mask)});
  }
}

// A hash QP serves one family and at most one protocol.
uint64_t HashFieldsOf(const Key& key, bool ports) {
  uint64_t fields = 0;
  if (key.ethertype == kEthertypeIpv4) fields = IBV_RX_HASH_SRC_IPV4 | IBV_RX_HASH_DST_IPV4;
  if (key.ethertype == kEthertypeIpv6) fields = IBV_RX_HASH_SRC_IPV6 | IBV_RX_HASH_DST_IPV6;
  if (ports && Protocol{key.protocol} == Protocol::kTcp)
    fields |= IBV_RX_HASH_SRC_PORT_TCP | IBV_RX_HASH_DST_PORT_TCP;
  if (ports && Protocol{key.protocol} == Protocol::kUdp)
    fields |= IBV_RX_HASH_SRC_PORT_UDP | IBV_RX_HASH_DST_PORT_UDP;
  return fields;
}

// Null where the card or kernel has no flow counters.
verbs::Counters CreatePacketCounter(ibv_context* context) {
  ibv_counters_init_attr attributes = {};
  verbs::Counters counters(ibv_create_counters(context, &attributes));
  ibv_counter_attach_attr point = {.counter_desc = IBV_COUNTER_PACKETS, .index = 0};
  if (counters && ibv_attach_counters_point_flow(counters.get(), &point, nullptr) != 0)
    counters.reset();
  return counters;
}

}  // namespace

Steering::Steering(const Card& card, const FlowOptions& options,
                   std::span<const std::unique_ptr<ReceiveQueue>> queues)
    : card_(card),
      mirror_rank_(options.mirror_rank),
      hash_ports_(options.hash_ports),
      queues_(queues),
      counters_(CreatePacketCounter(card.context())) {}

absl::StatusOr<ibv_rwq_ind_table*> Steering::TableOf(uint32_t entries) {
  verbs::Table& table = tables_[entries];
  if (!table) {
    std::vector<ibv_wq*> wqs(entries);
    for (uint32_t hash = 0; hash < entries; ++hash)
      wqs[hash] = queues_[QueueOfHash(hash, queues_.size())]->wq();
    ibv_rwq_ind_table_init_attr attributes = {
        .log_ind_tbl_size = static_cast<uint32_t>(std::countr_zero(entries)),
        .ind_tbl = wqs.data()};
    NICD_ASSIGN_OR_RETURN(
        table, verbs::Own<verbs::Table>(ibv_create_rwq_ind_table(card_.context(), &attributes),
                                        "ibv_create_rwq_ind_table", card_.context()));
  }
  return table.get();
}

absl::StatusOr<ibv_qp*> Steering::TargetOf(const Pattern& pattern) {
  if (ibv_qp* plain = queues_.front()->qp()) return plain;
  const uint64_t fields = HashFieldsOf(pattern.value, hash_ports_);
  verbs::Qp& qp = hash_qps_[fields];
  if (!qp) {
    const uint32_t spread =
        std::has_single_bit(queues_.size()) ? queues_.size() : card_.can.rss_table_entries;
    NICD_ASSIGN_OR_RETURN(ibv_rwq_ind_table * table, TableOf(fields == 0 ? 1 : spread));
    auto key = RssKey();
    ibv_qp_init_attr_ex attributes = {
        .qp_type = IBV_QPT_RAW_PACKET,
        .comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_IND_TABLE | IBV_QP_INIT_ATTR_RX_HASH,
        .pd = card_.pd.get(),
        .rwq_ind_tbl = table,
        .rx_hash_conf = {IBV_RX_HASH_FUNC_TOEPLITZ, key.size(), key.data(), fields},
    };
    NICD_ASSIGN_OR_RETURN(qp, verbs::Own<verbs::Qp>(ibv_create_qp_ex(card_.context(), &attributes),
                                                    "ibv_create_qp_ex", card_.context()));
  }
  return qp.get();
}

absl::StatusOr<uint16_t> Steering::ChoosePriority(const Rule& rule, const Pattern& pattern) const {
  // A mirror keeps to one priority, since each would yield a copy.
  uint16_t open = pattern.mask.ethertype != 0 ? kOwnerPriorities : kRemainderPriorities;
  if (mirror_rank_) open = 1 << *mirror_rank_;
  if (const auto used = priorities_.find(pattern); used != priorities_.end()) open &= ~used->second;
  if (open == 0) {
    return Refused(
        "the rule ", ToString(rule.match),
        " repeats what other rules of this flow match; leave out the part that they cover");
  }
  return std::countr_zero(open);
}

absl::Status Steering::InstallRule(const Rule& rule, std::vector<Entry>& entries) {
  std::vector<Pattern> patterns = Expand(rule.match);
  if (const Pattern whole = patterns.front();
      whole.mask.ethertype == 0 && queues_.front()->wq() != nullptr) {
    patterns = {WithEthertype(whole, kEthertypeIpv4), WithEthertype(whole, kEthertypeIpv6), whole};
  }
  for (const Pattern& pattern : patterns) {
    NICD_ASSIGN_OR_RETURN(const uint16_t priority, ChoosePriority(rule, pattern));
    NICD_ASSIGN_OR_RETURN(ibv_qp * target, TargetOf(pattern));
    FlowRequest request({.type = IBV_FLOW_ATTR_NORMAL,
                         .priority = priority,
                         .port = card_.port.number,
                         .flags = mirror_rank_ ? uint32_t{IBV_FLOW_ATTR_FLAGS_DONT_TRAP} : 0});
    // The tag goes first: the kernel ignores the priority of a rule whose first spec is multicast.
    if (card_.can.direct)
      request.Add(IBV_FLOW_SPEC_ACTION_TAG, ibv_flow_spec_action_tag{.tag_id = rule.id});
    AddMatch(pattern, request);
    if (counters_)
      request.Add(IBV_FLOW_SPEC_ACTION_COUNT,
                  ibv_flow_spec_counter_action{.counters = counters_.get()});
    verbs::Flow flow(ibv_create_flow(target, request.get()));
    if (!flow && errno == EEXIST) {
      return Refused("another program has the rule ", ToString(rule.match), " on ",
                     card_.port.device, "; stop it, or match something else");
    }
    if (!flow && errno == ENOSPC) {
      return Exhausted(
          card_.port.device,
          " has no room for more rules; remove some, or align port ranges to powers of two");
    }
    if (!flow) return verbs::Error("ibv_create_flow", card_.context(), errno);
    priorities_[pattern] |= 1 << priority;
    entries.push_back({pattern, priority, std::move(flow)});
  }
  return absl::OkStatus();
}

void Steering::Uninstall(std::vector<Entry>& entries) {
  for (const Entry& entry : entries) {
    if ((priorities_[entry.pattern] &= ~(1 << entry.priority)) == 0)
      priorities_.erase(entry.pattern);
  }
  entries.clear();
}

absl::StatusOr<Steering::Entries> Steering::Install(std::span<const Rule> rules) {
  Entries installed;
  for (const Rule& rule : rules) {
    if (const absl::Status status = InstallRule(rule, installed[rule.id]); !status.ok()) {
      for (auto& [id, entries] : installed) Uninstall(entries);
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
  if (auto node = entries_.extract(id)) Uninstall(node.mapped());
}

absl::Status Steering::HashAddressesOnly(std::span<const Rule> rules) {
  if (queues_.front()->wq() == nullptr) return absl::OkStatus();  // A plain QP has no hash.
  if (mirror_rank_) {
    return Refused(
        "this mirror hashes on ports, which a rule without --udp or --tcp would end, and a mirror "
        "cannot change its hash while live; add the flow again with --hash-addresses");
  }
  hash_ports_ = false;
  absl::StatusOr<Entries> installed = Install(rules);
  if (!installed.ok()) {
    hash_ports_ = true;
    return installed.status();
  }
  for (auto& [id, entries] : entries_) Uninstall(entries);
  entries_ = *std::move(installed);
  return absl::OkStatus();
}

std::optional<uint64_t> Steering::Matched() const {
  uint64_t packets = 0;
  if (!counters_ || ibv_read_counters(counters_.get(), &packets, 1, 0) != 0) return std::nullopt;
  return packets;
}

}  // namespace nicd::mlx5
