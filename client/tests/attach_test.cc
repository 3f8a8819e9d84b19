#include <sys/wait.h>

#include <filesystem>

#include "client/tests/fixture.h"

namespace nicd::test {
namespace {

using AttachTest = ReaderTest;
using shm::Refusal;

auto OpenDescriptors() {
  return std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {});
}

TEST_F(AttachTest, SendsOptionsAndReportsWhatWasGranted) {
  options_.flags = NICD_ONE_QUEUE;
  options_.queue = 2;
  options_.quota_bytes = 12345;
  options_.ring_entries = 999;
  Attach({.queues = 4});
  EXPECT_STREQ(peer_->request.name, "feed");
  EXPECT_EQ(peer_->request.queue, 2);
  EXPECT_EQ(peer_->request.quota_bytes, 12345U);
  EXPECT_EQ(peer_->request.ring_entries, 999U);
  nicd_info info = {};
  EXPECT_EQ(nicd_get_info(reader_, &info), NICD_E_ARGUMENT);
  info.size = sizeof info;
  ASSERT_EQ(nicd_get_info(reader_, &info), NICD_OK);
  EXPECT_EQ(
      std::tuple(info.flow_id, info.queues, info.flow_queues, info.regions, info.ring_entries),
      std::tuple(kFlowId, 1U, 4U, 1U, kRingEntries));
  EXPECT_EQ(info.clock, NICD_CLOCK_REALTIME);
  peer_->Send({Link(0)});
  const nicd_entry entry = Next();
  EXPECT_EQ(entry.queue, 2);
  EXPECT_EQ(nicd_release(reader_, &entry, 1), NICD_OK);
}

TEST_F(AttachTest, NoDaemonNamesTheSocket) {
  EXPECT_EQ(TryAttach(), NICD_E_NO_DAEMON);
  EXPECT_NE(std::string(error_.message).find(daemon_.run_dir()), std::string::npos);
  daemon_.Start();
  daemon_.Stop();
  EXPECT_EQ(TryAttach(), NICD_E_NO_DAEMON);
}

TEST_F(AttachTest, EachRefusalHasItsCodeAndTheDaemonsWordsAndLeaksNothing) {
  const auto before = OpenDescriptors();
  for (const auto& [refusal, code] : {std::pair{Refusal::kVersion, NICD_E_VERSION},
                                      {Refusal::kUnknownFlow, NICD_E_UNKNOWN_FLOW},
                                      {Refusal::kPermission, NICD_E_PERMISSION},
                                      {Refusal::kNoQuota, NICD_E_NO_QUOTA},
                                      {Refusal::kBadArgument, NICD_E_ARGUMENT},
                                      {Refusal::kLimit, NICD_E_LIMIT},
                                      {Refusal::kResources, NICD_E_RESOURCES},
                                      {Refusal::kDown, NICD_E_DOWN},
                                      {Refusal::kMalformed, NICD_E_PROTOCOL}}) {
    daemon_.Start(
        {.refusal = refusal, .message = "no\x1b[2J", .refuse_unread = refusal == Refusal::kLimit});
    EXPECT_EQ(TryAttach(), code);
    EXPECT_STREQ(error_.message, "no?[2J");
    EXPECT_EQ(reader_, nullptr);
  }
  daemon_.Stop();
  EXPECT_EQ(OpenDescriptors(), before);
}

TEST_F(AttachTest, TimesOut) {
  daemon_.Listen();
  options_.timeout_ns = 1'000'000;
  for (int i = 0; i < 12; ++i) EXPECT_EQ(TryAttach(), NICD_E_TIMEOUT);  // Past a full backlog.
}

TEST_F(AttachTest, RefusesImpossibleAnswers) {
  daemon_.Start({.edit_reply = [](shm::AttachReply& reply) { reply.version = 99; }});
  EXPECT_EQ(TryAttach(), NICD_E_VERSION);
  for (const auto edit : {+[](shm::QueueOffer& lane) { lane.queue = 1; },
                          +[](shm::QueueOffer& lane) { lane.region_count = 3; },
                          +[](shm::QueueOffer& lane) { lane.ring_bytes /= 2; },
                          +[](shm::QueueOffer& lane) { lane.regions[0].bytes *= 2; }}) {
    daemon_.Start({.edit_lane = edit});
    EXPECT_EQ(TryAttach(), NICD_E_PROTOCOL);
  }
}

TEST_F(AttachTest, RefusesBadArguments) {
  EXPECT_EQ(nicd_attach("", &options_, &reader_, nullptr), NICD_E_ARGUMENT);
  EXPECT_EQ(nicd_attach(std::string(64, 'x').c_str(), &options_, &reader_, nullptr),
            NICD_E_ARGUMENT);
  for (const auto edit :
       {+[](nicd_options& o) { o.size = 0; }, +[](nicd_options& o) { o.flags = 8; },
        +[](nicd_options& o) { o.flags = NICD_RESUME; },
        +[](nicd_options& o) { o.name = "caf\xc3\xa9"; }, +[](nicd_options& o) { o.queue = 1; },
        +[](nicd_options& o) { o.ring_entries = -1; }}) {
    options_ = daemon_.options();
    edit(options_);
    EXPECT_EQ(TryAttach(), NICD_E_ARGUMENT);
  }
  struct {
    nicd_options known;
    uint64_t newer;
  } grown = {daemon_.options(), 0};
  grown.known.size = sizeof grown;
  EXPECT_EQ(nicd_attach("feed", &grown.known, &reader_, nullptr), NICD_E_NO_DAEMON);
  grown.newer = 1;
  EXPECT_EQ(nicd_attach("feed", &grown.known, &reader_, nullptr), NICD_E_ARGUMENT);
  EXPECT_EQ(nicd_release_all(nullptr), NICD_E_ARGUMENT);
}

TEST_F(AttachTest, PinOutlivesTheReader) {
  Attach();
  const uint8_t* base = Region(0).base;
  nicd_pin* pin = nullptr;
  ASSERT_EQ(nicd_pin_regions(reader_, &pin), NICD_OK);
  nicd_detach(std::exchange(reader_, nullptr));
  EXPECT_TRUE(Readable(peer_->socket.get(), 0));
  EXPECT_TRUE(IsMapped(base));
  nicd_unpin_regions(pin);
  EXPECT_FALSE(IsMapped(base));
}

TEST_F(AttachTest, ForkedChildFailsCleanlyAndHoldsNoSocket) {
  Attach();
  daemon_.Stop();
  int ends[2];
  ASSERT_EQ(pipe(ends), 0);
  shm::Fd hold(ends[0]), let_go(ends[1]);
  const pid_t child = fork();
  if (child == 0) {
    let_go.Reset();
    Readable(hold.get(), -1);
    nicd_entry entry;
    const bool refused = nicd_receive(reader_, &entry, 1) == NICD_E_FORKED &&
                         nicd_release_all(reader_) == NICD_E_FORKED &&
                         nicd_arm(reader_) == NICD_E_FORKED && nicd_fd(reader_) == NICD_E_FORKED;
    nicd_detach(reader_);
    _exit(refused ? 0 : 1);
  }
  EXPECT_EQ(nicd_arm(reader_), 0);
  peer_->Send({Link(0)});
  EXPECT_TRUE(Readable(nicd_fd(reader_), kPatienceMs));
  nicd_detach(std::exchange(reader_, nullptr));
  EXPECT_TRUE(Readable(peer_->socket.get(), kPatienceMs));
  let_go.Reset();
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

}  // namespace
}  // namespace nicd::test
