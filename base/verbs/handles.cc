#include "base/verbs/handles.h"

#include <fcntl.h>
#include <sys/resource.h>

#include "base/text.h"

namespace nicd::verbs {

absl::Status Error(absl::string_view call, const ibv_context* context, int error) {
  const absl::Status status = SystemError(absl::StrCat(call, " on ", context->device->name), error);
  const char* remedy = "";
  if (error == EPERM) {
    remedy = "; raw packet queues and rules need CAP_NET_RAW: run as root or grant that capability";
  } else if (error == EIO) {
    remedy = "; the device has failed or been removed, see the kernel's log";
  } else if (error == EOPNOTSUPP || error == EPROTONOSUPPORT) {
    remedy = "; the device, its firmware or the kernel lacks this feature";
  } else if (error == ENOMEM) {
    remedy = "; the locked-memory limit (ulimit -l) or the card's resources are used up";
  }
  return {status.code(), absl::StrCat(status.message(), remedy)};
}

absl::StatusOr<Mr> Register(ibv_pd* pd, void* address, size_t bytes, unsigned access) {
  Mr mr(ibv_reg_mr_iova2(pd, address, bytes, reinterpret_cast<uintptr_t>(address), access));
  if (mr) return mr;
  if (errno != ENOMEM && errno != EPERM) return Error("ibv_reg_mr", pd->context, errno);
  rlimit limit = {};
  getrlimit(RLIMIT_MEMLOCK, &limit);
  return Exhausted(
      "too little locked memory: ibv_reg_mr on ", pd->context->device->name, " could not pin ",
      BytesText(bytes), " more (RLIMIT_MEMLOCK is ",
      limit.rlim_cur == RLIM_INFINITY ? "unlimited" : BytesText(limit.rlim_cur),
      "); raise it (ulimit -l, LimitMEMLOCK=), grant CAP_IPC_LOCK, or use a smaller buffer");
}

absl::StatusOr<Mr> RegisterDmaBuf(ibv_pd* pd, int fd, uint64_t offset, size_t bytes, int access) {
  if (Mr mr{ibv_reg_dmabuf_mr(pd, offset, bytes, offset, fd, access)}) return mr;
  const std::string cause = ErrorText(errno);
  return Refused(pd->context->device->name, " refused the dma-buf: ", cause,
                 "; it must be a real one that covers the range, on Linux 5.12 or later with "
                 "on-demand paging");
}

absl::StatusOr<ThreadDomain> ThreadDomain::Create(ibv_pd* parent) {
  ibv_context* context = parent->context;
  ThreadDomain domain;
  ibv_td_init_attr td_attributes = {};
  NICD_ASSIGN_OR_RETURN(domain.td,
                        Own<Td>(ibv_alloc_td(context, &td_attributes), "ibv_alloc_td", context));
  ibv_parent_domain_init_attr attributes = {.pd = parent, .td = domain.td.get()};
  NICD_ASSIGN_OR_RETURN(domain.pd, Own<Pd>(ibv_alloc_parent_domain(context, &attributes),
                                           "ibv_alloc_parent_domain", context));
  return domain;
}

absl::StatusOr<Channel> CreateChannel(ibv_context* context) {
  NICD_ASSIGN_OR_RETURN(Channel channel, Own<Channel>(ibv_create_comp_channel(context),
                                                      "ibv_create_comp_channel", context));
  if (fcntl(channel->fd, F_SETFL, O_NONBLOCK) != 0) return SystemError("fcntl");
  return channel;
}

absl::Status SetState(ibv_wq* wq, ibv_wq_state from, ibv_wq_state to) {
  ibv_wq_attr attributes = {.attr_mask = IBV_WQ_ATTR_STATE | IBV_WQ_ATTR_CURR_STATE,
                            .wq_state = to,
                            .curr_wq_state = from};
  return Check(ibv_modify_wq(wq, &attributes), "ibv_modify_wq", wq->context);
}

absl::Status SetState(ibv_qp* qp, ibv_qp_state state, uint8_t port) {
  // mlx5_ib tells firmware the state that it last saw, which is wrong for a queue that has failed
  // since. A query makes it look again.
  if (state == IBV_QPS_RESET) {
    ibv_qp_attr now = {};
    ibv_qp_init_attr made = {};
    NICD_RETURN_IF_ERROR(
        Check(ibv_query_qp(qp, &now, IBV_QP_STATE, &made), "ibv_query_qp", qp->context));
  }
  ibv_qp_attr attributes = {.qp_state = state, .port_num = port};
  const int mask = state == IBV_QPS_INIT ? IBV_QP_STATE | IBV_QP_PORT : IBV_QP_STATE;
  return Check(ibv_modify_qp(qp, &attributes, mask), "ibv_modify_qp", qp->context);
}

}  // namespace nicd::verbs
