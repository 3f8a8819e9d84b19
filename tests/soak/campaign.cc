#include "tests/soak/campaign.h"

#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <iostream>

#include "shm/attach.h"
#include "tests/support/files.h"
#include "tests/support/wait.h"

namespace nicd::soak {
namespace {

using Clock = std::chrono::steady_clock;
using nicsim::Fault;

constexpr char kOtherFlow[] = "other";
constexpr uint16_t kOtherPort = 7;
constexpr uint64_t kOtherBytes = 1 << 20;

// Allocators keep some of what is freed, so private memory has a bound rather than an exact count.
constexpr int64_t kMaxGrowthKib = 32 << 10;

}  // namespace

Campaign::Campaign(const Setup& setup, const Plan& plan)
    : setup_(setup),
      plan_(plan),
      history_packets_(kPoolBytes / 2 / setup.pool_bytes_per_packet),
      random_(plan.seed),
      stream_(plan.seed) {
  Require(rig_.AddFlow(kFlow, kStreamPort, 1, kPoolBytes), "the stream's flow was refused");
  bystander_ = TryAttach(run_dir_, kFlow);
  Require(bystander_ != nullptr, "the bystander was refused");
}

std::vector<Campaign::Kind> Campaign::Kinds() {
  const bool card = rig_.has_card();
  // A file neither sends nor overruns, and its flows are not saved.
  const bool wire = setup_.driver != Setup::Driver::kFile;
  return {
      {"reader killed", 70, [this] { KillClient(false); }},
      {"reader stopped or continued", 60, [this] { StopClient(false); }},
      {"sender killed", 40, [this] { KillClient(true); }, wire},
      {"sender stopped or continued", 30, [this] { StopClient(true); }, wire},
      {"scribbling reader", 25, [this] { Scribbler(false); }},
      {"scribbling sender", 20, [this] { Scribbler(true); }, wire},
      {"flow added and removed", 15, [this] { ChangeFlow(); }},
      {"rule added and removed", 20, [this] { ChangeRule(); }},
      {"reload", 8, [this] { Reload(); }},
      {"set-flow in place", 8, [this] { ChangeInPlace(); }},
      {"set-flow with a rebuild", 1, [this] { Rebuild(); }},
      {"overload", 15, [this] { Overload(); }, wire},
      {"bystander paused", 8, [this] { Pause(false); }},
      {"bystander paused beyond the history", 2, [this] { Pause(true); }},
      {"bystander skips", 6, [this] { Skip(); }},
      {"named reader restarted", 30, [this] { RestartNamedReader(); }},
      {"garbage on attach.sock", 50, [this] { Garbage(false); }},
      {"garbage on control.sock", 27, [this] { Garbage(true); }},
      {"flood on attach.sock", 6, [this] { Flood(false); }},
      {"flood on control.sock", 4, [this] { Flood(true); }},
      {"descriptors exhausted", 2, [this] { ExhaustDescriptors(); }},
      {"card: failed creation", 10, [this] { FailCreation(); }, card},
      {"card: receive error", 20, [this] { ReceiveError(); }, card},
      {"card: send queue stopped", 8, [this] { SendError(); }, card},
      {"card: receive queue stopped", 5, [this] { Outage(Fault::kRxFatal, {}); }, card},
      {"card: CQ overrun", 4, [this] { Outage(Fault::kCqOverrun, {}); }, card},
      {"card: link down", 4, [this] { Outage(Fault::kLinkDown, Fault::kLinkUp); }, card},
      {"card: device failure", 1, [this] { Outage(Fault::kDeviceFatal, Fault::kDeviceReturn); },
       card},
      {"daemon killed", 1, [this] { KillDaemon(); }, wire},
  };
}

void Campaign::Run() {
  std::vector<Kind> kinds = Kinds();
  std::erase_if(kinds, [](const Kind& kind) { return !kind.possible; });
  // The first deck has one card of each kind, so that even a short run has them all.
  std::vector<const Kind*> deck;
  for (const Kind& kind : kinds) deck.push_back(&kind);
  std::ranges::shuffle(deck, random_);
  const Clock::time_point start = Clock::now();
  BeginLife();
  for (uint64_t fault = 1; fault <= plan_.faults; ++fault) {
    if (deck.empty()) {
      for (const Kind& kind : kinds) deck.insert(deck.end(), kind.weight, &kind);
      std::ranges::shuffle(deck, random_);
    }
    const Kind& kind = *deck.back();
    deck.pop_back();
    try {
      kind.strike();
    } catch (const std::exception& error) {
      throw std::runtime_error("fault " + std::to_string(fault) + " (" + kind.name +
                               "): " + error.what());
    }
    ++struck_[kind.name];
    if (fault % 1000 != 0 && fault != plan_.faults) continue;
    std::cerr << setup_.name << ": " << fault << " faults, " << stream_.offered() << " packets, "
              << (Clock::now() - start) / std::chrono::seconds(1) << " s\n";
  }
  EndLife();
  rig_.Stop();
  Report();
}

void Campaign::StartReader(Slot& slot) {
  slot.emplace([this] { ReadForever(run_dir_, stream_); });
}

void Campaign::StartSender(Slot& slot) {
  slot.emplace([this] { SendForever(run_dir_); });
}

void Campaign::Kill(Slot& slot) {
  if (slot) slot->Kill();
  slot.reset();
}

void Campaign::KillClient(bool sender) {
  Slot& slot = (sender ? senders_ : readers_)[Below(2)];
  const auto replace = [&] {
    Kill(slot);
    sender ? StartSender(slot) : StartReader(slot);
  };
  replace();
  if (Below(4) == 0) {  // With luck, in the middle of its handshake.
    usleep(Below(1000));
    replace();
  }
  Traffic();
}

void Campaign::StopClient(bool sender) {
  Slot& slot = (sender ? senders_ : readers_)[Below(2)];
  if (!slot) sender ? StartSender(slot) : StartReader(slot);
  slot->StopOrContinue();
  Traffic();
}

void Campaign::Scribbler(bool sender) {
  Child child([&, seed = random_()] { Scribble(run_dir_, sender, seed); });
  Traffic();
  child.Wait();
}

void Campaign::ChangeFlow() {
  Require(rig_.AddFlow(kOtherFlow, kOtherPort, 1 + Below(3), kOtherBytes), "a flow was refused");
  const ReaderHandle idle = TryAttach(run_dir_, kOtherFlow);
  Require(idle != nullptr, "a reader was refused");
  const test::Frame frame = test::FrameBuilder({.dst_port = kOtherPort}).Numbered(0, 1000);
  rig_.wire().Offer(std::vector<test::Bytes>(50, frame), /*lossless=*/false);
  Traffic(/*after_overrun=*/true);  // That may have been more than its buffers take.
  Require(rig_.RemoveFlow(kOtherFlow), "a flow could not be removed");
}

void Campaign::ChangeRule() {
  const uint16_t first = 20000 + Below(1000);
  const std::optional<uint32_t> id = rig_.AddRule(kFlow, first, first + Below(100));
  if (!id) throw std::runtime_error("a rule was refused");
  Traffic();
  Require(rig_.RemoveRule(kFlow, *id), "a rule could not be removed");
}

void Campaign::Reload() {
  Require(rig_.Reload("[[flow]]\nudp = 8\nbuffer = '1M'\n"), "a reload was refused");
  Traffic();
  Require(rig_.Reload(""), "a reload was refused");
}

void Campaign::ChangeInPlace() {
  Require(rig_.SetMaxReaders(kFlow, 8), "a change in place was refused");
  Traffic();
  Require(rig_.SetMaxReaders(kFlow, 0), "a change in place was refused");
}

void Campaign::Rebuild() {
  for (const uint64_t bytes : {kPoolBytes + (2 << 20), kPoolBytes}) {
    Require(rig_.SetBuffer(kFlow, bytes), "a rebuild was refused");
    ReadUntil([&] { return ledger_.counts().resets > excused_.resets; },
              "the bystander got no RESET");
    Recover();
  }
}

void Campaign::FailCreation() {
  const auto object = static_cast<nicsim::Object>(Below(nicsim::kObjectKinds));
  rig_.card().Inject({Fault::kFailCreate, 1 + Below(2), object});
  const bool added = rig_.AddFlow(kOtherFlow, kOtherPort, 2, kOtherBytes);
  rig_.card().Inject({Fault::kClear});
  Traffic();
  Require(rig_.RemoveFlow(kOtherFlow) == added,
          "a refused flow exists, or an accepted one does not");
}

void Campaign::ReceiveError() {
  rig_.card().Inject({Fault::kRxError});
  Offer(1);
  ++excused_.in_gaps;
  Traffic();
}

void Campaign::SendError() {
  Kill(senders_[0]);
  rig_.card().Inject({Fault::kTxFatal});
  const uint64_t before = rig_.card().GetStats().sent;
  StartSender(senders_[0]);
  Traffic();
  Require(test::WaitUntil([&] { return rig_.card().GetStats().sent > before; }),
          "nothing was sent after the fault");
}

void Campaign::Outage(Fault::Kind fault, std::optional<Fault::Kind> cure) {
  rig_.card().Inject({fault});
  rig_.card().Receive(stream_.Next(1 + Below(100)));
  ReadUntil([this] { return ledger_.counts().outages > excused_.outages; },
            "the bystander was not told of the outage");
  if (cure) rig_.card().Inject({*cure});
  Recover();
}

void Campaign::KillDaemon() {
  EndLife();
  StartReader(readers_[0]);
  if (setup_.driver != Setup::Driver::kFile) StartSender(senders_[0]);
  Traffic();
  Offer(Wire::kLosslessFrames);  // In flight when it dies.
  rig_.KillAndRestart();
  const uint64_t resets = excused_.resets + 1;
  ReadUntil([&] { return ledger_.counts().resets >= resets; }, "the bystander got no RESET");
  Recover();
  Require(excused_.resets == resets, "the bystander got more than one RESET");
  Kill(readers_[0]);
  Kill(senders_[0]);
  BeginLife();
}

shm::Fd Campaign::Connect(bool control) {
  sockaddr_un address = {};
  Require(shm::SocketAddress(run_dir_.c_str(), control ? shm::kControlSocket : shm::kAttachSocket,
                             &address),
          "the run directory's path is too long");
  shm::Fd fd(socket(AF_UNIX, (control ? SOCK_STREAM : SOCK_SEQPACKET) | SOCK_NONBLOCK, 0));
  const int result = connect(fd.get(), reinterpret_cast<sockaddr*>(&address), sizeof address);
  if (result != 0 && errno != EAGAIN) test::Checked(result, "connect");  // EAGAIN: a full backlog.
  return fd;
}

// Half of it begins well, so as to get past the first checks.
void Campaign::Garbage(bool control) {
  shm::Request request;
  std::ranges::copy(kFlow, request.name);
  const std::string_view good =
      control ? std::string_view("PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n")
              : std::string_view(reinterpret_cast<char*>(&request), sizeof request);
  const shm::Fd fd = Connect(control);
  for (uint64_t messages = 1 + Below(4); messages > 0; --messages) {
    std::string message(Below(2) == 0 ? good : "");
    if (!message.empty() && Below(2) == 0) {
      const size_t at = Below(message.size());
      message[at] = static_cast<char>(random_());
    }
    for (uint64_t extra = Below(300); extra > 0; --extra) message += static_cast<char>(random_());
    send(fd.get(), message.data(), message.size(), MSG_NOSIGNAL);
  }
  Traffic();
}

void Campaign::Flood(bool control) {
  std::vector<shm::Fd> connections(200);
  for (shm::Fd& fd : connections) fd = Connect(control);
  Traffic();
}

void Campaign::ExhaustDescriptors() {
  rlimit usual = {};
  test::Checked(prlimit(rig_.pid(), RLIMIT_NOFILE, nullptr, &usual), "prlimit");
  const rlimit tight = {rig_.Descriptors() + Below(4), usual.rlim_max};
  test::Checked(prlimit(rig_.pid(), RLIMIT_NOFILE, &tight, nullptr), "prlimit");
  std::vector<shm::Fd> connections(64);
  for (size_t i = 0; i < connections.size(); ++i) connections[i] = Connect(i % 2 == 0);
  Traffic();
  const bool added = rig_.AddFlow(kOtherFlow, kOtherPort, 2, kOtherBytes);
  test::Checked(prlimit(rig_.pid(), RLIMIT_NOFILE, &usual, nullptr), "prlimit");
  connections.clear();
  Require(rig_.RemoveFlow(kOtherFlow) == added,
          "a refused flow exists, or an accepted one does not");
  Require(rig_.AnswersANewConnection(), "control.sock did not recover");
  Require(test::WaitUntil([this] { return TryAttach(run_dir_, kFlow) != nullptr; }),
          "attach.sock did not recover");
}

// The first daemon's counts, with only the bystander attached, are the measure for all that follow.
void Campaign::BeginLife() {
  const std::string holdings = rig_.Holdings();  // This also opens the control connection.
  if (first_holdings_.empty()) first_holdings_ = holdings;
  first_kib_ = rig_.PrivateKib();
}

void Campaign::EndLife() {
  named_.reset();
  name_is_kept_ = false;
  for (Slot& slot : readers_) Kill(slot);
  for (Slot& slot : senders_) Kill(slot);
  if (!test::WaitUntil([this] { return rig_.Holdings() == first_holdings_; })) {
    throw std::runtime_error("the daemon began with " + first_holdings_ + "\nand now has " +
                             rig_.Holdings());
  }
  most_growth_kib_ = std::max(most_growth_kib_, rig_.PrivateKib() - first_kib_);
  Require(most_growth_kib_ <= kMaxGrowthKib, "the daemon's private memory grew by over 32 MiB");
}

void Campaign::Report() const {
  const Ledger::Counts& counts = ledger_.counts();
  Require(
      counts.delivered + counts.in_gaps + counts.skipped + counts.uncounted == stream_.offered(),
      "the bystander's account does not add up");
  std::cout << setup_.name << ": passed with seed " << plan_.seed
            << (rig_.has_card() ? ", against a model" : "") << ".\n";
  for (const auto& [name, count] : struck_) std::cout << count << "\t" << name << "\n";
  std::cout << "\n"
            << stream_.offered() << "\tpackets offered\n"
            << counts.delivered << "\treached the bystander intact\n"
            << counts.no_buffer << "\twere in counted gaps, from overload\n"
            << counts.in_gaps - counts.no_buffer << "\twere in other counted gaps\n"
            << counts.skipped << "\twere skipped on request\n"
            << counts.uncounted << "\twere lost in " << counts.outages
            << " announced losses of unknown size and " << counts.resets << " RESETs\n"
            << counts.off_place << "\tgaps stood off their place\n"
            << named_ledger_.counts().delivered << "\treached the named readers\n"
            << frames_sent_ << "\tframes left the card\n\n"
            << "Every daemon ended with " << first_holdings_ << ".\n"
            << "Private memory grew by at most " << most_growth_kib_ << " KiB in one life.\n\n";
}

}  // namespace nicd::soak
