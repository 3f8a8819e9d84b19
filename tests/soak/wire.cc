#include "tests/soak/wire.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <array>

#include "tests/soak/rig.h"
#include "tests/support/files.h"
#include "tests/support/network.h"

namespace nicd::soak {
namespace {

class CardWire final : public Wire {
 public:
  explicit CardWire(const Setup& setup) : rx_mode_(setup.rx_mode) {}

  std::string Describe() const override {
    return "device = 'mlx5_0'\nrx_mode = '" + rx_mode_ + "'\n";
  }
  void Connect(nicsim::Simulator* card) override { card_ = card; }

  void Offer(std::span<const test::Bytes> frames, bool lossless) override {
    if (!lossless) return card_->Receive(frames);
    Require(card_->ReceiveLossless(frames) == frames.size(), "the card ran out of buffers");
  }

 private:
  const std::string rx_mode_;
  nicsim::Simulator* card_ = nullptr;
};

class VethWire final : public Wire {
 public:
  std::string Describe() const override { return "device = 'near'\n"; }
  void Connect(nicsim::Simulator* /*card*/) override {}

  void Offer(std::span<const test::Bytes> frames, bool /*lossless*/) override {
    for (const test::Bytes frame : frames) network_.Send(frame);
  }

 private:
  test::Network network_;
};

// It is paced, and so waits for no reader, but all its frames have one time and are due at once.
class FifoWire final : public Wire {
 public:
  FifoWire() { test::Checked(mkfifo(path_.c_str(), 0600), "mkfifo"); }

  std::string Describe() const override {
    return "device = 'pcap:" + path_ + "'\nspeed = 1\nwait_readers = 0\n";
  }

  void Connect(nicsim::Simulator* /*card*/) override {
    fifo_.Reset(test::Checked(open(path_.c_str(), O_WRONLY | O_CLOEXEC), "opening the FIFO"));
    fcntl(fifo_.get(), F_SETPIPE_SZ, 1 << 20);
    Append(std::array<uint32_t, 6>{0xa1b2c3d4, 0x00040002, 0, 0, 65535, 1});
    Flush();
  }
  void Disconnect() override { fifo_.Reset(); }

  void Offer(std::span<const test::Bytes> frames, bool /*lossless*/) override {
    for (const test::Bytes frame : frames) {
      const auto length = static_cast<uint32_t>(frame.size());
      Append(std::array<uint32_t, 4>{1, 0, length, length});
      Append(frame);
    }
    Flush();
  }

 private:
  void Append(const auto& words) {
    const auto bytes = std::as_bytes(std::span(words));
    buffer_.insert(buffer_.end(), bytes.begin(), bytes.end());
  }
  void Flush() {
    Require(write(fifo_.get(), buffer_.data(), buffer_.size()) == std::ssize(buffer_),
            "the daemon closed the FIFO");
    buffer_.clear();
  }

  const test::TempDir dir_;
  const std::string path_ = dir_ / "wire.pcap";
  shm::Fd fifo_;
  std::vector<std::byte> buffer_;
};

}  // namespace

std::unique_ptr<Wire> Wire::Create(const Setup& setup) {
  if (setup.driver == Setup::Driver::kMlx5) return std::make_unique<CardWire>(setup);
  if (setup.driver == Setup::Driver::kXdp) return std::make_unique<VethWire>();
  return std::make_unique<FifoWire>();
}

}  // namespace nicd::soak
