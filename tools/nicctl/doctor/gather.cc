#include "tools/nicctl/doctor/gather.h"

#include <net/if.h>
#include <net/if_arp.h>
#include <sys/socket.h>
#include <sys/utsname.h>

#include <algorithm>
#include <fstream>
#include <sstream>

#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "base/link.h"
#include "base/text.h"
#include "base/verbs/devices.h"
#include "proto/nicd.pb.h"
#include "shm/attach.h"
#include "shm/fd.h"
#include "tools/nicctl/control.h"

namespace nicd::ctl {
namespace {

constexpr std::chrono::seconds kDaemonPatience(3);

// The word at `index` after `label`, on the line that begins with it.
std::string Field(const std::string& path, const std::string& label, int index = 0) {
  std::ifstream file(path);
  std::string word;
  for (std::string line; std::getline(file, line);) {
    if (!line.starts_with(label)) continue;
    std::istringstream words(line.substr(label.size()));
    for (int i = 0; i <= index; ++i) words >> word;
    break;
  }
  return word;
}

std::optional<uint64_t> Decimal(const std::string& text) {
  uint64_t value = 0;
  return absl::SimpleAtoi(text, &value) ? std::optional(value) : std::nullopt;
}

std::optional<uint64_t> FreeHugeBytes(const std::string& directory) {
  const auto pages = ReadNumber(directory + "/hugepages/hugepages-2048kB/free_hugepages");
  return pages ? std::optional(*pages << 21) : std::nullopt;
}

// Through attach.sock, which every user may open. A daemon hidden from this /proc counts as none.
std::optional<int> FindDaemon(const std::string& run_dir) {
  const shm::Fd fd(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  sockaddr_un address;
  ucred peer = {};
  socklen_t size = sizeof peer;
  if (!shm::SocketAddress(run_dir.c_str(), shm::kAttachSocket, &address) ||
      connect(fd.get(), reinterpret_cast<sockaddr*>(&address), sizeof address) != 0 ||
      getsockopt(fd.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0 ||
      !ReadLine(absl::StrCat("/proc/", peer.pid, "/status"))) {
    return std::nullopt;
  }
  return peer.pid;
}

void ReadProcess(Facts& facts) {
  const std::string proc =
      facts.daemon_pid ? absl::StrCat("/proc/", *facts.daemon_pid) : "/proc/self";
  const std::string status = proc + "/status";
  facts.capabilities = std::strtoull(Field(status, "CapEff:").c_str(), nullptr, 16);
  facts.lock_limit_bytes = Decimal(Field(proc + "/limits", "Max locked memory", 1));
  facts.locked_bytes = Decimal(Field(status, "VmPin:")).value_or(0) << 10;
  for (const std::string& thread : ListDirectory(proc + "/task")) {
    const std::string task = absl::StrCat(proc, "/task/", thread, "/status");
    if (!Field(task, "Name:").starts_with("nicd-poller-")) continue;
    Cores cores = ParseCores(Field(task, "Cpus_allowed_list:"));
    facts.pinned = cores.size() == 1;
    facts.cores.merge(cores);
  }
  if (facts.cores.empty()) facts.cores = ParseCores(Field(status, "Cpus_allowed_list:"));
}

// Makes what a flow would, but no rule, so that no packet is taken from anyone.
void Probe(const verbs::Port& port, DeviceFacts& device) {
  const absl::StatusOr<verbs::Context> context = verbs::Open(port.device);
  if (!context.ok()) {
    device.fault = Message(context.status());
    device.fault_remedy =
        "modprobe ib_uverbs, and let nicd's user read and write /dev/infiniband/uverbs*";
    return;
  }
  const verbs::Pd pd(ibv_alloc_pd(context->get()));
  const verbs::Cq cq(ibv_create_cq(context->get(), 1, nullptr, nullptr, 0));
  if (!pd || !cq) return;
  ibv_qp_init_attr attributes = {.send_cq = cq.get(),
                                 .recv_cq = cq.get(),
                                 .cap = {.max_recv_wr = 1, .max_recv_sge = 1},
                                 .qp_type = IBV_QPT_RAW_PACKET};
  const verbs::Qp qp(ibv_create_qp(pd.get(), &attributes));
  if (!qp && (errno == EPERM || errno == EOPNOTSUPP)) {
    device.fault = "cannot make a raw packet queue: " + ErrorText(errno);
    device.fault_remedy = errno == EPERM
                              ? "run nicd as root, or with CAP_NET_RAW, outside any user namespace"
                              : "name its network device with --driver xdp";
    return;
  }
  device.opens_queues = qp != nullptr;
  const auto pool = std::make_unique_for_overwrite<char[]>(kDefaultPoolBytes);
  device.locks_pools =
      verbs::Register(pd.get(), pool.get(), kDefaultPoolBytes, IBV_ACCESS_LOCAL_WRITE).ok();
}

// A device without a notion of carrier, such as lo, has the state "unknown" while it is up.
std::optional<bool> LinkUp(const std::optional<std::string>& state) {
  return state ? std::optional(state == "up" || state == "unknown") : std::nullopt;
}

void AddRole(const verbs::Port& port, DeviceFacts& device) {
  device.role = port.role;
  for (const verbs::Port::Member& member : port.members) device.members.push_back(member.netdev);
}

DeviceFacts FromPort(const verbs::Port& port, bool probe) {
  DeviceFacts device = {.name = port.device,
                        .netdev = port.netdev,
                        .mtu = port.NetdevNumber("mtu"),
                        .numa_node = port.numa_node};
  AddRole(port, device);
  if (port.number != 1) absl::StrAppend(&device.name, " port ", port.number);
  const auto state = ReadLine(absl::StrCat(port.sysfs, "/ports/", port.number, "/state"));
  device.link_up = LinkUp(port.NetdevAttribute("operstate"));
  if (!device.link_up && state) device.link_up = state->ends_with("ACTIVE");
  if (!port.ethernet) {
    device.fault = "the port is in InfiniBand mode";
    device.fault_remedy = absl::StrCat("mstconfig -d ", port.pci_address, " set LINK_TYPE_P",
                                       port.number, "=ETH, and reboot");
  } else if (probe) {
    Probe(port, device);
  }
  return device;
}

DeviceFacts FromName(const std::string& typed, bool probe) {
  const std::string name = PrimaryName(typed);
  const auto port = verbs::FindPort(name);
  if (port && (port->mlx5 || name != port->netdev)) return FromPort(*port, probe);
  DeviceFacts device = {.name = name, .netdev = name, .verbs = false};
  if (name.size() >= IFNAMSIZ || if_nametoindex(name.c_str()) == 0) {
    device.fault = "no RDMA device, PCI address or network device has this name";
    device.fault_remedy = "ibv_devices and ip link list them; for a ConnectX, modprobe mlx5_ib";
    return device;
  }
  const std::string sysfs = "/sys/class/net/" + name;
  if (const auto type = ReadNumber(sysfs + "/type");
      type && type != ARPHRD_ETHER && type != ARPHRD_LOOPBACK) {
    device.fault = "not an Ethernet device";
    device.fault_remedy = "name the Ethernet device that carries its traffic";
  }
  for (const std::string& entry : ListDirectory(sysfs)) {
    const std::string kind =
        entry.starts_with("lower_") ? Field(sysfs + "/uevent", "DEVTYPE=") : "";
    if (kind != "bond" && kind != "vlan") continue;
    device.fault = absl::StrCat("a ", kind, " device, which nicd does not take");
    device.fault_remedy = "use " + entry.substr(entry.find('_') + 1);
  }
  device.link_up = LinkUp(ReadLine(sysfs + "/operstate"));
  device.mtu = ReadNumber(sysfs + "/mtu");
  device.numa_node = ReadNumber(sysfs + "/device/numa_node");
  return device;
}

void AddFlow(const v1::Flow& flow, DeviceFacts& device) {
  const auto& nodes = flow.numa_nodes();
  if (std::ranges::count(nodes, device.numa_node.value_or(0)) < nodes.size())
    device.remote_flows.push_back(flow.name());
  for (absl::string_view note : flow.notes()) {
    if (absl::ConsumePrefix(&note, "warning: "))
      device.cut_offs.push_back(absl::StrCat("flow ", flow.name(), ": ", note));
  }
  for (const v1::Join& join : flow.joins()) {
    JoinFacts& facts = device.joins.emplace_back(
        JoinFacts{flow.name(), join.group(), !join.netdev().empty(), join.joined_ms_ago() / 1000});
    if (!join.source().empty()) absl::StrAppend(&facts.what, " from ", join.source());
    if (join.vlan() != 0) absl::StrAppend(&facts.what, " on VLAN ", join.vlan());
    absl::StrAppend(&facts.what, ", by ", join.protocol(), " on ",
                    facts.reported ? join.netdev() : "no network device");
    if (join.has_queried_ms_ago()) facts.queried_seconds_ago = join.queried_ms_ago() / 1000;
  }
}

// The daemon may see devices that the caller cannot, as from another network namespace.
std::vector<DeviceFacts> FromDaemon(const GlobalOptions& global, const std::string& name) {
  v1::ListInterfacesResponse list;
  if (!Call(global, v1::ListInterfacesRequest(), list, kDaemonPatience).ok()) return {};
  v1::ListFlowsResponse flows;
  Call(global, v1::ListFlowsRequest(), flows, kDaemonPatience).IgnoreError();
  const std::string netdev = PrimaryName(name);
  std::vector<DeviceFacts> devices;
  for (const v1::Interface& port : list.interfaces()) {
    const bool wanted = name.empty() || name == port.name() || name == port.device() ||
                        netdev == port.netdev() || name == port.pci_address();
    if (!wanted || port.spec().device().starts_with("pcap:")) continue;
    const bool up = port.state() == "up";
    DeviceFacts device = {.name = port.name(),
                          .netdev = port.netdev(),
                          .verbs = port.driver() != "xdp",
                          .opens_queues = up && port.flows() > 0,
                          .locks_pools = up && port.flows() > 0,
                          .link_up = up,
                          .link_reason = port.state_reason()};
    if (const auto here = verbs::FindPort(port.netdev()); here && device.verbs)
      AddRole(*here, device);
    if (port.has_mtu()) device.mtu = port.mtu();
    if (port.has_numa_node()) device.numa_node = port.numa_node();
    for (const v1::Flow& flow : flows.flows()) {
      if (flow.spec().interface() == port.name()) AddFlow(flow, device);
    }
    if (!up && port.rx_mode().empty()) {
      device.fault = "nicd could not open it: " + port.state_reason();
      device.fault_remedy = "mend that, or run nicctl remove-interface " + port.name();
    }
    devices.push_back(device);
  }
  return devices;
}

}  // namespace

Facts Gather(const GlobalOptions& global, const std::string& device) {
  verbs::PrepareLibrary();
  Facts facts = {.daemon_pid = FindDaemon(global.run_dir)};
  ReadProcess(facts);
  facts.isolated = ParseCores(ReadLine("/sys/devices/system/cpu/isolated").value_or(""));
  facts.free_huge_bytes = FreeHugeBytes("/sys/kernel/mm").value_or(0);
  if (utsname system; uname(&system) == 0) {
    char dot = 0;
    std::istringstream(system.release) >> facts.kernel.first >> dot >> facts.kernel.second;
  }

  // What the caller may open says nothing of what a running daemon may.
  const bool probe = !facts.daemon_pid;
  if (facts.daemon_pid) facts.devices = FromDaemon(global, device);
  if (facts.devices.empty() && !device.empty()) facts.devices.push_back(FromName(device, probe));
  facts.named = !facts.devices.empty();
  if (!facts.named) {
    for (const verbs::Port& port : verbs::ListPorts()) {
      if (port.role != Role::kRepresentor) facts.devices.push_back(FromPort(port, probe));
    }
  }
  for (DeviceFacts& found : facts.devices) {
    if (!found.numa_node) continue;
    const std::string node = absl::StrCat("/sys/devices/system/node/node", *found.numa_node);
    found.node_cores = ParseCores(ReadLine(node + "/cpulist").value_or(""));
    found.node_free_huge_bytes = FreeHugeBytes(node);
  }
  return facts;
}

}  // namespace nicd::ctl
