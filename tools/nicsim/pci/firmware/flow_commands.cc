// Flow tables, their groups and entries, and flow counters.
#include "tools/nicsim/pci/firmware/firmware.h"
#include "tools/nicsim/pci/firmware/match.h"

namespace nicsim {
namespace {

using firmware::Entry;
using firmware::Group;
using firmware::Table;
namespace table_cap = prm::flow_table_prop_layout;

// Linux's FS_FT_*, MLX5_FLOW_CONTEXT_ACTION_* and MLX5_IFC_FLOW_DESTINATION_TYPE_*.
enum TableType : uint32_t { kReceive = 0, kReceiveSniffer = 5, kSendSniffer = 6 };
enum Action : uint32_t { kAllow = 1, kDrop = 2, kForward = 4, kCount = 8 };
enum Target : uint32_t { kToTable = 1, kToTir = 2 };

// Every command about a table names it in these places.
constexpr Field kTableType = prm::set_fte_in::table_type;
constexpr Field kTableId = prm::set_fte_in::table_id;

// mlx5_ib gives priority p the levels 2p and 2p + 1; its multicast table follows.
constexpr uint32_t kMulticastLevel = 32;

FrameView MatchAt(Bits bits, Field field) { return bits.Bytes({field.offset, 8 * kMatchBytes}); }

}  // namespace

Bits Firmware::TableCaps(uint32_t type) {
  namespace kinds = prm::flow_table_nic_cap;
  const Bits page(current_[CapabilityPage::kFlowTables]);
  if (type == kReceive) return page.At(kinds::flow_table_properties_nic_receive);
  if (type == kReceiveSniffer) return page.At(kinds::flow_table_properties_nic_receive_sniffer);
  Require(type == kSendSniffer, "the card does not announce that type of table");
  return page.At(kinds::flow_table_properties_nic_transmit_sniffer);
}

const FlowTable*& Firmware::RootOf(uint32_t type) {
  TableCaps(type);
  Steering& steering = setup_.port.steering();
  if (type == kReceive) return steering.root;
  return type == kReceiveSniffer ? steering.receive_sniffer : steering.send_sniffer;
}

Table& Firmware::TableOf(Bits in) {
  auto& table = objects_.Get<Table>(in[kTableId]);
  Require(table.type == in[kTableType], "the table is of another type");
  return table;
}

void Firmware::CreateFlowTable(Bits in, Bits out) {
  const Bits context = in.At(prm::create_flow_table_in::flow_table_context);
  const Bits caps = TableCaps(in[kTableType]);
  const uint64_t log_size = context[prm::flow_table_context::log_size];
  auto table = objects_.Make<Table>();
  table->type = in[kTableType];
  table->level = context[prm::flow_table_context::level];
  Require(table->level <= caps[table_cap::max_ft_level], "its level is too high");
  Require(log_size <= caps[table_cap::log_max_ft_size], "it is too large");
  table->size = 1u << log_size;
  table->on_card.demultiplexes = in[kOpMod] == 1;
  SetMiss(*table, context);
  out.Set(kNumber, objects_.Keep(std::move(table)));
}

void Firmware::ModifyFlowTable(Bits in, Bits /*out*/) {
  SetMiss(TableOf(in), in.At(prm::modify_flow_table_in::flow_table_context));
}

// Levels rise along every path, so no packet can go round in a circle.
void Firmware::SetMiss(Table& table, Bits context) {
  namespace field = prm::flow_table_context;
  const uint32_t id = table.on_card.demultiplexes ? context[field::lag_master_next_table_id]
                      : context[field::table_miss_action] == 1 ? context[field::table_miss_id]
                                                               : 0;
  Table* next = id != 0 ? &objects_.Get<Table>(id) : nullptr;
  Require(next == nullptr || next->level > table.level, "a miss must lead to a higher level");
  table.StopUsing();
  table.on_card.miss = next != nullptr ? &table.Use(*next).on_card : nullptr;
}

void Firmware::DestroyFlowTable(Bits in, Bits /*out*/) {
  const Table& table = TableOf(in);
  const FlowTable*& root = RootOf(table.type);
  const bool was_root = root == &table.on_card;
  objects_.Destroy(Kind::kFlowTable, table.number);
  if (was_root) root = nullptr;
}

void Firmware::SetRoot(Bits in, Bits /*out*/) {
  RootOf(in[kTableType]) = in[kOpMod] == 0 ? &TableOf(in).on_card : nullptr;
}

void Firmware::CreateFlowGroup(Bits in, Bits out) {
  Table& table = TableOf(in);
  auto group = objects_.Make<Group>();
  group->table = group->Use(table).number;
  group->first = in[prm::create_flow_group_in::start_flow_index];
  group->last = in[prm::create_flow_group_in::end_flow_index];
  Require(group->first <= group->last && group->last < table.size, "it does not fit its table");
  const auto after = table.ranges.upper_bound(group->last);
  Require(after == table.ranges.begin() || std::prev(after)->second < group->first,
          "it overlaps another group");
  const FrameView criteria = MatchAt(in, prm::create_flow_group_in::match_criteria);
  group->mask = ParseMask(criteria);
  group->criteria.assign(criteria.begin(), criteria.end());
  table.ranges.emplace(group->first, group->last);
  out.Set(kNumber, objects_.Keep(std::move(group)));
}

void Firmware::DestroyFlowGroup(Bits in, Bits /*out*/) {
  Table& table = TableOf(in);
  const Group& group = objects_.Get<Group>(in[prm::destroy_flow_group_in::group_id]);
  Require(group.table == table.number, "the group is another table's");
  const uint32_t first = group.first;
  objects_.Destroy(Kind::kFlowGroup, group.number);
  table.ranges.erase(first);
}

void Firmware::SetEntry(Bits in, Bits /*out*/) {
  Table& table = TableOf(in);
  const Bits context = in.At(prm::set_fte_in::flow_context);
  const uint32_t index = in[prm::set_fte_in::flow_index];
  auto entry = std::make_unique<Entry>();
  Group& group = entry->Use(objects_.Get<Group>(context[prm::flow_context::group_id]));
  Require(group.table == table.number && group.first <= index && index <= group.last,
          "its index lies outside its group");
  entry->group = &group;
  entry->on_card = {.mask = group.mask,
                    .value = ParseValue(MatchAt(context, prm::flow_context::match_value),
                                        group.criteria, group.mask),
                    .rank = index,
                    .tag = static_cast<uint32_t>(context[prm::flow_context::flow_tag])};
  SetActions(table, context, *entry);

  const auto old = entries_.find({table.number, index});
  if (in[kOpMod] != 0) {
    Require(old != entries_.end(), "there is no such entry", Refusal::kBadResource);
    Require(old->second->on_card.value == entry->on_card.value, "an entry keeps its value");
    entry->on_card.packets = old->second->on_card.packets;
    table.on_card.Remove(old->second->on_card);
  } else {
    Require(old == entries_.end(), "its index is taken", Refusal::kBadResourceState);
    Require(!hardware_.creations.Fails(Object::kFlow), "there are too many", Refusal::kLimit);
    Require(group.values.insert(entry->on_card.value).second, "its group already has that value");
    ++hardware_.stats.objects[static_cast<size_t>(Object::kFlow)];
  }
  table.on_card.Insert(entry->on_card);
  entries_[{table.number, index}] = std::move(entry);
}

void Firmware::SetActions(const Table& table, Bits context, Entry& entry) {
  const uint64_t action = context[prm::flow_context::action];
  const uint32_t targets = context[prm::flow_context::destination_list_size];
  const uint32_t counters = context[prm::flow_context::flow_counter_list_size];
  const Bits caps = TableCaps(table.type);
  Require((action & ~(kAllow | kDrop | kForward | kCount)) == 0,
          "the card does not announce that action");
  Require(((action & kForward) != 0) == (targets > 0), "to forward is to have destinations");
  Require(targets <= 1u << caps[table_cap::log_max_destination] &&
              counters <= 1u << caps[table_cap::log_max_flow_counter],
          "it has too many destinations or counters");
  FlowEntry& on_card = entry.on_card;
  on_card.drop = action & kDrop;
  const Bits list = context.At(prm::flow_context::destination);
  for (uint32_t i = 0; i < targets; ++i) {
    const uint64_t type = list[{64 * i, 8}];
    const uint32_t id = list[{64 * i + 8, 24}];
    if (type == kToTir) {
      on_card.destinations.push_back(&entry.Use(objects_.Get<firmware::Tir>(id)).destination);
      continue;
    }
    Require(type == kToTable, "the card does not announce that kind of destination");
    const Table& next = entry.Use(objects_.Get<Table>(id));
    Require(next.level > table.level, "an entry must lead to a higher level");
    on_card.tables.push_back(&next.on_card);
  }
  for (uint32_t i = targets; i < targets + counters; ++i) {
    const uint32_t id = list[{64 * i, 32}];
    on_card.counters.push_back(&entry.Use(objects_.Get<firmware::FlowCounter>(id)).count);
  }
}

void Firmware::DeleteEntry(Bits in, Bits /*out*/) {
  Table& table = TableOf(in);
  const auto node = entries_.extract({table.number, in[prm::delete_fte_in::flow_index]});
  Require(!node.empty(), "there is no such entry", Refusal::kBadResource);
  Entry& entry = *node.mapped();
  table.on_card.Remove(entry.on_card);
  entry.group->values.erase(entry.on_card.value);
  --hardware_.stats.objects[static_cast<size_t>(Object::kFlow)];
}

// Linux asks without looking at the capability, so a card without counters is merely out of them.
void Firmware::AllocFlowCounter(Bits in, Bits out) {
  Require(Cap(prm::cmd_hca_cap::max_flow_counter_15_0) > 0, "it has none", Refusal::kLimit);
  RequireCap(in[prm::alloc_flow_counter_in::flow_counter_bulk],
             prm::cmd_hca_cap::flow_counter_bulk_alloc, "counters in bulk");
  Allocate<firmware::FlowCounter>(in, out);
}

void Firmware::QueryFlowCounter(Bits in, Bits out) {
  const FlowCount& count =
      objects_.Get<firmware::FlowCounter>(in[prm::query_flow_counter_in::flow_counter_id]).count;
  const Bits statistics = out.At(prm::query_flow_counter_out::flow_statistics);
  statistics.Set(prm::traffic_counter::packets, count.packets);
  statistics.Set(prm::traffic_counter::octets, count.bytes);
}

// Those of verbs programs, not mlx5e's.
std::vector<Rule> Firmware::Rules() const {
  std::vector<Rule> rules;
  for (const auto& [place, entry] : entries_) {
    const uint32_t level = objects_.Get<Table>(place.first).level;
    const FlowEntry& on_card = entry->on_card;
    if (level > kMulticastLevel) continue;
    rules.push_back(
        {.priority = level / 2,
         .dont_trap = !on_card.tables.empty(),
         .multicast_table = level == kMulticastLevel,
         .tag = on_card.tag,
         .qp_number = on_card.destinations.empty() ? 0 : on_card.destinations[0]->qp_number,
         .packets = on_card.packets,
         .match = on_card.MatchText()});
  }
  return rules;
}

}  // namespace nicsim
