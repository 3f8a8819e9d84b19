#include "tools/bench/xdp/roles.h"

#include <arpa/inet.h>
#include <linux/if_packet.h>
#include <net/if.h>
#include <nicd/nicd.h>

#include "base/clock.h"
#include "tests/support/frames.h"
#include "tools/bench/common/eal.h"
#include "tools/bench/common/machine.h"
#include "tools/bench/common/report.h"

namespace nicd::bench {
namespace {

constexpr size_t kBatch = 64;
constexpr size_t kPayloadAt = 42;
constexpr Nanos kSilence = 2 * kSecond;

class PacedSender final : public Role {
 public:
  PacedSender(const std::string& device, bool unclaimed)
      : frame_(test::FrameBuilder({.dst = kGroup, .dst_port = kPort}).Numbered(0, 64)),
        socket_(socket(AF_PACKET, SOCK_RAW, 0)) {
    frame_[kPayloadAt - 2] = frame_[kPayloadAt - 1] = 0;  // No checksum, as the payload changes.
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
    for (uint64_t sent = 0; sent < order.packets; sent += order.burst) {
      const Nanos start = Now();
      std::memcpy(&frame_[kPayloadAt], &start, sizeof start);
      Require(sendmmsg(socket_.get(), messages.data(), order.burst, 0) == int64_t{order.burst},
              "sendmmsg failed");
      costs.push_back(static_cast<double>(Now() - start) / order.burst);
      while (Now() - start < static_cast<Nanos>(kSecond / kBurstsPerSecond)) {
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
    waits_.assign(order.packets + kBatch, 0);
    count_ = 0;
    const Nanos start = Now(CLOCK_PROCESS_CPUTIME_ID);
    while (count_ < order.packets) {
      const size_t before = count_;
      Receive();
      Require(count_ > before, "packets were lost; is the machine busy?");
      const auto now = static_cast<double>(Now());
      for (size_t i = before; i < count_; ++i) waits_[i] += now;
    }
    const auto cpu = static_cast<double>(Now(CLOCK_PROCESS_CPUTIME_ID) - start);
    waits_.resize(count_);
    Require(count_ == order.packets && Quantile(waits_, 0) > 0 && Quantile(waits_, 1) < kSilence,
            "a packet was repeated or damaged");
    return {cpu / static_cast<double>(count_), Median(waits_), Quantile(waits_, 0.99)};
  }

 protected:
  // Passes each packet to Read, or none after kSilence.
  virtual void Receive() = 0;

  void Read(const uint8_t* payload) {
    Nanos offered = 0;
    std::memcpy(&offered, payload, sizeof offered);
    waits_[count_++] = -static_cast<double>(offered);
  }

 private:
  Series waits_;
  size_t count_ = 0;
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

  void Receive() override {
    const int count = recvmmsg(socket_.get(), messages_.data(), kBatch, MSG_WAITFORONE, nullptr);
    for (int i = 0; i < count; ++i) Read(buffers_[i].data());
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
  void Receive() override {
    std::array<nicd_entry, kBatch> entries;
    const int count = nicd_receive_wait(reader_, entries.data(), entries.size(), kSilence);
    for (int i = 0; i < count; ++i) {
      Require((entries[i].flags & NICD_NOTICE) == 0, "a reader lost packets");
      Read(entries[i].data + kPayloadAt);
    }
    nicd_release_all(reader_);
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
  void Receive() override {
    std::array<rte_mbuf*, kBatch> packets;
    for (const Nanos deadline = Now() + kSilence; Now() < deadline;) {
      const uint16_t count = rte_eth_rx_burst(0, 0, packets.data(), kBatch);
      for (uint16_t i = 0; i < count; ++i)
        Read(rte_pktmbuf_mtod(packets[i], uint8_t*) + kPayloadAt);
      rte_pktmbuf_free_bulk(packets.data(), count);
      if (count > 0) return;
    }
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
