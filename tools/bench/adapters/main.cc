// The CPU time that a receiving process spends on each waiting packet: with libnicd, through the
// libpcap and socket libraries of `nicctl run`, and with a kernel socket.
#include <arpa/inet.h>
#include <linux/if_packet.h>
#include <net/if.h>
#include <pcap/pcap.h>

#include <list>
#include <nicd/nicd.hpp>

#include "tests/support/frames.h"
#include "tools/bench/common/daemon.h"
#include "tools/bench/common/report.h"

namespace nicd::bench {
namespace {

constexpr int kRounds = 41;
constexpr uint32_t kBacklog = 8192;
constexpr uint32_t kBatch = 64;
constexpr uint32_t kPayloadBytes = 64;
constexpr uint16_t kPort = 5000;

// Takes some of the waiting packets, reads a byte of each, and returns how many.
using Take = std::function<uint32_t()>;
volatile uint8_t last_byte = 0;

Take FromLibnicd(const std::string& flow) {
  return [reader = std::make_shared<Reader>(flow)] {
    const Batch batch = reader->TryReceive();
    // The adapters prefetch, and so this does too.
    for (const nicd_entry& entry : batch.entries())
      __builtin_prefetch(entry.data + entry.length - 1);
    for (const nicd_entry& entry : batch.entries()) last_byte = entry.data[entry.length - 1];
    reader->ReleaseAll();
    return batch.entries().size();
  };
}

std::shared_ptr<pcap_t> OpenLive(const std::string& flow) {
  char error[PCAP_ERRBUF_SIZE] = "";
  pcap_t* const handle = pcap_open_live(("nicd:" + flow).c_str(), 0, 0, 1000, error);
  Require(handle != nullptr, error);
  return {handle, pcap_close};
}

Take FromDispatch(const std::string& flow) {
  return [handle = OpenLive(flow)] {
    const auto read = [](u_char*, const pcap_pkthdr* header, const u_char* data) {
      last_byte = data[header->caplen - 1];
    };
    return std::max(pcap_dispatch(handle.get(), kBatch, read, nullptr), 0);
  };
}

Take FromNextEx(const std::string& flow) {
  return [handle = OpenLive(flow)] {
    pcap_pkthdr* header = nullptr;
    const u_char* data = nullptr;
    uint32_t count = 0;
    for (; count < kBatch && pcap_next_ex(handle.get(), &header, &data) == 1; ++count)
      last_byte = data[header->caplen - 1];
    return count;
  };
}

class Socket {
 public:
  Socket(const std::string& device, const std::string& group)
      : fd_(socket(AF_INET, SOCK_DGRAM | SOCK_NONBLOCK, 0)) {
    const sockaddr_in name = {AF_INET, htons(kPort), {inet_addr(group.c_str())}};
    const ip_mreqn join = {name.sin_addr, {}, static_cast<int>(if_nametoindex(device.c_str()))};
    const int room = 64 << 20;
    Require(setsockopt(fd_.get(), SOL_SOCKET, SO_RCVBUFFORCE, &room, sizeof room) == 0 &&
                bind(fd_.get(), reinterpret_cast<const sockaddr*>(&name), sizeof name) == 0 &&
                setsockopt(fd_.get(), SOL_IP, IP_ADD_MEMBERSHIP, &join, sizeof join) == 0,
            "cannot open a socket");
    for (uint32_t i = 0; i < kBatch; ++i) {
      parts_[i] = {buffers_[i], sizeof buffers_[i]};
      messages_[i].msg_hdr = {&names_[i], sizeof names_[i], &parts_[i], 1};
    }
  }

  uint32_t TakeMany() {
    const int count = std::max(recvmmsg(fd_.get(), messages_, kBatch, 0, nullptr), 0);
    for (int i = 0; i < count; ++i) last_byte = buffers_[i][messages_[i].msg_len - 1];
    return count;
  }
  uint32_t TakeOne() {
    if (recv(fd_.get(), buffers_[0], sizeof buffers_[0], 0) != kPayloadBytes) return 0;
    last_byte = buffers_[0][kPayloadBytes - 1];
    return 1;
  }

 private:
  shm::Fd fd_;
  uint8_t buffers_[kBatch][2048];
  sockaddr_in names_[kBatch];
  iovec parts_[kBatch];
  mmsghdr messages_[kBatch];
};

struct Contender {
  // From the other core, where nicd runs too, so that every contender finds its packets cold.
  void Offer(std::array<uint32_t, 2> cores) const {
    PinTo(cores[0]);
    const shm::Fd wire(socket(AF_PACKET, SOCK_RAW, 0));
    const sockaddr_ll to = {.sll_family = AF_PACKET,
                            .sll_ifindex = static_cast<int>(if_nametoindex(peer.c_str()))};
    const test::FrameBuilder builder({.dst = group, .dst_port = kPort});
    for (uint32_t i = 1; i <= kBacklog; ++i) {
      const test::Frame frame = builder.Numbered(i, builder.header_bytes() + kPayloadBytes);
      Require(sendto(wire.get(), frame.data(), frame.size(), 0,
                     reinterpret_cast<const sockaddr*>(&to), sizeof to) > 0,
              "cannot send");
      if (i % 128 == 0) usleep(200);
    }
    PinTo(cores[1]);
    usleep(10'000);
  }

  void Round(std::array<uint32_t, 2> cores) {
    Offer(cores);
    const Nanos start = Now(CLOCK_THREAD_CPUTIME_ID);
    for (uint32_t taken = 0, count = 0; taken < kBacklog; taken += count) {
      if ((count = take()) == 0) throw std::runtime_error(name + " lost packets");
    }
    costs.push_back(static_cast<double>(Now(CLOCK_THREAD_CPUTIME_ID) - start) / kBacklog);
  }

  std::string name, peer, group;
  Take take;
  Series costs;
};

void Run(Report& report) {
  Require(geteuid() == 0, "this benchmark needs root, to load an XDP program");
  const std::array<uint32_t, 2> cores = TwoCores();
  EnterPrivateNetwork();
  Shell("echo 0 | tee /proc/sys/net/ipv4/conf/*/rp_filter >/dev/null");
  PinTo(cores[0]);
  const Daemon daemon;
  setenv("NICD_RUN_DIR", daemon.run_dir().c_str(), 1);

  std::list<Contender> all;
  std::vector<std::function<void()>> openings;
  const auto add = [&](const std::string& name, bool through_nicd,
                       const auto& open) -> const Series& {
    const std::string device = absl::StrCat("in", all.size());
    const std::string group = absl::StrCat("239.1.2.", all.size());
    const std::string peer = AddPair(device);
    if (through_nicd) daemon.Serve(device, group, kPort);
    openings.push_back([=, &contender = all.emplace_back(Contender{name, peer, group})] {
      contender.take = open(device, group);
    });
    return all.back().costs;
  };
  const auto by_flow = [](Take (*open)(const std::string&)) {
    return [open](const std::string& flow, const std::string&) { return open(flow); };
  };
  const auto by_socket = [](uint32_t (Socket::*take)()) {
    return [take](const std::string& device, const std::string& group) -> Take {
      return std::bind_front(take, std::make_shared<Socket>(device, group));
    };
  };
  const Series& libnicd = add("libnicd", true, by_flow(FromLibnicd));
  const Series& dispatch = add("pcap_dispatch", true, by_flow(FromDispatch));
  const Series& next_ex = add("pcap_next_ex", true, by_flow(FromNextEx));
  const Series& our_many = add("recvmmsg, from nicd", true, by_socket(&Socket::TakeMany));
  const Series& their_many = add("recvmmsg, from the kernel", false, by_socket(&Socket::TakeMany));
  const Series& our_one = add("recv, from nicd", true, by_socket(&Socket::TakeOne));
  const Series& their_one = add("recv, from the kernel", false, by_socket(&Socket::TakeOne));
  // After the last fork, which would have made each socket a shared one.
  for (const auto& open : openings) open();
  for (int round = 0; round < kRounds; ++round) {
    for (Contender& contender : all) contender.Round(cores);
  }

  report.Note(absl::StrCat(
      "The receiving thread's CPU time for ", kBacklog, " waiting multicast datagrams of ",
      kPayloadBytes, " bytes, on veth. Neither nicd's time nor the kernel's softirq is in it."));
  for (const Contender& contender : all)
    report.Add("receiving", contender.name, "ns/packet", contender.costs);
  for (const auto& [name, costs] :
       {std::pair{"pcap_dispatch", dispatch}, {"pcap_next_ex", next_ex}}) {
    Series excess(costs.size());
    std::ranges::transform(costs, libnicd, excess.begin(), std::minus());
    report.Add("beyond libnicd", name, "ns/packet", excess);
  }
  report.AddRatio("recvmmsg_over_kernel", Over(our_many, their_many));
  report.AddRatio("recv_over_kernel", Over(our_one, their_one));
}

}  // namespace
}  // namespace nicd::bench

int main(int argc, char** argv) {
  using nicd::bench::Daemon;
  // It runs itself again with the libraries, which its own children do not get.
  const std::string libraries = Daemon::Program("client/pcap/libnicd-pcap.so") + ":" +
                                Daemon::Program("client/udp/libnicd-udp.so");
  if (const char* preloaded = getenv("LD_PRELOAD");
      preloaded == nullptr || preloaded != libraries) {
    setenv("LD_PRELOAD", libraries.c_str(), 1);
    return execv("/proc/self/exe", argv);
  }
  unsetenv("LD_PRELOAD");
  return nicd::bench::Main(argc, argv, "adapters", nicd::bench::Run);
}
