#include "tools/nicsim/kernel/context.h"

#include <infiniband/verbs.h>

namespace nicsim {
namespace {

constexpr uint32_t kEx = IB_USER_VERBS_CMD_FLAG_EXTENDED;

// The older form of a request is the newer one's beginning, after the address of the response.
template <typename Extended>
Extended Extend(const Call& call) {
  return ReadStruct<Extended>(call.Input(UVERBS_ATTR_CORE_IN).subspan(sizeof(uint64_t)));
}

}  // namespace

Fd Context::MakeFile() {
  // Mmap offsets are page numbers: a command in bits 15:8, an index in bits 23:16 and 7:0.
  const auto size = static_cast<off_t>(PageSize() << 20);
  Fd file(memfd_create("nicsim-uverbs", MFD_CLOEXEC));
  if (file && ftruncate(file.get(), size) != 0) return Fd();
  return file;
}

Context::~Context() { ReleaseObjects(); }

void Context::ReleaseObjects() {
  while (!objects_.empty()) objects_.erase(std::prev(objects_.end()));
  device().port.clock().RemovePage(reinterpret_cast<mlx5_ib_clock_info*>(clock_page_.get()));
}

void Context::Disassociate() {
  if (std::exchange(dead_, true)) return;
  async_events_.Post(0, IBV_EVENT_DEVICE_FATAL);
  ReleaseObjects();
}

void Context::PostPortEvent(uint32_t type) {
  if (!dead_) async_events_.Post(device().uplink, type);
}

void Context::AppendRules(std::vector<Rule>& rules) const {
  for (const auto& [handle, object] : objects_) {
    if (object->kind() == Object::kFlow) rules.push_back(Find<Flow>(handle)->rule.Describe());
  }
}

int Context::Execute(const Call& call) {
  if (dead_) return EIO;
  if (call.Is(UVERBS_OBJECT_DEVICE, UVERBS_METHOD_INVOKE_WRITE)) return ExecuteWrite(call);
  if (call.Is(UVERBS_OBJECT_DEVICE, UVERBS_METHOD_GET_CONTEXT)) return GetContext(call);
  if (call.Is(UVERBS_OBJECT_ASYNC_EVENT, UVERBS_METHOD_ASYNC_EVENT_ALLOC)) return OpenEvents(call);
  if (call.Is(UVERBS_OBJECT_CQ, UVERBS_METHOD_CQ_CREATE)) return CreateCq(call);
  if (call.Is(UVERBS_OBJECT_MR, UVERBS_METHOD_REG_DMABUF_MR)) return RegDmabufMr(call);
  if (call.Is(UVERBS_OBJECT_COUNTERS, UVERBS_METHOD_COUNTERS_CREATE)) return CreateCounters(call);
  if (call.Is(UVERBS_OBJECT_COUNTERS, UVERBS_METHOD_COUNTERS_READ)) return ReadCounters(call);
  if (call.Is(UVERBS_OBJECT_COUNTERS, UVERBS_METHOD_COUNTERS_DESTROY)) {
    return Destroy(Object::kCounters, call.Handle(UVERBS_ATTR_DESTROY_COUNTERS_HANDLE));
  }
  return EPROTONOSUPPORT;  // The library then tries the method's write command, if it has one.
}

int Context::ExecuteWrite(const Call& call) {
  // This answer to the library's probe makes it send write commands by ioctl.
  if (call.Input(UVERBS_ATTR_CORE_IN).empty()) return ENOSPC;

  switch (call.In<uint64_t>(UVERBS_ATTR_WRITE_CMD)) {
    case IB_USER_VERBS_CMD_QUERY_DEVICE:
    case IB_USER_VERBS_EX_CMD_QUERY_DEVICE | kEx:
      return QueryDevice(call);
    case IB_USER_VERBS_CMD_QUERY_PORT:
      return QueryPort(call);
    case IB_USER_VERBS_CMD_ALLOC_PD:
      return AllocPd(call);
    case IB_USER_VERBS_CMD_DEALLOC_PD:
      return Destroy(Object::kPd, call.Core<ib_uverbs_dealloc_pd>().pd_handle);
    case IB_USER_VERBS_CMD_REG_MR:
      return RegMr(call);
    case IB_USER_VERBS_CMD_DEREG_MR:
      return Destroy(Object::kMr, call.Core<ib_uverbs_dereg_mr>().mr_handle);
    case IB_USER_VERBS_CMD_CREATE_COMP_CHANNEL:
      return CreateChannel(call);
    case IB_USER_VERBS_CMD_DESTROY_CQ:
      return DestroyCq(call);
    case IB_USER_VERBS_EX_CMD_CREATE_WQ | kEx:
      return CreateWq(call);
    case IB_USER_VERBS_EX_CMD_MODIFY_WQ | kEx:
      return ModifyWq(call);
    case IB_USER_VERBS_EX_CMD_DESTROY_WQ | kEx:
      call.Reply(
          ib_uverbs_ex_destroy_wq_resp{.response_length = sizeof(ib_uverbs_ex_destroy_wq_resp)});
      return Destroy(Object::kWq, call.Core<ib_uverbs_ex_destroy_wq>().wq_handle);
    case IB_USER_VERBS_EX_CMD_CREATE_RWQ_IND_TBL | kEx:
      return CreateTable(call);
    case IB_USER_VERBS_EX_CMD_DESTROY_RWQ_IND_TBL | kEx:
      return Destroy(Object::kTable,
                     call.Core<ib_uverbs_ex_destroy_rwq_ind_table>().ind_tbl_handle);
    case IB_USER_VERBS_CMD_CREATE_QP:
      return CreateQp(call, Extend<ib_uverbs_ex_create_qp>(call));
    case IB_USER_VERBS_EX_CMD_CREATE_QP | kEx:
      return CreateQp(call, call.Core<ib_uverbs_ex_create_qp>());
    case IB_USER_VERBS_CMD_MODIFY_QP:
    case IB_USER_VERBS_EX_CMD_MODIFY_QP | kEx:
      return ModifyQp(call);
    case IB_USER_VERBS_CMD_QUERY_QP:
      return QueryQp(call);
    case IB_USER_VERBS_CMD_DESTROY_QP:
      call.Reply(ib_uverbs_destroy_qp_resp{});
      return Destroy(Object::kQp, call.Core<ib_uverbs_destroy_qp>().qp_handle);
    case IB_USER_VERBS_EX_CMD_CREATE_FLOW | kEx:
      return CreateFlow(call);
    case IB_USER_VERBS_EX_CMD_DESTROY_FLOW | kEx:
      return Destroy(Object::kFlow, call.Core<ib_uverbs_destroy_flow>().flow_handle);
    default:
      return EOPNOTSUPP;
  }
}

// For mistakes only. Asking for what the card lacks is how programs find out, and is no violation.
int Context::Refuse(int error, const char* call, const char* why) {
  device().port.hardware().violations.Add("%s on mlx5_%d: %s", call, device().index, why);
  return error;
}

int Context::Admit(Object kind) {
  const bool raw = kind == Object::kWq || kind == Object::kQp || kind == Object::kFlow;
  if (raw && !device().permissions.net_raw) return EPERM;
  return device().port.hardware().creations.Fails(kind) ? ENOMEM : 0;
}

// Representors are listed, but carry nothing.
int Context::CheckPort(const char* call, uint8_t number) {
  if (number == 0 || number > device().uplink) return Refuse(EINVAL, call, "there is no such port");
  return number == device().uplink ? 0 : EOPNOTSUPP;
}

uint32_t Context::Adopt(std::unique_ptr<KernelObject> object) {
  objects_.emplace(next_handle_, std::move(object));
  return next_handle_++;
}

KernelObject* Context::Find(Object kind, uint32_t handle) const {
  const auto found = objects_.find(handle);
  return found != objects_.end() && found->second->kind() == kind ? found->second.get() : nullptr;
}

int Context::CheckDestroy(Object kind, uint32_t handle) {
  const KernelObject* object = Find(kind, handle);
  if (object != nullptr && object->users() == 0) return 0;
  const std::string call = "destroying a " + std::string(Name(kind));
  return object == nullptr ? Refuse(EINVAL, call.c_str(), "there is no such object")
                           : Refuse(EBUSY, call.c_str(), "another object still uses it");
}

int Context::Destroy(Object kind, uint32_t handle) {
  if (const int error = CheckDestroy(kind, handle)) return error;
  objects_.erase(handle);
  return 0;
}

}  // namespace nicsim
