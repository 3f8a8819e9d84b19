#include "tools/nicctl/send/send.h"

#include <fcntl.h>
#include <poll.h>

#include <filesystem>
#include <iostream>
#include <nicd/streams.hpp>
#include <regex>

#include "absl/strings/numbers.h"
#include "base/address.h"
#include "capture/reader.h"
#include "capture/timeline.h"
#include "shm/fd.h"
#include "tools/nicctl/output/text.h"
#include "tools/nicctl/send/outbox.h"
#include "tools/nicctl/stop.h"

namespace nicd::ctl {
namespace {

constexpr uint64_t kMostFramesNamed = 10;
// The preamble and its delimiter, the FCS, and the gap between frames.
constexpr uint32_t kLineOverheadBytes = 8 + 4 + 12;

bool AwaitInput(int fd) {
  pollfd input = {.fd = fd, .events = POLLIN};
  const int patience = std::chrono::ceil<std::chrono::milliseconds>(kStopLatency).count();
  while (!StopRequested() && poll(&input, 1, patience) <= 0) {
  }
  return !StopRequested();
}

absl::StatusOr<capture::Reader> Read(int fd, const std::string& name) {
  absl::StatusOr<capture::Reader> reader = capture::Reader::Open(fd, name, AwaitInput);
  // The status of a bad argument is for the command line's own mistakes.
  if (absl::IsInvalidArgument(reader.status())) return Refused(reader.status().message());
  return reader;
}

class Player {
 public:
  Player(const SendOptions& options, std::optional<Mac> destination, Outbox& outbox)
      : options_(options), destination_(destination), outbox_(outbox), port_(outbox.info()) {
    if (options.rate == 0 && options.bitrate == 0 && options.speed == 0) return;
    pacer_.emplace(
        nicd_pace{.overhead_bytes = options.line_rate ? kLineOverheadBytes : 0,
                  .bits_per_second = options.bitrate,
                  .packets_per_second = static_cast<double>(options.rate),
                  .speed = options.speed == 0 ? 0 : std::clamp(options.speed, 1e-6, 1e15),
                  .burst_bytes = options.burst_bytes});
  }

  absl::Status Run(int fd, capture::Reader first) {
    NICD_RETURN_IF_ERROR(Play(first));
    while (++passes_ != options_.passes && outbox_.info().taken != 0) {
      if (lseek(fd, 0, SEEK_SET) != 0) return SystemError("rewinding " + options_.file);
      NICD_ASSIGN_OR_RETURN(capture::Reader again, Read(fd, options_.file));
      NICD_RETURN_IF_ERROR(Play(again));
    }
    return absl::OkStatus();
  }

  uint64_t skipped() const { return skipped_; }

 private:
  absl::Status Play(capture::Reader& reader) {
    for (uint64_t number = 1;; ++number) {
      const absl::StatusOr<std::optional<capture::Frame>> next = reader.Next();
      if (StopRequested()) return absl::CancelledError("interrupted");
      if (!next.ok()) {
        return absl::DataLossError(absl::StrCat(options_.file, " is damaged at frame ", number,
                                                ": ", next.status().message()));
      }
      const std::optional<capture::Frame>& frame = *next;
      if (!frame) {
        Rewind(number - 1);
        return absl::OkStatus();
      }
      if (const std::string flaw = Prepare(*frame); flaw.empty()) {
        Pace(*frame);
        if (StopRequested()) return absl::CancelledError("interrupted");
        NICD_RETURN_IF_ERROR(outbox_.Send(bytes_));
      } else if (++skipped_ <= kMostFramesNamed && passes_ == 0) {
        std::cerr << Printable(absl::StrCat("skipping frame ", number, ": ", flaw)) + "\n";
      }
    }
  }

  // Fills `bytes_`, or says why the frame cannot be sent as it was seen.
  std::string Prepare(const capture::Frame& frame) {
    if (!capture::IsConvertible(frame.link_type))
      return "it has " + capture::DescribeUnconvertible(frame.link_type);
    if (frame.snapped())
      return absl::StrCat("only ", frame.size(), " of its ", frame.wire_bytes,
                          " bytes were captured");
    if (frame.size() > port_.longest_frame) {
      return absl::StrCat("it has ", frame.size(), " bytes, and the MTU of ", options_.interface,
                          " allows ", port_.longest_frame);
    }
    if (frame.size() < capture::kEthernetHeaderBytes)
      return "it is shorter than an Ethernet header";
    bytes_.resize(frame.size());
    frame.CopyTo(bytes_);
    const std::span destination = std::span(bytes_).first(sizeof(Mac));
    const std::span source = std::span(bytes_).subspan(sizeof(Mac), sizeof(Mac));
    if (destination_ && (destination[0] & 1) == 0) {
      std::ranges::copy(*destination_, destination.begin());
    } else if (frame.header && std::ranges::equal(destination, Mac{})) {
      return "the capture lacks its Ethernet destination; give one with --dst-mac";
    }
    if (frame.header && std::ranges::equal(source, Mac{}))
      std::ranges::copy(port_.mac, source.begin());
    return "";
  }

  // Each pass follows on from the one before, after the capture's mean spacing.
  void Pace(const capture::Frame& frame) {
    if (!pacer_) return;
    const uint64_t time = pass_start_ + timeline_.Advance(frame.nanoseconds);
    while (!StopRequested() && !pacer_->Wait(frame.size(), time, kStopLatency)) {
    }
  }

  void Rewind(uint64_t frames) {
    pass_start_ += timeline_.elapsed() + timeline_.elapsed() / std::max<uint64_t>(frames - 1, 1);
    timeline_ = {};
  }

  const SendOptions& options_;
  const std::optional<Mac> destination_;
  Outbox& outbox_;
  const nicd_sender_info port_;
  std::vector<uint8_t> bytes_;
  uint64_t passes_ = 0;
  uint64_t skipped_ = 0;
  std::optional<Pacer> pacer_;
  capture::Timeline timeline_;
  uint64_t pass_start_ = 0;
};

}  // namespace

absl::StatusOr<double> ParseBitrate(const std::string& text) {
  // A capital B is left out, since it may mean bytes.
  const std::regex form(
      R"(\s*([0-9.]+(?:[eE]\+?[0-9]+)?)\s*([kKmMgGtT]?)(?:(?:b|bits?)(?:ps|/s)?)?\s*)");
  std::smatch match;
  double rate = 0;
  if (text.size() < 100 && std::regex_match(text, match, form) &&
      absl::SimpleAtod(match.str(1), &rate)) {
    const size_t power =
        match.length(2) == 0 ? 0 : std::string_view(" kmgt").find(*match[2].first | 0x20);
    rate *= std::pow(1000, power);
  }
  if (rate >= 1000 && rate <= 1e13) return rate;
  return Invalid(
      "\"", text,
      "\" is not a number of bits a second from 1k to 10T, such as 10G, 2.5G or 100Mbit/s");
}

absl::Status Send(const GlobalOptions& global, const SendOptions& options) {
  std::error_code ignored;
  if (options.passes != 1 &&
      (options.file == "-" || std::filesystem::is_other(options.file, ignored))) {
    return Invalid("--loop needs a file that can be read again; save the capture first");
  }
  std::optional<Mac> destination;
  if (!options.dst_mac.empty()) {
    NICD_ASSIGN_OR_RETURN(destination, ParseMac(options.dst_mac));
  }
  const shm::Fd file(options.file == "-" ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                                         : open(options.file.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file) return Refused("cannot read ", options.file, ": ", ErrorText(errno));
  NICD_ASSIGN_OR_RETURN(capture::Reader reader, Read(file.get(), options.file));
  NICD_ASSIGN_OR_RETURN(Outbox outbox, Outbox::Open(global.run_dir, options.interface,
                                                    std::chrono::seconds(options.timeout_seconds),
                                                    /*reconnect=*/options.passes != 1));
  CatchStopSignals(OnStop::kInterrupt);

  Player player(options, destination, outbox);
  absl::Status status = player.Run(file.get(), std::move(reader));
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
