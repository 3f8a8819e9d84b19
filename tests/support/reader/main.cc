// reader FLOW, with a Tally as standard input: checks packets until the END.
#include <fcntl.h>
#include <sys/mman.h>

#include <array>
#include <cstdio>

#include "shm/region.h"
#include "tests/support/reader/tally.h"

namespace nicd::test {
namespace {

// Writes through the kernel, where a refusal is an error instead of a signal.
uint64_t RefusedWrites(nicd_reader* reader) {
  nicd_region region = {.size = sizeof region};
  if (nicd_get_region(reader, 0, &region) != NICD_OK) return 0;
  auto* base = const_cast<uint8_t*>(region.base);
  const shm::Fd zero(open("/dev/zero", O_RDONLY));
  uint64_t refused = 0;
  refused += mprotect(base, region.bytes, PROT_READ | PROT_WRITE) != 0 && errno == EACCES;
  refused += read(zero.get(), base, 1) < 0 && errno == EFAULT;
  refused += madvise(base, region.bytes, MADV_REMOVE) != 0;
  return refused;
}

class Checker {
 public:
  explicit Checker(Tally& tally) : tally_(tally) {}

  void Take(const nicd_entry* first) {
    if ((first->flags & NICD_NOTICE) != 0) {
      TakeNotice(*first);
      return;
    }
    ++tally_.delivered;
    if (tally_.options.hold) held_.emplace_back(first, first + nicd_packet_links(first));
    const std::optional<Reading> reading = Read(first);
    if (tally_.options.hold) held_readings_.push_back(reading);
    if (!reading) {
      ++tally_.damaged;
      return;
    }
    tally_.headers += reading->headers;
    if (next_ && *next_ != reading->number) ++tally_.misplaced;
    next_ = reading->number + 1;
  }

  void Recheck() {
    for (size_t i = 0; i < held_.size(); ++i) {
      if (held_readings_[i] && Read(held_[i].data()) == held_readings_[i]) ++tally_.rechecked;
    }
  }

 private:
  struct Reading {
    uint64_t number = 0;
    uint64_t headers = 0;
    bool operator==(const Reading&) const = default;
  };

  void TakeNotice(const nicd_entry& notice) {
    const uint64_t lost = nicd_gap_lost(&notice);
    tally_.lost += lost;
    if ((notice.flags & NICD_GAP) != 0) ++tally_.gaps[notice.reason];
    if ((notice.flags & NICD_RESET) != 0) ++tally_.resets;
    if ((notice.flags & NICD_END) != 0) tally_.end_reason = notice.reason;
    if (lost == 0) next_.reset();
    if (next_) *next_ += lost;
  }

  std::optional<Reading> Read(const nicd_entry* first) {
    Bytes frame(first->data, first->length);
    if ((first->flags & NICD_MORE) != 0) {
      const int copied = nicd_packet_copy(first, 0, joined_.data(), joined_.size());
      if (copied < 0) return std::nullopt;
      frame = Bytes(joined_).first(copied);
    }
    nicd_udp udp;
    if (nicd_packet_udp(first, &udp) != NICD_OK) return std::nullopt;
    const std::optional<uint64_t> number = CheckNumbered(frame.subspan(udp.offset));
    if (!number) return std::nullopt;
    return Reading{*number, HeaderDigest(frame.first(udp.offset))};
  }

  Tally& tally_;
  std::optional<uint64_t> next_ = 0;
  std::vector<std::vector<nicd_entry>> held_;
  std::vector<std::optional<Reading>> held_readings_;
  Frame joined_ = Frame(1 << 16);
};

bool ReadToEnd(nicd_reader* reader, Tally& tally) {
  const ReaderOptions options = tally.options;
  const auto receive = options.spin ? nicd_receive_spin : nicd_receive_wait;
  Checker checker(tally);
  std::array<nicd_entry, 256> entries;
  tally.attached = true;
  for (bool ended = false; !ended;) {
    const int count = receive(reader, entries.data(), entries.size(), NICD_FOREVER);
    if (count == NICD_E_INTERRUPTED || count == 0) continue;
    if (count < 0) return false;
    if (options.write_pool && tally.accounted == 0) tally.refused_writes = RefusedWrites(reader);
    for (const nicd_entry* at = entries.data(); at < entries.data() + count;
         at += nicd_packet_links(at)) {
      checker.Take(at);
    }
    if (!options.hold && nicd_release_all(reader) != NICD_OK) return false;
    tally.accounted = tally.delivered + tally.lost;
    ended = (entries[0].flags & NICD_END) != 0;
  }
  checker.Recheck();
  return true;
}

}  // namespace
}  // namespace nicd::test

int main(int argc, char** argv) {
  using nicd::shm::Mapping;
  using nicd::test::Tally;
  const Mapping page = Mapping::Of(STDIN_FILENO, sizeof(Tally), Mapping::Access::kReadWrite);
  if (argc != 2 || !page) return 2;
  Tally& tally = *reinterpret_cast<Tally*>(page.data());
  nicd_reader* reader = nullptr;
  nicd_error error;
  if (nicd_attach(argv[1], &tally.options.attach, &reader, &error) != NICD_OK) {
    std::fprintf(stderr, "%s\n", error.message);
    return 1;
  }
  const bool ended = nicd::test::ReadToEnd(reader, tally);
  if (!ended) std::fprintf(stderr, "%s\n", nicd_last_error(reader));
  nicd_detach(reader);
  return ended ? 0 : 1;
}
