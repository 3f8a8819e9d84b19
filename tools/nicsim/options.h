// What card the model plays, and what can be made to go wrong with it.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace nicsim {

enum class Card {
  kCx4,    // No striding RQ. Sends need 18 inline bytes.
  kCx4Lx,  // At least 512 strides a WQE, no CSUM_STRIDX. Sends need 18 inline bytes.
  kCx5,    // From here on: 8 strides a WQE, CSUM_STRIDX, enhanced multi-packet sends.
  kCx6Dx,
  kCx7,
};

// Bits of Options::without.
enum Capability : uint32_t {
  kStriding = 1 << 0,
  kCompression = 1 << 1,
  kCsumStridx = 1 << 2,
  kFlowCounters = 1 << 3,
  kCqeV1 = 1 << 4,
  kEnhancedMpw = 1 << 5,
  kDmabuf = 1 << 6,
  kClockInfo = 1 << 7,
  kRss = 1 << 8,
  kDropCounters = 1 << 9,  // Neither out_of_buffer nor rx_discards_phy can be read.
  kRelaxedOrdering = 1 << 10,
  kDelayDrop = 1 << 11,
  kEndPadding = 1 << 12,
  kFreeRunningClock = 1 << 13,  // Without it, CQEs can only be stamped in real time.
  kTunnelOffloads = 1 << 14,
};

// What the first PCI function is to the kernel.
enum class Function {
  kPhysical,
  kVirtual,
  kSwitchdev,  // Its RDMA device has two representors as ports 1 and 2, and the uplink as port 3.
};

enum class Object { kContext, kPd, kMr, kChannel, kCq, kWq, kTable, kQp, kFlow, kCounters };
inline constexpr int kObjectKinds = 10;

struct Fault {
  enum Kind {
    kNoNetRaw,      // Raw QPs, WQs and flow rules are refused with EPERM.
    kMemlock,       // Registering more than `value` bytes in all fails with ENOMEM.
    kNoDevice,      // The port is missing from the device list.
    kFailCreate,    // The `value`th next creation of an `object` fails with ENOMEM (1: the next).
    kRxError,       // The next packet delivered gets an error CQE; its queue carries on.
                    // On a reliable connection, the next write to arrive has a wrong byte.
    kRxFatal,       // The next packet delivered gets an error CQE; its queue stops and flushes.
    kTxFatal,       // The next send WQE gets an error CQE; its queue stops and flushes.
    kCqOverrun,     // The CQ of the next packet delivered overruns: IBV_EVENT_CQ_ERR.
    kLinkDown,      // IBV_EVENT_PORT_ERR; nothing is received or sent.
    kLinkUp,        // IBV_EVENT_PORT_ACTIVE.
    kDeviceFatal,   // IBV_EVENT_DEVICE_FATAL; open contexts give EIO; the device leaves the list.
    kDeviceReturn,  // Lists the device again, with zeroed drop counters. Old contexts stay dead.
    kPortDrops,     // Adds `value` to rx_discards_phy.
    kOutOfBuffer,   // Adds `value` to out_of_buffer, which has 32 bits.
    kDmabufMove,    // Every registered dma-buf loses its pages. One registered later works.
    kLateAttach,    // As when mlx5_ib finds the link up: its next loss raises no event.
    kRename,        // The port's netdev becomes "eth" and `value`.
    kBond,          // One device, mlx5_bond_0, replaces both and takes both ports' frames.
    kUnbond,
    kClear,  // Lifts kNoNetRaw, kMemlock, kFailCreate and the faults waiting for a packet.
  };

  Kind kind = kClear;
  uint64_t value = 0;
  Object object = Object::kContext;
  int port = 0;  // kNoNetRaw, kMemlock and kFailCreate apply to all ports.
};

struct Options {
  Card card = Card::kCx6Dx;
  uint32_t without = 0;  // Capabilities withheld from the card.
  int ports = 1;         // 1 or 2: mlx5_0 and mlx5_1. What one of two sends, the other receives.
  Function function = Function::kPhysical;
  int numa_node = 0;
  std::string netdev;  // The netdev of port 0. By default port N's is "nicsimN".

  uint32_t clock_khz = 156'250;  // 1,000 to 4,000,000.

  uint32_t max_block = 64;              // Packets in a compressed block: 2 to 64.
  bool blocks_cross_ring_end = false;   // DPDK's vector path cannot take such blocks.
  uint32_t extra_strides = 0;           // Consumed by each packet beyond those it fills: 0 to 7.
  bool newest_group_wins = false;       // Among overlapping rules of one table.
  bool consumer_index_16_bits = false;  // Tolerates DPDK's truncated CQ consumer index.
  bool print_violations = true;

  std::vector<Fault> faults;  // In force from the start.
};

// These throw Error, naming what is out of range.
void Validate(const Options& options);
void Validate(const Options& options, const Fault& fault);
void ValidatePort(const Options& options, int port);

// The command line's spellings, such as "cx5", "csum-stridx", "cq" and "fail-create=cq:2".
std::optional<Card> ParseCard(std::string_view name);
std::optional<Function> ParseFunction(std::string_view name);
std::optional<Capability> ParseCapability(std::string_view name);
std::optional<Fault> ParseFault(std::string_view text);
std::string_view Name(Card card);
std::string_view Name(Fault::Kind kind);
std::string_view Name(Object object);

}  // namespace nicsim
