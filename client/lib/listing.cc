#include "client/lib/listing.h"

#include <poll.h>
#include <sys/socket.h>

#include <cerrno>
#include <cstring>

#include "client/lib/clock.h"
#include "client/lib/error.h"
#include "client/lib/handshake.h"
#include "client/lib/heap.h"
#include "shm/fd.h"
#include "shm/listing.h"

namespace nicd::lib {
namespace {

using shm::ListedFlow;
using shm::ListedRule;

static_assert(sizeof(nicd_rule) == sizeof(ListedRule) &&
              offsetof(nicd_rule, dst_ports) == offsetof(ListedRule, dst_ports) &&
              offsetof(nicd_rule, src_mac) == offsetof(ListedRule, src_mac));
static_assert(+NICD_RULE_VLAN == +ListedRule::kVlan && +NICD_RULE_DST_MAC == +ListedRule::kDstMac &&
              +NICD_RULE_SRC_MAC == +ListedRule::kSrcMac &&
              +NICD_RULE_QUEUE == +ListedRule::kQueue && +NICD_RULE_JOINS == +ListedRule::kJoins);
static_assert(+NICD_FLOW_UP == +ListedFlow::kUp && +NICD_FLOW_ON_DEMAND == +ListedFlow::kOnDemand &&
              +NICD_FLOW_MIRROR == +ListedFlow::kMirror &&
              +NICD_FLOW_DMABUF == +ListedFlow::kDmaBuf);

int Broken(nicd_error* error) {
  return Fail(error, NICD_E_PROTOCOL,
              "the list of flows makes no sense; is this nicd's attach socket?");
}

int Refused(const void* message, nicd_error* error) {
  shm::AttachReply reply;
  memcpy(static_cast<void*>(&reply), message, sizeof reply);
  if (reply.refusal == shm::Refusal::kMalformed)
    return Fail(error, NICD_E_VERSION,
                "this nicd lists its flows only to administrators; upgrade it");
  return Fail(error, StatusOf(reply.refusal), "%.*s", int{sizeof reply.message}, reply.message);
}

// Returns the size of the daemon's answer, or a failure.
ssize_t AskForMore(int socket, int64_t deadline, shm::Listing& listing, nicd_error* error) {
  const shm::Request request = {.type = shm::MessageType::kList};
  if (SendToDaemon(socket, &request, sizeof request, error) != NICD_OK) return error->code;
  for (;;) {
    const ssize_t size = shm::ReceiveMessage(socket, &listing, sizeof listing);
    if (size > 0) return size;
    if (size == 0) return Fail(error, NICD_E_NO_DAEMON, "nicd closed its socket; see its log");
    if (errno != EAGAIN && errno != ECONNRESET)
      return FailCall(error, "receiving the list of flows");
    const int64_t left = deadline - Now();
    if (left <= 0) return FailUnanswered(error);
    pollfd readable = {.fd = socket, .events = POLLIN};
    poll(&readable, 1, static_cast<int>(std::min(left, kSecond) / kMillisecond + 1));
  }
}

int Fetch(const nicd_options& options, List<uint8_t>& bytes, nicd_error* error) {
  sockaddr_un address;
  if (FindDaemon(options.run_dir, &address, error) != NICD_OK) return error->code;
  const shm::Fd fd(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (!fd) return FailCall(error, "creating a socket");
  if (Connect(fd.get(), address, error) != NICD_OK) return error->code;
  const int64_t deadline = DeadlineAfter(TimeoutOrDefault(options.timeout_ns));
  // Off the stack, which may be a thread's small one.
  const std::unique_ptr<shm::Listing, void (*)(shm::Listing*)> listing(New<shm::Listing>(), Delete);
  if (!listing) return FailCall(error, "malloc");
  do {
    const ssize_t size = AskForMore(fd.get(), deadline, *listing, error);
    if (size < 0) return error->code;
    if (listing->type == shm::MessageType::kAttachReply) return Refused(listing.get(), error);
    const ssize_t filled = size - static_cast<ssize_t>(offsetof(shm::Listing, bytes));
    if (listing->type != shm::MessageType::kListing || filled < 0) return Broken(error);
    if (!bytes.Reserve(filled)) return FailCall(error, "malloc");
    bytes.Insert(bytes.end(), {listing->bytes, static_cast<size_t>(filled)});
  } while (listing->last == 0);
  return NICD_OK;
}

size_t BytesOf(const ListedFlow& flow) {
  return sizeof flow + size_t{flow.rules} * sizeof(ListedRule);
}

template <size_t kSize>
const char* Terminated(char (&text)[kSize]) {
  text[kSize - 1] = '\0';
  return text;
}

}  // namespace

int ListFlows(const nicd_options& options, nicd_flow** first, nicd_error* error) {
  List<uint8_t> bytes;
  if (Fetch(options, bytes, error) != NICD_OK) return error->code;
  size_t count = 0;
  for (size_t at = 0; at != bytes.size(); ++count) {
    if (at + sizeof(ListedFlow) > bytes.size()) return Broken(error);
    at += BytesOf(*reinterpret_cast<const ListedFlow*>(bytes.begin() + at));
  }
  if (count == 0) return NICD_OK;

  // The flows point into a copy of the records, which follows them.
  auto* const flows = static_cast<nicd_flow*>(malloc(count * sizeof(nicd_flow) + bytes.size()));
  if (flows == nullptr) return FailCall(error, "malloc");
  auto* record = static_cast<uint8_t*>(memcpy(flows + count, bytes.begin(), bytes.size()));
  for (size_t i = 0; i < count; ++i) {
    auto& listed = *reinterpret_cast<ListedFlow*>(record);
    flows[i] = {.next = i + 1 < count ? &flows[i + 1] : nullptr,
                .name = Terminated(listed.name),
                .interface = Terminated(listed.interface),
                .netdev = Terminated(listed.netdev),
                .rules = reinterpret_cast<const nicd_rule*>(record + sizeof listed),
                .id = listed.id,
                .rule_count = listed.rules,
                .queues = listed.queues,
                .flags = listed.flags};
    memcpy(flows[i].mac, listed.mac, sizeof listed.mac);
    record += BytesOf(listed);
  }
  *first = flows;
  return NICD_OK;
}

}  // namespace nicd::lib
