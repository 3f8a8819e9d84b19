// The XDP program and its maps, which say what frames it takes from the kernel.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "base/status.h"
#include "daemon/flow/pattern.h"
#include "shm/fd.h"

struct ring_buffer;
struct select_bpf;  // bpftool makes this of select.bpf.c.

namespace nicd::xdp {

// For an errno of attaching a program. AlreadyExists if the device has another.
absl::Status AttachError(int error, bool native);

class Filter {
 public:
  static absl::StatusOr<Filter> Load();

  // Whether the program can see frames that span several buffers.
  bool fragments() const { return fragments_; }

  // The program stays on the device for as long as the descriptor is open, and no longer.
  absl::StatusOr<shm::Fd> Attach(uint32_t ifindex, bool native) const;

  // The kernel forgets a socket when it is closed.
  absl::Status SetSocket(uint32_t queue, int socket) const;

  // Readable while the program has copies of IGMP or MLD queries that it took from the kernel.
  int queries_fd() const { return queries_; }
  using TakeQuery = absl::FunctionRef<void(std::span<const uint8_t>)>;
  void TakeQueries(TakeQuery take);

  // Patterns are counted. Add is all or nothing, and comes after CheckRoom.
  absl::Status CheckRoom(std::span<const Pattern> patterns) const;
  absl::Status Add(std::span<const Pattern> patterns);
  void Remove(std::span<const Pattern> patterns);

 private:
  struct Close {
    void operator()(select_bpf* object) const;
    void operator()(ring_buffer* ring) const;
  };
  struct Taking {
    TakeQuery* take;
    int count;
  };
  struct Slot {
    Key mask;
    uint32_t patterns;
  };

  Filter() = default;
  int TryLoad(bool fragments);
  absl::Status Insert(const Pattern& pattern);
  void Erase(const Pattern& pattern);
  uint32_t SlotOf(const Key& mask) const;
  bool WriteSlot(uint32_t slot, const Key& mask, uint64_t state) const;

  std::unique_ptr<select_bpf, Close> object_;  // Owns the five descriptors below.
  int program_ = -1;
  int masks_ = -1;
  int patterns_ = -1;
  int sockets_ = -1;
  int queries_ = -1;
  std::unique_ptr<Taking> taking_ = std::make_unique<Taking>();  // libbpf has its address.
  std::unique_ptr<ring_buffer, Close> query_ring_;
  bool fragments_ = false;
  std::vector<Slot> slots_;
  absl::flat_hash_map<Pattern, uint32_t> users_;
};

}  // namespace nicd::xdp
