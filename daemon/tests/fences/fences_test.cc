// Races the real poller and the real client library as one of them goes to sleep. With every fence
// no wake-up is lost, and without the fence of the side that moves first, one is.
#include <gtest/gtest.h>
#include <nicd/send.h>
#include <poll.h>

#include <future>

#include "daemon/control/attach/attach_server.h"
#include "daemon/dataplane/send/sender.h"
#include "daemon/tests/fences/store_buffer.h"
#include "daemon/tests/stepped.h"
#include "tests/support/files.h"
#include "tests/support/frames.h"
#include "tools/nicsim/embedded.h"

namespace nicd::test {
namespace {

bool IsReadable(int fd) {
  pollfd readable = {.fd = fd, .events = POLLIN};
  return poll(&readable, 1, 0) == 1;
}

// By whether the sleeper moves first, and whether the side that does has its fence.
class Fences : public testing::TestWithParam<std::tuple<bool, bool>> {
 protected:
  Fences() {
    v1::AddFlowRequest request;
    request.mutable_spec()->set_name("f");
    request.mutable_spec()->set_buffer_bytes(8 << 20);
    request.mutable_spec()->add_rules()->set_all(true);
    EXPECT_TRUE(nicd_.api().Call(request).ok());
  }
  ~Fences() override {
    nicd_detach(reader_);
    nicd_sender_close(sender_);
    nicd_.api().Close();
  }

  // For a call that waits for the control thread.
  void Ask(const std::function<int()>& call) {
    std::future<int> status = std::async(std::launch::async, call);
    while (status.wait_for(std::chrono::seconds(0)) != std::future_status::ready)
      nicd_.loop().Step(kMillisecond);
    ASSERT_EQ(status.get(), NICD_OK);
  }

  void OpenSender() {
    const nicd_send_options options = {.size = sizeof options, .run_dir = run_dir_.c_str()};
    Ask([&] { return nicd_sender_open("mlx5_0", &options, &sender_, nullptr); });
  }

  void SendOne() {
    const nicd_link link = {nicd_sender_alloc(sender_, 60), 60};
    ASSERT_EQ(nicd_send(sender_, &link, 1), 1);
  }

  void Poll() {
    for (Task* task : poller_.tasks()) poller_.Wake(*task);
    for (int i = 0; i < 3; ++i) poller_.Step(now_ += kSecond);
  }

  // `go_to_sleep` returns whether its last look found work.
  void Race(const std::function<bool()>& go_to_sleep, const std::function<void()>& make_work,
            const std::function<bool()>& is_woken) {
    const auto [sleeper_is_first, has_fence] = GetParam();
    bool found_work = false;
    {
      Processor sleeper, worker;
      (sleeper_is_first ? sleeper : worker).heeds_fences = has_fence;
      if (!sleeper_is_first) worker.Run(make_work);
      sleeper.Run([&] { found_work = go_to_sleep(); });
      if (sleeper_is_first) worker.Run(make_work);
    }
    EXPECT_EQ(found_work || is_woken(), has_fence);
  }

  const TempDir directory_;
  const std::string run_dir_ = directory_.path();
  nicsim::Embedded model_;
  Stepped nicd_{run_dir_};
  const std::unique_ptr<AttachServer> server_ =
      *AttachServer::Create(run_dir_, nicd_.api().table(), nicd_.api().memory_workers());
  Poller& poller_ = *nicd_.pollers().all().front();
  Nanos now_ = Now();
  nicd_reader* reader_ = nullptr;
  nicd_sender* sender_ = nullptr;
};
INSTANTIATE_TEST_SUITE_P(, Fences, testing::Combine(testing::Bool(), testing::Bool()));

TEST_P(Fences, AReaderSleepsAsAPacketComes) {
  const nicd_options options = {.size = sizeof options, .run_dir = run_dir_.c_str()};
  Ask([&] { return nicd_attach("f", &options, &reader_, nullptr); });
  model_.Receive(FrameBuilder().Numbered(0, 100));
  Race([&] { return nicd_arm(reader_) == 1; }, [&] { Poll(); },
       [&] { return IsReadable(nicd_fd(reader_)); });
}

TEST_P(Fences, ASenderSleepsAsItsPacketLeaves) {
  OpenSender();
  SendOne();
  Poll();
  model_.Step();
  Race([&] { return nicd_sender_arm(sender_) == 1; }, [&] { Poll(); },
       [&] { return IsReadable(nicd_sender_fd(sender_)); });
}

TEST_P(Fences, ThePollerSleepsAsAPacketIsSent) {
  OpenSender();
  Task& task = **std::ranges::find_if(
      poller_.tasks(), [](Task* each) { return dynamic_cast<Sender*>(each) != nullptr; });
  const auto go_to_sleep = [&] {
    task.Arm();
    return task.Poll();
  };
  const auto has_doorbell = [&] {
    nicd_.loop().Step(0);
    return IsReadable(task.wake_fd());
  };
  Race(
      go_to_sleep, [&] { SendOne(); }, has_doorbell);
}

}  // namespace
}  // namespace nicd::test
