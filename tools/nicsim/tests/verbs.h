// A small verbs program. It reads rings through rdma-core's own definitions, not the model's.
#pragma once

#include <infiniband/mlx5dv.h>
#include <infiniband/verbs.h>

#include <cstring>
#include <functional>
#include <memory>
#include <vector>

#include "tools/nicsim/simulator.h"

namespace nicsim {

template <typename T>
using Owned = std::unique_ptr<T, int (*)(T*)>;

// Throws Error, with errno's text, if the object is null.
template <typename T>
Owned<T> Own(T* object, int (*destroy)(T*)) {
  if (object == nullptr) throw Error(std::strerror(errno));
  return {object, destroy};
}

// Returns null if the device is not listed or does not open.
ibv_context* OpenDevice(const std::string& name);

struct Nic {
  explicit Nic(const std::string& name = "mlx5_0");

  // Returns the type of the next asynchronous event, or -1 if there is none.
  int NextEvent() const;

  Owned<ibv_context> context;
  Owned<ibv_pd> pd;
};

class Match {
 public:
  Match& Vlan(uint16_t id);
  Match& Ipv4(const char* dst = "0.0.0.0", uint32_t mask = 0);
  Match& Ipv6();
  Match& Udp(uint16_t port, uint16_t mask = 0xffff);
  Match& Tag(uint32_t tag);
  Match& Priority(uint16_t priority, uint32_t flags = 0);

  template <typename Spec>
  Match& Add(Spec spec) {
    spec.size = sizeof(spec);
    const auto* bytes = reinterpret_cast<const uint8_t*>(&spec);
    specs_.insert(specs_.end(), bytes, bytes + sizeof(spec));
    ++attributes_.num_of_specs;
    return *this;
  }

  ibv_flow* Create(ibv_qp* qp) const;

 private:
  ibv_flow_attr attributes_{.port = 1};
  std::vector<uint8_t> specs_;
};

struct Completion {
  Frame frame;
  uint8_t syndrome = 0;
  uint16_t flags = 0;
  uint32_t tag = 0;
  uint32_t hash = 0;
  uint8_t hash_type = 0;
  uint64_t tick = 0;
};

struct RingShape {
  uint32_t log_stride_size = 8;
  uint32_t log_strides = 6;
  uint32_t wqes = 4;
  bool scatter = false;  // One segment for each stride.
  uint8_t mini_format = 0;
  int cq_entries = 511;
};

// A striding WQ with its CQ and buffers, all posted.
struct StridingRing {
  StridingRing(const Nic& nic, const RingShape& shape = {});

  void SetState(ibv_wq_state from, ibv_wq_state to) const;
  void Start();
  mlx5_wqe_data_seg& Segment(uint32_t wqe, uint32_t index = 0) const;

  // Takes all completions but fillers, and reposts finished WQEs.
  std::vector<Completion> Poll();
  std::vector<Frame> PollFrames();

  RingShape shape;
  std::vector<uint8_t> memory;
  Owned<ibv_mr> mr;
  Owned<ibv_cq> cq;
  Owned<ibv_wq> wq;
  mlx5dv_cq raw_cq{};
  mlx5dv_rwq raw_wq{};
  bool repost = true;

 private:
  uint8_t* Stride(uint32_t wqe, uint32_t stride);
  mlx5_cqe64& Slot(uint32_t index) const;
  void Take(const mlx5_cqe64& cqe, uint32_t byte_count, std::vector<Completion>& out);

  uint32_t consumed_ = 0;
  uint32_t wqe_ = 0;
  uint32_t stride_ = 0;
};

// A hash QP over rings, with Microsoft's well-known key.
struct HashQp {
  HashQp(const Nic& nic, const std::vector<StridingRing*>& rings, uint64_t fields = 0);
  void Add(const Match& match) { flows.push_back(Own(match.Create(qp.get()), ibv_destroy_flow)); }

  Owned<ibv_rwq_ind_table> table;
  Owned<ibv_qp> qp;
  std::vector<Owned<ibv_flow>> flows;
};

// A raw packet QP in RTS, used only through ibv_post_send, ibv_post_recv and ibv_poll_cq.
struct PlainQp {
  explicit PlainQp(const Nic& nic, ibv_comp_channel* channel = nullptr);

  void Start() const;
  void ReceiveAll() { flow = Own(Match().Create(qp.get()), ibv_destroy_flow); }
  void Post(std::vector<ibv_sge> pieces) const;
  void Send(const Frame& frame, unsigned flags = IBV_SEND_SIGNALED);
  ibv_sge Piece(size_t offset, uint32_t size) const;
  std::vector<ibv_wc> Poll() const;

  std::vector<uint8_t> memory;
  Owned<ibv_mr> mr;
  Owned<ibv_cq> cq;
  Owned<ibv_qp> qp;
  Owned<ibv_flow> flow{nullptr, nullptr};
};

}  // namespace nicsim
