#include "tools/bench/xdp/roles.h"

#include <arpa/inet.h>
#include <linux/if_packet.h>
#include <net/if.h>
#include <nicd/nicd.h>

#include "daemon/util/clock.h"
#include "tests/support/frames.h"
#include "tools/bench/common/eal.h"
#include "tools/bench/common/machine.h"
#include "tools/bench/common/report.h"

namespace nicd::bench {
namespace {

constexpr size_t kBatch = 64;
constexpr Nanos kSilence = 2 * kSecond;

class PacedSender final : public Role {
 public:
  PacedSender(const std::string& device, bool unclaimed)
      : frame_(test::FrameBuilder({.dst = kGroup, .dst_port = kPort}).Numbered(0, 64)),
        socket_(socket(AF_PACKET, SOCK_RAW, 0)) {
    if (unclaimed) frame_[12] = 0x88, frame_[13] = 0xb5;  // An ethertype for experiments.
    const sockaddr_ll address = {.sll_family = AF_PACKET,
                                 .sll_ifindex = static_cast<int>(if_nametoindex(device.c_str()))};
    Require(bind(socket_.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0,
            "cannot bind a packet socket");
  }

  Outcome Round(const Order& order) override {
    iovec frame = {frame_.data(), frame_.size()};
    std::array<mmsghdr, kBurst> messages;
    messages.fill({.msg_hdr = {.msg_iov = &frame, .msg_iovlen = 1}});
    Series costs;
    for (uint64_t sent = 0; sent < order.packets; sent += kBurst) {
      const Nanos start = Now();
      Require(sendmmsg(socket_.get(), messages.data(), kBurst, 0) == kBurst, "sendmmsg failed");
      costs.push_back(static_cast<double>(Now() - start) / kBurst);
      while (Now() - start < static_cast<Nanos>(kBurst * kSecond / kPacketsPerSecond)) {
      }
    }
    return {.per_packet = Median(costs)};
  }

 private:
  test::Frame frame_;
  shm::Fd socket_;
};

class Receiver : public Role {
 public:
  Outcome Round(const Order& order) final {
    const Nanos start = Now(CLOCK_PROCESS_CPUTIME_ID);
    for (uint64_t packets = 0; packets < order.packets;) {
      const uint64_t batch = Receive();
      Require(batch > 0, "packets were lost; is the machine busy?");
      packets += batch;
    }
    return {.per_packet = static_cast<double>(Now(CLOCK_PROCESS_CPUTIME_ID) - start) /
                          static_cast<double>(order.packets)};
  }

 protected:
  // 0 after kSilence.
  virtual uint64_t Receive() = 0;

  static void Touch(const void* packet) { *static_cast<const volatile uint8_t*>(packet); }
};

class Udp final : public Receiver {
 public:
  explicit Udp(const std::string& device) : socket_(socket(AF_INET, SOCK_DGRAM, 0)) {
    const ip_mreqn join = {.imr_multiaddr = {inet_addr(kGroup)},
                           .imr_ifindex = static_cast<int>(if_nametoindex(device.c_str()))};
    Set(SOL_SOCKET, SO_REUSEADDR, 1);
    Set(SOL_SOCKET, SO_RCVBUFFORCE, 16 << 20);
    Set(SOL_SOCKET, SO_RCVTIMEO, timeval{.tv_sec = kSilence / kSecond});
    Set(SOL_SOCKET, SO_BINDTOIFINDEX, join.imr_ifindex);
    Set(IPPROTO_IP, IP_ADD_MEMBERSHIP, join);
    const sockaddr_in address = {
        .sin_family = AF_INET, .sin_port = htons(kPort), .sin_addr = join.imr_multiaddr};
    Require(bind(socket_.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0,
            "cannot bind a UDP socket");
    for (size_t i = 0; i < kBatch; ++i) {
      vectors_[i] = {buffers_[i].data(), buffers_[i].size()};
      messages_[i] = {.msg_hdr = {.msg_iov = &vectors_[i], .msg_iovlen = 1}};
    }
  }

 private:
  template <typename T>
  void Set(int level, int option, const T& value) {
    Require(setsockopt(socket_.get(), level, option, &value, sizeof value) == 0,
            "setsockopt failed");
  }

  uint64_t Receive() override {
    const int count = recvmmsg(socket_.get(), messages_.data(), kBatch, MSG_WAITFORONE, nullptr);
    for (int i = 0; i < count; ++i) Touch(buffers_[i].data());
    return std::max(count, 0);
  }

  shm::Fd socket_;
  std::array<std::array<uint8_t, 2048>, kBatch> buffers_;
  std::array<iovec, kBatch> vectors_;
  std::array<mmsghdr, kBatch> messages_;
};

class Nicd final : public Receiver {
 public:
  Nicd(const std::string& run_dir, const std::string& flow) {
    const nicd_options options = {.size = sizeof options, .run_dir = run_dir.c_str()};
    nicd_error error = {};
    const int status = nicd_attach(flow.c_str(), &options, &reader_, &error);
    Require(status == NICD_OK, error.message);
  }
  ~Nicd() override { nicd_detach(reader_); }

 private:
  uint64_t Receive() override {
    std::array<nicd_entry, kBatch> entries;
    const int count = nicd_receive_wait(reader_, entries.data(), entries.size(), kSilence);
    for (int i = 0; i < count; ++i) {
      Require((entries[i].flags & NICD_NOTICE) == 0, "a reader lost packets");
      Touch(entries[i].data);
    }
    nicd_release_all(reader_);
    return std::max(count, 0);
  }

  nicd_reader* reader_ = nullptr;
};

class Dpdk final : public Receiver {
 public:
  Dpdk(const std::string& device, const std::string& scratch) {
    StartEal(scratch, {"--no-pci", "--vdev", "net_af_xdp,iface=" + device});
    StartPort({.descriptors = 2048});
  }

 private:
  uint64_t Receive() override {
    std::array<rte_mbuf*, kBatch> packets;
    for (const Nanos deadline = Now() + kSilence; Now() < deadline;) {
      const uint16_t count = rte_eth_rx_burst(0, 0, packets.data(), kBatch);
      for (uint16_t i = 0; i < count; ++i) Touch(rte_pktmbuf_mtod(packets[i], void*));
      rte_pktmbuf_free_bulk(packets.data(), count);
      if (count > 0) return count;
    }
    return 0;
  }
};

}  // namespace

RoleMaker Sender(const std::string& device, bool unclaimed) {
  return [=] { return std::make_unique<PacedSender>(device, unclaimed); };
}
RoleMaker SocketReceiver(const std::string& device) {
  return [=] { return std::make_unique<Udp>(device); };
}
RoleMaker NicdReceiver(const std::string& run_dir, const std::string& flow) {
  return [=] { return std::make_unique<Nicd>(run_dir, flow); };
}
RoleMaker DpdkReceiver(const std::string& device, const std::string& scratch) {
  return [=] { return std::make_unique<Dpdk>(device, scratch); };
}

}  // namespace nicd::bench
