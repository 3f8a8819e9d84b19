#include "tools/nicctl/send/send.h"

#include <pcap/pcap.h>

#include <filesystem>
#include <iostream>
#include <thread>

#include "daemon/util/status.h"
#include "tools/nicctl/output/text.h"
#include "tools/nicctl/send/outbox.h"
#include "tools/nicctl/send/stop.h"

namespace nicd::ctl {
namespace {

using Clock = std::chrono::steady_clock;
using File = std::unique_ptr<pcap_t, decltype(&pcap_close)>;

constexpr uint32_t kEthernetHeaderBytes = 14;
constexpr uint64_t kMostFramesNamed = 10;
// A longer stall is not made up for, as that would be a burst far above the rate.
constexpr std::chrono::milliseconds kLongestCatchUp(10);

absl::StatusOr<File> OpenFile(const std::string& path) {
  char error[PCAP_ERRBUF_SIZE] = "";
  File file(pcap_open_offline(path.c_str(), error), pcap_close);
  if (!file) {
    const bool names_it = std::string_view(error).starts_with(path + ":");
    return Refused("cannot read ", names_it ? "" : path + ": ", error);
  }
  if (const int type = pcap_datalink(file.get()); type != DLT_EN10MB) {
    return Refused(path, " holds ", pcap_datalink_val_to_description_or_dlt(type),
                   " packets; only Ethernet frames can be sent");
  }
  return file;
}

class Player {
 public:
  Player(const SendOptions& options, Outbox& outbox)
      : options_(options), outbox_(outbox), longest_(outbox.info().longest_frame) {}

  absl::Status Run(File file) {
    for (;;) {
      NICD_RETURN_IF_ERROR(Play(file.get()));
      if (++passes_ == options_.passes || outbox_.info().taken == 0) return absl::OkStatus();
      NICD_ASSIGN_OR_RETURN(file, OpenFile(options_.file));
    }
  }

  uint64_t skipped() const { return skipped_; }

 private:
  absl::Status Play(pcap_t* file) {
    for (uint64_t number = 1;; ++number) {
      pcap_pkthdr* header = nullptr;
      const uint8_t* bytes = nullptr;
      const int result = pcap_next_ex(file, &header, &bytes);
      if (result == PCAP_ERROR_BREAK) return absl::OkStatus();
      if (result == 1) Pace();
      if (StopRequested()) return absl::CancelledError("interrupted");
      if (result != 1) {
        return absl::DataLossError(
            absl::StrCat(options_.file, " is damaged at frame ", number, ": ", pcap_geterr(file)));
      }
      if (const std::string flaw = FlawOf(*header); flaw.empty()) {
        NICD_RETURN_IF_ERROR(outbox_.Send({bytes, header->caplen}));
      } else if (++skipped_ <= kMostFramesNamed && passes_ == 0) {
        std::cerr << Printable(absl::StrCat("skipping frame ", number, ": ", flaw)) + "\n";
      }
    }
  }

  // Empty if the frame can be sent as it was seen.
  std::string FlawOf(const pcap_pkthdr& header) const {
    if (header.caplen < header.len) {
      return absl::StrCat("only ", header.caplen, " of its ", header.len, " bytes were captured");
    }
    if (header.caplen > longest_) {
      return absl::StrCat("it has ", header.caplen, " bytes, and the MTU of ", options_.interface,
                          " allows ", longest_);
    }
    if (header.caplen < kEthernetHeaderBytes) return "it is shorter than an Ethernet header";
    return "";
  }

  void Pace() {
    if (options_.rate == 0) return;
    const auto offset = [this] {
      return std::chrono::ceil<Clock::duration>(std::chrono::duration<double>(
          static_cast<double>(paced_) / static_cast<double>(options_.rate)));
    };
    Clock::time_point now = Clock::now();
    if (paced_ == 0 || now - (start_ + offset()) > kLongestCatchUp) {
      start_ = now;
      paced_ = 0;
    }
    for (const auto due = start_ + offset(); now < due && !StopRequested(); now = Clock::now()) {
      std::this_thread::sleep_for(std::min(due - now, kStopLatency));
    }
    ++paced_;
  }

  const SendOptions& options_;
  Outbox& outbox_;
  const uint32_t longest_;
  uint64_t passes_ = 0;
  uint64_t skipped_ = 0;
  Clock::time_point start_;
  uint64_t paced_ = 0;  // Frames since then.
};

}  // namespace

absl::Status Send(const GlobalOptions& global, const SendOptions& options) {
  std::error_code ignored;
  if (options.passes != 1 &&
      (options.file == "-" || std::filesystem::is_other(options.file, ignored))) {
    return Invalid("--loop needs a file that can be read again; save the capture first");
  }
  NICD_ASSIGN_OR_RETURN(File file, OpenFile(options.file));
  NICD_ASSIGN_OR_RETURN(Outbox outbox, Outbox::Open(global.run_dir, options.interface,
                                                    std::chrono::seconds(options.timeout_seconds),
                                                    /*reconnect=*/options.passes != 1));
  CatchStopSignals();

  Player player(options, outbox);
  absl::Status status = player.Run(std::move(file));
  if (absl::IsCancelled(status) && options.passes == 0) status = absl::OkStatus();  // Its only end.
  if (!absl::IsDeadlineExceeded(status)) status.Update(outbox.Drain());

  const uint64_t sent = outbox.sent();
  const nicd_sender_info info = outbox.info();
  const uint64_t failed = info.taken - sent;
  if (global.json) {
    std::cout << absl::StrCat(
        "{\"restarts\":", info.resets, ",\"uncertain_packets\":", info.uncertain,
        ",\"interface\":", JsonString(options.interface), ",\"sent_packets\":", sent,
        ",\"skipped_packets\":", player.skipped(), ",\"failed_packets\":", failed, "}\n");
  } else {
    std::cout << absl::StrCat(sent, sent == 1 ? " packet" : " packets", " sent, ", player.skipped(),
                              " skipped, ", failed, " failed\n");
    if (info.resets > 0) {
      std::cout << absl::StrCat("restarts of nicd: ", info.resets, "; ", info.uncertain,
                                " of the failed are uncertain, and may have left\n");
    }
  }
  if (failed + player.skipped() > 0) {
    status.Update(absl::DataLossError(
        failed > 0
            ? "not every frame was sent: the port dropped some, or its send queue or nicd failed"
            : "not every frame was sent: some were skipped"));
  }
  return status;
}

}  // namespace nicd::ctl
