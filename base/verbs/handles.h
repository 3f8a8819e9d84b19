// An owning type for each verbs object, and errors that name the call and its likely cause.
#pragma once

#include <infiniband/verbs.h>

#include <memory>

#include "base/status.h"

namespace nicd::verbs {

template <auto Destroy>
struct Deleter {
  template <typename T>
  void operator()(T* object) const {
    Destroy(object);
  }
};

// The calls behind these are static inline in verbs.h, so each file would have a deleter type of
// its own.
inline void DestroyWq(ibv_wq* wq) { ibv_destroy_wq(wq); }
inline void DestroyTable(ibv_rwq_ind_table* table) { ibv_destroy_rwq_ind_table(table); }
inline void DestroyFlow(ibv_flow* flow) { ibv_destroy_flow(flow); }
inline void DestroyCounters(ibv_counters* counters) { ibv_destroy_counters(counters); }
inline void DeallocTd(ibv_td* td) { ibv_dealloc_td(td); }

using Context = std::unique_ptr<ibv_context, Deleter<ibv_close_device>>;
using Pd = std::unique_ptr<ibv_pd, Deleter<ibv_dealloc_pd>>;
using Td = std::unique_ptr<ibv_td, Deleter<DeallocTd>>;
using Mr = std::unique_ptr<ibv_mr, Deleter<ibv_dereg_mr>>;
using Channel = std::unique_ptr<ibv_comp_channel, Deleter<ibv_destroy_comp_channel>>;
using Cq = std::unique_ptr<ibv_cq, Deleter<ibv_destroy_cq>>;
using Wq = std::unique_ptr<ibv_wq, Deleter<DestroyWq>>;
using Table = std::unique_ptr<ibv_rwq_ind_table, Deleter<DestroyTable>>;
using Qp = std::unique_ptr<ibv_qp, Deleter<ibv_destroy_qp>>;
using Flow = std::unique_ptr<ibv_flow, Deleter<DestroyFlow>>;
using Counters = std::unique_ptr<ibv_counters, Deleter<DestroyCounters>>;

// "ibv_create_flow on mlx5_0: Operation not permitted; nicd needs CAP_NET_RAW".
absl::Status Error(absl::string_view call, const ibv_context* context, int error);

// Takes the result of a call that returns null and sets errno.
template <typename Handle>
absl::StatusOr<Handle> Own(typename Handle::pointer object, absl::string_view call,
                           const ibv_context* context) {
  if (object == nullptr) return Error(call, context, errno);
  return Handle(object);
}

// Takes the result of a call that returns an errno value.
inline absl::Status Check(int error, absl::string_view call, const ibv_context* context) {
  return error == 0 ? absl::OkStatus() : Error(call, context, error);
}

absl::StatusOr<Mr> Register(ibv_pd* pd, void* address, size_t bytes, unsigned access);

// The card addresses the range by its offset in the dma-buf.
absl::StatusOr<Mr> RegisterDmaBuf(ibv_pd* pd, int fd, uint64_t offset, size_t bytes, int access);

// QPs made on `pd` share a doorbell register of their own, and the library takes no lock for them.
struct ThreadDomain {
  static absl::StatusOr<ThreadDomain> Create(ibv_pd* parent);

  Td td;
  Pd pd;
};

// A channel whose descriptor does not block.
absl::StatusOr<Channel> CreateChannel(ibv_context* context);

// Firmware refuses unless `from` is the queue's true state, which the kernel does not track.
absl::Status SetState(ibv_wq* wq, ibv_wq_state from, ibv_wq_state to);

// For a raw packet QP.
absl::Status SetState(ibv_qp* qp, ibv_qp_state state, uint8_t port);

}  // namespace nicd::verbs
