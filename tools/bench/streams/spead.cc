#include "tools/bench/streams/spead.h"

#ifdef NICD_HAS_SPEAD2

#include <spead2/recv_chunk_stream.h>
#include <spead2/recv_packet.h>
#include <spead2/send_heap.h>
#include <spead2/send_streambuf.h>

#include <sstream>

#include "base/clock.h"
#include "client/streams/tests/traffic.h"
#include "tools/bench/common/machine.h"
#include "tools/bench/streams/chunks.h"

namespace nicd::bench {
namespace {

namespace recv = spead2::recv;
using test::Frame;

constexpr int kRounds = 21;
constexpr uint32_t kHeapBytes = 64 << 10;
constexpr uint32_t kChunkHeaps = 16;
constexpr uint32_t kHeaderBytes = 48;  // With the pointer to the heap's one item.

// Heaps are numbered from kChunkHeaps, so that the first chunk is full.
std::string Send(uint32_t heaps, uint32_t payload_bytes) {
  std::stringbuf buffer;
  spead2::thread_pool pool;
  spead2::send::streambuf_stream stream(
      pool, buffer,
      spead2::send::stream_config().set_max_packet_size(kHeaderBytes + payload_bytes));
  for (uint32_t number = kChunkHeaps; number < kChunkHeaps + heaps; ++number) {
    const Frame data = test::Data(number, kHeapBytes);
    spead2::send::heap heap(spead2::flavour(4, 64, 48));
    heap.set_repeat_pointers(true);
    heap.add_item(0x1000, data, /*allow_immediate=*/false);
    stream.async_send_heap(heap, boost::asio::use_future, number).get();
  }
  return buffer.str();
}

// Each side looks at one word of each heap, and hands the chunk back.
uint64_t Check(const uint8_t* data, const uint8_t* present, uint64_t first) {
  for (size_t i = 0; i < kChunkHeaps; ++i) {
    uint64_t number = 0;
    std::memcpy(&number, data + i * kHeapBytes, sizeof number);
    Require(present[i] != 0 && (number == first + i || __builtin_bswap64(number) == first + i),
            "a heap is wrong");
  }
  return kChunkHeaps;
}

Nanos TimeSpead2(const std::string& packets, uint32_t heaps, spead2::memcpy_function_id copy) {
  spead2::memory_allocator allocator;
  std::vector<std::unique_ptr<recv::chunk>> free(6);
  for (auto& chunk : free) {
    chunk = std::make_unique<recv::chunk>();
    chunk->data = allocator.allocate(size_t{kChunkHeaps} * kHeapBytes, nullptr);
    chunk->present = allocator.allocate(chunk->present_size = kChunkHeaps, nullptr);
    std::fill_n(chunk->data.get(), kChunkHeaps * kHeapBytes, 1);
  }
  uint64_t received = 0;
  recv::chunk_stream_config config;
  config.set_items({spead2::HEAP_CNT_ID}).set_max_chunks(4);
  config.set_place([](recv::chunk_place_data* place, size_t) {
    place->chunk_id = place->items[0] / kChunkHeaps - 1;
    place->heap_index = place->items[0] % kChunkHeaps;
    place->heap_offset = place->heap_index * kHeapBytes;
  });
  config.set_allocate([&](int64_t, uint64_t*) {
    std::unique_ptr<recv::chunk> chunk = std::move(free.back());
    free.pop_back();
    std::fill_n(chunk->present.get(), kChunkHeaps, 0);
    return chunk;
  });
  config.set_ready([&](std::unique_ptr<recv::chunk>&& chunk, uint64_t*) {
    received += Check(chunk->data.get(), chunk->present.get(), (chunk->chunk_id + 1) * kChunkHeaps);
    free.push_back(std::move(chunk));
  });
  spead2::thread_pool pool;
  recv::chunk_stream stream(pool, recv::stream_config().set_memcpy(copy), config);
  const Nanos start = Now();
  // A C-style cast reaches the base class, which lets the packets be added on this thread.
  recv::mem_to_stream((recv::stream_base&)stream, reinterpret_cast<const uint8_t*>(packets.data()),
                      packets.size());
  const Nanos time = Now() - start;
  stream.stop();
  Require(received == heaps, "spead2 lost heaps");
  return time;
}

Nanos TimeOurs(std::span<const nicd_entry> entries, uint32_t heaps) {
  Chunks chunks(GetProtocol("spead"), kHeapBytes, kChunkHeaps, kChunkHeaps);
  Assembler& assembler = chunks.assembler;
  nicd_assembler_attach(assembler.get(), nullptr);
  uint64_t received = 0;
  const Nanos start = Now();
  while (!entries.empty()) {
    const int taken = nicd_assembler_add(assembler.get(), 0, entries.data(),
                                         std::min<size_t>(entries.size(), 256));
    entries = entries.subspan(detail::Check(taken));
    while (const std::optional<nicd_chunk> chunk = assembler.Take()) {
      received += Check(chunk->data, chunk->present, chunk->number);
      assembler.Supply(*chunk);
    }
  }
  const Nanos time = Now() - start;
  Require(received == heaps, "the assembler lost heaps");
  return time;
}

// The least that anyone must do.
Nanos TimeMemcpy(std::span<const nicd_entry> entries, uint32_t payload_bytes) {
  std::vector<uint8_t> chunk(size_t{kChunkHeaps} * kHeapBytes + 64, 1);
  uint8_t* const to = chunk.data() + (-reinterpret_cast<uintptr_t>(chunk.data()) & 63);
  const Nanos start = Now();
  for (size_t i = 0; i < entries.size(); ++i) {
    std::memcpy(to + i * payload_bytes % (chunk.size() - 64),
                entries[i].data + entries[i].length - payload_bytes, payload_bytes);
    asm volatile("" : : "r"(to) : "memory");
  }
  return Now() - start;
}

void Race(uint32_t payload_bytes, uint32_t mebibytes, Report& report) {
  const uint32_t heaps = (mebibytes << 20) / kHeapBytes;
  const std::string packets = Send(heaps, payload_bytes);
  // We also get the Ethernet, IP and UDP headers to look through, with frames laid out as a card
  // does.
  const test::FrameBuilder builder;
  const size_t packet_bytes = kHeaderBytes + payload_bytes;
  const size_t stride = (builder.header_bytes() + packet_bytes + 63) / 64 * 64;
  Frame pool(packets.size() / packet_bytes * stride);
  std::vector<nicd_entry> entries;
  for (size_t at = 0; at < packets.size(); at += packet_bytes) {
    const Frame frame =
        builder.With({reinterpret_cast<const uint8_t*>(&packets[at]), packet_bytes});
    uint8_t* const place = &pool[entries.size() * stride];
    std::ranges::copy(frame, place);
    entries.push_back({.data = place, .length = static_cast<uint32_t>(frame.size())});
  }

  Series ours, plain, nontemporal, bare;
  const auto rate = [&](Nanos time) {
    return 8.0 * heaps * kHeapBytes / static_cast<double>(time);
  };
  for (int round = 0; round < kRounds; ++round) {
    // Each runs twice, so that all find their input equally warm.
    const auto second = [&](const auto& run) { return run(), rate(run()); };
    ours.push_back(second([&] { return TimeOurs(entries, heaps); }));
    bare.push_back(second([&] { return TimeMemcpy(entries, payload_bytes); }));
    plain.push_back(second([&] { return TimeSpead2(packets, heaps, spead2::MEMCPY_STD); }));
    nontemporal.push_back(
        second([&] { return TimeSpead2(packets, heaps, spead2::MEMCPY_NONTEMPORAL); }));
  }
  const std::string group = absl::StrCat("SPEAD, ", payload_bytes, " bytes, ", mebibytes, " MiB");
  report.Add(group, "assembler", "Gbit/s", ours);
  report.Add(group, "spead2", "Gbit/s", plain);
  report.Add(group, "spead2, non-temporal", "Gbit/s", nontemporal);
  report.Add(group, "memcpy", "Gbit/s", bare);
  report.AddRatio(absl::StrCat("assembler_over_spead2_", payload_bytes, "_in_", mebibytes, "m"),
                  Over(ours, Median(plain) > Median(nontemporal) ? plain : nontemporal));
}

}  // namespace

void RaceSpead2(Report& report) {
  Race(1024, 8, report);
  Race(1024, 128, report);
  Race(8192, 8, report);
}

}  // namespace nicd::bench

#else

void nicd::bench::RaceSpead2(Report& report) {
  report.Note(
      "spead2 is left out: install it, and name its spead2.pc's directory in PKG_CONFIG_PATH.");
}

#endif
