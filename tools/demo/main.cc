// The two ends of `./dev demo`: it writes the capture that the card replays, and reads the flow.
#include <unistd.h>

#include <algorithm>
#include <iostream>
#include <nicd/nicd.hpp>

#include "absl/strings/str_format.h"
#include "tools/demo/traffic.h"
#include "tools/nicctl/capture/pcap_writer.h"

namespace nicd::demo {
namespace {

constexpr uint64_t kPacketsToVerify = 20'000;

void Require(const absl::Status& status) {
  if (!status.ok()) throw std::runtime_error(std::string(status.message()));
}

void Write(const std::string& path) {
  auto writer = ctl::PcapWriter::Open(path);
  Require(writer.status());
  uint64_t nanoseconds = 0;
  const auto append = [&](const std::vector<uint8_t>& frame) {
    std::ranges::copy(frame, writer->Append(nanoseconds += 10'000, frame.size()).begin());
    if (writer->full()) Require(writer->Flush());
  };
  for (uint32_t number = 0; number < kFrames; ++number) {
    append(MakeFrame(number));
    if (number % 10 == 0) append(MakeFrame(number, kPort + 1));  // The flow must not take these.
  }
  Require(writer->Close());
}

void Verify(const std::string& flow) {
  Verifier verifier;
  Reader reader(flow, {.reconnect = false});
  uint64_t packets = 0, bytes = 0, lost = 0;
  std::vector<uint8_t> scratch;
  const auto fail = [&](const char* what) {
    throw std::runtime_error(absl::StrFormat("%s, after %d good packets", what, packets));
  };
  while (packets < kPacketsToVerify) {
    const Batch batch = reader.Receive(std::chrono::seconds(20));
    if (batch.empty()) fail("no packet came for 20 seconds");
    for (const Packet packet : batch) {
      if (packet.lost() != 0) {
        verifier.Skip(packet.lost());
        lost += packet.lost();
        continue;
      }
      if (packet.is_notice()) fail(packet.reason_name());
      const Verifier::Verdict verdict = verifier.Check(packet.bytes(scratch));
      if (verdict == Verifier::Verdict::kWrongBytes) fail("a packet differs from what was sent");
      if (verdict == Verifier::Verdict::kWrongOrder) fail("a packet is missing or out of order");
      bytes += packet.size();
      if (++packets == kPacketsToVerify) break;
    }
    reader.ReleaseAll();
  }
  absl::PrintF(
      "reader %d verified %d packets (%d bytes) of %s, byte for byte and in order; %d lost\n",
      getpid(), packets, bytes, flow, lost);
}

}  // namespace
}  // namespace nicd::demo

int main(int argc, char** argv) try {
  const std::string command = argc == 3 ? argv[1] : "";
  if (command == "write") {
    nicd::demo::Write(argv[2]);
  } else if (command == "verify") {
    nicd::demo::Verify(argv[2]);
  } else {
    std::cerr << "usage: demo write FILE | verify FLOW\n";
    return 2;
  }
  return 0;
} catch (const std::exception& error) {
  std::cerr << "demo: " << error.what() << "\n";
  return 1;
}
