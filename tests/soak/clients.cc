#include "tests/soak/clients.h"

#include <nicd/send.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdio>
#include <fstream>
#include <random>
#include <utility>

#include "tests/soak/rig.h"
#include "tests/support/files.h"

namespace nicd::soak {
namespace {

constexpr useconds_t kPause = 2000;
constexpr size_t kEthernetBytes = 14;

const test::FrameBuilder& SentFrames() {
  static const test::FrameBuilder builder({.ethertype = 0x88b5});
  return builder;
}

using SenderHandle = std::unique_ptr<nicd_sender, decltype(&nicd_sender_close)>;

SenderHandle TryOpen(const std::string& run_dir) {
  const nicd_send_options options = {.size = sizeof options,
                                     .ring_entries = 256,
                                     .run_dir = run_dir.c_str(),
                                     .buffer_bytes = 256 << 10};
  nicd_sender* sender = nullptr;
  nicd_sender_open(kInterface, &options, &sender, nullptr);
  return {sender, nicd_sender_close};
}

bool SendSome(nicd_sender* sender, uint64_t& number) {
  for (int i = 0; i < 8; ++i, ++number) {
    const test::Frame frame = SentFrames().Numbered(number, test::LengthOf(number, 60, 1000));
    uint8_t* const buffer = nicd_sender_alloc(sender, frame.size());
    if (buffer == nullptr) break;
    std::ranges::copy(frame, buffer);
    const nicd_link link = {buffer, static_cast<uint32_t>(frame.size()), 0};
    if (nicd_send(sender, &link, 1) != 1) return false;
  }
  return nicd_sender_wait(sender, 0, NICD_FOREVER) == NICD_OK;
}

std::vector<std::span<volatile uint64_t>> WritableSharedMemory() {
  std::vector<std::span<volatile uint64_t>> found;
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);) {
    void* start = nullptr;
    void* end = nullptr;
    if (line.find(" rw-s ") != line.npos && line.find("/memfd:") != line.npos &&
        std::sscanf(line.c_str(), "%p-%p", &start, &end) == 2) {
      found.emplace_back(static_cast<uint64_t*>(start), static_cast<uint64_t*>(end));
    }
  }
  return found;
}

}  // namespace

Child::Child(const std::function<void()>& body) {
  std::array<int, 2> ends = {};
  test::Checked(pipe(ends.data()), "pipe");
  pid_ = test::Checked(fork(), "fork");
  if (pid_ != 0) {
    // It must not be stopped while it still has our descriptors, this pipe among them.
    close(ends[1]);
    char none = 0;
    test::Checked(read(ends[0], &none, 1), "waiting for a child");
    close(ends[0]);
    return;
  }
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  close_range(STDERR_FILENO + 1, ~0U, 0);  // Or it would hold the parent's connections open.
  try {
    body();
  } catch (const std::exception& error) {
    std::fprintf(stderr, "soak: in a client: %s\n", error.what());
    _exit(1);
  }
  _exit(0);
}

void Child::StopOrContinue() { kill(pid_, std::exchange(stopped_, !stopped_) ? SIGCONT : SIGSTOP); }

int Child::Reap() {
  int status = 0;
  if (pid_ != 0 && kill(pid_, SIGKILL) == 0) waitpid(std::exchange(pid_, 0), &status, 0);
  return status;
}

void Child::Kill() {
  const int status = Reap();
  Require(status == 0 || (WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL), "a client failed");
}

void Child::Wait() {
  int status = 0;
  waitpid(std::exchange(pid_, 0), &status, 0);
  Require(status == 0, "a client failed");
}

ReaderHandle TryAttach(const std::string& run_dir, const char* flow, const char* name) {
  const nicd_options options = {.size = sizeof options,
                                .flags = name != nullptr ? uint32_t{NICD_RESUME} : 0U,
                                .run_dir = run_dir.c_str(),
                                .name = name};
  nicd_reader* reader = nullptr;
  nicd_attach(flow, &options, &reader, nullptr);
  return {reader, nicd_detach};
}

void ReadForever(const std::string& run_dir, const Stream& stream) {
  for (;; usleep(kPause)) {
    const ReaderHandle reader = TryAttach(run_dir, kFlow);
    Ledger ledger(stream, std::nullopt);
    while (reader && ledger.Read(reader.get(), NICD_FOREVER)) {
    }
  }
}

void SendForever(const std::string& run_dir) {
  for (uint64_t number = 0;; usleep(kPause)) {
    const SenderHandle sender = TryOpen(run_dir);
    while (sender && SendSome(sender.get(), number)) usleep(kPause);
  }
}

bool LeftIntact(test::Bytes frame) {
  static const test::Frame header = SentFrames().With({});
  return !std::ranges::equal(frame.first(kEthernetBytes), header) ||
         test::CheckNumbered(frame.subspan(kEthernetBytes)).has_value();
}

void Scribble(const std::string& run_dir, bool as_sender, uint64_t seed) {
  ReaderHandle reader(nullptr, nicd_detach);
  SenderHandle sender(nullptr, nicd_sender_close);
  for (int tries = 0; !reader && !sender; ++tries) {
    Require(tries < 1000, "a scribbler could not attach");
    if (tries > 0) usleep(kPause);
    if (as_sender) {
      sender = TryOpen(run_dir);
    } else {
      reader = TryAttach(run_dir, kFlow);
    }
  }
  const auto mappings = WritableSharedMemory();
  Require(!mappings.empty(), "a scribbler found nothing to write on");
  std::mt19937_64 random(seed);
  constexpr uint64_t kPasses = 6;
  for (uint64_t pass = 1; pass <= kPasses; ++pass) {
    for (const std::span<volatile uint64_t> words : mappings) {
      // Small values pass for offsets and lengths. The first word is a position, and a wild one
      // ends the attachment, so that comes last.
      for (volatile uint64_t& word : words.subspan(1)) {
        const uint64_t value = random();
        word = value % 4 == 0 ? value : value >> 53;
      }
      words[0] = pass < kPasses ? 16 * pass : random() >> random() % 64;
    }
    usleep(200);
  }
}

}  // namespace nicd::soak
