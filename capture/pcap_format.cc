// The pcap format and its dialects, through libpcap.
#include <pcap/pcap.h>

#include <algorithm>

#include "absl/strings/escaping.h"
#include "base/clock.h"
#include "capture/format.h"

namespace nicd::capture {
namespace {

class Pcap final : public Format {
 public:
  explicit Pcap(Input& input) : input_(input) {}

  absl::Status Start() {
    const auto read = [](void* self, char* to, size_t bytes) {
      return static_cast<Pcap*>(self)->Read({to, bytes});
    };
    std::unique_ptr<FILE, int (*)(FILE*)> stream(fopencookie(this, "r", {.read = read}), fclose);
    if (!stream) return SystemError("fopencookie");
    std::array<char, PCAP_ERRBUF_SIZE> error = {};
    handle_.reset(pcap_fopen_offline_with_tstamp_precision(stream.get(), PCAP_TSTAMP_PRECISION_NANO,
                                                           error.data()));
    if (!handle_) return absl::DataLossError(absl::CEscape(error.data()));
    static_cast<void>(stream.release());  // The handle closes it.
    link_type_ = pcap_datalink(handle_.get());
    const auto extension = static_cast<uint32_t>(pcap_datalink_ext(handle_.get()));
    if (LT_FCS_LENGTH_PRESENT(extension) != 0) fcs_bytes_ = 2 * LT_FCS_LENGTH(extension);
    return absl::OkStatus();
  }

  std::optional<uint32_t> link_type() const override { return link_type_; }

  absl::StatusOr<std::optional<Record>> Next() override {
    pcap_pkthdr* header = nullptr;
    const uint8_t* data = nullptr;
    const int result = pcap_next_ex(handle_.get(), &header, &data);
    if (result == PCAP_ERROR_BREAK) return std::optional<Record>();
    if (result != 1) return absl::DataLossError(absl::CEscape(pcap_geterr(handle_.get())));
    // libpcap takes a file's unsigned 32-bit seconds as signed.
    const auto seconds = static_cast<uint32_t>(header->ts.tv_sec);
    return std::optional(Record{{data, header->caplen},
                                header->len,
                                fcs_bytes_,
                                link_type_,
                                seconds * uint64_t{kSecond} + header->ts.tv_usec});
  }

 private:
  // libpcap cuts frames to the header's snap length, which many writers understate. It is shown 0,
  // which means no limit.
  ssize_t Read(std::span<char> to) {
    const std::span<const uint8_t> bytes = input_.Peek();
    const size_t count = std::min(bytes.size(), to.size());
    std::copy_n(bytes.data(), count, to.data());
    input_.Consume(count);
    for (size_t at = std::max(position_, offsetof(pcap_file_header, snaplen));
         at < std::min(position_ + count, offsetof(pcap_file_header, linktype)); ++at) {
      to[at - position_] = 0;
    }
    position_ += count;
    return static_cast<ssize_t>(count);
  }

  Input& input_;
  size_t position_ = 0;
  std::unique_ptr<pcap_t, void (*)(pcap_t*)> handle_{nullptr, pcap_close};
  uint32_t link_type_ = 0;
  uint32_t fcs_bytes_ = 0;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Format>> OpenPcap(Input& input) {
  auto format = std::make_unique<Pcap>(input);
  NICD_RETURN_IF_ERROR(format->Start());
  return format;
}

}  // namespace nicd::capture
