// The suite on a capture that is still being written, played as a wire would carry it.
#include "tests/conformance/suite/conformance.h"

#include <fcntl.h>
#include <pcap/pcap.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include "base/text.h"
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

  Abilities abilities(const v1::Interface&) const override {
    return {.checksums = false, .sends = false, .service_tags = true};
  }
  void Started(Daemon& daemon) override {
    tasks_ = absl::StrCat("/proc/", daemon.process().pid(), "/task/");
  }

  v1::InterfaceSpec Interface() const override {
    v1::InterfaceSpec spec;
    spec.set_device("pcap:" + path_);
    spec.set_speed(1);  // All frames bear the same time, so each is due at once.
    spec.set_wait_readers(0);
    return spec;
  }

  void Offer(std::span<const Frame> frames) override {
    for (const Frame& frame : frames) {
      const auto length = static_cast<uint32_t>(frame.size());
      const std::array<uint32_t, 4> header = {1, 0, length, length};
      Write(header.data(), sizeof header);
      Write(frame.data(), length);
    }
    const bool loaded = WaitUntil([this] {
      int unread = 0;
      Checked(ioctl(fifo_.get(), FIONREAD, &unread), "FIONREAD");
      return unread == 0 && LoaderSleeps();
    });
    if (!loaded) throw std::runtime_error("nicd has stopped reading the FIFO");
  }

 private:
  void Write(const void* bytes, size_t count) {
    Checked(write(fifo_.get(), bytes, count), "write");
  }

  bool LoaderSleeps() const {
    return std::ranges::any_of(ListDirectory(tasks_), [this](const std::string& id) {
      return ReadFile(tasks_ + id + "/stat").find("(nicd-loader) S") != std::string::npos;
    });
  }

  std::string tasks_;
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
