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

std::string DeviceName(int port) { return "mlx5_" + std::to_string(port); }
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
  Link(pci / "driver", "../../../bus/pci/drivers/mlx5_core");
  Link(root / "bus/pci/devices" / PciAddress(port), "../../../" + PciPath(port));
}

void BuildNetdev(const fs::path& root, const Options& options, int port) {
  const std::string name = NetdevName(options, port);
  std::array<uint8_t, 6> mac = MacAddress(port);
  int mtu = kPortMtu;
  const Fd probe(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  ifreq request{};
  name.copy(request.ifr_name, IFNAMSIZ - 1);
  if (ioctl(probe.get(), SIOCGIFMTU, &request) == 0) mtu = request.ifr_mtu;
  if (ioctl(probe.get(), SIOCGIFHWADDR, &request) == 0) {
    std::memcpy(mac.data(), request.ifr_hwaddr.sa_data, mac.size());
  }

  const fs::path net = root / PciPath(port) / "net" / name;
  Put(net / "dev_port", "0");
  Put(net / "dev_id", "0x0");
  Put(net / "mtu", std::to_string(mtu));
  Put(net / "operstate", "up");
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

  const fs::path first = device / "ports/1";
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
}

}  // namespace

std::string NetdevName(const Options& options, int port) {
  return port == 0 && !options.netdev.empty() ? options.netdev : "nicsim" + std::to_string(port);
}

std::string PciAddress(int port) { return Format("0000:51:00.%d", port); }

std::array<uint8_t, 6> MacAddress(int port) {
  return {2, 0, 0, 0, 0x51, static_cast<uint8_t>(port)};
}

uint64_t NodeGuid(int port) { return 0x0200'00ff'fe00'5100 + port; }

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
      BuildNetdev(root, options, port);
      BuildVerbsDevice(root, options, port);
      PortFiles(root, options, port).SetPresent(true);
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
    : root_(root + "/"), port_(port), netdev_(NetdevName(options, port)) {}

void PortFiles::SetPresent(bool present) const {
  const std::string link = root_ + "class/infiniband/" + DeviceName(port_);
  std::error_code ignored;
  if (present) {
    fs::create_symlink("../../" + VerbsPath(port_), link, ignored);
  } else {
    fs::remove(link, ignored);
  }
}

void PortFiles::SetLink(bool up) const {
  Overwrite(root_ + VerbsPath(port_) + "/ports/1/state", up ? "4: ACTIVE" : "1: DOWN");
  Overwrite(root_ + PciPath(port_) + "/net/" + netdev_ + "/operstate", up ? "up" : "down");
}

void PortFiles::SetOutOfBuffer(uint64_t count) {
  if (std::exchange(out_of_buffer_, count) == count) return;
  Overwrite(root_ + VerbsPath(port_) + "/ports/1/hw_counters/out_of_buffer", std::to_string(count));
}

}  // namespace nicsim
