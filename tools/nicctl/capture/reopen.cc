#include "tools/nicctl/capture/reopen.h"

#include <pcap/pcap.h>
#include <unistd.h>

#include <cstring>
#include <filesystem>
#include <fstream>
#include <memory>

#include "absl/strings/str_cat.h"
#include "tools/nicctl/capture/pcapng.h"

namespace nicd::ctl {
namespace {

// 0 if the file has no word there.
uint32_t WordAt(std::istream& file, off_t offset) {
  uint32_t word = 0;
  file.clear();
  return file.seekg(offset).read(reinterpret_cast<char*>(&word), sizeof word) ? word : 0;
}

// A pcapng block has its length in its second word and again in its last. 0 if it is not whole.
uint32_t BlockLength(std::istream& file, off_t start) {
  const uint32_t length = WordAt(file, start + 4);
  return length >= 12 && WordAt(file, start + length - 4) == length ? length : 0;
}

// Then its recorder finished it, and it need not be read through.
bool EndsWithStatistics(std::istream& file) {
  const off_t size = file.seekg(0, std::ios::end).tellg();
  const uint32_t length = WordAt(file, size - 4);
  return length != 0 && BlockLength(file, size - length) == length &&
         WordAt(file, size - length) == pcapng::kStatisticsType;
}

}  // namespace

absl::StatusOr<bool> PrepareToAppend(const std::string& path, uint32_t magic,
                                     uint32_t snap_length) {
  std::error_code ignored;
  if (!std::filesystem::is_regular_file(path, ignored) || std::filesystem::is_empty(path, ignored))
    return false;
  const auto refusal = [&](absl::string_view why) {
    return absl::FailedPreconditionError(
        absl::StrCat("cannot resume in ", path, ": ", why, "; move it, or name another file"));
  };
  char error[PCAP_ERRBUF_SIZE];
  const std::unique_ptr<pcap_t, void (*)(pcap_t*)> file(pcap_open_offline(path.c_str(), error),
                                                        pcap_close);
  if (!file) return refusal(error);
  std::ifstream words(path);
  if (WordAt(words, 0) != magic || pcap_is_swapped(file.get()) != 0 ||
      pcap_datalink(file.get()) != DLT_EN10MB)
    return refusal("it is in another format");
  if (pcap_snapshot(file.get()) != static_cast<int>(snap_length))
    return refusal("it has another snap length");
  const bool is_pcapng = magic == pcapng::kSectionType;
  if (is_pcapng && EndsWithStatistics(words)) return true;

  FILE* const stream = pcap_file(file.get());
  off_t whole = 0;
  int result = 1;
  for (pcap_pkthdr* header = nullptr; result == 1;) {
    whole = ftello(stream);
    const u_char* data = nullptr;
    result = pcap_next_ex(file.get(), &header, &data);
  }
  if (result == PCAP_ERROR_BREAK) return true;
  if (feof(stream) == 0) return refusal(pcap_geterr(file.get()));
  // Blocks that hold no packet, such as an earlier run's statistics, may follow the last whole one.
  while (const uint32_t length = is_pcapng ? BlockLength(words, whole) : 0) whole += length;
  if (truncate(path.c_str(), whole) != 0) return refusal(std::strerror(errno));
  return true;
}

}  // namespace nicd::ctl
