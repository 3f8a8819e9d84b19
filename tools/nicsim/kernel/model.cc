#include "tools/nicsim/kernel/model.h"

#include <infiniband/verbs.h>
#include <sys/socket.h>

#include "tools/nicsim/kernel/interpose.h"
#include "tools/nicsim/kernel/netdev.h"
#include "tools/nicsim/kernel/netlink.h"

namespace nicsim {

Model::Model(const Options& options, const std::string& tree, Hooks hooks)
    : Board(options), hooks_(std::move(hooks)) {
  for (int i = 0; i < options_.ports; ++i) {
    devices_.emplace_back(new Device{i, DeviceName(i), NetdevName(options_, i),
                                     UplinkPort(options_, i), *ports_[i],
                                     PortFiles(tree, options_, i), permissions_, locked_bytes_});
    // Frames of any length still arrive, as if the MTU had been raised since the program read it.
    ports_[i]->longest_sent = devices_[i]->files.Mtu() + kLinkHeaderBytes;
  }
  for (const Fault& fault : options_.faults) Inject(fault);
}

bool Model::Present(int port) {
  const Lock lock(*this);
  return port < options_.ports && devices_[port]->present;
}

int Model::Open(int port) {
  const Lock lock(*this);
  const auto fail = [](int error) {
    errno = error;
    return -1;
  };
  if (port >= options_.ports || !devices_[port]->present) return fail(ENOENT);
  Fd file = Context::MakeFile();
  if (!file) return -1;
  if (!MarkFile(file.get(), port == 0 ? FileKind::kDevice0 : FileKind::kDevice1))
    return fail(EMFILE);
  contexts_[file.get()] = std::make_unique<Context>(*devices_[port], file.get());
  if (hooks_.wake) hooks_.wake();
  return file.Release();
}

// libibverbs cannot bind this socket, and so looks for devices in sysfs.
int Model::OpenNetlink() {
  const Lock lock(*this);
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0) return -1;
  netlink_peers_[ends[0]] = Fd(ends[1]);
  MarkFile(ends[0], FileKind::kNetlink);
  return ends[0];
}

void Model::AnswerNetlink(int fd, FrameView request) {
  const Lock lock(*this);
  const Frame answer = AnswerRdmaNetlink(devices_, request);
  send(netlink_peers_[fd].get(), answer.data(), answer.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
}

void Model::Close(int fd) {
  const Lock lock(*this);
  netlink_peers_.erase(fd);
  contexts_.erase(fd);
  for (const auto& [file, context] : contexts_) context->CloseChannel(fd);
}

int Model::Execute(int fd, const Call& call) {
  const Lock lock(*this);
  const auto context = contexts_.find(fd);
  if (context == contexts_.end()) return EIO;
  const int error = context->second->Execute(call);
  FinishCompletions();
  AfterActivity();
  return error;
}

bool Model::AnswerNetdev(unsigned long request, ifreq& argument) {
  const Lock lock(*this);
  return std::ranges::any_of(
      devices_, [&](const auto& device) { return AnswerNetdevIoctl(*device, request, argument); });
}

Model::Activity Model::Step() {
  const Lock lock(*this);
  const size_t sent = Board::Step();
  reported_idle_ = !NeedsStepping();
  reported_rules_ = devices_[0]->stats().live(Object::kFlow) > 0;
  AfterActivity();
  return {sent, reported_idle_, reported_rules_};
}

bool Model::Alive(int port) const {
  return devices_[devices_[0]->second_member != nullptr ? 0 : port]->present;
}

void Model::OnSent(int port, const std::vector<Frame>& frames) {
  if (hooks_.sent && port == 0) hooks_.sent(frames);
}

void Model::AfterActivity() {
  for (const auto& device : devices_) device->files.SetOutOfBuffer(device->out_of_buffer());
  const bool first_rule = !reported_rules_ && devices_[0]->stats().live(Object::kFlow) > 0;
  if (!hooks_.wake || !(first_rule || (reported_idle_ && NeedsStepping()))) return;
  reported_idle_ = false;
  reported_rules_ |= first_rule;
  hooks_.wake();
}

void Model::OnFault(const Fault& fault) {
  Device& device = *devices_[fault.port];
  switch (fault.kind) {
    case Fault::kNoNetRaw:
      permissions_.net_raw = false;
      return;
    case Fault::kMemlock:
      permissions_.memlock_limit = fault.value;
      return;
    case Fault::kLinkDown:
    case Fault::kLinkUp:
      device.files.SetLink(device.port.link_up());
      return AnnounceLink(devices_[0]->second_member != nullptr ? *devices_[0] : device);
    case Fault::kNoDevice:
    case Fault::kDeviceFatal:
    case Fault::kDeviceReturn:
      return SetPresent(device, fault.kind == Fault::kDeviceReturn);
    case Fault::kOutOfBuffer:
      device.stats().out_of_buffer += fault.value;
      return;
    case Fault::kDmabufMove:
      return device.port.keys().MoveDmabufs();
    case Fault::kLateAttach:
      device.announced_up = false;
      return;
    case Fault::kRename:
      device.netdev = "eth" + std::to_string(fault.value);
      return device.files.SetNetdev(device.netdev);
    case Fault::kBond:
    case Fault::kUnbond:
      return SetBonded(fault.kind == Fault::kBond);
    case Fault::kClear:
      permissions_ = {};
      return;
    default:
      return;
  }
}

// Like mlx5_netdev_event, this compares with what it last announced, not with what was true.
void Model::AnnounceLink(Device& device) {
  const bool up = device.link_up();
  if (std::exchange(device.announced_up, up) == up) return;
  for (const auto& [file, context] : contexts_) {
    if (context->On(device))
      context->PostPortEvent(up ? IBV_EVENT_PORT_ACTIVE : IBV_EVENT_PORT_ERR);
  }
}

void Model::SetPresent(Device& device, bool present) {
  if (std::exchange(device.present, present) == present) return;
  if (present) device.at_return = device.stats();
  device.files.SetDevice(present ? device.name : "");
  for (const auto& [file, context] : contexts_) {
    if (!present && context->On(device)) context->Disassociate();
  }
}

void Model::SetBonded(bool bonded) {
  Device& first = *devices_[0];
  Device& second = *devices_[1];
  if ((first.second_member != nullptr) == bonded) return;
  for (const auto& device : devices_) {
    SetPresent(*device, false);
    device->files.SetBonded(bonded);
  }
  first.name = bonded ? "mlx5_bond_0" : DeviceName(0);
  first.second_member = bonded ? &second.port : nullptr;
  second.port.steering().bond = bonded ? &first.port.steering() : nullptr;
  SetPresent(first, true);
  SetPresent(second, !bonded);
}

std::vector<Rule> Model::ListRules(int port) const {
  std::vector<Rule> rules;
  for (const auto& [file, context] : contexts_) {
    if (context->On(*devices_[port])) context->AppendRules(rules);
  }
  return rules;
}

}  // namespace nicsim
