// iceoryx, through its C binding: zero-copy, a sample at a time, with a sender that waits.
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <fstream>

#include "tools/bench/hop/workload.h"

extern "C" {
#include <iceoryx_binding_c/publisher.h>
#include <iceoryx_binding_c/runtime.h>
#include <iceoryx_binding_c/subscriber.h>
}

namespace nicd::bench {
namespace {

constexpr uint32_t kBurst = 64;

class Broker final : public Role {
 public:
  explicit Broker(const std::string& scratch) {
    const std::string config = scratch + "/roudi.toml";
    std::ofstream(config) << "[general]\nversion = 1\n[[segment]]\n"
                          << "[[segment.mempool]]\nsize = 64\ncount = 1024\n"
                          << "[[segment.mempool]]\nsize = 1536\ncount = 1024\n"
                          << "[[segment.mempool]]\nsize = 9024\ncount = 1024\n";
    pid_ = fork();
    if (pid_ != 0) return;
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    execlp("iox-roudi", "iox-roudi", "--config-file", config.c_str(), "--kill-delay", "0", nullptr);
    _exit(127);
  }
  ~Broker() override {
    kill(pid_, SIGTERM);
    waitpid(pid_, nullptr, 0);
  }
  Outcome Round(const Order& /*order*/) override { return {}; }

 private:
  pid_t pid_;
};

class Sender final : public Role {
 public:
  Sender() {
    iox_runtime_init("nicd-bench-sender");
    iox_pub_options_t options;
    iox_pub_options_init(&options);
    options.subscriberTooSlowPolicy = ConsumerTooSlowPolicy_WAIT_FOR_CONSUMER;
    publisher_ = iox_pub_init(&storage_, "nicd", "bench", "hop", &options);
  }

  Outcome Round(const Order& order) override {
    while (!iox_pub_has_subscribers(publisher_)) usleep(1000);
    for (uint64_t sent = 0; sent < order.packets; ++sent) {
      void* payload = nullptr;
      Require(iox_pub_loan_chunk(publisher_, &payload, (order.bytes + 63) / 64 * 64) ==
                  AllocationResult_SUCCESS,
              "iceoryx ran out of chunks");
      WritePayload(payload, order.bytes, sent);
      iox_pub_publish_chunk(publisher_, payload);
    }
    return {};
  }

 private:
  iox_pub_storage_t storage_;
  iox_pub_t publisher_;
};

class Receiver final : public Role {
 public:
  Receiver() {
    iox_runtime_init("nicd-bench-receiver");
    iox_sub_options_t options;
    iox_sub_options_init(&options);
    options.queueCapacity = 256;  // Its limit.
    options.queueFullPolicy = QueueFullPolicy_BLOCK_PRODUCER;
    subscriber_ = iox_sub_init(&storage_, "nicd", "bench", "hop", &options);
  }

  Outcome Round(const Order& order) override {
    Tally tally(order);
    std::array<const void*, kBurst> burst = {};
    while (!tally.done()) {
      uint32_t count = 0;
      while (count < kBurst &&
             iox_sub_take_chunk(subscriber_, &burst[count]) == ChunkReceiveResult_SUCCESS)
        ++count;
      tally.Take(
          count, [&](uint32_t) { return order.bytes; }, [&](uint32_t i) { return burst[i]; });
      for (uint32_t i = 0; i < count; ++i) iox_sub_release_chunk(subscriber_, burst[i]);
    }
    return tally.Finish();
  }

 private:
  iox_sub_storage_t storage_;
  iox_sub_t subscriber_;
};

}  // namespace

RoleMaker IceoryxBroker(const std::string& scratch) {
  return [=] { return std::make_unique<Broker>(scratch); };
}

Pair Iceoryx() {
  return {[] { return std::make_unique<Sender>(); }, [] { return std::make_unique<Receiver>(); }};
}

}  // namespace nicd::bench
