#include "tools/nicsim/host/host.h"

#include <poll.h>
#include <sys/eventfd.h>

#include "tools/nicsim/control/server.h"
#include "tools/nicsim/control/wire.h"

namespace nicsim {
namespace {

using namespace std::chrono_literals;  // NOLINT(google-build-using-namespace)
using std::chrono::steady_clock;

// Doorbells are plain memory, so they are polled: the longer nothing was sent, the less often.
constexpr steady_clock::duration kShortestNap = 20us;
constexpr steady_clock::duration kLongestNap = 20ms;
constexpr steady_clock::duration kClockNap = 500ms;
constexpr steady_clock::duration kReplayNap = 1ms;

}  // namespace

Host::Host(const std::string& tree)
    : launch_(Launch::Load(tree)),
      wake_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)),
      model_(launch_.options, tree,
             {.wake = [this] { Wake(); },
              .sent =
                  [this](const std::vector<Frame>& frames) {
                    if (cable_) cable_->Send(frames);
                  }}) {
  if (!launch_.options.netdev.empty()) cable_.emplace(launch_.options.netdev);
  if (launch_.replay) replay_.emplace(tree, launch_);

  // Of several verbs programs under one launcher, the first has the socket.
  const bool listens = !launch_.control_socket.empty() && !Connect(launch_.control_socket);
  model_.KeepSent(listens);
  if (listens) {
    listener_ = Listen(launch_.control_socket);
    AcceptClients(listener_.get(), [this](int client) { ServeClient(model_, client); });
  }
}

void Host::RemoveControlSocket() const {
  if (listener_) unlink(launch_.control_socket.c_str());
}

void Host::Wake() {
  if (std::exchange(running_, true)) {
    eventfd_write(wake_.get(), 1);
  } else {
    Spawn("nicsim", [this] { Run(); });
  }
}

void Host::Run() {
  // What came down the cable before any device was open was never offered to the program.
  if (cable_) cable_->TakeDrops();
  steady_clock::time_point last_busy = steady_clock::now();
  while (true) {
    const Model::Activity activity = model_.Step();
    const steady_clock::time_point now = steady_clock::now();
    if (activity.sent > 0) last_busy = now;
    auto nap =
        activity.idle ? kClockNap : std::clamp((now - last_busy) / 8, kShortestNap, kLongestNap);
    if (activity.sent > 0) nap = 0s;

    if (replay_) {
      if (activity.has_rules) replay_->Start(now);
      model_.Receive(replay_->Take(now), 0);
      if (const auto next = replay_->next()) {
        nap = *next <= now ? 0s : std::min(nap, std::max(*next - now, kReplayNap));
      }
    }

    pollfd files[] = {{wake_.get(), POLLIN}, {cable_ ? cable_->fd() : -1, POLLIN}};
    const timespec timeout{0, nap / 1ns};
    if (ppoll(files, std::size(files), &timeout, nullptr) <= 0) continue;
    if (eventfd_t count; files[0].revents != 0) eventfd_read(wake_.get(), &count);
    if (files[1].revents != 0) ReceiveFromCable();
    last_busy = steady_clock::now();
  }
}

void Host::ReceiveFromCable() {
  model_.Receive(cable_->Receive(), 0);
  if (const uint64_t drops = cable_->TakeDrops()) model_.Inject({Fault::kPortDrops, drops});
}

}  // namespace nicsim
