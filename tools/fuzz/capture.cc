// Any file is read to its end or to an error, and every frame is as long as it says.
// Sources: capture/ethernet.cc capture/pcap_format.cc capture/pcapng_format.cc
#include <sys/mman.h>

#include <vector>

#include "capture/reader.h"
#include "shm/fd.h"
#include "tools/fuzz/require.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace nicd;
  const shm::Fd file(memfd_create("capture", MFD_CLOEXEC));
  Require(pwrite(file.get(), data, size, 0) == static_cast<ssize_t>(size));
  absl::StatusOr<capture::Reader> reader = capture::Reader::Open(file.get(), "input");
  if (!reader.ok()) return 0;
  while (const std::optional<capture::Frame> frame = reader->Next().value_or(std::nullopt)) {
    Require(frame->size() <= frame->wire_bytes);
    std::vector<uint8_t> bytes(frame->size());
    frame->CopyTo(bytes);
  }
  return 0;
}
