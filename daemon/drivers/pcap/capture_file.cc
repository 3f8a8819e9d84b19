#include "daemon/drivers/pcap/capture_file.h"

#include <fcntl.h>
#include <pcap/pcap.h>
#include <pcap/sll.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "absl/strings/escaping.h"
#include "daemon/flow/rule.h"
#include "daemon/util/clock.h"
#include "daemon/util/text.h"

namespace nicd::replay {
namespace {

// The bytes before the network layer, for the link types that can be played.
std::optional<size_t> LinkHeaderBytes(int link_type) {
  switch (link_type) {
    case DLT_EN10MB:
      return 14;
    case DLT_LINUX_SLL:
      return SLL_HDR_LEN;
    case DLT_LINUX_SLL2:
      return SLL2_HDR_LEN;
    case DLT_NULL:
    case DLT_LOOP:
      return 4;
    case DLT_RAW:
    case DLT_IPV4:
    case DLT_IPV6:
      return 0;
    default:
      return std::nullopt;
  }
}

template <typename Cooked>
Cooked Load(const uint8_t* from) {
  Cooked cooked;
  std::memcpy(&cooked, from, sizeof cooked);
  return cooked;
}

}  // namespace

void CaptureFile::Close::operator()(::pcap* handle) const { pcap_close(handle); }

absl::StatusOr<std::unique_ptr<CaptureFile>> CaptureFile::Open(const std::string& path) {
  if (!path.starts_with('/') || path.find('\0') != std::string::npos) {
    return Invalid(Quoted(path), " is not an absolute path; write pcap:/path/to/file");
  }
  // Before opening, which for a device has effects of its own.
  struct stat status = {};
  if (stat(path.c_str(), &status) != 0) {
    const int error = errno;
    const std::string what = "nicd cannot open " + Quoted(path);
    return error == ENOENT ? absl::NotFoundError(what + ": " + ErrorText(error))
                           : SystemError(what, error);
  }
  if (!S_ISREG(status.st_mode) && !S_ISFIFO(status.st_mode)) {
    return Invalid(Quoted(path), " is ", S_ISDIR(status.st_mode) ? "a directory" : "a special file",
                   "; name a capture file or a FIFO");
  }
  std::unique_ptr<CaptureFile> file(new CaptureFile);
  file->path_ = path;
  file->is_fifo_ = S_ISFIFO(status.st_mode);
  file->fd_.Reset(open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC | O_NOCTTY));
  if (!file->fd_) {
    const int error = errno;
    return SystemError("nicd cannot open " + Quoted(path), error);
  }
  return file;
}

ssize_t CaptureFile::Read(char* to, size_t bytes) {
  for (;;) {
    // Until its first writer comes a FIFO reads as ended, but does not poll so.
    pollfd input = {.fd = fd_.get(), .events = POLLIN};
    if (is_fifo_ && poll(&input, 1, 0) <= 0) {
      if (await_(fd_.get())) continue;
      errno = ECANCELED;
      return -1;
    }
    const ssize_t count = read(fd_.get(), to, bytes);
    if (count >= 0 || !is_fifo_ || errno != EAGAIN) return count;
  }
}

absl::Status CaptureFile::Begin() {
  handle_.reset();
  if (!is_fifo_ && lseek(fd_.get(), 0, SEEK_SET) != 0) return SystemError("rewinding the file");
  const auto read = [](void* self, char* to, size_t bytes) {
    return static_cast<CaptureFile*>(self)->Read(to, bytes);
  };
  std::unique_ptr<FILE, int (*)(FILE*)> stream(fopencookie(this, "r", {.read = read}), fclose);
  if (!stream) return SystemError("fopencookie");
  setvbuf(stream.get(), buffer_.data(), _IOFBF, buffer_.size());
  std::array<char, PCAP_ERRBUF_SIZE> error = {};
  handle_.reset(pcap_fopen_offline_with_tstamp_precision(stream.get(), PCAP_TSTAMP_PRECISION_NANO,
                                                         error.data()));
  if (!handle_) {
    return Invalid(Quoted(path_), " is not a pcap or pcapng file: ", absl::CEscape(error.data()));
  }
  static_cast<void>(stream.release());  // The handle closes it.
  link_type_ = pcap_datalink(handle_.get());
  if (LinkHeaderBytes(link_type_)) return absl::OkStatus();
  const char* name = pcap_datalink_val_to_name(link_type_);
  return Invalid(Quoted(path_), " has link type ", name != nullptr ? name : "unknown", " (",
                 link_type_, "); nicd plays Ethernet, Linux cooked, raw IP and BSD loopback");
}

void CaptureFile::GiveEthernetHeader(Record& record) {
  header_ = {};
  record.header = header_;
  const std::span<const uint8_t> whole = std::exchange(record.body, {});
  const size_t link_bytes = *LinkHeaderBytes(link_type_);
  if (whole.size() < link_bytes) {
    record.truncated = true;
    return;
  }
  record.body = whole.subspan(link_bytes);
  const auto fill = [this](int direction, int address_bytes, const uint8_t* address) {
    if (direction == LINUX_SLL_BROADCAST) std::fill_n(header_.begin(), 6, 0xff);
    if (address_bytes == 6) std::copy_n(address, 6, &header_[6]);
  };
  uint16_t type = 0;  // In network order.
  if (link_type_ == DLT_LINUX_SLL) {
    const auto cooked = Load<sll_header>(whole.data());
    fill(be16toh(cooked.sll_pkttype), be16toh(cooked.sll_halen), cooked.sll_addr);
    type = cooked.sll_protocol;
  } else if (link_type_ == DLT_LINUX_SLL2) {
    const auto cooked = Load<sll2_header>(whole.data());
    fill(cooked.sll2_pkttype, cooked.sll2_halen, cooked.sll2_addr);
    type = cooked.sll2_protocol;
  } else if (!record.body.empty()) {
    const int version = record.body[0] >> 4;
    type = htobe16(version == 4 ? kEthertypeIpv4 : version == 6 ? kEthertypeIpv6 : 0);
  }
  std::memcpy(&header_[12], &type, sizeof type);
}

absl::StatusOr<std::optional<Record>> CaptureFile::Next() {
  pcap_pkthdr* header = nullptr;
  const uint8_t* data = nullptr;
  const int result = pcap_next_ex(handle_.get(), &header, &data);
  if (result == PCAP_ERROR_BREAK) return std::optional<Record>();
  if (result != 1) return absl::DataLossError(absl::CEscape(pcap_geterr(handle_.get())));

  // libpcap takes a file's unsigned 32-bit seconds as signed.
  const time_t seconds = header->ts.tv_sec;
  Record record = {
      .body = {data, std::min<size_t>(header->caplen, kMaxFrameBytes - header_.size())},
      .nanoseconds = (seconds < 0 ? static_cast<uint32_t>(seconds) : seconds) * uint64_t{kSecond} +
                     header->ts.tv_usec};
  record.truncated = record.body.size() < header->len;
  if (link_type_ != DLT_EN10MB) GiveEthernetHeader(record);
  return std::optional(record);
}

}  // namespace nicd::replay
