// The suite on a capture that is still being written, played as a wire would carry it.
#include "tests/conformance/suite/conformance.h"

#include <fcntl.h>
#include <pcap/pcap.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include <thread>

#include "daemon/util/text.h"
#include "tests/support/files.h"

namespace nicd::test {
namespace {

class FifoRig final : public Rig {
 public:
  FifoRig() {
    Checked(mkfifo(path_.c_str(), 0600), "mkfifo");
    fifo_.Reset(Checked(open(path_.c_str(), O_RDWR | O_CLOEXEC), "open"));
    const pcap_file_header header = {0xa1b2c3d4, 2, 4, 0, 0, 65535, DLT_EN10MB};
    Write(&header, sizeof header);
  }

  Abilities abilities() const override { return {.checksums = false}; }

  v1::InterfaceSpec Interface() const override {
    v1::InterfaceSpec spec;
    spec.set_device("pcap:" + path_);
    spec.set_speed(1);  // All frames bear the same time, so each is due at once.
    spec.set_wait_readers(0);
    return spec;
  }

  // One write that the FIFO has room for, since nobody steps the poller meanwhile.
  size_t Offer(std::span<const Frame> frames) override {
    std::string records;
    size_t count = 0;
    for (; count < frames.size() && records.size() < 32 << 10; ++count) {
      const auto length = static_cast<uint32_t>(frames[count].size());
      const std::array<uint32_t, 4> header = {1, 0, length, length};
      records.append(reinterpret_cast<const char*>(header.data()), sizeof header);
      records.append(frames[count].begin(), frames[count].end());
    }
    Write(records.data(), records.size());
    return count;
  }

  bool Step() override {
    int unread = 0;
    Checked(ioctl(fifo_.get(), FIONREAD, &unread), "FIONREAD");
    if (unread == 0 && LoaderSleeps()) return false;
    std::this_thread::yield();
    return true;
  }

 private:
  void Write(const void* bytes, size_t count) {
    Checked(write(fifo_.get(), bytes, count), "write");
  }

  static bool LoaderSleeps() {
    return std::ranges::any_of(ListDirectory("/proc/self/task"), [](const std::string& id) {
      return ReadFile("/proc/self/task/" + id + "/stat").find("(nicd-loader) S") !=
             std::string::npos;
    });
  }

  TempDir dir_;
  std::string path_ = dir_ / "fifo";
  shm::Fd fifo_;
};

INSTANTIATE_TEST_SUITE_P(Pcap, Conformance,
                         testing::Values(RigKind{"fifo",
                                                 [] { return std::make_unique<FifoRig>(); }}),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace nicd::test
