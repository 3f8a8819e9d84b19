#include "tools/nicsim/host/replay.h"

namespace nicsim {
namespace {

constexpr char kFile[] = "/replay";
constexpr uint64_t kMaxBytes = 1 << 30;
constexpr size_t kBatch = 64;

// After a longer pause the replay carries on at its rate rather than catching up in a burst.
constexpr std::chrono::milliseconds kMaxLag{20};

}  // namespace

ReplayWriter::ReplayWriter(const std::string& tree) : file_(tree + kFile, std::ios::binary) {}

void ReplayWriter::Add(FrameView frame) {
  if ((bytes_ += frame.size()) > kMaxBytes) {
    throw Error("--replay takes at most 1 GiB of frames; use --control and nicsim ctl inject");
  }
  const auto size = static_cast<uint16_t>(frame.size());
  file_.write(reinterpret_cast<const char*>(&size), sizeof(size));
  file_.write(reinterpret_cast<const char*>(frame.data()), size);
}

void ReplayWriter::Finish() {
  if (bytes_ == 0) throw Error("--replay: the capture has no frames");
  if (!file_.flush()) throw Error("--replay: cannot copy the capture; is TMPDIR full?");
}

Replay::Replay(const std::string& tree, const Launch& launch)
    : launch_(launch), file_(tree + kFile, std::ios::binary), frames_(kBatch) {}

void Replay::Start(Time now) {
  if (!started_) next_ = now + std::chrono::milliseconds(launch_.delay_ms);
  started_ = true;
}

std::span<const FrameView> Replay::Take(Time now) {
  due_.clear();
  if (next_) next_ = std::max(*next_, now - kMaxLag);
  while (next_ && *next_ <= now && due_.size() < kBatch) {
    Frame& frame = frames_[due_.size()];
    if (Read(frame)) {
      due_.push_back(frame);
      *next_ += std::chrono::nanoseconds(1'000'000'000 / launch_.rate);
    } else {
      next_.reset();
    }
  }
  return due_;
}

bool Replay::Read(Frame& frame) {
  if (file_.peek() == EOF) {
    if (++loops_done_ == launch_.loops) return false;
    file_.clear();
    file_.seekg(0);
  }
  uint16_t size = 0;
  file_.read(reinterpret_cast<char*>(&size), sizeof(size));
  frame.resize(size);
  return !file_.read(reinterpret_cast<char*>(frame.data()), size).fail();
}

}  // namespace nicsim
