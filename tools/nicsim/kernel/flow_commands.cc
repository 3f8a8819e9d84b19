// Flow rules and their counters.
#include <infiniband/verbs.h>

#include "tools/nicsim/kernel/context.h"
#include "tools/nicsim/kernel/flow_spec.h"

namespace nicsim {
namespace {

constexpr char kCreateFlow[] = "ibv_create_flow";

}  // namespace

int Context::CreateFlow(const Call& call) {
  if (const int error = Admit(Object::kFlow)) return error;
  const auto bytes = call.Input(UVERBS_ATTR_CORE_IN);
  const auto request = ReadStruct<ib_uverbs_create_flow>(bytes);
  if (const int error = CheckPort(kCreateFlow, request.flow_attr.port)) return error;
  const ParsedFlow parsed =
      ParseFlow(request.flow_attr, bytes.subspan(std::min(sizeof(request), bytes.size())));
  if (parsed.mistake != nullptr) return Refuse(parsed.error, kCreateFlow, parsed.mistake);
  if (parsed.error != 0) return parsed.error;
  Qp* qp = Find<Qp>(request.qp_handle);
  if (qp == nullptr || (qp->destination.table.empty() && !parsed.rule.drop)) {
    return Refuse(EINVAL, kCreateFlow, "there is no such QP, or it cannot receive");
  }

  auto flow = std::make_unique<Flow>(device());
  flow->Use(*qp);
  flow->rule = parsed.rule;
  flow->rule.destination = &qp->destination;
  if (parsed.counters_handle) {
    if (const int error = BindCounters(call, *parsed.counters_handle, *flow)) return error;
  }
  if (const int error = device().flow_tables.Add(flow->rule)) return error;
  call.Reply(ib_uverbs_create_flow_resp{.flow_handle = Adopt(std::move(flow))});
  return 0;
}

int Context::BindCounters(const Call& call, uint32_t handle, Flow& flow) {
  Counters* counters = Find<Counters>(handle);
  if (counters == nullptr) return Refuse(EINVAL, kCreateFlow, "there are no such counters");
  if (counters->users() == 0) {
    // The first rule brings the layout, and only then does Linux ask the card for a counter.
    if (!Has(kFlowCounters)) return EINVAL;
    const auto driver = call.Input(UVERBS_ATTR_UHW_IN);
    const auto data = ReadStruct<mlx5_ib_flow_counters_data>(
        driver.subspan(std::min(sizeof(mlx5_ib_create_flow), driver.size())));
    if (data.ncounters == 0) return Refuse(EINVAL, kCreateFlow, "the counters count nothing");
    counters->layout.assign(data.counters_data, data.counters_data + data.ncounters);
  }
  flow.Use(*counters);
  flow.rule.counter = &counters->count;
  return 0;
}

int Context::CreateCounters(const Call& call) {
  if (const int error = Admit(Object::kCounters)) return error;
  call.SetHandle(UVERBS_ATTR_CREATE_COUNTERS_HANDLE, Adopt(std::make_unique<Counters>(device())));
  return 0;
}

int Context::ReadCounters(const Call& call) {
  constexpr char kCall[] = "ibv_read_counters";
  const Counters* counters = Find<Counters>(call.Handle(UVERBS_ATTR_READ_COUNTERS_HANDLE));
  if (counters == nullptr || counters->users() == 0) {
    return Refuse(EINVAL, kCall, "the counters are attached to no rule");
  }
  const std::span<uint8_t> output = call.Output(UVERBS_ATTR_READ_COUNTERS_BUFF);
  std::vector<uint64_t> values(output.size() / sizeof(uint64_t));
  for (const auto& [description, index] : counters->layout) {
    if (index >= values.size()) return Refuse(EINVAL, kCall, "the buffer is too short");
    values[index] +=
        description == IBV_COUNTER_PACKETS ? counters->count.packets : counters->count.bytes;
  }
  std::memcpy(output.data(), values.data(), values.size() * sizeof(uint64_t));
  return 0;
}

}  // namespace nicsim
