// Whatever a client says, its session ends when it hangs up, and gives back all that it reserved.
// Sources: daemon/control/attach/session.cc daemon/control/attach/session_send.cc shm/attach.cc
// Sources: daemon/control/attach/session_reader.cc daemon/control/live/reader_names.cc
// Sources: daemon/control/attach/session_subscribe.cc daemon/control/attach/lister.cc
#include "shm/attach.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstring>
#include <filesystem>

#include "daemon/control/attach/session.h"
#include "daemon/tests/stepped.h"
#include "daemon/util/log.h"
#include "tools/fuzz/require.h"

namespace nicd {
namespace {

constexpr char kName[] = "f";

template <typename Value>
Value Must(absl::StatusOr<Value> value) {
  if (!value.ok()) log::Error(value.status().message());
  Require(value.ok());
  return *std::move(value);
}

// One flow, on a capture file that never begins to play.
struct Bench {
  Bench() {
    log::Configure(log::Level::kError);
    Require(nicd.pollers().Start().ok());
    std::array<char, 32> path = {"/tmp/nicd-fuzz-XXXXXX"};
    const shm::Fd file(mkstemp(path.data()));
    const uint32_t capture[] = {0xa1b2c3d4, 0x00040002, 0, 0, 65535, 1, 0, 0, 16, 16, 0, 0, 0, 0};
    Require(write(file.get(), capture, sizeof capture) == sizeof capture);
    v1::AddInterfaceRequest interface;
    interface.mutable_spec()->set_device(absl::StrCat("pcap:", path.data()));
    interface.mutable_spec()->set_name(kName);
    interface.mutable_spec()->set_wait_readers(8);
    Must(nicd.api().Call(interface));
    unlink(path.data());
    v1::AddFlowRequest flow;
    flow.mutable_spec()->set_name(kName);
    flow.mutable_spec()->set_queues(2);
    flow.mutable_spec()->set_buffer_bytes(1 << 20);
    flow.mutable_spec()->add_rules()->set_all(true);
    Must(nicd.api().Call(flow));
    std::filesystem::remove_all(state.data());
  }

  std::array<char, 32> state = {"/tmp/nicd-fuzz-XXXXXX"};
  test::Stepped nicd{mkdtemp(state.data())};
};

// Takes what the daemon has sent, and does with a lane's memory what a client must.
void TakeReplies(int socket, bool seal) {
  shm::AttachReply reply;
  std::array<shm::Fd, shm::kMaxMessageFds> fds;
  while (shm::ReceiveMessage(socket, &reply, sizeof reply, fds) > 0) {
    if (reply.type == shm::MessageType::kAttachReply) {
      Require((reply.refusal == shm::Refusal::kNone) == (reply.message[0] == '\0'));
      Require(reply.message[sizeof reply.message - 1] == '\0');
    }
    if (reply.type != shm::MessageType::kQueueOffer) continue;
    for (const int fd : {fds[0].get(), fds[1].get()}) {
      struct stat file = {};
      Require(fstat(fd, &file) == 0);
      munmap(mmap(nullptr, file.st_size, PROT_READ, MAP_SHARED | MAP_POPULATE, fd, 0),
             file.st_size);
    }
    if (seal) fcntl(fds[1].get(), F_ADD_SEALS, F_SEAL_FUTURE_WRITE | F_SEAL_SEAL);
  }
}

// Writes a proper message of one of five kinds, and returns its size.
size_t WriteMessage(uint8_t kind, void* to) {
  using enum shm::MessageType;
  if (kind >= 3) {
    const shm::Question question = {.type = kind == 3 ? kAskCounters : kSkip};
    std::memcpy(to, &question, sizeof question);
    return sizeof question;
  }
  shm::Request request = {.type = kind == 1 ? kMapped : kRead};
  std::ranges::copy(kName, request.name);
  if (kind == 2) {
    request.flags = shm::kResume;
    std::ranges::copy(kName, request.label);
  }
  std::memcpy(to, &request, sizeof request);
  return sizeof request;
}

// A step is a kind, a byte of choices, a length, and that many bytes to be XORed into the message.
void Step(Bench& bench, int socket, std::span<const uint8_t>& input) {
  std::array<uint8_t, 256> message = {};
  const size_t bytes = WriteMessage(input[0] % 5, message.data());
  const auto chosen = [choices = input[1]](int bit) { return (choices >> bit & 1) != 0; };
  const auto changes = input.subspan(3, std::min<size_t>(input[2], input.size() - 3));
  input = input.subspan(3 + changes.size());
  for (size_t i = 0; i < changes.size(); ++i) message[i] ^= changes[i];
  const shm::Fd gift(chosen(1) ? memfd_create("gift", 0) : -1);
  const int gifts[] = {gift.get()};
  static_cast<void>(shm::SendMessage(socket, message.data(), chosen(2) ? changes.size() : bytes,
                                     std::span(gifts, gift ? 1 : 0)));
  // A message can take a turn to be read, one for its job, and one for the job's result.
  bench.nicd.loop().Step(0, chosen(3) && chosen(4) ? Session::kHandshakeTime : 0);
  for (int turn = 0; turn < 2 && !chosen(7); ++turn) bench.nicd.loop().Step();
  if (!chosen(5)) TakeReplies(socket, !chosen(6));
}

// Says whether the session lasted until the client hung up.
bool Converse(std::span<const uint8_t> input) {
  static Bench& bench = *new Bench;
  int ends[2];
  Require(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0, ends) == 0);
  shm::Fd client(ends[0]);
  std::unique_ptr<Session> session;
  session = std::make_unique<Session>(1, ClientSocket(ends[1]), Must(Peer::Of(ends[1])),
                                      bench.nicd.api().table(), bench.nicd.api().memory_workers(),
                                      [&] { session.reset(); });
  Require(session->Start().ok());
  int sent = 0;
  for (; session && input.size() >= 3; ++sent) Step(bench, client.get(), input);
  const bool lasted = session != nullptr;
  client = {};
  // Messages may still wait in the socket, and a turn reads one.
  for (int turn = 0; session && turn < sent + 4; ++turn) bench.nicd.loop().Step();
  Require(!session);
  Flow& flow = bench.nicd.FlowNamed(kName);
  for (const auto& queue : flow.queues()) Require(queue->reservations() == 0);
  for (const auto& [key, name] : flow.names().all())
    Require(name.users == 0 && !name.kept.empty() && shm::IsLabel(key.second.c_str()));
  if (flow.names().all().size() > 8) bench.nicd.loop().Step(0, ReaderNames::kLifetime);
  return lasted;
}

}  // namespace
}  // namespace nicd

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  // Unless a proper handshake succeeds, most of the session is out of reach.
  static const bool kCanAttach =
      nicd::Converse(std::array<uint8_t, 12>{2, 0, 0, 1, 0, 0, 3, 0, 0, 4, 0, 0});
  Require(kCanAttach);
  nicd::Converse({data, size});
  return 0;
}
