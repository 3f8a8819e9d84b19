#include "client/tests/fake_daemon.h"

#include <poll.h>
#include <sys/socket.h>

#include <cstdio>
#include <cstdlib>
#include <stdexcept>

namespace nicd::test {
namespace {

using Access = shm::Mapping::Access;
constexpr int kPatienceMs = 20'000;

void Require(bool ok, const char* what) {
  if (!ok) throw std::runtime_error(std::string("fake daemon: ") + what);
}

shm::Fd Sealed(const char* name, size_t bytes, shm::Mapping* mapping) {
  shm::Fd fd = shm::CreateRegion(name, bytes);
  *mapping = shm::Mapping::Of(fd.get(), bytes, Access::kReadWrite);
  Require(*mapping && shm::SealRegion(fd.get()), name);
  return fd;
}

}  // namespace

bool Readable(int fd, int timeout_ms) {
  pollfd wanted = {.fd = fd, .events = POLLIN};
  return poll(&wanted, 1, timeout_ms) == 1;
}

void Peer::Send(const std::vector<shm::Descriptor>& descriptors, size_t lane) {
  shm::RingWriter& writer = lanes[lane].writer;
  Require(writer.Refresh() && writer.room() >= descriptors.size(), "bad cursor or full ring");
  auto* const tables = reinterpret_cast<shm::Descriptor*>(lanes[lane].tables.data());
  uint32_t& next = lanes[lane].next_descriptor;
  bool continues = false;
  for (const shm::Descriptor& descriptor : descriptors) {
    if ((descriptor.flags & (shm::kGap | shm::kEnd)) != 0) {
      writer.AppendNotice(descriptor, writer.head());
      continue;
    }
    // Now and then a packet begins a new table.
    if (!continues && next % 64 >= 50) next += 64 - next % 64;
    if (!continues && next + shm::kMaxChainLinks > kTableDescriptors) next = 0;
    writer.Append(&(tables[next++] = descriptor), 1, writer.head());
    continues = (descriptor.flags & shm::kMore) != 0;
  }
  writer.Publish();
  shm::RingWriter::FenceBeforeWakeUps();
  if (writer.WantsWakeUp()) send(socket.get(), "", 1, MSG_DONTWAIT | MSG_NOSIGNAL);
}

uint64_t Peer::Released(size_t lane) {
  Require(lanes[lane].writer.Refresh(), "bad cursor");
  return lanes[lane].writer.released();
}

FakeDaemon::FakeDaemon() {
  char path[] = "/tmp/nicd-client-XXXXXX";  // Bazel's own is too long for a socket address.
  Require(mkdtemp(path) != nullptr, "mkdtemp");
  run_dir_ = path;
}

FakeDaemon::~FakeDaemon() {
  Stop();
  unlink((run_dir_ + "/" + shm::kAttachSocket).c_str());
  rmdir(run_dir_.c_str());
}

void FakeDaemon::Listen() {
  Stop();
  sockaddr_un address;
  Require(shm::SocketAddress(run_dir_.c_str(), shm::kAttachSocket, &address), "address");
  unlink(address.sun_path);
  listener_.Reset(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0));
  Require(bind(listener_.get(), reinterpret_cast<sockaddr*>(&address), sizeof address) == 0 &&
              listen(listener_.get(), 8) == 0,
          "listen");
}

void FakeDaemon::Start(Script script) {
  Listen();
  thread_ = std::thread([this, script = std::move(script)] {
    while (shm::Fd socket{accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC)}) {
      Serve(std::move(socket), script);
    }
  });
}

void FakeDaemon::Stop() {
  if (listener_) shutdown(listener_.get(), SHUT_RDWR);
  if (thread_.joinable()) thread_.join();
  listener_.Reset();
}

std::unique_ptr<Peer> FakeDaemon::TakePeer() {
  std::unique_lock lock(mutex_);
  Require(attached_.wait_until(
              lock, std::chrono::system_clock::now() + std::chrono::milliseconds(kPatienceMs),
              [&] { return !peers_.empty(); }),
          "nobody attached");
  std::unique_ptr<Peer> peer = std::move(peers_.front());
  peers_.pop_front();
  return peer;
}

int FakeDaemon::refusals() {
  const std::lock_guard lock(mutex_);
  return refusals_;
}

void FakeDaemon::Serve(shm::Fd socket, const Script& script) {
  auto peer = std::make_unique<Peer>();
  const int fd = socket.get();
  peer->socket = std::move(socket);
  if (!Readable(fd, kPatienceMs)) return;
  if (!script.refuse_unread && shm::ReceiveMessage(fd, &peer->request, sizeof peer->request) <= 0)
    return;
  if (peer->request.type == shm::MessageType::kReadInto &&
      (!Readable(fd, kPatienceMs) ||
       shm::ReceiveMessage(fd, &peer->memory, sizeof peer->memory, {&peer->dmabuf, 1}) <= 0))
    return;
  const bool all = peer->request.queue == shm::kAllQueues;
  shm::AttachReply reply = {.refusal = script.refusal,
                            .flow_id = kFlowId,
                            .version = script.version,
                            .lanes = all ? script.queues : uint16_t{1},
                            .flow_queues = script.queues};
  script.message.copy(reply.message, sizeof reply.message);
  if (script.edit_reply) script.edit_reply(reply);
  if (!shm::SendMessage(fd, &reply, sizeof reply) || script.refusal != shm::Refusal::kNone) {
    const std::lock_guard lock(mutex_);
    ++refusals_;
    return;
  }

  std::vector<shm::Fd> cursors;
  for (uint32_t i = 0; i < reply.lanes; ++i) {
    FakeLane& lane = peer->lanes.emplace_back();
    const shm::Fd ring = Sealed("fake-ring", shm::RingBytes(kRingEntries), &lane.ring);
    const shm::Fd pool = Sealed("fake-pool", kPoolBytes, &lane.pool);
    cursors.push_back(shm::CreateRegion("fake-cursor", sizeof(shm::CursorPage)));
    const shm::Fd tables =
        Sealed("fake-tables", kTableDescriptors * sizeof(shm::Descriptor), &lane.tables);
    const bool spans = script.version >= shm::kSpanVersion;
    lane.writer = shm::RingWriter(
        lane.ring.data(), nullptr, kRingEntries, shm::Clock::kRealtime,
        spans ? shm::RingWriter::Spans{reinterpret_cast<shm::Descriptor*>(lane.tables.data()),
                                       kRingEntries}
              : shm::RingWriter::Spans{});
    shm::QueueOffer message = {
        .queue = all ? i : peer->request.queue,
        .ring_bytes = lane.ring.size(),
        .cursor_bytes = sizeof(shm::CursorPage),
        .quota_bytes = kPoolBytes / 2,
        .region_count = script.dma_buf ? 2U : 1U,
        .regions = {{.bytes = kPoolBytes}, {.bytes = 1 << 30, .kind = shm::RegionKind::kDmaBuf}},
        .table_bytes = spans ? lane.tables.size() : 0,
    };
    if (script.edit_lane) script.edit_lane(message);
    const int fds[] = {ring.get(), cursors.back().get(), pool.get(), tables.get()};
    if (!shm::SendMessage(fd, &message, sizeof message, {fds, spans ? 4U : 3U})) return;
  }

  shm::Mapped mapped;
  if (!Readable(fd, kPatienceMs) || shm::ReceiveMessage(fd, &mapped, sizeof mapped) <= 0) return;
  for (size_t i = 0; i < cursors.size(); ++i) {
    FakeLane& lane = peer->lanes[i];
    Require(shm::IsSealed(cursors[i].get()), "the cursor's seals");
    lane.cursor = shm::Mapping::Of(cursors[i].get(), sizeof(shm::CursorPage), Access::kRead);
    lane.writer.set_cursor_page(lane.cursor.data());
  }
  const std::lock_guard lock(mutex_);
  if (!shm::SendMessage(fd, &reply, sizeof reply)) return;
  peers_.push_back(std::move(peer));
  attached_.notify_all();
}

}  // namespace nicd::test
