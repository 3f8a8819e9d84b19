#include "capture/reader.h"

#include "base/text.h"

namespace nicd::capture {

absl::StatusOr<Reader> Reader::Open(int fd, const std::string& name, Await await) {
  Reader reader;
  const auto start = [&] {
    NICD_ASSIGN_OR_RETURN(reader.input_, Input::Open(fd, std::move(await)));
    const std::span<const uint8_t> first = reader.input_->Peek();
    if (first.empty()) return absl::DataLossError("it is empty");
    // No dialect of pcap begins with the first byte of pcapng's section header.
    NICD_ASSIGN_OR_RETURN(reader.format_,
                          (first[0] == 0x0a ? OpenPcapng : OpenPcap)(*reader.input_));
    return absl::OkStatus();
  };
  absl::Status status = start();
  if (!status.ok() && reader.input_ && !reader.input_->failure().ok())
    status = reader.input_->failure();
  if (absl::IsCancelled(status)) return status;
  if (!status.ok())
    return Invalid(Quoted(name), " is not a pcap or pcapng file: ", status.message());
  if (const std::optional<uint32_t> type = reader.format_->link_type();
      type && !IsConvertible(*type)) {
    return Invalid(Quoted(name), " has ", DescribeUnconvertible(*type));
  }
  return reader;
}

absl::StatusOr<std::optional<Frame>> Reader::Next() {
  const absl::StatusOr<std::optional<Record>> next = format_->Next();
  if (next.ok()) {
    if (const std::optional<Record>& record = *next) return std::optional(ToEthernet(*record));
  }
  // To the format, a failure to read or to decompress looks like the end of the file.
  NICD_RETURN_IF_ERROR(input_->failure());
  NICD_RETURN_IF_ERROR(next.status());
  return std::optional<Frame>();
}

}  // namespace nicd::capture
