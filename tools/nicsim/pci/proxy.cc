#include "tools/nicsim/pci/proxy.h"

#include <poll.h>
#include <sys/socket.h>

#include <cinttypes>
#include <cstdio>

namespace nicsim {
namespace {

// QEMU's MPQemuCmd and MPQemuMsg, of include/hw/remote/mpqemu-link.h.
enum Kind : int32_t {
  kMemoryMap,
  kAnswer,
  kConfigWrite,
  kConfigRead,
  kBarWrite,
  kBarRead,
  kIntxDescriptors,
};
constexpr size_t kMaxDescriptors = 8;

struct Header {
  Kind kind;
  uint64_t size;
};
union Body {
  struct {
    uint64_t addresses[kMaxDescriptors];
    uint64_t sizes[kMaxDescriptors];
    uint64_t offsets[kMaxDescriptors];
  } map;
  struct {
    uint32_t offset;
    uint32_t value;
    uint32_t size;
  } config;
  struct {
    uint64_t address;
    uint64_t value;
    uint32_t size;
  } bar;
};
static_assert(sizeof(Header) == 16 && sizeof(Body) == 192);

bool ReceiveHeader(int socket, Header& header, std::vector<Fd>& files) {
  alignas(cmsghdr) uint8_t control[CMSG_SPACE(kMaxDescriptors * sizeof(int))];
  iovec part{&header, sizeof header};
  msghdr message{
      .msg_iov = &part, .msg_iovlen = 1, .msg_control = control, .msg_controllen = sizeof control};
  if (recvmsg(socket, &message, MSG_WAITALL | MSG_CMSG_CLOEXEC) != sizeof header) return false;
  if (const cmsghdr* rights = CMSG_FIRSTHDR(&message)) {
    for (size_t at = 0; CMSG_LEN(at) < rights->cmsg_len; at += sizeof(int)) {
      files.emplace_back(LoadRaw<int>(CMSG_DATA(rights) + at));
    }
  }
  return true;
}

}  // namespace

Proxy::Proxy(const Options& options)
    : card_(options, [this](uint64_t address, uint32_t data) { Interrupt(address, data); }) {}

std::vector<std::string> Proxy::QemuArguments() const {
  std::vector<std::string> arguments = {"-chardev",
                                        "socket,id=msi,fd=" + std::to_string(qtest_.theirs.get()),
                                        "-object", "qtest,id=qtest,chardev=msi,log=none"};
  for (int i = 0; i < PciCard::kFunctions; ++i) {
    const std::string number = std::to_string(i);
    arguments.emplace_back("-device");
    arguments.push_back("x-pci-proxy-dev,multifunction=on,id=card" + number + ",addr=10." + number +
                        ",fd=" + std::to_string(functions_[i].theirs.get()));
  }
  return arguments;
}

void Proxy::CloseQemusEnds() {
  for (SocketPair& function : functions_) function.theirs = Fd();
  qtest_.theirs = Fd();
}

// The proxy device has no interrupts without KVM, so QEMU's test interface writes the message. It
// cannot answer while a CPU waits for us, so nothing here waits for it.
void Proxy::Interrupt(uint64_t address, uint32_t data) const {
  char line[64];
  const int size = std::snprintf(line, sizeof line, "writel 0x%" PRIx64 " 0x%x\n", address, data);
  send(qtest_.ours.get(), line, size, MSG_NOSIGNAL);
}

bool Proxy::Serve(std::chrono::steady_clock::time_point deadline) {
  constexpr int kPollMilliseconds = 1;
  constexpr int kIdleMilliseconds = 100;
  while (std::chrono::steady_clock::now() < deadline) {
    pollfd files[] = {{functions_[0].ours.get(), POLLIN},
                      {functions_[1].ours.get(), POLLIN},
                      {qtest_.ours.get(), POLLIN}};
    poll(files, std::size(files), card_.Poll() ? kPollMilliseconds : kIdleMilliseconds);
    for (int i = 0; i < PciCard::kFunctions; ++i) {
      if (files[i].revents != 0 && !ServeMessage(i)) return true;
    }
    char acknowledgements[4096];
    if (files[2].revents != 0) recv(files[2].fd, acknowledgements, sizeof acknowledgements, 0);
  }
  return false;
}

bool Proxy::ServeMessage(int function) {
  const int socket = functions_[function].ours.get();
  Header header{};
  Body body{};
  std::vector<Fd> files;
  if (!ReceiveHeader(socket, header, files)) return false;
  if (header.size > sizeof body) throw Error("this QEMU speaks another proxy protocol");
  if (header.size > 0 && recv(socket, &body, header.size, MSG_WAITALL) <= 0) return false;

  struct {
    Header header{kAnswer, sizeof(uint64_t)};
    uint64_t value = 0;
  } answer;
  const uint32_t bar_offset = body.bar.address % ConfigSpace::kBarBytes;
  switch (header.kind) {
    case kMemoryMap: {
      std::vector<GuestMemory::Range> ranges;
      for (size_t i = 0; i < files.size(); ++i) {
        ranges.push_back(
            {body.map.addresses[i], body.map.sizes[i], body.map.offsets[i], files[i].get()});
      }
      card_.MapMemory(ranges);
      return true;
    }
    case kIntxDescriptors:
      return true;
    case kConfigWrite:
      card_.WriteConfig(function, body.config.offset, body.config.size, body.config.value);
      break;
    case kConfigRead:
      answer.value = card_.ReadConfig(function, body.config.offset, body.config.size);
      break;
    case kBarWrite:
      card_.WriteBar(function, bar_offset, body.bar.size, body.bar.value);
      break;
    case kBarRead:
      answer.value = card_.ReadBar(function, bar_offset, body.bar.size);
      break;
    default:  // A reset, which comes only before the guest starts and as it ends.
      break;
  }
  return send(socket, &answer, sizeof answer, MSG_NOSIGNAL) == sizeof answer;
}

}  // namespace nicsim
