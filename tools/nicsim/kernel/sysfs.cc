#include "tools/nicsim/kernel/sysfs.h"

#include <fcntl.h>
#include <net/if.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <csignal>
#include <cstdarg>
#include <cstring>
#include <filesystem>
#include <fstream>

#include "tools/nicsim/card/hardware.h"
#include "tools/nicsim/kernel/handles.h"

namespace nicsim {
namespace {

namespace fs = std::filesystem;

[[gnu::format(printf, 1, 2)]] std::string Format(const char* format, ...) {
  char text[256];
  va_list arguments;
  va_start(arguments, format);
  std::vsnprintf(text, sizeof(text), format, arguments);
  va_end(arguments);
  return text;
}

// A pid means something only within its namespace.
std::string TreePrefix() {
  struct stat space {};
  stat("/proc/self/ns/pid", &space);
  return Format("nicsim-%lu-", space.st_ino);
}

std::string OwnTreePrefix() { return TreePrefix() + std::to_string(getpid()) + "-"; }

void RemoveAbandonedTrees(const fs::path& parent) {
  const std::string prefix = TreePrefix();
  std::error_code error;
  for (fs::directory_iterator it(parent, error), end; it != end; it.increment(error)) {
    const std::string name = it->path().filename();
    if (!name.starts_with(prefix)) continue;
    struct stat status;
    if (lstat(it->path().c_str(), &status) != 0 || status.st_uid != geteuid()) continue;
    const auto pid = static_cast<pid_t>(std::strtol(&name[prefix.size()], nullptr, 10));
    if (pid > 0 && kill(pid, 0) != 0 && errno == ESRCH) fs::remove_all(it->path(), error);
  }
}

constexpr char kBondPath[] = "devices/virtual/net/bond0";

std::string PciPath(int port) { return "devices/pci0000:00/" + PciAddress(port); }
std::string VerbsPath(int port) { return PciPath(port) + "/infiniband/" + DeviceName(port); }

// Writes before it truncates, so that a reader never finds the file empty.
bool Overwrite(const std::string& path, const std::string& text, int flags = 0) {
  const Fd file(open(path.c_str(), O_WRONLY | O_CLOEXEC | flags, 0644));
  const std::string line = text + "\n";
  const auto size = static_cast<ssize_t>(line.size());
  return file && write(file.get(), line.data(), size) == size && ftruncate(file.get(), size) == 0;
}

void Put(const fs::path& path, const std::string& text) {
  fs::create_directories(path.parent_path());
  if (!Overwrite(path, text, O_CREAT)) {
    throw Error("cannot write " + path.string() + ": " + std::strerror(errno));
  }
}

void Link(const fs::path& path, const fs::path& target) {
  fs::create_directories(path.parent_path());
  fs::create_symlink(target, path);
}

void BuildPciDevice(const fs::path& root, const Options& options, int port) {
  const fs::path pci = root / PciPath(port);
  const uint16_t id = Profile(options).pci_device;
  Put(pci / "vendor", "0x15b3");
  Put(pci / "device", Format("0x%04x", id));
  Put(pci / "subsystem_vendor", "0x15b3");
  Put(pci / "subsystem_device", "0x0016");
  Put(pci / "class", "0x020000");
  Put(pci / "numa_node", std::to_string(options.numa_node));
  Put(pci / "modalias", Format("pci:v000015B3d%08Xsv000015B3sd00000016bc02sc00i00", id));
  Put(pci / "uevent", "DRIVER=mlx5_core\nPCI_SLOT_NAME=" + PciAddress(port));
  std::string resources = "0x0 0x0 0x0";
  for (int bar = 1; bar < 7; ++bar) resources += "\n0x0 0x0 0x0";
  Put(pci / "resource", resources);
  if (port == 0 && options.function == Function::kVirtual) Link(pci / "physfn", "../0000:50:00.0");
  Link(pci / "driver", "../../../bus/pci/drivers/mlx5_core");
  Link(root / "bus/pci/devices" / PciAddress(port), "../../../" + PciPath(port));
}

// A real netdev of that name lends its MTU and address.
void BuildNetdev(const fs::path& root, int port, const std::string& name,
                 std::array<uint8_t, 6> mac, int mtu, const std::string& switch_port) {
  const Fd probe(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  ifreq request{};
  name.copy(request.ifr_name, IFNAMSIZ - 1);
  if (ioctl(probe.get(), SIOCGIFMTU, &request) == 0) mtu = request.ifr_mtu;
  if (ioctl(probe.get(), SIOCGIFHWADDR, &request) == 0) {
    std::memcpy(mac.data(), request.ifr_hwaddr.sa_data, mac.size());
  }

  const fs::path net = root / PciPath(port) / "net" / name;
  Put(net / "dev_port", "0");
  Put(net / "ifindex", std::to_string(if_nametoindex(name.c_str())));
  Put(net / "dev_id", "0x0");
  Put(net / "mtu", std::to_string(mtu));
  Put(net / "operstate", "up");
  Put(net / "carrier_down_count", "0");
  if (!switch_port.empty()) Put(net / "phys_port_name", switch_port);
  Put(net / "address",
      Format("%02x:%02x:%02x:%02x:%02x:%02x", mac[0], mac[1], mac[2], mac[3], mac[4], mac[5]));
  Link(net / "device", "../../../" + PciAddress(port));
  Link(root / "class/net" / name, "../../" + PciPath(port) + "/net/" + name);
}

void BuildVerbsDevice(const fs::path& root, const Options& options, int port) {
  const Profile profile(options);
  const fs::path device = root / VerbsPath(port);
  const uint64_t guid = NodeGuid(port);
  Put(device / "node_type", "1: CA");
  Put(device / "node_guid", Format("%04lx:%04lx:%04lx:%04lx", guid >> 48, guid >> 32 & 0xffff,
                                   guid >> 16 & 0xffff, guid & 0xffff));
  Put(device / "board_id", "NICSIM");
  Put(device / "fw_ver", Format("%u.0.0000", profile.firmware_major));
  Link(device / "device", "../../../" + PciAddress(port));

  const uint8_t uplink = UplinkPort(options, port);
  for (uint8_t number = 1; number < uplink; ++number) {
    Put(device / "ports" / std::to_string(number) / "link_layer", "Ethernet");
    BuildNetdev(root, port, RepresentorName(number), {2, 0, 0, 0, 0x52, number}, 1500,
                Format("pf0vf%d", number - 1));
  }
  const fs::path first = device / "ports" / std::to_string(uplink);
  Put(first / "link_layer", "Ethernet");
  Put(first / "state", "4: ACTIVE");
  Put(first / "gids/0", Format("fe80:0000:0000:0000:0000:00ff:fe00:51%02x", port));
  Put(first / "gid_attrs/types/0", "RoCE v2");
  Put(first / "pkeys/0", "0xffff");
  if (profile.Has(kDropCounters)) Put(first / "hw_counters/out_of_buffer", "0");

  const fs::path node = root / "class/infiniband_verbs" / ("uverbs" + std::to_string(port));
  Put(node / "ibdev", DeviceName(port));
  Put(node / "abi_version", "1");
  Put(node / "dev", "231:" + std::to_string(192 + port));
  Link(root / "class/infiniband" / DeviceName(port), "../../" + VerbsPath(port));
}

}  // namespace

std::string DeviceName(int port) { return "mlx5_" + std::to_string(port); }

std::string NetdevName(const Options& options, int port) {
  return port == 0 && !options.netdev.empty() ? options.netdev : "nicsim" + std::to_string(port);
}

std::string PciAddress(int port) { return Format("0000:51:00.%d", port); }

uint8_t UplinkPort(const Options& options, int port) {
  return port == 0 && options.function == Function::kSwitchdev ? 3 : 1;
}

std::string RepresentorName(uint32_t number) { return Format("eth0r%u", number - 1); }

std::string MakeTreeDirectory() {
  const char* variable = std::getenv("TMPDIR");
  const fs::path parent = fs::absolute(variable != nullptr && *variable != 0 ? variable : "/tmp");
  RemoveAbandonedTrees(parent);
  std::string root = parent / (OwnTreePrefix() + "XXXXXX");
  if (mkdtemp(root.data()) == nullptr || chmod(root.c_str(), 0755) != 0) {
    throw Error("cannot make a directory in " + parent.string() + ": " + std::strerror(errno) +
                "; set TMPDIR to a writable one");
  }
  return root;
}

void BuildTree(const std::string& root, const Options& options) {
  try {
    for (const char* part : {"bus", "class", "devices"}) fs::remove_all(fs::path(root) / part);
    fs::create_directories(root + "/bus/pci/drivers/mlx5_core");
    fs::create_directories(root + "/class/infiniband");
    Put(root + "/class/infiniband_verbs/abi_version", "6");
    for (int port = 0; port < options.ports; ++port) {
      BuildPciDevice(root, options, port);
      BuildNetdev(root, port, NetdevName(options, port), MacAddress(port), kPortMtu,
                  UplinkPort(options, port) > 1 ? "p0" : "");
      BuildVerbsDevice(root, options, port);
    }
  } catch (const fs::filesystem_error& error) {
    throw Error(error.what());
  }
  setenv("SYSFS_PATH", root.c_str(), 1);
  setenv("SYSFS_PCI_DEVICES", (root + "/bus/pci/devices").c_str(), 1);
}

void RemoveTree(const std::string& root) {
  std::error_code ignored;
  if (fs::path(root).filename().string().starts_with(OwnTreePrefix()))
    fs::remove_all(root, ignored);
}

PortFiles::PortFiles(const std::string& root, const Options& options, int port)
    : root_(root + "/"),
      port_(port),
      uplink_(UplinkPort(options, port)),
      device_(DeviceName(port)),
      netdev_(NetdevName(options, port)) {}

std::string PortFiles::NetdevPath() const { return PciPath(port_) + "/net/" + netdev_; }

int PortFiles::Mtu() const {
  int mtu = kPortMtu;
  std::ifstream(root_ + NetdevPath() + "/mtu") >> mtu;
  return mtu;
}

// While there is no device, its files wait under another name.
void PortFiles::SetDevice(const std::string& name) {
  const auto path = [this](const std::string& device) {
    return PciPath(port_) + (device.empty() ? "/absent" : "/infiniband/" + device);
  };
  std::error_code ignored;
  if (!device_.empty()) fs::remove(root_ + "class/infiniband/" + device_, ignored);
  fs::rename(root_ + path(device_), root_ + path(name), ignored);
  device_ = name;
  if (name.empty()) return;
  out_of_buffer_ = 0;
  WritePort();
  // libibverbs tells a new device from the one that it knew by this time.
  fs::last_write_time(root_ + path(name), fs::file_time_type::clock::now(), ignored);
  Overwrite(root_ + Format("class/infiniband_verbs/uverbs%d/ibdev", port_), name);
  fs::create_symlink("../../" + path(name), root_ + "class/infiniband/" + name, ignored);
}

void PortFiles::SetNetdev(const std::string& name) {
  std::error_code ignored;
  const std::string before = NetdevPath();
  fs::remove(root_ + "class/net/" + std::exchange(netdev_, name), ignored);
  fs::rename(root_ + before, root_ + NetdevPath(), ignored);
  fs::create_symlink("../../" + NetdevPath(), root_ + "class/net/" + name, ignored);
}

void PortFiles::SetBonded(bool bonded) const {
  const fs::path bond = root_ + kBondPath;
  const fs::path own = root_ + NetdevPath();
  std::error_code ignored;
  if (!bonded) {
    for (const fs::path& path : {own / "master", bond, fs::path(root_ + "class/net/bond0")}) {
      fs::remove_all(path, ignored);
    }
    return;
  }
  fs::create_directories(bond / "bonding", ignored);
  Overwrite(bond / "bonding/mode", "active-backup 1", O_CREAT);
  fs::copy_file(own / "mtu", bond / "mtu", ignored);
  Overwrite(bond / "address", "02:00:00:00:51:b0", O_CREAT);
  fs::create_symlink(own, bond / ("lower_" + netdev_), ignored);
  fs::create_symlink(bond, own / "master", ignored);
  fs::create_symlink(bond, root_ + "class/net/bond0", ignored);
}

void PortFiles::SetLink(bool up) {
  link_up_ = up;
  link_losses_ += !up;
  WritePort();
  Overwrite(root_ + NetdevPath() + "/operstate", up ? "up" : "down");
  Overwrite(root_ + NetdevPath() + "/carrier_down_count", std::to_string(link_losses_));
}

void PortFiles::SetOutOfBuffer(uint32_t count) {
  if (std::exchange(out_of_buffer_, count) != count) WritePort();
}

void PortFiles::WritePort() const {
  const std::string port =
      root_ + PciPath(port_) + "/infiniband/" + device_ + "/ports/" + std::to_string(uplink_);
  Overwrite(port + "/state", link_up_ ? "4: ACTIVE" : "1: DOWN");
  Overwrite(port + "/hw_counters/out_of_buffer", std::to_string(out_of_buffer_));
}

}  // namespace nicsim
