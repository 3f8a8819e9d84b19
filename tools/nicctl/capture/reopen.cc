#include "tools/nicctl/capture/reopen.h"

#include <pcap/pcap.h>
#include <unistd.h>

#include <cstring>
#include <filesystem>
#include <fstream>
#include <memory>

#include "absl/strings/str_cat.h"

namespace nicd::ctl {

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
  uint32_t found = 0;
  std::ifstream(path).read(reinterpret_cast<char*>(&found), sizeof found);
  if (found != magic || pcap_is_swapped(file.get()) != 0 || pcap_datalink(file.get()) != DLT_EN10MB)
    return refusal("it is in another format");
  if (pcap_snapshot(file.get()) != static_cast<int>(snap_length))
    return refusal("it has another snap length");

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
  if (truncate(path.c_str(), whole) != 0) return refusal(std::strerror(errno));
  return true;
}

}  // namespace nicd::ctl
