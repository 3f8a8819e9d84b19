#include <nicd/send.h>

#include <future>

#include "tools/bench/common/stage.h"
#include "tools/bench/send/contender.h"

namespace nicd::bench {
namespace {

constexpr uint32_t kBurst = 64;

class Ours final : public Contender {
 public:
  explicit Ours(Share timed) : timed_(timed) {
    v1::AddInterfaceRequest request;
    request.mutable_spec()->set_device("mlx5_0");
    const std::string name = Must(stage_.api().Call(request)).name();
    const nicd_send_options options = {.size = sizeof options, .run_dir = stage_.run_dir().c_str()};
    nicd_sender* sender = nullptr;
    nicd_error error = {};
    auto status = std::async(std::launch::async, [&] {
      return nicd_sender_open(name.c_str(), &options, &sender, &error);
    });
    while (status.wait_for(std::chrono::seconds(0)) != std::future_status::ready)
      stage_.loop().Step(kMillisecond);
    Require(status.get() == NICD_OK, error.message);
    sender_.reset(sender);
  }

 private:
  // The poller's share runs up to and with the poll that finds no more.
  uint64_t Fill(uint32_t bytes) override {
    std::array<nicd_link, kBurst> links;
    const uint64_t start = Ticks();
    for (uint32_t done = 0; done < kFill; done += kBurst) {
      for (nicd_link& link : links) link = {nicd_sender_alloc(sender_.get(), bytes), bytes, 0};
      Require(nicd_send(sender_.get(), links.data(), kBurst) == kBurst, "our queue was full");
    }
    const uint64_t submitted = Ticks();
    while (stage_.poller().Turn()) {
    }
    return timed_ == Share::kClient ? submitted - start : Ticks() - submitted;
  }

  const Share timed_;
  Stage stage_;
  std::unique_ptr<nicd_sender, decltype(&nicd_sender_close)> sender_{nullptr, nicd_sender_close};
};

}  // namespace

std::unique_ptr<Role> MakeOurs(Share timed) { return std::make_unique<Ours>(timed); }

}  // namespace nicd::bench
