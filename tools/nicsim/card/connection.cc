#include "tools/nicsim/card/connection.h"

#include <infiniband/verbs.h>

#include <algorithm>
#include <map>

namespace nicsim {
namespace {

enum Opcode : uint8_t {
  kWrite = 0x08,
  kSend = 0x0a,
  kRead = 0x10,
  kCompareAndSwap = 0x11,
  kFetchAndAdd = 0x12
};

// A WQE is its control segment, the remote address, an atomic's operands, and then the data.
constexpr size_t kOpcodeAt = 3;
constexpr size_t kSegment = 16;
constexpr uint32_t kInlineData = 1u << 31;

// Guarded by the model's lock, like everything else.
std::map<Connection::Address, Connection*>& Fabric() {
  static auto& fabric = *new std::map<Connection::Address, Connection*>;
  return fabric;
}

size_t SizeOf(std::span<const std::span<uint8_t>> pieces) {
  size_t size = 0;
  for (const auto piece : pieces) size += piece.size();
  return size;
}

// `to` is at least as long as `from`.
void Copy(std::span<const std::span<uint8_t>> from, std::span<const std::span<uint8_t>> to) {
  size_t next = 0;
  std::span<uint8_t> room;
  for (std::span<uint8_t> piece : from) {
    while (!piece.empty()) {
      while (room.empty()) room = to[next++];
      const size_t size = std::min(piece.size(), room.size());
      std::memmove(room.data(), piece.data(), size);
      piece = piece.subspan(size);
      room = room.subspan(size);
    }
  }
}

}  // namespace

Connection::Connection(Hardware& hardware, Address own, const WorkRing& receive,
                       uint32_t receive_wqe_size, bool scatters_to_cqe)
    : hardware_(hardware),
      own_(own),
      receive_(receive),
      receive_wqe_size_(receive_wqe_size),
      scatters_to_cqe_(scatters_to_cqe) {
  Fabric()[own_] = this;
}

Connection::~Connection() { Fabric().erase(own_); }

void Connection::Connect(std::optional<Address> peer, uint8_t traffic_class) {
  peer_ = peer;
  if (peer) hardware_.stats.traffic_class = traffic_class;
  if (!peer) received_ = 0;
}

Connection* Connection::Peer() const {
  const auto found = peer_ ? Fabric().find(*peer_) : Fabric().end();
  return found != Fabric().end() && found->second->peer_ == own_ ? found->second : nullptr;
}

bool Connection::MustWait(FrameView wqe) const {
  const Connection* peer = Peer();
  return wqe[kOpcodeAt] == kSend && peer != nullptr &&
         static_cast<uint16_t>(LoadRecord(*peer->receive_.record)) == peer->received_;
}

bool Connection::Resolve(FrameView segments, MemoryKeys::Access access, Pieces& pieces) const {
  for (; segments.size() >= kSegment; segments = segments.subspan(kSegment)) {
    if (const uint32_t header = Load32(segments.data());
        (header & kInlineData) != 0 && access == MemoryKeys::Access::kRead) {
      pieces.emplace_back(const_cast<uint8_t*>(&segments[4]),
                          std::min<size_t>(header & ~kInlineData, segments.size() - 4));
      break;
    }
    const DataSegment segment(segments.data());
    if (segment.key == DataSegment::kEndOfList) break;
    const auto memory = receive_.keys->Resolve(segment, receive_.domain, access, own_.qp_number);
    if (!memory) return false;
    memory->AppendTo(pieces);
  }
  return true;
}

std::optional<Extent> Connection::Remote(FrameView wqe, size_t bytes, uint32_t access) const {
  if ((access_ & access) == 0) return std::nullopt;
  return receive_.keys->ResolveRemote(Load32(&wqe[kSegment + 8]), Load64(&wqe[kSegment]), bytes,
                                      receive_.domain, access);
}

Syndrome Connection::Receive(const Pieces& message) {
  const FrameView wqe(
      receive_.entries.At(size_t{received_ & (receive_.count - 1)} * receive_wqe_size_),
      receive_wqe_size_);
  Pieces buffers;
  Syndrome syndrome =
      Resolve(wqe, MemoryKeys::Access::kWrite, buffers) ? kNoError : kProtectionError;
  if (syndrome == kNoError && SizeOf(buffers) < SizeOf(message)) syndrome = kLengthError;

  Cqe cqe{};
  cqe.op_own = (syndrome == kNoError ? Cqe::kReceived : Cqe::kReceiveError) << 4;
  if (syndrome == kNoError && scatters_to_cqe_ && SizeOf(message) <= Cqe::kScatterBytes) {
    // The library copies it to the WQE's address, which must therefore be one that the CPU knows.
    cqe.op_own |= Cqe::kScattered;
    buffers = {{reinterpret_cast<uint8_t*>(&cqe), Cqe::kScatterBytes}};
  }
  if (syndrome == kNoError) Copy(message, buffers);
  cqe.user_index = htobe32(receive_.user_index);
  cqe.byte_count = htobe32(SizeOf(message));
  cqe.timestamp = htobe64(syndrome);
  cqe.tag_or_queue = htobe32(own_.qp_number);
  cqe.wqe_counter = htobe16(received_++);
  if (receive_.cq->HasRoom()) receive_.cq->Write(cqe);
  return syndrome == kNoError ? kNoError : kRemoteInvalidRequest;
}

// Operands are big-endian; the word and the result are in the host's order.
Syndrome Connection::Atomic(FrameView wqe, const Connection& peer) const {
  Pieces result;
  if (wqe.size() != 4 * kSegment ||
      !Resolve(wqe.subspan(3 * kSegment), MemoryKeys::Access::kWrite, result) ||
      SizeOf(result) != 8) {
    return kProtectionError;
  }
  if (Load64(&wqe[kSegment]) % 8 != 0) return kRemoteInvalidRequest;
  const std::optional<Extent> remote = peer.Remote(wqe, 8, IBV_ACCESS_REMOTE_ATOMIC);
  if (!remote) return kRemoteAccessError;
  uint8_t* word = remote->pages->At(remote->offset);
  uint64_t value = 0;
  std::memcpy(&value, word, 8);
  Copy(Pieces{{reinterpret_cast<uint8_t*>(&value), 8}}, result);
  const uint64_t operand = Load64(&wqe[2 * kSegment]);
  if (wqe[kOpcodeAt] == kFetchAndAdd) {
    value += operand;
  } else if (value == Load64(&wqe[2 * kSegment + 8])) {
    value = operand;
  }
  std::memcpy(word, &value, 8);
  return kNoError;
}

Syndrome Connection::Execute(FrameView wqe) {
  Connection* peer = Peer();
  if (peer == nullptr) return kRetriesExceeded;
  ++hardware_.stats.rdma_requests;
  const uint8_t opcode = wqe[kOpcodeAt];
  if (opcode == kCompareAndSwap || opcode == kFetchAndAdd) return Atomic(wqe, *peer);
  const size_t headers = (opcode == kSend ? 1 : 2) * kSegment;
  if ((opcode != kSend && opcode != kWrite && opcode != kRead) || wqe.size() < headers)
    return kOperationError;

  Pieces local;
  if (!Resolve(wqe.subspan(headers),
               opcode == kRead ? MemoryKeys::Access::kWrite : MemoryKeys::Access::kRead, local))
    return kProtectionError;
  if (opcode == kSend) return peer->Receive(local);
  const size_t bytes = SizeOf(local);
  if (bytes == 0) return kNoError;
  const std::optional<Extent> memory =
      peer->Remote(wqe, bytes, opcode == kRead ? IBV_ACCESS_REMOTE_READ : IBV_ACCESS_REMOTE_WRITE);
  if (!memory) return kRemoteAccessError;
  Pieces remote;
  memory->AppendTo(remote);
  opcode == kRead ? Copy(remote, local) : Copy(local, remote);
  if (uint32_t& errors = peer->hardware_.faults.rx_errors; opcode == kWrite && errors > 0) {
    --errors;
    *memory->pages->At(memory->offset + bytes / 2) ^= 0x10;
  }
  return kNoError;
}

}  // namespace nicsim
