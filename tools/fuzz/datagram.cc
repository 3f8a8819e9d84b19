// The socket library finds only datagrams that lie within its frames. The input is several frames,
// each after a byte with its length, and without its addresses.
// Sources: client/udp/wire/datagram.cc client/udp/wire/fragments.cc client/lib/packet.cc
#include "client/udp/wire/datagram.h"

#include "tools/fuzz/require.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace nicd;
  udp::Decoder decoder;
  for (size_t at = 0, length = 0; at < size; at += 1 + length) {
    length = std::min<size_t>(data[at], size - at - 1);
    std::vector<uint8_t> frame(12 + length);
    std::copy_n(data + at + 1, length, frame.begin() + 12);
    const nicd_entry entry = {.data = frame.data(), .length = static_cast<uint32_t>(frame.size())};
    udp::Datagram datagram;
    if (!decoder.Decode(&entry, datagram)) continue;
    udp::IsIntact(datagram, /*may_be_unfinished=*/true);
    const std::vector payload(datagram.payload, datagram.payload + datagram.envelope.length);
    Require(payload.size() < size);
  }
  return 0;
}
