#include "daemon/control/live/queue_set.h"

#include <algorithm>

#include "base/text.h"

namespace nicd {
namespace {

// `pools` is the number that remain to be made, with this one.
absl::StatusOr<Pool> MakeHostPool(const Blueprint& blueprint, size_t pools,
                                  QueueSet::Source& source) {
  const uint64_t bytes = blueprint.HostBytes();
  Pool::Options options = {blueprint.plan.numa_node, source.huge_pools > 0, source.cancelled};
  absl::StatusOr<Pool> pool = Pool::Create(blueprint.PoolGeometry(), options);
  if (!options.huge_pages || absl::IsCancelled(pool.status())) return pool;
  --source.huge_pools;
  if (pool.ok()) return pool;

  // Somebody else has taken the huge pages, or they are not safe here.
  source.huge_pools = 0;
  NICD_ASSIGN_OR_RETURN(Headroom headroom, Headroom::Measure());
  headroom.ForgetHugePages();
  NICD_RETURN_IF_ERROR(
      headroom.Take({.pools = std::vector(pools, bytes)}, "flow " + blueprint.options.spec.name())
          .status());
  options.huge_pages = false;
  return Pool::Create(blueprint.PoolGeometry(), options);
}

}  // namespace

absl::StatusOr<FlowOptions> Blueprint::OptionsOf(const WantedFlow& flow) {
  v1::FlowSpec spec = flow.spec;
  NICD_RETURN_IF_ERROR(CompleteSpec(spec));
  NICD_RETURN_IF_ERROR(CheckPins(flow.rules, spec.queues()));
  return FlowOptions{spec, spec.buffer_bytes(), flow.spec.buffer_bytes() == 0, flow.hashing()};
}

absl::StatusOr<Blueprint> Blueprint::Draw(Driver& driver, FlowOptions options) {
  NICD_ASSIGN_OR_RETURN(QueuePlan plan, driver.Plan(options));
  if (options.spec.dmabuf() && !plan.takes_dmabuf) {
    return Refused("only an mlx5 interface can write to a dma-buf; leave out --dmabuf");
  }
  if ((options.spec.delay_drop() || options.spec.end_padding()) && !plan.tunes_card) {
    plan.notes.emplace_back("no delay drop or end padding: only an mlx5 interface has them");
  }
  if (plan.pool_bytes != 0) options.pool_bytes = plan.pool_bytes;
  return Blueprint{std::move(options), std::move(plan)};
}

uint64_t Blueprint::Blocks() const {
  return options.pool_bytes /
         (plan.payload_block_bytes != 0 ? plan.payload_block_bytes : plan.block_bytes);
}

uint64_t Blueprint::SpareBlocks() const {
  return Blocks() - std::min<uint64_t>(Blocks(), plan.shape.driver_blocks);
}

uint64_t Blueprint::HostBytes() const {
  if (plan.payload_block_bytes != 0) return Blocks() * plan.block_bytes;
  return options.spec.dmabuf() ? 0 : options.pool_bytes;
}

Pool::Geometry Blueprint::PoolGeometry() const {
  return {HostBytes() != 0 ? HostBytes() : options.pool_bytes, plan.block_bytes,
          plan.descriptors_per_block};
}

absl::StatusOr<uint32_t> Blueprint::Readers(const v1::FlowSpec& spec) const {
  const uint64_t most = SpareBlocks() / kMinQuotaBlocks;
  if (most < std::max(1U, spec.readers())) {
    return Invalid("a --buffer of ", BytesText(options.pool_bytes), " has room for ", most,
                   " readers beside the driver's share; make it larger");
  }
  if (options.spec.dmabuf()) return 1;
  if (spec.readers() != 0) return spec.readers();
  return std::min<uint64_t>(std::max(kDefaultReaders, spec.max_readers()), most);
}

void Blueprint::AddTo(Demand& demand) const {
  if (HostBytes() != 0) demand.pools.insert(demand.pools.end(), options.spec.queues(), HostBytes());
  demand.table_bytes += options.spec.queues() * PoolGeometry().TableBytes();
  const uint32_t tables_apart = HostBytes() == 0 ? 1 : 0;
  constexpr uint64_t kBytesPerBlock = 28;
  demand.heap_bytes += options.spec.queues() *
                       (sizeof(Queue) + sizeof(QueuePage) + Blocks() * kBytesPerBlock +
                        History::EntriesFor(Blocks()) * sizeof(History::Entry) + plan.driver_bytes);
  demand.descriptors += uint64_t{options.spec.queues()} * (tables_apart + plan.driver_descriptors);
  demand.mappings += uint64_t{options.spec.queues()} * (tables_apart + plan.driver_mappings);
}

absl::StatusOr<std::shared_ptr<QueueSet>> QueueSet::Create(Blueprint blueprint, Source source) {
  auto set = std::make_shared<QueueSet>();
  set->dmabuf = std::move(source.dmabuf);
  const QueuePlan& plan = blueprint.plan;
  const uint64_t bytes = blueprint.options.pool_bytes;
  for (Poller* poller : plan.pollers) {
    const size_t index = set->queues.size();
    const DeviceRegion part = {set->dmabuf.get(), source.dmabuf_offset + index * bytes, bytes};
    NICD_ASSIGN_OR_RETURN(
        Pool pool,
        blueprint.HostBytes() == 0
            ? Pool::OnDevice(part, blueprint.PoolGeometry(),
                             {.numa_node = plan.numa_node, .cancelled = source.cancelled})
            : MakeHostPool(blueprint, plan.pollers.size() - index, source));
    if (plan.payload_block_bytes != 0) pool.SetPayloads(part);
    set->numa_nodes.merge(pool.NumaNodes());
    set->queues.push_back(std::make_unique<Queue>(*poller, std::move(pool), plan.shape));
  }
  set->notes = plan.notes;
  if (plan.numa_node && set->numa_nodes.size() > set->numa_nodes.count(*plan.numa_node)) {
    set->notes.push_back(absl::StrCat("some of its memory is not on the card's NUMA node, ",
                                      *plan.numa_node, "; nicctl doctor shows what is free there"));
  }
  set->blueprint = std::move(blueprint);
  return set;
}

}  // namespace nicd
